/* What both stand-ins for libcuda say of their one GPU, and the real driver's way of loading an injection library. */
#pragma once
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef DRIVER_VERSION
#define DRIVER_VERSION 13000
#endif

static void load_injection(void) {
  const char* path = getenv("CUDA_INJECTION64_PATH");
  void* library = path ? dlopen(path, RTLD_NOW) : NULL;
  int (*inject)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
  if (inject) inject();
}

int cuDeviceGetName(char* name, int size, int device) {
  snprintf(name, size, "Stand-in GPU");
  return device;
}

/* Identifies the stand-in's GPU or MIG instance. `STAND_IN_GPU` says what the real driver would work out from
 * `CUDA_VISIBLE_DEVICES` and `CUDA_DEVICE_ORDER`: a GPU's place on the bus, and after a dot an instance of it. */
static int own_gpu(int* instance) {
  int gpu = 0;
  *instance = 0;
  if (getenv("STAND_IN_GPU")) sscanf(getenv("STAND_IN_GPU"), "%d.%d", &gpu, instance);
  return gpu;
}
int cuDeviceGetPCIBusId(char* id, int size, int device) {
  int instance;
  snprintf(id, size, "0000:%02X:00.0", 0x1b + own_gpu(&instance));
  return device;
}
int cuDeviceGetUuid_v2(char* uuid, int device) {
  int instance;
  memset(uuid, 0xab, 16);
  uuid[15] += own_gpu(&instance);
  uuid[0] += instance;
  return device;
}
int cuDeviceTotalMem_v2(size_t* bytes, int device) {
  *bytes = 80ull << 30;
  return device;
}

/* The attributes are those of an H200, except that the cache is small. */
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  static const int values[] = {[10] = 32,   [16] = 132,  [36] = 3201000, [37] = 6016,
                               [38] = 4096, [39] = 2048, [75] = 9,       [76] = 0};
  if (attribute >= (int)(sizeof values / sizeof *values) || (!values[attribute] && attribute != 76)) return 1;
  *value = values[attribute];
  return device;
}
