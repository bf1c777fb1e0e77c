/* A profiler inside the test program, which behaves like PyTorch's: a clock that counts cycles, and no flush unless
   CUPTI holds one of its buffers. It prints the records and callbacks that it gets. */
#pragma once
#include "stand_in.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* The symbols are weak, so that a build without CUPTI shows that the collector finds one by itself. */
#define CUPTI __attribute__((weak)) int
CUPTI cuptiSubscribe(void** handle, void* callback, void* data);
CUPTI cuptiEnableCallback(uint32_t on, void* handle, uint32_t domain, uint32_t id);
CUPTI cuptiFinalize(void);
CUPTI cuptiActivityRegisterCallbacks(void* request, void* complete);
CUPTI cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void));
CUPTI cuptiActivitySetAttribute(uint32_t attribute, size_t* size, uint8_t* value);
CUPTI cuptiActivityEnable(uint32_t kind);
CUPTI cuptiActivityDisable(uint32_t kind);
CUPTI cuptiActivityEnableRuntimeApi(uint32_t id, uint8_t on);
CUPTI cuptiActivityFlushAll(uint32_t forced);
CUPTI cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, uint8_t** record);

enum { TOOL_RUNTIME = 5, TOOL_KERNEL = 10, TOOL_SYNC = 38, CYCLES_PER_NS = 3 };
static const uint32_t TOOL_KINDS[] = {TOOL_RUNTIME, TOOL_KERNEL, TOOL_SYNC};
static _Atomic int buffers_out, is_destroyed;
static void* subscriber;
static uint64_t started;

static uint64_t cycles(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return CYCLES_PER_NS * (time.tv_sec * 1000000000ull + time.tv_nsec) + (1ull << 60);
}

static void lend(uint8_t** data, size_t* size, size_t* records) {
  if (is_destroyed) abort();
  *data = calloc(*size = 4096, 1), *records = 0, buffers_out++;
}

static void print_records(void* context, uint32_t stream, uint8_t* data, size_t size, size_t used) {
  if (is_destroyed || context || stream || used > size) abort();
  for (uint8_t* record = NULL; !cuptiActivityGetNextRecord(data, used, &record);) {
    const uint64_t* words = (uint64_t*)record;
    if (*record == TOOL_RUNTIME) printf("call %u\n", ((uint32_t*)record)[1]);
    else if (*record != TOOL_KERNEL) printf("kind %u\n", *record);
    else if (words[2] < started || words[3] > cycles()) puts("kernel on another clock");
    else printf("kernel %s of %.0f ms\n", (char*)words[13], (words[3] - words[2]) / 1e6 / CYCLES_PER_NS);
  }
  free(data), buffers_out--;
}

static void print_callback(void* name, uint32_t domain, uint32_t id, const uint32_t* is_leaving) {
  if (*is_leaving) printf("%s %u %u\n", (char*)name, domain, id);
}

static void tool_subscribe(void) {
  if (cuptiSubscribe(&subscriber, print_callback, "callback")) puts("refused");
}

static void tool_start(void) {
  cuptiActivityRegisterTimestampCallback(cycles), cuptiActivityRegisterCallbacks(lend, print_records);
  started = cycles();
  for (int kind = 0; kind < 3; kind++) cuptiActivityEnable(TOOL_KINDS[kind]);
  cuptiActivityEnableRuntimeApi(CUDA_MALLOC, 0);
}

static void tool_stop(void) {
  for (int kind = 0; kind < 3; kind++) cuptiActivityDisable(TOOL_KINDS[kind]);
  if (buffers_out) cuptiActivityFlushAll(1);
  cuptiActivitySetAttribute(9, &(size_t){1}, &(uint8_t){0});
  puts("stopped");
}

/* Exit handlers, which take long enough for the collector to flush meanwhile. */
static void destroy_tool(void) {
  is_destroyed = 1;
  usleep(500000);
}
static void stop_tool_late(void) { usleep(500000), tool_stop(); }
