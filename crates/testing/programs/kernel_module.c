// A strict stand-in for NVIDIA's kernel module, to be preloaded. All that it can do is flush the stand-in GPU's cache.
#define _GNU_SOURCE
#include "../stand_in/counting/counting.h"
#include <dlfcn.h>
#include <string.h>

enum { CLIENT = 0xc1d00001, DEVICE_INSTANCE = 3, FLUSH_FLAGS_AT = 4016 };

typedef struct {
  uint32_t client, object, which, class;
  uint32_t* parameters;
  uint32_t size, status;
} Request;

int open64(const char* path, int flags, unsigned mode) {
  int (*next)(const char*, int, unsigned) = dlsym(RTLD_NEXT, "open64");
  return next(strcmp(path, "/dev/nvidiactl") ? path : "/dev/null", flags, mode);
}

int ioctl(int file, unsigned long number, Request* request) {
  static uint32_t device, subdevice;
  int (*next)(int, unsigned long, void*) = dlsym(RTLD_NEXT, "ioctl");
  if (number >> 8 != 0xc02046) return next(file, number, request);
  uint32_t* words = request->parameters;
  int allocates = (number & 0xff) == 0x2b;
  if (allocates && request->class == 0x41) return request->which = CLIENT, 0;
  REQUIRE(request->client == CLIENT);
  if (allocates && request->class == 0x80) {
    REQUIRE(request->object == CLIENT && request->size == 56 && words[0] == DEVICE_INSTANCE);
    device = request->which;
  } else if (allocates) {
    REQUIRE(request->class == 0x2080 && request->object == device && request->size == 4 && words[0] == 0);
    subdevice = request->which;
  } else if (request->which == 0x274) {
    REQUIRE(request->object == CLIENT && request->size == 272 && words[3] == 0xabababab && words[64] == 2);
    words[66] = DEVICE_INSTANCE;
  } else {
    // Dropping lines without writing them back would lose the program's data.
    REQUIRE(request->which == 0x2080130e && request->object == subdevice && request->size == 4024);
    REQUIRE(words[FLUSH_FLAGS_AT / 4] == 0x1c);
    request->status = getenv("STAND_IN_REFUSES_FLUSH") ? 0x56 : 0;
    if (!request->status) *(int*)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "standInCachesAreCold") = 1;
  }
  return 0;
}
