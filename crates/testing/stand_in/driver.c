/* A stand-in for libcuda, for timelines. */
#define _GNU_SOURCE
#include "device.h"
#include "queue.h"
#include "stand_in.h"
#include <string.h>
#include <sys/mman.h>

enum { OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, PAGE = 4096 };

void (*standInObserver)(const Call*);
static _Atomic int initialized;
static int has_context;
static __thread uint32_t current_context = 1;

static void tell(Call call) {
  if (standInObserver) standInObserver(&call);
}

int cuInit(unsigned flags) {
  (void)flags;
  if (initialized) return 0;
  load_injection();
  initialized = 1;
  tell((Call){.work = INIT_DONE});
  return 0;
}

void standInCall(Call call) {
  cuInit(0);
  if (!has_context) {
    has_context = 1;
    mmap(NULL, 4096, PROT_NONE, MAP_SHARED, memfd_create("/dev/nvidia-uvm", MFD_CLOEXEC), 0);
    tell((Call){.work = CONTEXT, .context = 1});
  }
  call.context = current_context;
  tell(call);
}

uint32_t standInGreenContext(void) {
  standInCall((Call){0});
  tell((Call){.work = CONTEXT, .context = 2});
  return current_context = 2;
}

int cuDriverGetVersion(int* version) {
  if (initialized) tell((Call){.domain = DRIVER_API, .id = CU_DRIVER_GET_VERSION});
  *version = DRIVER_VERSION;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = 1;
  return initialized ? 0 : NOT_INITIALIZED;
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  *context = &has_context;
  return device;
}
int cuCtxSetCurrent(void* context) { return context != &has_context; }
int cuCtxSynchronize(void) { return 0; }
int cuCtxGetDevice(int* device) { return *device = 0; }

/* The GPU has `STAND_IN_MEMORY` bytes. The size of an allocation is kept in the page before it. */
static _Atomic size_t used_memory;

int cuMemGetInfo_v2(size_t* left, size_t* total) {
  *total = getenv("STAND_IN_MEMORY") ? strtoull(getenv("STAND_IN_MEMORY"), NULL, 10) : 80ull << 30;
  *left = *total - used_memory;
  return 0;
}

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  size_t left, total;
  cuMemGetInfo_v2(&left, &total);
  int result = bytes > left ? OUT_OF_MEMORY : 0;
  if (!result) {
    size_t* size = mmap(NULL, PAGE + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *size = bytes, *address = (uint64_t)size + PAGE;
    used_memory += bytes;
  }
  standInCall(
      (Call){.domain = DRIVER_API, .id = CU_MEM_ALLOC, .arguments = {(uint64_t)address, bytes}, .result = result});
  return result;
}

int cuMemFree_v2(uint64_t address) {
  size_t* size = (size_t*)(address - PAGE);
  standInCall((Call){.domain = DRIVER_API, .id = CU_MEM_FREE, .arguments = {address}});
  used_memory -= *size;
  return munmap(size, PAGE + *size);
}

int cuMemsetD8_v2(uint64_t address, unsigned char value, size_t bytes) {
  (void)address, (void)value;
  standInCall((Call){.domain = DRIVER_API, .id = CU_MEMSET, .work = MEMSET, .amount = bytes});
  return 0;
}

/* These are called from Python, through ctypes. The nodes of a captured graph are numbered from one. */
static int is_capturing;
static uint64_t captured;

int cuStreamIsCapturing(void* stream, unsigned* status) { return *status = is_capturing, stream != NULL; }

void standInLaunch(const char* name) {
  Call call = {.domain = RUNTIME_API, .id = CUDA_LAUNCH, .work = KERNEL, .name = strdup(name), .amount = 1};
  if (is_capturing) call.work = CAPTURED, call.amount = ++captured;
  standInCall(call);
}

void standInCapture(int begins) {
  is_capturing = begins;
  standInCall((Call){.domain = DRIVER_API, .id = begins ? CU_BEGIN_CAPTURE : CU_END_CAPTURE});
}

void standInReplay(void) {
  standInCall(
      (Call){.domain = RUNTIME_API, .id = CUDA_GRAPH_LAUNCH, .work = GRAPH, .name = "node", .amount = captured});
}

void standInSync(void) { standInCall((Call){.domain = RUNTIME_API, .id = CUDA_SYNC, .work = SYNC}); }
void standInProfilerStart(void) { standInCall((Call){.domain = DRIVER_API, .id = CU_PROFILER_START}); }
