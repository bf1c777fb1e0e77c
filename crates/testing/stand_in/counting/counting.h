/* A GPU that is simulated on the host, for `gpuscope kernels`: its memory is the heap, and its kernels are functions.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "misuse: %s\n", #condition), abort()))

enum { ALLOC = 1, FREE, HOST_ALLOC, MEMSET, LAUNCH, LAUNCH_EX, INSTANTIATE, GRAPH_LAUNCH, BEGIN_CAPTURE, END_CAPTURE };
enum { ALLOC_MANAGED = 20, IPC_EXPORT, IPC_IMPORT, HOST_REGISTER };
enum {
  CREATE_HANDLE = 30,
  MAP,
  BIND_ADDRESS,
  BIND_ADDRESS_V2,
  BIND_HANDLE,
  BIND_HANDLE_V2,
  EXPORT_RANGE,
  SET_ATTRIBUTE
};
enum { SYNCHRONIZE = 50, SET_FUNCTION_ATTRIBUTE };
enum { EDIT_KERNEL = 60, DISABLE_NODE };
enum { PROFILER_START = 308, PROFILER_STOP };
enum { MAX_DYNAMIC_SHARED_BYTES = 8 };
enum { KERNEL_NODE, MEMSET_NODE = 2, HOST_NODE };

/* A kernel has one parameter, an address, and returns how many instructions it ran. One named `spins` does not end
   before the word at that address is nonzero. */
typedef struct {
  const char* name;
  uint64_t (*run)(void* address, unsigned blocks);
} Kernel;

typedef struct {
  int type;
  const Kernel* kernel;
  void *address, *arguments[1];
  int number;          /* its index, which its copies share */
  void (*call)(void*); /* of a host node, if it is not the program's */
} Node;

/* Each node depends on the one before it. */
typedef struct {
  size_t count;
  Node nodes[16];
} Graph;

/* Where CUPTI hooks into the driver. */
typedef struct {
  void (*call)(uint32_t id, int is_leaving, const void* arguments, const char* kernel, int result);
  void (*module)(const void* cubin, size_t bytes);
  void (*work)(const char* kernel, unsigned blocks, uint64_t instructions, int is_cold, int is_in_graph);
  void (*context_end)(void);
  void (*init)(void);
} Hooks;

extern Hooks standInHooks;
extern uint64_t standInTotal;   /* the variable `total` of the cubin */
extern void* standInConstant;   /* its constant `read_only` */
extern int standInDevice;       /* the GPU of the current context; only memory is allocated on GPU 1 */
extern char standInContexts[2]; /* the address of each is the handle of a GPU's context */
extern int standInSharedLimit;  /* the one attribute of kernels that can be set, for all of them at once */
extern int standInError;        /* what every wait returns once a kernel has failed */
void standInAwaitIdle(void);
void* standInPrint(void* text); /* prints the text of a kernel, as any thread in the driver may */
void standInLoad(const void* cubin, size_t bytes);

int cuInit(unsigned flags);
int cuCtxSynchronize(void);
int cuFuncSetAttribute(const Kernel* kernel, int attribute, int value);
int cuMemAlloc_v2(void** address, size_t bytes);
int cuMemGetInfo_v2(size_t* left, size_t* total);
int cuMemFree_v2(void* address);
int cuMemHostAlloc(void** address, size_t bytes, unsigned flags);
int cuMemAllocManaged(void** address, size_t bytes, unsigned flags);
int cuMemHostRegister_v2(void* address, size_t bytes, unsigned flags);
int cuIpcGetMemHandle(void** handle, void* address);
int cuIpcOpenMemHandle_v2(void** address, void* handle, unsigned flags);
int cuMemCreate(void** handle, size_t bytes, const int* properties, uint64_t flags);
int cuMemMap(void* address, size_t bytes, size_t offset, void* handle, uint64_t flags);
int cuMulticastCreate(void** group, const size_t* properties);
int cuMulticastBindAddr(void* group, size_t offset, void* address, size_t bytes, uint64_t flags);
int cuMulticastBindAddr_v2(void* group, long device, size_t offset, void* address, size_t bytes, uint64_t flags);
int cuMulticastBindMem(void* group, size_t offset, void* handle, size_t from, size_t bytes, uint64_t flags);
int cuMulticastBindMem_v2(void* group, long device, size_t offset, void* handle, size_t from, size_t bytes,
                          uint64_t flags);
int cuMemGetHandleForAddressRange(int* descriptor, void* address, size_t bytes, long type, uint64_t flags);
int cuPointerSetAttribute(const void* value, long attribute, void* address);
int cuMemsetD8_v2(void* address, unsigned char value, size_t bytes);
int cuLaunchKernel(const Kernel* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared, void* stream, void** arguments, void** extra);
int cuStreamBeginCapture_v2(void* stream, int mode);
int cuStreamEndCapture(void* stream, Graph** graph);
int cuGraphInstantiateWithFlags(Graph** exec, const Graph* graph, unsigned long long flags);
int cuGraphExecKernelNodeSetParams_v2(Graph* exec, const Node* node, void** parameters);
int cuGraphNodeSetEnabled(Graph* exec, const Node* node, long is_enabled);
int cuGraphLaunch(const Graph* exec, void* stream);
int cuProfilerStart(void);
int cuProfilerStop(void);
