/* A strict stand-in for CUPTI 13. It delivers only what was enabled, holds buffers back as the real one does, and
   aborts on each misuse that is known to hurt. Records are written by offset, apart from the Rust declarations. */
#define _GNU_SOURCE
#include "launch_leak.h"
#include "stand_in.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifndef CUPTI_VERSION
#define CUPTI_VERSION 130001
#endif

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "CUPTI misuse: %s\n", #condition), abort()))
#define PUT(type, offset, value) (*(type*)(record + (offset)) = (value))

enum {
  INVALID_PARAMETER = 1,
  INVALID_OPERATION = 7,
  MAX_LIMIT_REACHED = 12,
  NOT_SUPPORTED = 27,
  MULTIPLE_SUBSCRIBERS = 39
};
enum { K_COPY = 1, K_MEMSET = 2, K_DRIVER = 4, K_RUNTIME = 5, K_CONTEXT = 9, K_KERNEL = 10, K_UNIFIED = 25 };
enum { K_STREAM = 37, K_SYNC = 38, K_MEMORY = 49, K_GRAPH = 51, KINDS = 64, IDS = 1024, RESOURCE = 3 };

static const size_t RECORD_SIZE[KINDS] = {[K_COPY] = 96,    [K_MEMSET] = 88,  [K_DRIVER] = 40,   [K_RUNTIME] = 40,
                                          [K_CONTEXT] = 32, [K_KERNEL] = 216, [K_UNIFIED] = 104, [K_STREAM] = 24,
                                          [K_SYNC] = 56,    [K_MEMORY] = 128, [K_GRAPH] = 56};
static const char* const NAMES[3][IDS] = {
    [DRIVER_API] = {[CU_DRIVER_GET_VERSION] = "cuDriverGetVersion",
                    [CU_MEMSET] = "cuMemsetD8_v2",
                    [CU_MEM_ALLOC] = "cuMemAlloc_v2",
                    [CU_MEM_FREE] = "cuMemFree_v2",
                    [CU_LAUNCH_KERNEL] = "cuLaunchKernel",
                    [CU_BEGIN_CAPTURE] = "cuStreamBeginCapture_v2",
                    [CU_END_CAPTURE] = "cuStreamEndCapture",
                    [CU_GRAPH_LAUNCH] = "cuGraphLaunch",
                    [CU_GRAPH_INSTANTIATE] = "cuGraphInstantiateWithFlags",
                    [CU_GRAPH_LAUNCH_WITH_ARGUMENTS] = "cuGraphLaunchWithArguments",
                    [CU_LAUNCH_HOST_FUNCTION_V2] = "cuLaunchHostFunc_v2",
                    [CU_STREAM_SYNC] = "cuStreamSynchronize",
                    [CU_PROFILER_START] = "cuProfilerStart",
                    [CU_PROFILER_STOP] = "cuProfilerStop"},
    [RUNTIME_API] = {[CUDA_GET_DEVICE] = "cudaGetDevice_v3020",
                     [CUDA_MALLOC] = "cudaMalloc_v3020",
                     [CUDA_MEMCPY] = "cudaMemcpy_v3020",
                     [CUDA_SYNC] = "cudaStreamSynchronize_v3020",
                     [CUDA_LAUNCH] = "cudaLaunchKernel_v7000",
                     [CUDA_GRAPH_LAUNCH] = "cudaGraphLaunch_v10000"}};

typedef struct Buffer {
  struct Buffer* next;
  uint8_t* data;
  size_t size, used;
  uint64_t finished_at;
  pid_t filler; /* the thread that still writes to it, or zero */
} Buffer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Buffer* buffers;
static void (*request)(uint8_t**, size_t*, size_t*);
static void (*complete)(void*, uint32_t, uint8_t*, size_t, size_t);
static void (*callback)(void*, uint32_t, uint32_t, const void*);
static void* callback_data;
static uint64_t (*custom_clock)(void);
static _Atomic char kinds[KINDS], functions[3][IDS], callbacks[8][IDS], counters[16];
static int system_ids, zeroed, any_enabled, driver_ready, has_context;
static int runtime_hooked; /* single runtime functions are traced only if one was enabled before CUDA started */
static pid_t owner;
static uint32_t correlation;
static uint64_t grid_id;
static size_t dropped;

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return custom_clock ? custom_clock() : time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void flush(int forced, int only_full) {
  Buffer *ready = NULL, **last = &ready;
  pthread_mutex_lock(&lock);
  for (Buffer** link = &buffers; *link;) {
    Buffer* buffer = *link;
    if (forced || (buffer->finished_at <= now() && !(only_full && buffer->filler))) {
      *link = buffer->next, buffer->next = NULL, *last = buffer, last = &buffer->next;
    } else {
      link = &buffer->next;
    }
  }
  pthread_mutex_unlock(&lock);
  for (Buffer* buffer; (buffer = ready); ready = buffer->next, free(buffer)) {
    for (uint8_t* record = buffer->data; record < buffer->data + buffer->used; record += RECORD_SIZE[*record])
      if (*record == K_KERNEL && *(uint64_t*)(record + 24) > now()) PUT(uint64_t, 16, 0), PUT(uint64_t, 24, 0);
    complete(NULL, 0, buffer->data, buffer->size, buffer->used);
  }
}

/* Call with the lock held. */
static uint8_t* add(uint32_t kind, uint64_t finished_at) {
  Buffer** link = &buffers;
  while (*link && (*link)->filler != gettid()) link = &(*link)->next;
  if (*link && (*link)->used + RECORD_SIZE[kind] > (*link)->size) {
    (*link)->filler = 0;
    return add(kind, finished_at);
  }
  if (!*link) {
    Buffer* fresh = *link = calloc(1, sizeof(Buffer));
    size_t max_records = 1;
    request(&fresh->data, &fresh->size, &max_records);
    REQUIRE(fresh->data && fresh->size >= 1024 && (uintptr_t)fresh->data % 8 == 0 && max_records == 0);
    if (!zeroed) memset(fresh->data, 0, fresh->size);
    REQUIRE(fresh->data[0] == 0 && !memcmp(fresh->data, fresh->data + 1, fresh->size - 1));
    fresh->filler = gettid();
  }
  uint8_t* record = (*link)->data + (*link)->used;
  (*link)->used += RECORD_SIZE[kind];
  if (finished_at > (*link)->finished_at) (*link)->finished_at = finished_at;
  PUT(uint32_t, 0, kind);
  return record;
}

static void add_kernel(const Call* call, uint64_t start, uint64_t nanoseconds, uint64_t node) {
  uint8_t* record = add(K_KERNEL, start + nanoseconds);
  PUT(uint16_t, 6, 32), PUT(uint64_t, 16, start), PUT(uint64_t, 24, start + nanoseconds);
  PUT(uint32_t, 44, call->context), PUT(uint32_t, 48, 7);
  for (int axis = 0; axis < 6; axis++) PUT(uint32_t, 52 + 4 * axis, 10 + axis);
  PUT(uint32_t, 76, 100), PUT(uint32_t, 80, 200), PUT(uint32_t, 84, 16), PUT(uint32_t, 92, correlation);
  PUT(uint64_t, 96, ++grid_id), PUT(const char*, 104, call->name), PUT(uint64_t, 144, node);
  PUT(uint32_t, 176, 2), PUT(uint32_t, 180, 1), PUT(uint32_t, 184, 1), PUT(uint64_t, 192, 5ull << 30);
}

static void add_transfer(uint32_t kind, const Call* call, uint64_t start) {
  uint8_t* record = add(kind, 0);
  PUT(uint64_t, 8, call->amount), PUT(uint64_t, 16, start), PUT(uint64_t, 24, start + 500);
  PUT(uint32_t, 36, call->context), PUT(uint32_t, 40, 7), PUT(uint32_t, 44, correlation);
  if (kind == K_COPY) PUT(uint8_t, 4, 1), PUT(uint8_t, 5, 2), PUT(uint8_t, 6, 3);
  if (kind == K_MEMSET) PUT(uint16_t, 50, 3);
}

static void add_counter(uint32_t counter, uint64_t value, uint64_t start, uint32_t flags) {
  if (!kinds[K_UNIFIED] || !counters[counter]) return;
  uint8_t* record = add(K_UNIFIED, 0);
  PUT(uint32_t, 4, counter), PUT(uint64_t, 8, value), PUT(uint64_t, 16, start), PUT(uint64_t, 24, start + 900);
  PUT(uint64_t, 32, 0x7000000), PUT(uint32_t, 56, flags);
}

static void add_work(const Call* call, uint64_t start) {
  uint8_t* record;
  if (call->work == KERNEL && kinds[K_KERNEL]) add_kernel(call, start, call->amount, 0);
  static int was_graph_made_traced;
  if (call->work == GRAPH_NODE) was_graph_made_traced = kinds[K_GRAPH];
  if (call->work == GRAPH && kinds[K_GRAPH]) {
    REQUIRE(was_graph_made_traced); /* the real one crashes otherwise */
    uint64_t end = start + (call->queued_until ? call->arguments[0] : 900);
    record = add(K_GRAPH, call->queued_until ? end : 0);
    PUT(uint32_t, 4, correlation), PUT(uint64_t, 8, start), PUT(uint64_t, 16, end), PUT(uint32_t, 28, 4);
  } else if (call->work == GRAPH && kinds[K_KERNEL]) {
    uint64_t each = call->queued_until ? call->arguments[0] / call->amount : 0;
    for (uint64_t node = 1; node <= call->amount; node++) add_kernel(call, start + (node - 1) * each, each ?: 1, node);
  }
  if (call->work == COPY && kinds[K_COPY]) add_transfer(K_COPY, call, start);
  if (call->work == MEMSET && kinds[K_MEMSET]) add_transfer(K_MEMSET, call, start);
  if (call->work == SYNC && kinds[K_SYNC]) {
    record = add(K_SYNC, 0);
    PUT(uint32_t, 4, 3), PUT(uint64_t, 8, start), PUT(uint64_t, 16, start + 10), PUT(uint32_t, 24, correlation);
    PUT(uint32_t, 28, call->context), PUT(uint32_t, 32, 7);
  }
  if (call->work == ALLOCATION && kinds[K_MEMORY]) {
    record = add(K_MEMORY, 0);
    PUT(uint32_t, 4, 1), PUT(uint32_t, 8, 3), PUT(uint64_t, 24, call->amount), PUT(uint64_t, 32, start);
  }
  if (call->work == MIGRATION)
    add_counter(1, 4096, start, 2), add_counter(3, call->amount, start, 0), add_counter(4, 5, start, 1);
  if (call->work == CONTEXT && kinds[K_CONTEXT]) {
    record = add(K_CONTEXT, 0);
    PUT(uint32_t, 4, call->context), PUT(uint16_t, 14, 7);
    if (call->context == 2) PUT(uint32_t, 16, 1), PUT(uint8_t, 20, 1), PUT(uint16_t, 22, 16);
  }
  if (call->work == CONTEXT && kinds[K_STREAM])
    record = add(K_STREAM, 0), PUT(uint32_t, 4, call->context), PUT(uint32_t, 8, 7);
}

static void notify(uint32_t domain, uint32_t id, const void* data) {
  if (callback && callbacks[domain][id]) callback(callback_data, domain, id, data);
}

/* The runtime waits and launches through the driver, under the same correlation id. Handles are their own ids. */
static void notify_driver(const Call* call, uint64_t is_leaving, uint64_t id) {
  const uint64_t stream = 7, success = 0;
  uint64_t arguments[8] = {stream};
  for (const char* letter = call->name; letter && *letter; letter++) arguments[0] = 31 * arguments[0] + *letter;
  const uint64_t data[9] = {is_leaving,    0,       (uint64_t)arguments, (uint64_t)&success, (uint64_t)call->name,
                            call->context, [8] = id};
  if (call->work == SYNC) notify(DRIVER_API, CU_STREAM_SYNC, data);
  if (call->work == KERNEL || call->work == CAPTURED) notify(DRIVER_API, CU_LAUNCH_KERNEL, data);
  if (call->work == GRAPH) notify(DRIVER_API, CU_GRAPH_LAUNCH, data);
}

static uint32_t last_correlation;

static void observe(const Call* call) {
  const uint64_t enter[9] = {0}, leave[9] = {1, 0, (uint64_t)call->arguments, (uint64_t)&call->result};
  const uint64_t graph[8] = {0, 0, call->amount};
  const void* resource[3] = {NULL, NULL, graph};
  if (call->work == INIT_DONE) driver_ready = 1, notify(RESOURCE, 5, resource);
  if (call->work == GRAPH_NODE) notify(RESOURCE, 13, resource);
  notify(call->domain, call->id, enter);
  const uint32_t own = __atomic_add_fetch(&last_correlation, call->domain != 0, __ATOMIC_RELAXED);
  notify_driver(call, 0, own);
  if (call->work == CAPTURED) notify(RESOURCE, 13, resource);
  pthread_mutex_lock(&lock);
  has_context |= call->work == CONTEXT;
  uint64_t start = now();
  correlation = own;
  if (CUPTI_VERSION / 100 == 1300)
    leak_as_cupti_13_0(call->id == CU_GRAPH_INSTANTIATE, call->work == KERNEL, call->work == GRAPH);
  add_work(call, call->queued_until && call->work != SYNC ? call->queued_until : start);
  uint32_t kind = call->domain == DRIVER_API ? K_DRIVER : K_RUNTIME;
  if (call->domain && (kinds[kind] || functions[call->domain][call->id])) {
    uint8_t* record = add(kind, 0);
    PUT(uint32_t, 4, call->id), PUT(uint64_t, 8, start), PUT(uint64_t, 16, now()), PUT(uint32_t, 32, correlation);
    PUT(uint32_t, 28, system_ids ? (uint32_t)gettid() : (uint32_t)pthread_self());
  }
  pthread_mutex_unlock(&lock);
  while (call->work == SYNC && now() < call->queued_until) usleep(100);
  notify_driver(call, 1, own);
  notify(call->domain, call->id, leave);
  if (call->work == CONTEXT) notify(RESOURCE, 1, resource);
  flush(0, 1);
}

__attribute__((constructor)) static void attach(void) { standInObserver = observe, owner = getpid(); }

int cuptiGetVersion(uint32_t* version) {
  *version = CUPTI_VERSION + (getenv("STAND_IN_UNKNOWN_BUILD") ? 50 : 0);
  return 0;
}
int cuptiGetResultString(int result, const char** text) {
  *text = "CUPTI_ERROR_STAND_IN";
  return result < 0;
}
int cuptiGetGraphNodeId(uint64_t node, uint64_t* id) {
  *id = node;
  return 0;
}
int cuptiGetContextId(uint64_t context, uint32_t* id) { return *id = context, 0; }
int cuptiGetStreamIdEx(void* context, uint64_t stream, uint8_t own, uint32_t* id) {
  return *id = stream, !context || own;
}
int cuptiSetThreadIdType(int type) {
  REQUIRE(!any_enabled);
  system_ids = type == 1;
  return 0;
}
int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void)) {
  REQUIRE(!any_enabled);
  custom_clock = clock;
  return 0;
}
int cuptiActivityEnableDriverApi(uint32_t id, uint8_t on) {
  if (id >= CU_FIRST_MISSING) return INVALID_PARAMETER;
  functions[DRIVER_API][id] = on;
  return 0;
}
int cuptiActivityEnableRuntimeApi(uint32_t id, uint8_t on) {
  runtime_hooked |= on && !driver_ready;
  functions[RUNTIME_API][id] = on && runtime_hooked;
  return 0;
}
int cuptiActivityDisable(uint32_t kind) { return kinds[kind] = 0; }
int cuptiActivityEnable(uint32_t kind) {
  REQUIRE(request);
  any_enabled = kinds[kind] = 1;
  return 0;
}
int cuptiActivityFlushAll(uint32_t forced) {
  REQUIRE(getpid() == owner);
  flush(forced, 0);
  return 0;
}
int cuptiFinalize(void) { return REQUIRE(!"safe while CUDA is in use"), 0; }
void standInDrop(size_t records) { __atomic_add_fetch(&dropped, records, __ATOMIC_RELAXED); }

int cuptiActivityGetNumDroppedRecords(void* context, uint32_t stream, size_t* count) {
  *count = __atomic_exchange_n(&dropped, 0, __ATOMIC_RELAXED);
  return context || stream;
}

int cuptiGetCallbackName(uint32_t domain, uint32_t id, const char** name) {
  return id < IDS && (*name = NAMES[domain][id]) ? 0 : INVALID_PARAMETER;
}

int cuptiSubscribe(void** handle, void (*function)(void*, uint32_t, uint32_t, const void*), void* data) {
  if (callback) return MULTIPLE_SUBSCRIBERS;
  callback = function;
  callback_data = data;
  *handle = &callback;
  return 0;
}

int cuptiEnableCallback(uint32_t on, void* handle, uint32_t domain, uint32_t id) {
  REQUIRE(handle == &callback);
  if (domain == DRIVER_API && id >= CU_FIRST_MISSING) return INVALID_PARAMETER;
  callbacks[domain][id] = on;
  return 0;
}

int cuptiActivitySetAttribute(uint32_t attribute, size_t* size, uint8_t* value) {
  REQUIRE(*size == 1 && !request);
  if (attribute == 5) zeroed = *value;
  return 0;
}

int cuptiActivityRegisterCallbacks(__typeof__(request) new_request, __typeof__(complete) new_complete) {
  pthread_mutex_lock(&lock);
  request = new_request, complete = new_complete;
  return pthread_mutex_unlock(&lock);
}

int cuptiActivityConfigureUnifiedMemoryCounter(uint32_t (*configs)[4], uint32_t count) {
  if (!driver_ready || has_context) return INVALID_OPERATION;
  while (count--) counters[configs[count][1]] = configs[count][3];
  return 0;
}

static __thread uint64_t external_id;
int cuptiActivityPushExternalCorrelationId(uint32_t kind, uint64_t id) { return external_id = id, !kind; }
int cuptiActivityPopExternalCorrelationId(uint32_t kind, uint64_t* id) { return *id = external_id, !kind; }

#if CUPTI_VERSION >= 130300
/* The real one does not mix these with the older functions, which the collector uses. */
#define REFUSED(name) \
  int name##_v2(void) { return REQUIRE(!"the older functions are in use"), 0; }
REFUSED(cuptiActivityRegisterCallbacks)
REFUSED(cuptiActivityEnable)
REFUSED(cuptiActivityDisable)
REFUSED(cuptiActivityEnableRuntimeApi)
REFUSED(cuptiActivitySetAttribute)
REFUSED(cuptiActivityGetNextRecord)
REFUSED(cuptiActivityGetNumDroppedRecords)
REFUSED(cuptiActivityPushExternalCorrelationId)
REFUSED(cuptiActivityPopExternalCorrelationId)
REFUSED(cuptiGetTimestamp)
#endif

/* Only a GPU that `STAND_IN_BLACKWELL` asks for has a hardware trace. */
int cuptiActivityEnableHWTrace(uint8_t on) {
  REQUIRE(on && driver_ready && !has_context);
  return getenv("STAND_IN_BLACKWELL") ? fputs("stand-in: hardware trace\n", stderr) < 0 : NOT_SUPPORTED;
}

int cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, uint8_t** record) {
  uint8_t* next = *record ? *record + RECORD_SIZE[**record] : buffer;
  if (next >= buffer + used) return MAX_LIMIT_REACHED;
  if (*next == K_KERNEL && !strcmp(*(const char**)(next + 104), "incomplete")) return 21; /* an invalid kind */
  *record = next;
  return 0;
}
