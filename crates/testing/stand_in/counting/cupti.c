/* A strict stand-in for CUPTI's callbacks, kernel records, range profiler and PM sampling. Parameter structs are taken
   as arrays of words, apart from the Rust declarations. Each metric takes a pass of its own. */
#define _GNU_SOURCE
#include "../launch_leak.h"
#include "counting.h"
#include "instructions.h"
#include "pm_sampling.h"
#include <pthread.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifndef CUPTI_VERSION
#define CUPTI_VERSION 130001
#endif

enum { INVALID_PARAMETER = 1, MAX_LIMIT_REACHED = 12, NOT_COMPATIBLE = 14, SERIAL_KERNEL = 3, CONCURRENT_KERNEL = 10 };
enum { AUTO_RANGE = 1, KERNEL_REPLAY = 2, RECORD_BYTES = 216, METRICS = 4, MAX_RANGES = 192, IDS = 512 };

/* A function that the driver lacks, which CUPTI names and refuses. */
enum { MISSING_FUNCTION = IDS - 1 };
static const char* const NAMES[IDS] = {[MISSING_FUNCTION] = "cuLaunchHostFunc_v2",
                                       [ALLOC] = "cuMemAlloc_v2",
                                       [FREE] = "cuMemFree_v2",
                                       [SYNCHRONIZE] = "cuCtxSynchronize",
                                       [SET_FUNCTION_ATTRIBUTE] = "cuFuncSetAttribute",
                                       [HOST_ALLOC] = "cuMemHostAlloc",
                                       [ALLOC_MANAGED] = "cuMemAllocManaged",
                                       [IPC_EXPORT] = "cuIpcGetMemHandle",
                                       [IPC_IMPORT] = "cuIpcOpenMemHandle_v2",
                                       [HOST_REGISTER] = "cuMemHostRegister_v2",
                                       [CREATE_HANDLE] = "cuMemCreate",
                                       [MAP] = "cuMemMap",
                                       [BIND_ADDRESS] = "cuMulticastBindAddr",
                                       [BIND_ADDRESS_V2] = "cuMulticastBindAddr_v2",
                                       [BIND_HANDLE] = "cuMulticastBindMem",
                                       [BIND_HANDLE_V2] = "cuMulticastBindMem_v2",
                                       [EXPORT_RANGE] = "cuMemGetHandleForAddressRange",
                                       [SET_ATTRIBUTE] = "cuPointerSetAttribute",
                                       [MEMSET] = "cuMemsetD8_v2",
                                       [LAUNCH] = "cuLaunchKernel",
                                       [LAUNCH_EX] = "cuLaunchKernelEx",
                                       [INSTANTIATE] = "cuGraphInstantiateWithFlags",
                                       [EDIT_KERNEL] = "cuGraphExecKernelNodeSetParams_v2",
                                       [DISABLE_NODE] = "cuGraphNodeSetEnabled",
                                       [GRAPH_LAUNCH] = "cuGraphLaunch",
                                       [BEGIN_CAPTURE] = "cuStreamBeginCapture_v2",
                                       [END_CAPTURE] = "cuStreamEndCapture",
                                       [PROFILER_START] = "cuProfilerStart",
                                       [PROFILER_STOP] = "cuProfilerStop"};
/* The first two metrics count instructions. The third does so only with cold caches, and the last needs memory. */
enum { COLD_METRIC = 2, PATCHED_METRIC };
static const char* const METRIC_NAMES[METRICS] = {"sm__inst_executed", "smsp__inst_executed", "dram__bytes_read",
                                                  "sm__sass_branches"};

typedef struct {
  uint64_t ranges, passes_done;
  double values[MAX_RANGES][METRICS];
} Counts;

static void (*callback)(void*, uint32_t, uint32_t, const void*);
static void *callback_data, (*request)(char**, size_t*, size_t*), (*complete)(void*, uint32_t, char*, size_t, size_t);
static char enabled[8][IDS], *records;
static size_t records_size, records_used;
static char kinds[64];
static pthread_mutex_t records_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t (*custom_clock)(void);
static __thread uint64_t open_calls[8], depth;
static struct {
  int claim, is_started, is_pushed, range_mode, replay_mode;
  const char* metrics; /* the configuration: the index of each pass's metric */
  size_t passes, pass, max_ranges, seen;
  Counts* counts;
  /* A session of the older API counts only while it is enabled, and knows a range by its number among all launches. */
  int is_session, is_enabled;
  size_t launches, numbers[MAX_RANGES], mismatches;
} profiler;

static const void* loaded_module[3];

static int range_profiler_has_hardware(void) { return profiler.claim; }

static void on_call(uint32_t id, int is_leaving, const void* arguments, const char* kernel, int result) {
  static _Atomic uint64_t calls;
  uint64_t correlation = is_leaving ? open_calls[--depth] : (open_calls[depth++] = ++calls);
  const char* context = standInContexts + standInDevice;
  const void* data[9] = {(void*)(long)is_leaving, NAMES[id], arguments, &result, kernel, context,
                         [8] = (void*)correlation};
  if (enabled[1][id]) callback(callback_data, 1, id, data);
  if (CUPTI_VERSION / 100 == 1300 && !is_leaving)
    leak_as_cupti_13_0(id == INSTANTIATE, id == LAUNCH, id == GRAPH_LAUNCH);
}

static void on_module(const void* cubin, size_t bytes) {
  const void *module[3] = {NULL, (void*)bytes, cubin}, *resource[3] = {standInContexts, NULL, module};
  memcpy(loaded_module, module, sizeof module);
  if (enabled[3][1]) callback(callback_data, 3, 1, resource); /* its context */
  if (enabled[3][6]) callback(callback_data, 3, 6, resource);
}

static void on_init(void) {
  if (enabled[3][5]) callback(callback_data, 3, 5, NULL);
}

static void on_context_end(void) {
  const void* resource[3] = {standInContexts};
  if (enabled[3][2]) callback(callback_data, 3, 2, resource);
  REQUIRE(!profiler.claim && !pcs.is_enabled && sass.is_configured == sass.is_unset);
}

int cuptiActivityFlushAll(void) {
  pthread_mutex_lock(&records_lock);
  if (records) complete(NULL, 0, records, records_size, records_used);
  return records = NULL, pthread_mutex_unlock(&records_lock);
}

static uint64_t wall_clock(void) {
  struct timespec time;
  return clock_gettime(CLOCK_REALTIME, &time), time.tv_sec * 1000000000ull + time.tv_nsec;
}
/* torch.profiler leaves a clock behind that counts the CPU's cycles. */
static uint64_t ticks_in_ns = 1;
static uint64_t read_clock(void) { return custom_clock ? custom_clock() : wall_clock() * ticks_in_ns; }
void standInCountCycles(void) { ticks_in_ns = 3; }
int cuptiGetTimestamp(uint64_t* time) { return *time = read_clock(), 0; }

/* An instruction takes a microsecond. With concurrent records, a launch lasts until its kernel has ended, unless that
   is one of the long helper kernels. */
static void trace(const char* kernel, unsigned blocks, uint64_t instructions, int is_in_graph) {
  enum { HELPER_KERNEL = 1000000 };
  REQUIRE(request);
  if (records && records_used + RECORD_BYTES > records_size) cuptiActivityFlushAll();
  pthread_mutex_lock(&records_lock);
  if (!records) request(&records, &records_size, &records_used);
  char* record = records + records_used;
  records_used += RECORD_BYTES;
  *(uint32_t*)record = kinds[SERIAL_KERNEL] ? SERIAL_KERNEL : CONCURRENT_KERNEL;
  *(const char**)(record + 104) = kernel, *(uint32_t*)(record + 140) = 32768;
  memcpy(record + 52, (uint32_t[]){blocks, 1, 1, 256, 1, 1}, 24);
  *(uint32_t*)(record + 44) = 1; /* the context */
  *(uint32_t*)(record + 92) = open_calls[depth - 1], *(uint64_t*)(record + 144) = is_in_graph;
  uint64_t start = *(uint64_t*)(record + 16) = read_clock();
  uint64_t end = *(uint64_t*)(record + 24) = start + 1000 * ticks_in_ns * instructions;
  pthread_mutex_unlock(&records_lock);
  while (kinds[CONCURRENT_KERNEL] && instructions < HELPER_KERNEL && read_clock() < end) continue;
}

static void on_work(const char* kernel, unsigned blocks, uint64_t instructions, int is_cold, int is_in_graph) {
  /* This collective waits for a peer on the same GPU, which first needs the counters. */
  REQUIRE(strcmp(kernel, "ncclDevKernel_SameGpu") || !profiler.claim);
  /* Concurrent records add instructions to a kernel. */
  REQUIRE(!kinds[CONCURRENT_KERNEL] || !(kinds[SERIAL_KERNEL] || profiler.is_started));
  if (kinds[SERIAL_KERNEL] || kinds[CONCURRENT_KERNEL]) trace(kernel, blocks, instructions, is_in_graph);
  if (enabled[3][8] && loaded_module[2])
    callback(callback_data, 3, 8, (const void*[]){standInContexts, NULL, loaded_module});
  profile_instructions(kernel, instructions, enabled[3][6]);
  int is_automatic = profiler.range_mode == AUTO_RANGE, is_replayed = profiler.replay_mode == KERNEL_REPLAY;
  if (!profiler.is_started) return;
  if (!is_automatic && !profiler.is_pushed) return;
  profiler.launches += !is_in_graph;
  if (profiler.is_session && !profiler.is_enabled) return;
  REQUIRE(!is_automatic || !is_in_graph);
  if (is_automatic) standInAwaitIdle();
  size_t range = is_automatic ? profiler.seen++ : 0;
  REQUIRE(range < profiler.max_ranges);
  if (!profiler.pass) profiler.numbers[range] = profiler.launches;
  profiler.mismatches += profiler.is_session && profiler.numbers[range] != profiler.launches;
  for (size_t pass = profiler.pass; pass < (is_replayed ? profiler.passes : profiler.pass + 1); pass++) {
    int metric = profiler.metrics[pass];
    profiler.counts->values[range][metric] += metric != COLD_METRIC || is_cold ? instructions : 0;
  }
}

static void* sleep_for_ever(void* unused) {
  while (pause()) continue;
  return unused;
}

__attribute__((constructor)) static void attach(void) {
  standInHooks = (Hooks){on_call, on_module, on_work, on_context_end, on_init};
}

int cuptiSubscribe(void** handle, __typeof__(callback) function, void* data) {
  enum { MULTIPLE_SUBSCRIBERS = 39 };
  if (callback) return MULTIPLE_SUBSCRIBERS;
  pthread_t thread; /* the real one has threads with the program's name too */
  pthread_create(&thread, NULL, sleep_for_ever, NULL);
  return callback = function, *handle = callback_data = data, 0;
}
int cuptiUnsubscribe(void* handle) {
  return memset(enabled, 0, sizeof enabled), callback = NULL, handle != callback_data;
}
int cuptiEnableCallback(uint32_t on, void* handle, uint32_t domain, uint32_t id) {
  if (id == MISSING_FUNCTION) return INVALID_PARAMETER;
  return enabled[domain][id] = on, handle != callback_data;
}
int cuptiGetVersion(uint32_t* version) { return *version = CUPTI_VERSION, 0; }
int cuptiGetCallbackName(uint32_t domain, uint32_t id, const char** name) {
  return domain == 1 && id < IDS && (*name = NAMES[id]) ? 0 : INVALID_PARAMETER;
}
int cuptiGetContextId(void* context, uint32_t* id) { return *id = 1, !context; }
int cuptiGetStreamIdEx(void* context, long stream, uint8_t own, uint32_t* id) {
  return *id = 7 + stream, !context || own;
}

int cuptiActivitySetAttribute(void) { return 0; }
int cuptiActivityRegisterCallbacks(__typeof__(request) new_request, __typeof__(complete) new_complete) {
  return request = new_request, complete = new_complete, 0;
}
int cuptiActivityEnable(int kind) {
  if (kind == SERIAL_KERNEL && kinds[CONCURRENT_KERNEL]) return NOT_COMPATIBLE;
  return REQUIRE(!is_shut_down), !(kinds[kind] = 1);
}
/* Whether a tool has left anything on, or a buffer behind. */
int standInIsInUse(void) {
  return !!memchr(kinds, 1, sizeof kinds) || records || callback || profiler.claim || pcs.is_enabled;
}
int cuptiActivityDisable(int kind) { return kinds[kind] = 0; }
int cuptiSetThreadIdType(void) { return 0; }
int cuptiActivityConfigureUnifiedMemoryCounter(void) { return 0; }
int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void)) { return !(custom_clock = clock); }
int cuptiActivityGetNumDroppedRecords(void* context, uint32_t stream, size_t* count) {
  return *count = 0, context || stream;
}
int cuptiActivityGetNextRecord(char* buffer, size_t used, char** record) {
  *record = *record ? *record + RECORD_BYTES : buffer;
  return *record < buffer + used ? 0 : MAX_LIMIT_REACHED;
}

int cuptiProfilerInitialize(void) { return 0; }
int cuptiDeviceGetChipName(const char** params) { return params[3] = "GH100", 0; }

int cuptiRangeProfilerEnable(void** params) {
  REQUIRE(!profiler.claim && !pcs.claim && !is_shut_down && params[2] == standInContexts);
  if (getenv("STAND_IN_FORBIDS_COUNTERS")) return INSUFFICIENT_PRIVILEGES;
  REQUIRE(access("is-sampling", F_OK) != 0);
  int claim = claim_counters();
  if (claim < 0) return HARDWARE_BUSY;
  return profiler.claim = claim, params[3] = &profiler, 0;
}
int cuptiRangeProfilerDisable(void) {
  return REQUIRE(!profiler.is_pushed), close(profiler.claim), !memset(&profiler, 0, sizeof profiler);
}
int cuptiRangeProfilerGetCounterDataSize(size_t* params) { return params[7] = sizeof(Counts), params[5] > MAX_RANGES; }
int cuptiRangeProfilerCounterDataImageInitialize(size_t* params) { return !memset((void*)params[4], 0, params[3]); }

int cuptiRangeProfilerSetConfig(size_t* params) {
  REQUIRE(params[0] == 90 && profiler.claim && params[5] == sizeof(Counts));
  REQUIRE(!profiler.counts); /* a second time, the real one stays at its pass or crashes */
  profiler.passes = params[3], profiler.metrics = (char*)params[4], profiler.counts = (Counts*)params[6];
  profiler.range_mode = (int)params[7], profiler.replay_mode = params[7] >> 32, profiler.max_ranges = params[8];
  profiler.pass = params[10];
  return 0;
}
int cuptiRangeProfilerStart(void) {
  REQUIRE(!profiler.is_started && profiler.pass < profiler.passes && profiler.pass == profiler.counts->passes_done);
  FILE* log = fopen("passes.log", "a");
  return fputc('.', log), profiler.is_started = 1, profiler.seen = profiler.launches = 0, fclose(log);
}
int cuptiRangeProfilerPushRange(void) {
  return REQUIRE(profiler.is_started), profiler.is_pushed = profiler.seen = 1, 0;
}
int cuptiRangeProfilerPopRange(void) { return REQUIRE(profiler.is_pushed), standInAwaitIdle(), profiler.is_pushed = 0; }
int cuptiRangeProfilerStop(size_t* params) {
  REQUIRE(params[0] == 41 && profiler.is_started && !profiler.is_pushed);
  const char* room = getenv("STAND_IN_ROOM_FOR_RANGES");
  if (room && profiler.seen > (size_t)atoi(room)) return UNKNOWN;
  size_t free_bytes, all_bytes;
  cuMemGetInfo_v2(&free_bytes, &all_bytes);
  if (profiler.metrics[profiler.pass] == PATCHED_METRIC && free_bytes < 300 << 20) return UNKNOWN;
  profiler.is_started = 0, profiler.counts->ranges = profiler.seen + profiler.mismatches;
  profiler.counts->passes_done = profiler.pass =
      profiler.replay_mode == KERNEL_REPLAY ? profiler.passes : profiler.pass + 1;
  *(char*)&params[5] = !(profiler.pass %= profiler.passes);
  return 0;
}
int cuptiRangeProfilerDecodeData(void) { return REQUIRE(!profiler.is_started), 0; }
int cuptiRangeProfilerGetCounterDataInfo(size_t* params) { return params[4] = ((Counts*)params[2])->ranges, 0; }

int cuptiProfilerCounterDataImageCalculateScratchBufferSize(size_t* params) { return params[4] = 8, 0; }
int cuptiProfilerCounterDataImageInitializeScratchBuffer(size_t* params) { return params[4] != 8; }
int cuptiProfilerBeginSession(size_t* params) {
  if (getenv("STAND_IN_LACKS_SESSIONS")) return UNKNOWN;
  int error = cuptiRangeProfilerEnable((void* [4]){[2] = (void*)params[2]});
  if (error) return error;
  profiler.is_session = 1, profiler.counts = (Counts*)params[4], profiler.max_ranges = params[10];
  return profiler.range_mode = (int)params[9], profiler.replay_mode = params[9] >> 32, 0;
}
int cuptiProfilerSetConfig(size_t* params) {
  REQUIRE(params[0] == 58 && profiler.is_session);
  return profiler.metrics = (char*)params[3], profiler.passes = params[4], 0;
}
int cuptiProfilerUnsetConfig(void) { return REQUIRE(profiler.is_session && !profiler.is_started), 0; }
int cuptiProfilerEndSession(void) { return REQUIRE(profiler.is_session), cuptiRangeProfilerDisable(); }
int cuptiProfilerBeginPass(void) { return REQUIRE(profiler.is_session), cuptiRangeProfilerStart(); }
int cuptiProfilerEnableProfiling(void) {
  return REQUIRE(profiler.is_session && profiler.is_started), !++profiler.is_enabled;
}
int cuptiProfilerDisableProfiling(void) { return REQUIRE(profiler.is_enabled == 1), --profiler.is_enabled; }
int cuptiProfilerEndPass(size_t* params) {
  size_t stop[6] = {params[0]};
  int error = (standInAwaitIdle(), cuptiRangeProfilerStop(stop));
  return profiler.is_started = 0, params[5] = stop[5], error;
}
int cuptiProfilerFlushCounterData(void) { return REQUIRE(profiler.is_session), cuptiRangeProfilerDecodeData(); }

/* The host API. Its object is a configuration, after a byte with the length of that. */
enum { IS_SAMPLED = 63 };
static int metric_index(const char* object, const char* name) {
  const char* const* names = object[IS_SAMPLED] ? SAMPLED_NAMES : METRIC_NAMES;
  int index = 0;
  while (strncmp(name, names[index], strlen(names[index]))) REQUIRE(++index < (object[IS_SAMPLED] ? SAMPLED : METRICS));
  return index;
}
int cuptiProfilerHostInitialize(char** params) {
  params[5] = calloc(1, 64), params[5][IS_SAMPLED] = (long)params[2];
  return REQUIRE(!params[5][IS_SAMPLED] || *params[4] == AVAILABLE), 0;
}
int cuptiProfilerHostDeinitialize(char** params) { return free(params[2]), 0; }
int cuptiProfilerHostGetSupportedChips(size_t* params) {
  static const char* const chips[] = {"GH100"};
  return params[2] = 1, params[3] = (size_t)chips, 0;
}
int cuptiProfilerHostGetBaseMetrics(size_t* params) {
  int is_sampled = ((char*)params[2])[IS_SAMPLED];
  params[4] = (size_t)(is_sampled ? SAMPLED_NAMES : METRIC_NAMES);
  return params[5] = (int)params[3] ? 0 : is_sampled ? SAMPLED : METRICS, 0;
}
int cuptiProfilerHostGetSubMetrics(size_t* params) {
  static const char* const suffixes[] = {".sum"};
  return params[5] = 1, params[6] = (size_t)suffixes, 0;
}
int cuptiProfilerHostGetMetricProperties(void) { return 0; }
int cuptiProfilerHostConfigAddMetrics(size_t* params) {
  char* object = (char*)params[2];
  for (size_t at = 0; at < params[4]; at++)
    object[(int)++object[0]] = metric_index(object, ((char**)params[3])[at]) + object[IS_SAMPLED] * FIRST_SAMPLED;
  return 0;
}
int cuptiProfilerHostGetConfigImageSize(size_t* params) { return params[3] = *(char*)params[2], 0; }
int cuptiProfilerHostGetConfigImage(char** params) { return !memcpy(params[4], params[2] + 1, (size_t)params[3]); }
int cuptiProfilerHostGetNumOfPasses(size_t* params) {
  const char* image = (char*)params[3];
  return params[4] = *image < FIRST_SAMPLED ? params[2] : sampling_passes(image, params[2]), 0;
}
int cuptiProfilerHostEvaluateToGpuValues(size_t* params) {
  const char* object = (char*)params[2];
  const Counts* counts = (Counts*)params[3];
  REQUIRE(params[5] < counts->ranges && (object[IS_SAMPLED] || counts->passes_done == params[7]));
  for (size_t at = 0; at < params[7]; at++) {
    int metric = metric_index(object, ((char**)params[6])[at]);
    ((double*)params[8])[at] = object[IS_SAMPLED] ? SAMPLED_VALUES[metric] : counts->values[params[5]][metric];
  }
  return 0;
}
