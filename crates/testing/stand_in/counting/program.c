/* A CUDA program whose arguments are its script, as in `push step launch add 3 pop show`.

   Kernels add one to a number, and run as many instructions as it then says: a run that was not undone shows in both.
   `waits` adds to a variable of the cubin, and most others to a counter that they reach through a pointer in device
   memory. `NAME:N` is the kernel NAME, which always runs N instructions.

   `memory KIND` makes some other memory. `direct`, `indirect` and `plain` add to its first word, each by its own
   way to it. `spins` waits until `set-flag` has written there, and `peer` adds to the next word meanwhile. */
#define _GNU_SOURCE
#include "../script.h"
#include "counting.h"
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNTER_BYTES = 5 << 20, COUNTER_AT = COUNTER_BYTES / 8 - 1 };
static uint64_t *counter, **indirect, *other, ***path_to_other;
static void* const CAPTURED = (void*)16;

static uint64_t add_indirectly(void* address, unsigned blocks) { return **(uint64_t**)address += !!blocks; }
static uint64_t add_directly(void* address, unsigned blocks) { return *(uint64_t*)address += !!blocks; }
static uint64_t add_to_variable(void* address, unsigned blocks) { return standInTotal += address && blocks; }
static uint64_t add_by_path(void* address, unsigned blocks) { return ***(uint64_t***)address += !!blocks; }
static uint64_t add_by_constant(void* address, unsigned blocks) {
  return *(uint64_t*)standInConstant += address && blocks;
}
static uint64_t do_nothing(void* address, unsigned blocks) { return address && blocks; }
static uint64_t print(void* address, unsigned blocks) { return puts("printed"), add_indirectly(address, blocks); }

static void* print_own_text(void* text) { return fputs(text, stdout), NULL; }

/* Another thread in the driver prints the kernel's text. In the second run, a thread of the program prints too. */
static uint64_t print_on_threads(void* address, unsigned blocks) {
  static int runs;
  pthread_t thread;
  pthread_create(&thread, NULL, standInPrint, "printed\n"), pthread_join(thread, NULL);
  if (++runs == 2) pthread_create(&thread, NULL, print_own_text, "own\n"), pthread_join(thread, NULL);
  return add_indirectly(address, blocks);
}

/* Each run leaves another result, as a kernel with a race does. */
static uint64_t store_run_number(void* address, unsigned blocks) {
  static uint64_t runs;
  return **(uint64_t**)address = ++runs, blocks;
}
static void exit_cleanly(int signal) { exit(!signal); }
/* The third run is interrupted by a signal whose handler calls `exit`. */
static uint64_t interrupt(void* address, unsigned blocks) {
  static int runs;
  if (++runs == 3) signal(SIGUSR1, exit_cleanly), raise(SIGUSR1);
  return address && blocks;
}
static uint64_t fail(void* address, unsigned blocks) { return standInError = 700, address && blocks; }
static uint64_t read_shared_limit(void* address, unsigned blocks) { return address && blocks ? standInSharedLimit : 0; }
static const Kernel CONFIGURED = {"configured", read_shared_limit};

static uint64_t add_steadily(void* instructions, unsigned blocks) {
  return *counter += !!blocks, (uint64_t)instructions;
}

static void start_cuda(void) {
  static char cubin[1 << 16];
  if (counter) return;
  cuInit(0);
  FILE* file = fopen(getenv("STAND_IN_CUBIN"), "r");
  standInLoad(cubin, fread(cubin, 1, sizeof cubin, file)), fclose(file);
  cuMemAlloc_v2((void**)&counter, COUNTER_BYTES), cuMemAlloc_v2((void**)&indirect, 8);
  *indirect = counter += COUNTER_AT;
}

static void* shared_page(void) { return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0); }

/* Makes physical memory on the current GPU, and maps it. */
static void* mapped_page(void) {
  enum { PINNED = 1, ON_DEVICE = 1 };
  void* handle;
  cuMemCreate(&handle, 4096, (int[8]){PINNED, 0, ON_DEVICE, standInDevice}, 0), cuMemMap(handle, 4096, 0, handle, 0);
  return handle;
}

/* Makes memory that other GPUs write through a multicast group, or a network card through GPUDirect. */
static void share_with_devices(const char* kind) {
  enum { DMA_BUF = 1, SYNC_MEMOPS = 6 };
  void* group;
  cuMulticastCreate(&group, (size_t[4]){2, 4096});
  if (!strcmp(kind, "group")) cuMemMap(other = group, 4096, 0, group, 0);
  else if (!strcmp(kind, "address")) cuMulticastBindAddr(group, 0, other = mapped_page(), 4096, 0);
  else if (!strcmp(kind, "address-v2")) cuMulticastBindAddr_v2(group, 0, 0, other = mapped_page(), 4096, 0);
  else if (!strcmp(kind, "handle")) cuMulticastBindMem(group, 0, other = mapped_page(), 0, 4096, 0);
  else if (!strcmp(kind, "handle-v2")) cuMulticastBindMem_v2(group, 0, 0, other = mapped_page(), 0, 4096, 0);
  else if (cuMemAlloc_v2((void**)&other, 4096)) abort();
  else if (!strcmp(kind, "dma-buf")) cuMemGetHandleForAddressRange(&(int){0}, other + 256, 2048, DMA_BUF, 0);
  else cuPointerSetAttribute(&(int){1}, SYNC_MEMOPS, other + 100);
}

static void make_other(const char* kind) {
  void *handle, **address = (void**)&other;
  start_cuda();
  if (!strcmp(kind, "pinned")) cuMemHostAlloc(address, 4096, 0);
  else if (!strcmp(kind, "registered")) cuMemHostRegister_v2(other = shared_page(), 4096, 0);
  else if (!strcmp(kind, "managed")) cuMemAllocManaged(address, 4096, 0);
  else if (!strcmp(kind, "exported")) cuMemAlloc_v2(address, 4096), cuIpcGetMemHandle(&handle, other + 100);
  else if (!strcmp(kind, "imported")) cuIpcOpenMemHandle_v2(address, shared_page(), 0);
  else if (!strcmp(kind, "pageable")) other = calloc(1, 4096);
  else if (!strcmp(kind, "mapped")) other = mapped_page();
  else if (!strcmp(kind, "other-gpu")) standInDevice = 1, cuMemAlloc_v2(address, 4096), standInDevice = 0;
  else if (!strcmp(kind, "other-gpu-mapped")) standInDevice = 1, other = mapped_page(), standInDevice = 0;
  else if (strchr(kind, ':')) share_with_devices(strchr(kind, ':') + 1);
  else cuMemAlloc_v2(address, 4096);
  cuMemAlloc_v2((void**)&path_to_other, 8), cuMemAlloc_v2((void**)path_to_other, 8);
  **path_to_other = other;
}

/* The second word counts its writes, until the third is set. The fourth is then how many it has made. */
static void* write_as_peer(void* unused) {
  volatile uint64_t* words = other;
  uint64_t writes = 0;
  for (; !words[2]; writes++) words[1]++, usleep(20);
  return words[3] = writes, unused;
}

static void start_peer(int is_thread) {
  pthread_t thread;
  if (is_thread) pthread_create(&thread, NULL, write_as_peer, NULL);
  else if (!fork()) write_as_peer(NULL), raise(SIGKILL);
  while (!((volatile uint64_t*)other)[1]) usleep(100);
}

static void stop_peer(void) {
  volatile uint64_t* words = other;
  for (words[2] = 1; !words[3];) usleep(100);
  printf("lost %lu\n", words[3] - words[1]);
}

/* Each word of the script that names a kernel has one handle, as a loaded function does. */
static Kernel* handle_of(const char* name) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static Kernel kernels[256];
  size_t at = 0, length = strcspn(name, ":");
  static const char* words[256];
  pthread_mutex_lock(&lock);
  while (words[at] && strcmp(words[at], name)) REQUIRE(++at < 256);
  if (!words[at])
    words[at] = strdup(name),
    kernels[at] = (Kernel){strndup(name, length), name[length] ? add_steadily : add_indirectly};
  return pthread_mutex_unlock(&lock), &kernels[at];
}

static Node node_of(const char* name) {
  start_cuda();
  Kernel* kernel = handle_of(name);
  const char* instructions = strchr(name, ':');
  if (instructions) return (Node){.kernel = kernel, .address = (void*)atol(instructions + 1)};
  if (!strcmp(name, "waits")) kernel->run = add_to_variable;
  if (!strcmp(name, "races")) kernel->run = store_run_number;
  if (!strcmp(name, "interrupted")) kernel->run = interrupt;
  if (!strcmp(name, "fails")) kernel->run = fail;
  if (!strcmp(name, "configured")) return (Node){.kernel = &CONFIGURED, .address = indirect};
  if (!strcmp(name, "prints")) kernel->run = print;
  if (!strcmp(name, "prints-on-threads")) kernel->run = print_on_threads, kernel->name = "prints";
  if (!strcmp(name, "plain") && other) kernel->run = add_by_constant, standInConstant = other;
  if (!strcmp(name, "direct")) return kernel->run = add_directly, (Node){.kernel = kernel, .address = other};
  if (!strcmp(name, "indirect")) return kernel->run = add_by_path, (Node){.kernel = kernel, .address = path_to_other};
  if (!strcmp(name, "spins")) return kernel->run = do_nothing, (Node){.kernel = kernel, .address = other};
  if (!strcmp(name, "zero")) return (Node){.type = MEMSET_NODE, .address = counter};
  return (Node){.type = strcmp(name, "host") ? KERNEL_NODE : HOST_NODE, .kernel = kernel, .address = indirect};
}

static int launch(const char* name, unsigned blocks, void* stream) {
  Node node = node_of(name);
  return cuLaunchKernel(node.kernel, blocks, 1, 1, 256, 1, 1, 0, stream, (void*[]){&node.address}, NULL);
}

static void launch_graph(char** names, long times) {
  Graph graph = {0}, *exec;
  while (strcmp(*++names, "]")) graph.nodes[graph.count++] = node_of(*names);
  cuGraphInstantiateWithFlags(&exec, &graph, 0);
  memset(&graph, 0xff, sizeof graph);
  while (times--) cuGraphLaunch(exec, NULL);
}

/* Launches a graph whose first kernel is edited to run so many instructions. Without those, a node is enabled. */
static void launch_edited_graph(char** names, long times, void* instructions) {
  Graph graph = {0}, *exec;
  while (strcmp(*++names, "]")) graph.nodes[graph.count++] = node_of(*names);
  cuGraphInstantiateWithFlags(&exec, &graph, 0);
  while (times--) {
    if (instructions) cuGraphExecKernelNodeSetParams_v2(exec, graph.nodes, (void* [9]){[5] = (void*[]){&instructions}});
    else cuGraphNodeSetEnabled(exec, graph.nodes, 1);
    cuGraphLaunch(exec, NULL);
  }
}

static int is_first_run(void) {
  static int is_first = -1;
  if (is_first < 0) is_first = access("has-run", F_OK) != 0, fclose(fopen("has-run", "w"));
  return is_first;
}

static void* run(void* script) {
  static const void* range;
  static pthread_t threads[16];
  static int thread_count;
  char **word = script, *command;
#define IS(name) (!strcmp(command, name))
  while ((command = *word++) && !IS("]")) {
    if (IS("[")) continue;
    else if (IS("init")) start_cuda();
    else if (IS("launch"))
      for (long left = atol((word += 2)[-1]); left--;) REQUIRE(!launch(word[-2], 1, NULL));
    else if (IS("launch-wide")) launch(*word++, 528, NULL);
    else if (IS("launch-wrongly")) REQUIRE(launch(*word++, 0, NULL));
    else if (IS("launch-captured")) launch(*word++, 1, CAPTURED);
    else if (IS("graph")) launch_graph(word, 1), word = after_block(word);
    else if (IS("graphs")) launch_graph(word + 1, atol(*word)), word = after_block(word + 1);
    else if (IS("edited-graphs"))
      launch_edited_graph(word + 2, atol(*word), (void*)atol(word[1])), word = after_block(word + 2);
    else if (IS("repeat") || IS("repeat-until")) {
      /* For so many rounds, or until so many passes have been started. */
      struct stat log = {0};
      for (long done = 0; (IS("repeat") ? done : (stat("passes.log", &log), log.st_size)) < atol(*word); done++)
        run(word + 1);
      word = after_block(word + 1);
    } else if (IS("sleep")) usleep(atol(*word++) * 1000);
    else if (IS("begin-capture")) start_cuda(), cuStreamBeginCapture_v2(CAPTURED, 0);
    else if (IS("end-capture")) cuStreamEndCapture(CAPTURED, NULL);
    else if (IS("fill-memory")) {
      void* memory;
      start_cuda();
      for (size_t bytes = 1 << 30; bytes; bytes /= 2) cuMemAlloc_v2(&memory, bytes);
    } else if (IS("zero")) cuMemsetD8_v2(counter, 0, 8);
    else if (IS("free")) {
      void* memory;
      start_cuda(), cuMemAlloc_v2(&memory, 100), cuMemFree_v2(memory);
    } else if (IS("show")) printf("%lu %lu %lu\n", *counter, standInTotal, other ? *other : 0), fflush(stdout);
    else if (IS("say-heap")) printf("%zu\n", mallinfo2().uordblks);
    else if (IS("sync")) cuCtxSynchronize();
    else if (IS("configure")) start_cuda(), cuFuncSetAttribute(&CONFIGURED, MAX_DYNAMIC_SHARED_BYTES, atoi(*word++));
    else if (IS("free-other")) cuMemFree_v2(other), other = NULL;
    else if (IS("exit-at-once")) _exit(0);
    else if (IS("memory")) make_other(*word++);
    else if (IS("peer")) start_peer(!strcmp(*word++, "thread"));
    else if (IS("stop-peer")) stop_peer();
    else if (IS("set-flag")) *other = atol(*word++);
    else if (IS("profiler-start")) start_cuda(), cuProfilerStart();
    else if (IS("end-context")) standInHooks.context_end(), counter = NULL;
    else if (IS("profiler-stop")) cuProfilerStop();
    else if (IS("push")) nvtx(CORE, 9, *word++, NULL);
    else if (IS("pop")) nvtx(CORE, 11, NULL, NULL);
    else if (IS("start")) range = (void*)nvtx(CORE, 5, *word++, NULL);
    else if (IS("end")) nvtx(CORE, 7, range, NULL);
    else if (IS("first-run") || IS("later-run")) {
      if (is_first_run() == IS("first-run")) run(word);
      word = after_block(word);
    } else if (IS("thread")) pthread_create(&threads[thread_count++], NULL, run, word), word = after_block(word);
    else if (IS("join"))
      while (thread_count) pthread_join(threads[--thread_count], NULL);
    else if (IS("fork")) {
      if (!fork()) run(word), exit(0);
      word = after_block(word);
    } else if (IS("wait"))
      while (wait(NULL) > 0) continue;
    else if (IS("await-input")) getchar();
    else if (IS("raise")) raise(atoi(*word++));
    else if (IS("exit")) exit(atoi(*word));
    else fprintf(stderr, "no such command: %s\n", command), abort();
  }
  return NULL;
}

int main(int count, char** words) { return run(words + (count > 0)) != NULL; }
