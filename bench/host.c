// A small data loader: it reads each batch, takes locks and computes a hash. Every tenth batch wakes another thread.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 50000, LOCKS = 20, BYTES = 16384 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned char batch[BYTES];
static volatile unsigned digest;
static int ends[2];

static double seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void* consume(void* unused) {
  for (char byte; read(ends[0], &byte, 1) == 1;) continue;
  return unused;
}

int main(void) {
  pthread_t consumer;
  int zeros = open("/dev/zero", O_RDONLY);
  if (pipe(ends) || pthread_create(&consumer, NULL, consume, NULL)) return 1;
  double began = seconds();
  for (int number = 0; number < BATCHES; number++) {
    unsigned hash = read(zeros, batch, BYTES);
    for (int i = 0; i < LOCKS; i++) pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock);
    for (int i = 0; i < BYTES; i++) hash = hash * 31 + batch[i];
    digest = hash;
    if (number % 10 == 0 && write(ends[1], batch, 1) != 1) return 1;
  }
  close(ends[1]), pthread_join(consumer, NULL);
  printf("work_s %f\n", seconds() - began);
  return 0;
}
