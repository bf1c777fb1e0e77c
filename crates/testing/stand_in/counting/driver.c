/* A strict stand-in for libcuda that runs kernels. It aborts on an access outside its allocations. */
#define _GNU_SOURCE
#include "../device.h"
#include "counting.h"
#include <pthread.h>
#include <sys/mman.h>

enum {
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NOT_INITIALIZED = 3,
  NOT_FOUND = 500,
  NOT_READY = 600,
  NOT_SUPPORTED = 801,
  MAX_ALLOCATIONS = 256
};

/* Runs `body` between CUPTI's two callbacks. The other arguments are the function's, each in a word of its own. */
#define HOOKED(id, kernel, body, ...)                                           \
  const void* arguments_[] = {__VA_ARGS__};                                     \
  if (standInHooks.call) standInHooks.call(id, 0, arguments_, kernel, 0);       \
  int result_ = (body);                                                         \
  if (standInHooks.call) standInHooks.call(id, 1, arguments_, kernel, result_); \
  return result_
#define PAIR(low, high) (void*)((uint64_t)(high) << 32 | (low))

Hooks standInHooks;
uint64_t standInTotal;
void* standInConstant;
int standInDevice, standInSharedLimit, standInError, standInCachesAreCold;
char standInContexts[2];
static int code_is_cold, initialized;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct {
  char* start;
  size_t bytes;
  int device;
} allocations[MAX_ALLOCATIONS] = {{(char*)&standInTotal, sizeof standInTotal, 0},
                                  {(char*)&standInConstant, sizeof standInConstant, 0}};
static size_t free_bytes = 2ull << 30;
static void* capturing;
static volatile uint64_t* awaited_flag; /* of the kernel that is still running */

static int is_idle(void) { return !(awaited_flag = awaited_flag && !*awaited_flag ? awaited_flag : NULL); }
/* Only the thread that would block here sets the flag, so the real call would never return. */
void standInAwaitIdle(void) { REQUIRE(is_idle()); }

static int find(const void* address) {
  for (int at = 0; at < MAX_ALLOCATIONS; at++)
    if ((size_t)((char*)address - allocations[at].start) < allocations[at].bytes) return at;
  return -1;
}

static int note_allocation(void* start, size_t bytes) {
  pthread_mutex_lock(&lock);
  int at = 0;
  while (allocations[at].bytes) REQUIRE(++at < MAX_ALLOCATIONS);
  allocations[at].start = start, allocations[at].bytes = bytes, allocations[at].device = standInDevice;
  free_bytes -= bytes;
  return pthread_mutex_unlock(&lock);
}

/* A forked child shares this memory, as it would through an IPC handle. */
static int allocate(void** address, size_t bytes) {
  if (bytes > free_bytes) return OUT_OF_MEMORY;
  *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return note_allocation(*address, bytes);
}

static int release(void* address) {
  pthread_mutex_lock(&lock);
  int at = find(address);
  REQUIRE(at > 0 && allocations[at].start == address);
  munmap(address, allocations[at].bytes);
  free_bytes += allocations[at].bytes, allocations[at].bytes = 0;
  return pthread_mutex_unlock(&lock);
}

static int holds(const char* start, size_t bytes) { return find(start) >= 0 && find(start) == find(start + bytes - 1); }

/* Simulates the collector's checksum kernel, with another hash. */
static uint64_t sums(void* table, unsigned pieces) {
  for (uint64_t (*piece)[3] = table; pieces--; piece++) {
    const char* start = (char*)(*piece)[0];
    REQUIRE(holds(start, (*piece)[1]));
    for (size_t at = 0; at < (*piece)[1]; at++) (*piece)[2] = ((*piece)[2] + start[at]) * 0x100000001b3;
  }
  return 1000000;
}
/* Simulates the collector's kernel that searches for pointers. */
static uint64_t scan(void* table, unsigned pieces) {
  uint64_t *header = table, (*targets)[3] = (void*)(header + 2), *(*piece)[2] = (void*)(targets + header[0]);
  for (; pieces--; piece++, header[1]++) {
    REQUIRE(holds((char*)(*piece)[0], (char*)(*piece)[1] - (char*)(*piece)[0]));
    for (uint64_t* word = (*piece)[0]; word < (*piece)[1]; word++)
      for (size_t at = 0; *word && at < header[0]; at++)
        targets[at][2] |= targets[at][0] <= *word && *word < targets[at][1];
  }
  return 3000000;
}
static uint64_t discard(void* table, unsigned pieces) { return table && pieces ? 2000000 : 0; }
static const Kernel SUMS = {"gpuscope_sums", sums}, SCAN = {"gpuscope_scan", scan},
                    DISCARD = {"gpuscope_discard", discard};

static int run(const Kernel* kernel, unsigned blocks, void** arguments, int is_in_graph) {
  if (!blocks) return INVALID_VALUE;
  pthread_mutex_lock(&lock);
  if (!strcmp(kernel->name, "spins")) awaited_flag = *(void**)arguments[0];
  uint64_t instructions = kernel->run(*(void**)arguments[0], blocks);
  if (standInHooks.work)
    standInHooks.work(kernel->name, blocks, instructions, standInCachesAreCold && code_is_cold, is_in_graph);
  standInCachesAreCold = kernel == &DISCARD;
  code_is_cold &= kernel == &SUMS || kernel == &DISCARD;
  return pthread_mutex_unlock(&lock);
}

static int run_graph(const Graph* graph) {
  for (const Node* node = graph->nodes; node < graph->nodes + graph->count; node++) {
    if (node->type == KERNEL_NODE) run(node->kernel, 1, (void**)node->arguments, 1);
    if (node->type == MEMSET_NODE) memset(node->address, 0, 8);
    if (node->type == HOST_NODE) node->call ? node->call(NULL) : (void)puts("host");
  }
  return 0;
}

static int copy_graph(Graph** copy, const Graph* graph) {
  *copy = memcpy(malloc(sizeof *graph), graph, sizeof *graph);
  for (Node* node = (*copy)->nodes; node < (*copy)->nodes + graph->count; node++) node->arguments[0] = &node->address;
  return 0;
}

int cuInit(unsigned flags) {
  if (initialized++) return flags;
  load_injection();
  if (standInHooks.init) standInHooks.init();
  return flags;
}
void* standInPrint(void* text) { return fputs(text, stdout), NULL; }

void standInLoad(const void* cubin, size_t bytes) {
  if (standInHooks.module) standInHooks.module(cubin, bytes);
}

int cuDriverGetVersion(int* version) { return *version = DRIVER_VERSION, 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuCtxGetCurrent(void** context) { return *context = standInContexts, initialized ? 0 : NOT_INITIALIZED; }
int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* is_active) {
  return *flags = 0, *is_active = 1, device;
}
int cuDevicePrimaryCtxRetain(void** context, int device) { return *context = standInContexts, device; }
int cuDevicePrimaryCtxRelease_v2(int device) { return device; }
int cuCtxGetDevice(int* device) { return *device = 0; }
int cuCtxPushCurrent_v2(void* context) { return !context; }
int cuCtxPopCurrent_v2(void** context) { return !context; }
int cuCtxSynchronize(void) { HOOKED(SYNCHRONIZE, NULL, (REQUIRE(!capturing), standInAwaitIdle(), standInError), NULL); }
int cuEventCreate(void** event) { return !(*event = malloc(1)); }
int cuEventDestroy_v2(void* event) { return free(event), 0; }
int cuCtxRecordEvent(void* context, void* event) { return REQUIRE(!capturing), !context || !event; }
int cuEventRecord(void* event, void* stream) { return REQUIRE(!capturing), !event || stream; }
int cuEventQuery(void) { return REQUIRE(!capturing), is_idle() ? 0 : NOT_READY; }
int cuProfilerStart(void) { HOOKED(PROFILER_START, NULL, 0, NULL); }
int cuProfilerStop(void) { HOOKED(PROFILER_STOP, NULL, 0, NULL); }

int cuMemAlloc_v2(void** address, size_t bytes) { HOOKED(ALLOC, NULL, allocate(address, bytes), address); }
int cuMemFree_v2(void* address) { HOOKED(FREE, NULL, release(address), address); }
int cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  HOOKED(HOST_ALLOC, NULL, allocate(address, bytes + flags), address);
}
int cuMemAllocManaged(void** address, size_t bytes, unsigned flags) {
  HOOKED(ALLOC_MANAGED, NULL, allocate(address, bytes + flags), address);
}
int cuMemHostRegister_v2(void* address, size_t bytes, unsigned flags) {
  HOOKED(HOST_REGISTER, NULL, note_allocation(address, bytes + flags), address, (void*)bytes);
}
/* A handle is the address of some shared memory. */
int cuIpcGetMemHandle(void** handle, void* address) { HOOKED(IPC_EXPORT, NULL, !(*handle = address), handle, address); }
int cuIpcOpenMemHandle_v2(void** address, void* handle, unsigned flags) {
  HOOKED(IPC_IMPORT, NULL, note_allocation(*address = handle, 4096 + flags), address);
}
/* The handle of physical memory or of a multicast group is its address, and the only one at which it can be mapped. */
int cuMemCreate(void** handle, size_t bytes, const int* properties, uint64_t flags) {
  HOOKED(CREATE_HANDLE, NULL, allocate(handle, bytes), handle, (void*)bytes, properties, (void*)flags);
}
int cuMemMap(void* address, size_t bytes, size_t offset, void* handle, uint64_t flags) {
  HOOKED(MAP, NULL, address != handle, address, (void*)bytes, (void*)offset, handle, (void*)flags);
}
int cuMulticastCreate(void** group, const size_t* properties) { return allocate(group, properties[1]); }
int cuMulticastBindAddr(void* group, size_t offset, void* address, size_t bytes, uint64_t flags) {
  HOOKED(BIND_ADDRESS, NULL, !holds(address, bytes), group, (void*)offset, address, (void*)bytes, (void*)flags);
}
int cuMulticastBindAddr_v2(void* group, long device, size_t offset, void* address, size_t bytes, uint64_t flags) {
  HOOKED(BIND_ADDRESS_V2, NULL, !holds(address, bytes), group, (void*)device, (void*)offset, address, (void*)bytes,
         (void*)flags);
}
int cuMulticastBindMem(void* group, size_t offset, void* handle, size_t from, size_t bytes, uint64_t flags) {
  HOOKED(BIND_HANDLE, NULL, !holds(handle, bytes), group, (void*)offset, handle, (void*)from, (void*)bytes,
         (void*)flags);
}
int cuMulticastBindMem_v2(void* group, long device, size_t offset, void* handle, size_t from, size_t bytes,
                          uint64_t flags) {
  HOOKED(BIND_HANDLE_V2, NULL, !holds(handle, bytes), group, (void*)device, (void*)offset, handle, (void*)from,
         (void*)bytes, (void*)flags);
}
int cuMemGetHandleForAddressRange(int* descriptor, void* address, size_t bytes, long type, uint64_t flags) {
  HOOKED(EXPORT_RANGE, NULL, !holds(address, bytes), descriptor, address, (void*)bytes, (void*)type, (void*)flags);
}
int cuPointerSetAttribute(const void* value, long attribute, void* address) {
  HOOKED(SET_ATTRIBUTE, NULL, !holds(address, 1), value, (void*)attribute, address);
}
int cuMemsetD8_v2(void* address, unsigned char value, size_t bytes) {
  HOOKED(MEMSET, NULL, !memset(address, value, bytes), address);
}
int cuMemGetInfo_v2(size_t* left, size_t* total) { return *left = free_bytes, *total = 80ull << 30, 0; }
int cuMemGetAddressRange_v2(char** start, size_t* bytes, void* address) {
  int at = find(address);
  return at < 0 ? NOT_FOUND : (*start = allocations[at].start, *bytes = allocations[at].bytes, 0);
}
int cuPointerGetAttribute(void** value, int attribute, void* address) {
  enum { DEVICE_POINTER = 3, IS_MANAGED = 8, DEVICE_ORDINAL = 9, ACCESS_FLAGS = 16 };
  if (attribute == DEVICE_ORDINAL)
    return find(address) < 0 ? NOT_FOUND : (*(int*)value = allocations[find(address)].device, 0);
  REQUIRE(attribute == DEVICE_POINTER || attribute == IS_MANAGED || attribute == ACCESS_FLAGS);
  return *value = attribute == DEVICE_POINTER ? address : (void*)(attribute == IS_MANAGED ? 0l : 3l), find(address) < 0;
}
int cuMemcpy(void* to, const void* from, size_t bytes) {
  REQUIRE((holds(to, bytes) || find(to) < 0) && (holds(from, bytes) || find(from) < 0));
  return !memcpy(to, from, bytes);
}

int cuModuleLoadData(const void** module, const char* text) {
  code_is_cold = 1;
  return *module = strstr(text, SUMS.name) ? &SUMS : strstr(text, SCAN.name) ? &SCAN : &DISCARD, 0;
}
int cuModuleUnload(const void* module) { return !module; }
int cuModuleGetFunction(const void** kernel, const void* module) { return *kernel = module, 0; }
int cuFuncGetModule(const void** module, const Kernel* kernel) { return *module = kernel, 0; }
int cuFuncGetName(const char** name, const Kernel* kernel) { return *name = kernel->name, 0; }
int cuModuleGetGlobal_v2(void** address, size_t* bytes, void* module, const char* name) {
  if (!strcmp(name, "read_only")) return *address = &standInConstant, *bytes = sizeof standInConstant, 0;
  return *address = &standInTotal, *bytes = sizeof standInTotal, module && strcmp(name, "total") ? NOT_FOUND : 0;
}
int cuFuncSetAttribute(const Kernel* kernel, int attribute, int value) {
  HOOKED(SET_FUNCTION_ATTRIBUTE, NULL, (standInSharedLimit = value, 0), kernel, PAIR(attribute, value));
}
int cuFuncGetAttribute(int* value, int attribute) {
  if (attribute == MAX_DYNAMIC_SHARED_BYTES) return *value = standInSharedLimit, 0;
  const char* registers = getenv("STAND_IN_REGISTERS");
  return *value = attribute != 4 ? 0 : registers ? atoi(registers) : 72, 0;
}
int cuFuncGetParamInfo(const Kernel* kernel, size_t index, size_t* offset, size_t* size) {
  if (getenv("STAND_IN_CANNOT_LIST_ARGUMENTS")) return NOT_SUPPORTED;
  return *offset = 0, *size = sizeof(void*), !kernel || index > 0;
}

int cuLaunchKernel(const Kernel* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared, void* stream, void** arguments, void** extra) {
  HOOKED(LAUNCH, kernel->name, stream && stream == capturing ? 0 : run(kernel, grid_x, arguments, 0), kernel,
         PAIR(grid_x, grid_y), PAIR(grid_z, block_x), PAIR(block_y, block_z), PAIR(shared, 0), stream, arguments,
         extra);
}
int cuLaunchKernelEx(const unsigned* config, const Kernel* kernel, void** arguments, void** extra) {
  HOOKED(LAUNCH_EX, kernel->name, run(kernel, config[0], arguments, 0), config, kernel, arguments, extra);
}

int cuStreamIsCapturing(void* stream, int* status) { return *status = stream && stream == capturing, 0; }
int cuStreamBeginCapture_v2(void* stream, int mode) { HOOKED(BEGIN_CAPTURE, NULL, (capturing = stream, mode), stream); }
int cuStreamEndCapture(void* stream, Graph** graph) { HOOKED(END_CAPTURE, NULL, !!(capturing = NULL), stream, graph); }
int cuGraphInstantiateWithFlags(Graph** exec, const Graph* graph, unsigned long long flags) {
  HOOKED(INSTANTIATE, NULL, copy_graph(exec, graph), exec, graph, (void*)flags);
}
int cuGraphLaunch(const Graph* exec, void* stream) {
  int heeds_callback = !getenv("STAND_IN_KEEPS_ARGUMENTS");
  HOOKED(GRAPH_LAUNCH, NULL, run_graph(heeds_callback ? arguments_[0] : exec), exec, stream);
}
int cuGraphNodeFindInClone(Node** found, const Node* node, Graph* copy) {
  return *found = &copy->nodes[node->number], 0;
}
int cuGraphKernelNodeSetParams_v2(Node* node, void** parameters) { return node->address = **(void***)parameters[5], 0; }
int cuGraphExecKernelNodeSetParams_v2(Graph* exec, const Node* node, void** parameters) {
  HOOKED(EDIT_KERNEL, NULL, cuGraphKernelNodeSetParams_v2(&exec->nodes[node->number], parameters), exec, node,
         parameters);
}
int cuGraphNodeSetEnabled(Graph* exec, const Node* node, long is_enabled) {
  HOOKED(DISABLE_NODE, NULL, !is_enabled, exec, node, (void*)is_enabled);
}
int cuGraphCreate(Graph** graph) { return !(*graph = calloc(1, sizeof **graph)); }
int cuGraphAddHostNode(Node** node, Graph* graph, void* before, size_t count, void (**call)(void*)) {
  return *(*node = &graph->nodes[graph->count++]) = (Node){.type = HOST_NODE, .call = *call}, before || count;
}
int cuGraphClone(Graph** copy, const Graph* graph) { return copy_graph(copy, graph); }
int cuGraphNodeGetType(const Node* node, int* type) { return *type = node->type, 0; }

/* The nodes are listed in reverse, so that only the edges give the order. */
int cuGraphGetNodes(Graph* graph, Node** nodes, size_t* count) {
  for (size_t at = 0; nodes && at < *count; at++) nodes[at] = &graph->nodes[graph->count - 1 - at];
  return *count = graph->count, 0;
}
int cuGraphGetEdges(Graph* graph, Node** from, Node** to, size_t* count) {
  for (size_t at = 0; from && at < *count; at++) from[at] = &graph->nodes[at], to[at] = &graph->nodes[at + 1];
  return *count = graph->count - 1, 0;
}
int cuGraphGetEdges_v2(Graph* graph, Node** from, Node** to, void* data, size_t* count) {
  return cuGraphGetEdges(graph, data ? from : NULL, to, count);
}
int cuGraphKernelNodeGetParams_v2(const Node* node, void* parameters) {
  const void* words[9] = {node->kernel, PAIR(1, 1), PAIR(1, 256), PAIR(1, 1), NULL, node->arguments};
  return !memcpy(parameters, words, sizeof words);
}
int cuGraphMemsetNodeGetParams(const Node* node, void* parameters) {
  const void* words[5] = {node->address, NULL, PAIR(0, 1), PAIR(8, 0), PAIR(1, 0)};
  return !memcpy(parameters, words, sizeof words);
}
