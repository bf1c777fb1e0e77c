// Spends equal CPU time in long_lived(), on the main thread, and in short_lived(), on threads or processes of 1 ms.
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 600 };

static long cpu_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

__attribute__((always_inline)) static inline void burn(void) {
  for (long end = cpu_time() + 1000000; cpu_time() < end;)
    for (volatile int step = 0; step < 30000; step++) continue;
}

__attribute__((noinline)) void* short_lived(void* nothing) { return burn(), nothing; }
__attribute__((noinline)) void long_lived(void) { burn(); }

int main(int count, char** words) {
  for (int round = 0; round < ROUNDS; round++) {
    pthread_t thread;
    if (count > 1 && !strcmp(words[1], "threads"))
      pthread_create(&thread, NULL, short_lived, NULL), pthread_join(thread, NULL);
    else if (fork()) wait(NULL);
    else short_lived(NULL), _exit(0);
  }
  for (int round = 0; round < ROUNDS; round++) long_lived();
  return 7;
}
