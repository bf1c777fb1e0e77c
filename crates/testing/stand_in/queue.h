/* The part of the stand-in driver that has a queue of work on the GPU, with events. Times are on the monotonic clock.
 */
#pragma once
#include "stand_in.h"
#include <stdlib.h>
#include <time.h>

enum { NOT_READY = 600, RELAXED_CAPTURE_MODE = 2 };

static _Atomic uint64_t busy_until;
static uint64_t graph_nodes;

static uint64_t monotonic_time(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

/* Returns when the work starts. */
static uint64_t enqueue(uint64_t nanoseconds) {
  uint64_t now = monotonic_time(), start = busy_until > now ? busy_until : now;
  busy_until = start + nanoseconds;
  return start;
}

void standInQueueKernel(const char* name, uint64_t nanoseconds) {
  cuInit(0);
  Call call = {.domain = RUNTIME_API, .id = CUDA_LAUNCH, .work = KERNEL, .name = name, .amount = nanoseconds};
  call.queued_until = enqueue(nanoseconds);
  standInCall(call);
}

/* A graph's handle is its number of nodes. That of the executable graph is the hash of the name of its launch. */
void standInInstantiate(uint64_t nodes) {
  uint64_t executable = 31 * 7 + 'g';
  graph_nodes = nodes;
  standInCall((Call){.domain = DRIVER_API,
                     .id = CU_GRAPH_INSTANTIATE,
                     .work = GRAPH_NODE,
                     .arguments = {(uint64_t)&executable, nodes}});
}

int cuGraphGetNodes(uint64_t graph, void* nodes, size_t* count) { return *count = graph, nodes != NULL; }

void standInQueueGraph(uint64_t nanoseconds) {
  Call call = {.domain = RUNTIME_API, .id = CUDA_GRAPH_LAUNCH, .work = GRAPH, .name = "g", .amount = graph_nodes};
  call.queued_until = enqueue(call.arguments[0] = nanoseconds);
  standInCall(call);
}

void standInAwaitQueue(void) {
  standInCall((Call){.domain = RUNTIME_API, .id = CUDA_SYNC, .work = SYNC, .queued_until = busy_until});
}

/* A thread may query events only after it has said that other threads' captures do not concern it. */
static __thread unsigned capture_mode;

int cuThreadExchangeStreamCaptureMode(unsigned* mode) {
  unsigned previous = capture_mode;
  return capture_mode = *mode, *mode = previous, 0;
}
int cuCtxPushCurrent_v2(void* context) { return !context; }
int cuCtxPopCurrent_v2(void** context) { return *context = NULL, 0; }
int cuEventCreate(uint64_t** event, unsigned flags) { return *event = calloc(1, sizeof **event), flags; }
int cuEventRecord(uint64_t* event, void* stream) { return *event = enqueue(0), stream != NULL; }
int cuEventQuery(const uint64_t* event) {
  if (capture_mode != RELAXED_CAPTURE_MODE) abort();
  return *event > monotonic_time() ? NOT_READY : 0;
}
int cuEventElapsedTime(float* milliseconds, const uint64_t* first, const uint64_t* second) {
  *milliseconds = (int64_t)(*second - *first) / 1e6;
  return cuEventQuery(first) | cuEventQuery(second);
}
