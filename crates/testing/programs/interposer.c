// A user's own preloaded library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>
#include <unistd.h>

int nanosleep(const struct timespec* time, struct timespec* left) {
  int (*next)(const struct timespec*, struct timespec*) = dlsym(RTLD_NEXT, "nanosleep");
  return write(1, "z", 1) == 1 ? next(time, left) : -1;
}
