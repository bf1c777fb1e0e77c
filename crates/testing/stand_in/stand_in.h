/* What the stand-in driver tells the stand-in CUPTI, and what the test program can ask of the driver. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { DRIVER_API = 1, RUNTIME_API = 2 };
enum {
  CU_DRIVER_GET_VERSION = 2,
  CU_STREAM_SYNC = 126,
  CU_MEMSET = 216,
  CU_MEM_ALLOC = 243,
  CU_MEM_FREE = 245,
  CU_LAUNCH_KERNEL = 307,
  CU_PROFILER_START = 308,
  CU_PROFILER_STOP = 309,
  CU_BEGIN_CAPTURE = 539,
  CU_END_CAPTURE = 497,
  CU_GRAPH_LAUNCH = 514,
  CU_GRAPH_INSTANTIATE = 643,
  /* The driver lacks the functions from here on, so CUPTI names them and refuses them. */
  CU_FIRST_MISSING = 807,
  CU_GRAPH_LAUNCH_WITH_ARGUMENTS = 819,
  CU_LAUNCH_HOST_FUNCTION_V2 = 831
};
enum {
  CUDA_GET_DEVICE = 17,
  CUDA_MALLOC = 20,
  CUDA_MEMCPY = 31,
  CUDA_SYNC = 131,
  CUDA_LAUNCH = 211,
  CUDA_GRAPH_LAUNCH = 311
};

typedef enum {
  NO_WORK,
  INIT_DONE,
  CONTEXT,
  KERNEL,
  GRAPH,
  GRAPH_NODE,
  CAPTURED,
  COPY,
  MEMSET,
  SYNC,
  ALLOCATION,
  MIGRATION
} Work;

typedef struct {
  uint32_t domain, id; /* the API call, or zeros */
  Work work;
  const char* name;
  uint64_t amount; /* a kernel's nanoseconds, a graph's nodes, a node's id, a copy's bytes, or a faulting instruction */
  uint32_t context;
  uint64_t arguments[2], result; /* of a driver function */
  uint64_t queued_until;         /* when the GPU's queue lets the work start, or the wait end */
} Call;

extern void (*standInObserver)(const Call*);
void standInCall(Call call);
uint32_t standInGreenContext(void);
/* These go through the GPU's queue, in which work runs in order and events follow it. */
void standInQueueKernel(const char* name, uint64_t nanoseconds);
void standInInstantiate(uint64_t nodes);
void standInQueueGraph(uint64_t nanoseconds);
void standInAwaitQueue(void);

#ifndef CUDA_VERSION
int cuInit(unsigned flags);
int cuMemAlloc_v2(uint64_t* address, size_t bytes);
int cuMemFree_v2(uint64_t address);
#endif
