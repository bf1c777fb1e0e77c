/* A program with a profiler inside it that uses CUPTI's `_v2` functions, through NVIDIA's own declarations. It prints
   what it gets. The symbols are weak, so that it also runs with a CUPTI that lacks them. */
#include <cupti_activity.h>

#include "../stand_in/stand_in.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#pragma weak cuptiSubscribe_v2
#pragma weak cuptiActivityRegisterCallbacks_v2
#pragma weak cuptiActivityEnable_v2
#pragma weak cuptiActivityDisable_v2
#pragma weak cuptiActivityEnableRuntimeApi_v2
#pragma weak cuptiActivitySetAttribute_v2
#pragma weak cuptiActivityGetNextRecord_v2
#pragma weak cuptiActivityGetNumDroppedRecords_v2
#pragma weak cuptiActivityPushExternalCorrelationId_v2
#pragma weak cuptiActivityPopExternalCorrelationId_v2
#pragma weak cuptiGetTimestamp_v2

#define CHECK(call) ((call) == CUPTI_SUCCESS ? (void)0 : (puts("failed: " #call), exit(1)))

static CUpti_SubscriberHandle subscriber;
static uint64_t started;

/* The clock is far from any that CUPTI or the collector has. */
static uint64_t own_clock(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec + (1ull << 62);
}

static void lend(uint8_t** data, size_t* size, size_t* records, CUpti_BufferCallbackRequestInfo* info) {
  if (info->structSize != sizeof *info) abort();
  *data = calloc(*size = 4096, 1), *records = 0;
}

static void print_records(uint8_t* data, size_t size, size_t used, CUpti_BufferCallbackCompleteInfo* info) {
  if (info->structSize != sizeof *info || info->numRecordLayouts || used > size) abort();
  for (CUpti_Activity* record = NULL; !cuptiActivityGetNextRecord_v2(subscriber, data, used, &record);) {
    const CUpti_ActivityKernel9* kernel = (void*)record;
    if (record->kind == CUPTI_ACTIVITY_KIND_RUNTIME) printf("call %u\n", ((CUpti_ActivityAPI*)record)->cbid);
    else
      printf("kernel %s%s\n", kernel->name,
             kernel->start < started || kernel->start > own_clock() ? " on another clock" : "");
  }
  free(data);
}

static void launch(const char* name) {
  standInCall((Call){.domain = RUNTIME_API, .id = CUDA_LAUNCH, .work = KERNEL, .name = name, .amount = 1});
}

static void start(void) {
  CUpti_TimestampCallbackFunc clock = own_clock;
  CUpti_ActivityApiCbidOptions only = {sizeof only, (CUpti_CallbackId[]){CUDA_LAUNCH}, 1, 1};
  CUpti_ActivityApiOptions options = {sizeof options, &only};
  CUpti_ActivityConfig config = {.structSize = sizeof config, .pKindOptions = &options};
  CHECK(cuptiSubscribe_v2(&subscriber, NULL, NULL, NULL));
  printf(
      "user-defined records: error %d\n",
      cuptiActivitySetAttribute_v2(subscriber, CUPTI_ACTIVITY_ATTR_USER_DEFINED_RECORDS, &(size_t){1}, &(uint8_t){1}));
  CHECK(cuptiActivitySetAttribute_v2(subscriber, CUPTI_ACTIVITY_ATTR_TIMESTAMP_CALLBACK, &(size_t){8}, &clock));
  CHECK(cuptiActivityRegisterCallbacks_v2(subscriber, lend, print_records));
  CHECK(cuptiGetTimestamp_v2(subscriber, &started));
  CHECK(cuptiActivityEnable_v2(subscriber, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, NULL));
  CHECK(cuptiActivityEnable_v2(subscriber, CUPTI_ACTIVITY_KIND_RUNTIME, &config));
  CHECK(cuptiActivityEnableRuntimeApi_v2(subscriber, CUDA_GET_DEVICE, 1));
}

int main(void) {
  uint64_t id;
  size_t dropped;
  launch("before");
  if (!cuptiActivityEnable_v2) return puts("no v2") < 0;
  start();
  CHECK(cuptiActivityPushExternalCorrelationId_v2(subscriber, CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0, 42));
  launch("during");
  CHECK(cuptiActivityPopExternalCorrelationId_v2(subscriber, CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0, &id));
  standInCall((Call){.domain = RUNTIME_API, .id = CUDA_MEMCPY, .work = COPY, .amount = 8});
  standInCall((Call){.domain = RUNTIME_API, .id = CUDA_GET_DEVICE});
  CHECK(cuptiActivityDisable_v2(subscriber, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, NULL));
  CHECK(cuptiActivityDisable_v2(subscriber, CUPTI_ACTIVITY_KIND_RUNTIME, NULL));
  launch("after");
  CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  CHECK(cuptiActivityGetNumDroppedRecords_v2(subscriber, NULL, 0, &dropped));
  return printf("id %lu, %zu dropped\n", id, dropped) < 0;
}
