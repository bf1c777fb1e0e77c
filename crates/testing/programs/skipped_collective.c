// Two ranks with the NVTX ranges of NCCL. In each step they reduce on two communicators, until rank 1 skips the second.
#include "../stand_in/stand_in.h"
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stdlib.h>
#include <unistd.h>

enum { STEPS = 50, MILLISECOND = 1000000 };
static const uint64_t FOR_EVER = 1000000ull * MILLISECOND;

static void call(const char* function, const char* const keys[3], const uint64_t values[3], uint64_t kernel_time) {
  static nvtxDomainHandle_t domain;
  if (!domain) domain = nvtxDomainCreateA("NCCL");
  nvtxPayloadSchemaEntry_t entries[3] = {0};
  for (int at = 0; at < 3; at++) entries[at].type = NVTX_PAYLOAD_ENTRY_TYPE_UINT64, entries[at].name = keys[at];
  const nvtxPayloadSchemaAttr_t schema = {.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                                                       NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                                                       NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
                                          .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
                                          .entries = entries,
                                          .numEntries = 3};
  const nvtxPayloadData_t payload = {nvtxPayloadSchemaRegister(domain, &schema), 3 * sizeof *values, values};
  nvtxEventAttributes_t event = {.version = NVTX_VERSION, .size = sizeof event, .reserved0 = 1};
  event.messageType = NVTX_MESSAGE_TYPE_ASCII, event.message.ascii = function;
  event.payloadType = NVTX_PAYLOAD_TYPE_EXT, event.payload.ullValue = (uint64_t)&payload;
  nvtxDomainRangePushEx(domain, &event);
  if (kernel_time) standInQueueKernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", kernel_time);
  nvtxDomainRangePop(domain);
}

static void all_reduce(uint64_t communicator, uint64_t bytes, uint64_t kernel_time) {
  const char* const keys[] = {"NCCL communicator ID", "Message size [bytes]", "Reduction operation"};
  call("ncclAllReduce", keys, (uint64_t[]){communicator, bytes, 0}, kernel_time);
}

// The argument is the rank. Each process ends with its standard input.
int main(int count, char** words) {
  const uint64_t rank = atoi(words[count - 1]);
  const char* const keys[] = {"NCCL communicator ID", "No. of ranks", "Rank"};
  cuInit(0);
  call("ncclCommInitRank", keys, (uint64_t[]){0xa, 2, rank}, 0);
  call("ncclCommInitRank", keys, (uint64_t[]){0xb, 2, rank}, 0);
  for (int step = 1; step <= STEPS; step++) {
    standInQueueKernel("backward", 5 * MILLISECOND);
    all_reduce(0xa, 4096, MILLISECOND);
    if (step < STEPS || rank == 0) all_reduce(0xb, 4, step < STEPS ? MILLISECOND : FOR_EVER);
    if (step < STEPS) standInAwaitQueue();
  }
  if (rank == 1) standInQueueKernel("backward", 5 * MILLISECOND), all_reduce(0xa, 4096, FOR_EVER);
  char byte;
  return read(0, &byte, 1);
}
