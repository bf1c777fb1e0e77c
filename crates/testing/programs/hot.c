/* Spends known amounts of CPU time in known functions: 300 ms in `hot` under a recursion, 100 ms in `warm` on a thread,
   and 100 ms in `forked` in a child. It sleeps for 200 ms too. It is built without frame pointers. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

static long cpu_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define BURNER(name, ms)                                \
  __attribute__((noinline)) void name(void) {           \
    for (long end = cpu_ms() + ms; cpu_ms() < end;)     \
      for (int turn = 0; turn < 100000; turn++) sink++; \
  }

BURNER(hot, 300)
BURNER(warm, 100)
BURNER(forked, 100)

__attribute__((noinline)) void recurse(int depth) {
  depth ? recurse(depth - 1) : hot();
  sink++;
}

static void* worker(void* unused) { return pthread_setname_np(pthread_self(), "worker"), warm(), unused; }

int main(void) {
  pthread_t thread;
  if (!fork()) forked(), _exit(0);
  wait(NULL);
  pthread_create(&thread, NULL, worker, NULL), pthread_join(thread, NULL);
  usleep(200000);
  recurse(2);
  return 7;
}
