/* A CUDA program whose arguments are its script, as in `push step launch k 3 pop fork [ launch k 1 ] wait`. */
#define _GNU_SOURCE
#include "other_tool.h"
#include "script.h"
#include "stand_in.h"
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

typedef struct {
  uint16_t version, size;
  uint32_t category, color_type, color, payload_type, reserved;
  double payload;
  uint32_t message_type;
  const void* message;
} Attributes;

__attribute__((weak)) void standInDrop(size_t records);

static void ignore(void) {}
static void report_signal(int signal) {
  (void)!write(1, signal == SIGINT ? "INT\n" : "TERM\n", signal == SIGINT ? 4 : 5);
}

static void runtime(uint32_t id, Work work, const char* name, uint64_t amount) {
  standInCall((Call){.domain = RUNTIME_API, .id = id, .work = work, .name = name, .amount = amount});
}

__attribute__((noinline)) void touch_managed_memory(void) {
  standInCall((Call){.work = MIGRATION, .amount = (uint64_t)touch_managed_memory + 1});
}

static uint64_t allocations[64], allocation_count;

__attribute__((noinline)) void allocate_buffer(size_t bytes) {
  if (cuMemAlloc_v2(&allocations[allocation_count++], bytes)) exit(2);
}

static void* run(void* script) {
  static const void *domain, *range;
  char **word = script, *command;
#define IS(name) (!strcmp(command, name))
  while ((command = *word++) && !IS("]")) {
    if (IS("[")) continue;
    else if (IS("init")) cuInit(0);
    else if (IS("launch"))
      for (long left = atol((word += 2)[-1]); left--;) runtime(CUDA_LAUNCH, KERNEL, word[-2], 1);
    else if (IS("long-kernel")) runtime(CUDA_LAUNCH, KERNEL, "long", atol(*word++) * 1000000);
    else if (IS("graph")) runtime(0, GRAPH_NODE, NULL, 9), runtime(CUDA_GRAPH_LAUNCH, GRAPH, "node", atol(*word++));
    else if (IS("queue")) standInQueueKernel(*word, atol(word[1]) * 1000), word += 2;
    else if (IS("instantiate")) standInInstantiate(atol(*word++));
    else if (IS("queue-graph")) standInQueueGraph(atol(*word++) * 1000);
    else if (IS("await-queue")) standInAwaitQueue();
    else if (IS("repeat")) {
      for (long left = atol(*word++); left--;) run(word + 1);
      word = after_block(word);
    } else if (IS("copy")) runtime(CUDA_MEMCPY, COPY, NULL, atol(*word++));
    else if (IS("memset"))
      standInCall((Call){.domain = DRIVER_API, .id = CU_MEMSET, .work = MEMSET, .amount = atol(*word++)});
    else if (IS("malloc")) runtime(CUDA_MALLOC, ALLOCATION, NULL, atol(*word++));
    else if (IS("allocate")) allocate_buffer(atol(*word++));
    else if (IS("release")) cuMemFree_v2(allocations[--allocation_count]);
    else if (IS("sync")) runtime(CUDA_SYNC, SYNC, NULL, 0);
    else if (IS("query")) runtime(CUDA_GET_DEVICE, NO_WORK, NULL, 0);
    else if (IS("managed")) touch_managed_memory();
    else if (IS("green")) standInGreenContext();
    else if (IS("graph-again")) runtime(CUDA_GRAPH_LAUNCH, GRAPH, "node", atol(*word++));
    else if (IS("profiler-start")) standInCall((Call){.domain = DRIVER_API, .id = CU_PROFILER_START});
    else if (IS("profiler-stop")) standInCall((Call){.domain = DRIVER_API, .id = CU_PROFILER_STOP});
    else if (IS("drop")) standInDrop(atol(*word++));
    else if (IS("subscribe")) tool_subscribe();
    else if (IS("watch-waits")) cuptiEnableCallback(1, subscriber, DRIVER_API, CU_STREAM_SYNC);
    else if (IS("finalize")) cuptiFinalize();
    else if (IS("tool-start")) tool_start();
    else if (IS("tool-stop")) tool_stop();
    else if (IS("destroy-tool-at-exit")) atexit(destroy_tool);
    else if (IS("stop-tool-at-exit")) atexit(stop_tool_late);
    else if (IS("tool-kind")) printf("error %d\n", cuptiActivityEnable(atoi(*word++)));
    else if (IS("take-over"))
      ((int (*)(void*, void*))dlsym(RTLD_DEFAULT, "cuptiActivityRegisterCallbacks"))(lend, ignore);
    else if (IS("push")) nvtx(CORE, 9, *word++, NULL);
    else if (IS("pop")) nvtx(CORE, 11, NULL, NULL);
    else if (IS("start")) range = (void*)nvtx(CORE, 5, *word++, NULL);
    else if (IS("end")) nvtx(CORE, 7, range, NULL);
    else if (IS("marks"))
      for (long left = atol(*word++); left--;) nvtx(CORE, 2, "mark", NULL);
    else if (IS("wide-mark")) nvtx(CORE, 3, L"步骤", NULL);
    else if (IS("name-thread")) nvtx(CORE, 14, (void*)(long)gettid(), *word++);
    else if (IS("domain")) domain = (void*)nvtx(CORE2, 12, *word++, NULL);
    else if (IS("domain-pop")) nvtx(CORE2, 5, domain, NULL);
    else if (IS("domain-push")) {
      Attributes event = {3, sizeof event, 6, 1, 0xff00ff00, 3, 0, 2.5, 3, (void*)nvtx(CORE2, 10, domain, *word++)};
      nvtx(CORE2, 4, domain, &event);
    } else if (IS("thread")) {
      pthread_t thread;
      pthread_create(&thread, NULL, run, word), pthread_join(thread, NULL), word = after_block(word);
    } else if (IS("fork")) {
      if (!fork()) run(word), exit(0);
      word = after_block(word);
    } else if (IS("wait"))
      while (wait(NULL) > 0) continue;
    else if (IS("exec")) execv("/proc/self/exe", word - 1);
    else if (IS("rename")) pthread_setname_np(pthread_self(), *word++), setpriority(PRIO_PROCESS, gettid(), 19);
    else if (IS("sleep")) usleep(atol(*word++) * 1000);
    else if (IS("say")) puts(*word++), fflush(stdout);
    else if (IS("say-heap")) printf("%zu\n", mallinfo2().uordblks);
    else if (IS("await-input")) getchar();
    else if (IS("report-signals")) signal(SIGINT, report_signal), signal(SIGTERM, report_signal);
    else if (IS("raise")) raise(atoi(*word++));
    else if (IS("exit")) exit(atoi(*word));
    else if (IS("_exit")) _exit(atoi(*word));
    else fprintf(stderr, "no such command: %s\n", command), abort();
  }
  return NULL;
}

int main(int count, char** words) { return run(words + (count > 0)) != NULL; }
