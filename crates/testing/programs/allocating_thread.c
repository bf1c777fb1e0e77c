/* A library that allocates GPU memory in a thread of its own while its caller waits, as a backward pass does. */
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

int cuInit(unsigned flags);
int cuMemAlloc_v2(uint64_t* address, size_t bytes);

static void* allocate(void* bytes) {
  uint64_t address;
  cuInit(0);
  usleep(1000000);
  cuMemAlloc_v2(&address, (size_t)bytes);
  return NULL;
}

void allocate_in_thread(unsigned mebibytes) {
  pthread_t thread;
  pthread_create(&thread, NULL, allocate, (void*)((size_t)mebibytes << 20));
  pthread_join(thread, NULL);
}
