// A stand-in for NVML on a machine with the four GPUs that `STAND_IN_GPU` can choose from.
#include <stdint.h>
#include <stdio.h>

typedef struct {
  char short_bus_id[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char bus_id[32];
} PciInfo;

int nvmlInit_v2(void) { return 0; }
int nvmlInitWithFlags(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 4, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t* device) { return *device = index + 1, 0; }

int nvmlDeviceGetUUID(uintptr_t device, char* uuid, unsigned size) {
  return snprintf(uuid, size, "GPU-abababab-abab-abab-abab-ababababab%02x", 0xaa + (unsigned)device), 0;
}

int nvmlDeviceGetPciInfo_v3(uintptr_t device, PciInfo* info) {
  return snprintf(info->bus_id, sizeof info->bus_id, "00000000:%02X:00.0", 0x1a + (unsigned)device), 0;
}
