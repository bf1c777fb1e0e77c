/* A stand-in for libcuda, for timelines. */
#define _GNU_SOURCE
#include "device.h"
#include "stand_in.h"
#include <string.h>
#include <sys/mman.h>

enum { NOT_INITIALIZED = 3 };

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
  *version = 13000;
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
int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  *address = 1 << 20;
  return bytes == 0;
}

int cuMemsetD8_v2(uint64_t address, unsigned char value, size_t bytes) {
  (void)address, (void)value;
  standInCall((Call){.domain = DRIVER_API, .id = CU_MEMSET, .work = MEMSET, .amount = bytes});
  return 0;
}

/* These are called from Python, through ctypes. The nodes of a captured graph are numbered from one. */
static int is_capturing;
static uint64_t captured;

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
