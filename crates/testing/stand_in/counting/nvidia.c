/* Stand-ins for the two libraries beside CUPTI, and for NVML, which notes what is done to the clocks in a file. */
#include "counting.h"
#include <string.h>

enum { NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6 };
static const unsigned BASE_CLOCK = 0xffffff01;

static int note(const char* what) {
  if (getenv("STAND_IN_FORBIDS_CLOCKS")) return NO_PERMISSION;
  FILE* log = fopen("clocks.log", "a");
  return fputs(what, log), fclose(log);
}

int NVPW_InitializeHost(void) { return 0; }

int nvmlInit_v2(void) { return 0; }
int nvmlInitWithFlags(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 1, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const void** device) { return *device = "", index ? NOT_FOUND : 0; }
/* The first MIG instance of the GPU has memory, and no other sensor. */
static char INSTANCE;
int nvmlDeviceGetMemoryInfo_v2(const void* device, unsigned long long* memory) {
  enum { USED = 4 };
  return memory[USED] = 5 << 20, device == &INSTANCE ? 0 : NOT_SUPPORTED;
}
int nvmlDeviceGetHandleByPciBusId_v2(const char* bus, const void** device) {
  return *device = "", strcmp(bus, "0000:1B:00.0") ? NOT_FOUND : 0;
}
int nvmlDeviceGetHandleByUUID(const char* uuid, const void** device) {
  if (!strcmp(uuid, "MIG-acababab-abab-abab-abab-abababababab")) return *device = &INSTANCE, 0;
  return *device = "", strcmp(uuid, "GPU-abababab-abab-abab-abab-abababababab") ? NOT_FOUND : 0;
}
int nvmlDeviceGetCudaComputeCapability(void* device, int* major, int* minor) { return *major = 9, *minor = 0, !device; }
int nvmlDeviceSetGpuLockedClocks(void* device, unsigned least, unsigned most) {
  return REQUIRE(device && least == BASE_CLOCK && most == BASE_CLOCK), note("locked ");
}
int nvmlDeviceResetGpuLockedClocks(void* device) { return REQUIRE(device), note("reset "); }

int nvmlDeviceGetPowerUsage(void* device, unsigned* milliwatts) {
  return *milliwatts = 412000, device == &INSTANCE ? NOT_SUPPORTED : 0;
}
int nvmlDeviceGetClockInfo(void* device, int clock, unsigned* megahertz) {
  return *megahertz = 1200, !device || clock != 1;
}
int nvmlDeviceGetCurrentClocksThrottleReasons(void* device, unsigned long long* reasons) {
  enum { POWER_CAP = 4 };
  return *reasons = POWER_CAP, !device;
}
