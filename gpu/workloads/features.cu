// CUDA features that timeline.cu does not use, and kinds of exit that a tracer must survive.
// Build: nvcc -O3 -arch=native features.cu -o features -lcuda
// Run:   ./features all | steady MILLISECONDS | in-flight | graphs LAUNCHES
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <fstream>
#include <nvtx3/nvToolsExt.h>
#include <string>
#include <sys/syscall.h>
#include <unistd.h>

#define CHECK(call) do { int e = (call); if (e) { fprintf(stderr, "%s: error %d\n", #call, e); exit(2); } } while (0)

__global__ void spin(long nanoseconds) {
  long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < nanoseconds);
}

__global__ void clustered() {}
__global__ void in_green_context() {}
__device__ long nodes_run;
__global__ void node() { nodes_run++; }

static void cluster() {
  cudaDeviceProp device;
  CHECK(cudaGetDeviceProperties(&device, 0));
  if (device.major < 9) return;
  cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t config = {dim3(8), dim3(32), 1024, nullptr, &attribute, 1};
  CHECK(cudaLaunchKernelEx(&config, clustered));
}

static void events_and_allocations() {
  cudaStream_t stream;
  cudaEvent_t event;
  void *plain, *pooled;
  CHECK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -1));
  CHECK(cudaEventCreate(&event));
  CHECK(cudaMalloc(&plain, 12345));
  CHECK(cudaMallocAsync(&pooled, 23456, stream));
  CHECK(cudaEventRecord(event, stream));
  CHECK(cudaStreamWaitEvent(nullptr, event));
  CHECK(cudaEventSynchronize(event));
  CHECK(cudaFreeAsync(pooled, stream));
  CHECK(cudaFree(plain));
}

static void annotations() {
  nvtxNameOsThreadA(syscall(SYS_gettid), "driver");
  nvtxNameCategoryA(6, "io");
  nvtxEventAttributes_t event = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, 6, NVTX_COLOR_ARGB, 0xff00ff00};
  event.messageType = NVTX_MESSAGE_TYPE_UNICODE;
  event.message.unicode = L"步骤";
  event.payloadType = NVTX_PAYLOAD_TYPE_DOUBLE;
  event.payload.dValue = 2.5;
  nvtxRangePushEx(&event);
  event.payloadType = NVTX_PAYLOAD_TYPE_INT32;
  event.payload.iValue = -7;
  nvtxMarkEx(&event);
  nvtxRangePop();
}

static void green_context() {
  CUdevResource all, part;
  CUdevResourceDesc description;
  CUgreenCtx green;
  CUcontext context;
  CUstream stream;
  unsigned groups = 1;
  CHECK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
  CHECK(cuDevSmResourceSplitByCount(&part, &groups, &all, nullptr, 0, 16));
  CHECK(cuDevResourceGenerateDesc(&description, &part, 1));
  CHECK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CHECK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
  CHECK(cuCtxFromGreenCtx(&context, green));
  CHECK(cuCtxSetCurrent(context));
  for (int i = 0; i < 3; i++) in_green_context<<<1, 1, 0, stream>>>();
  CHECK(cudaStreamSynchronize(stream));
}

// Keeps the GPU busy without a pause, and prints when each kernel has finished.
static void steady(long milliseconds) {
  cudaEvent_t done[2];
  for (auto& event : done) CHECK(cudaEventCreate(&event));
  for (long launched = 0;; launched++) {
    spin<<<1, 1>>>(milliseconds * 1000000);
    CHECK(cudaEventRecord(done[launched % 2]));
    if (!launched) continue;
    CHECK(cudaEventSynchronize(done[(launched - 1) % 2]));
    printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count());
    fflush(stdout);
  }
}

// The capture range ends while its kernels are still queued.
static void in_flight() {
  spin<<<1, 1>>>(1000);
  CHECK(cudaProfilerStart());
  for (int i = 0; i < 10; i++) spin<<<1, 1>>>(30000000);
  CHECK(cudaProfilerStop());
  spin<<<1, 1>>>(1000);
  sleep(60);
}

static void print_memory(const char* when) {
  size_t free, total, pages = 0;
  CHECK(cudaMemGetInfo(&free, &total));
  std::ifstream("/proc/self/statm") >> pages >> pages;
  printf("%s_host_mb %zu %s_gpu_mb %zu\n", when, pages * getpagesize() >> 20, when, (total - free) >> 20);
}

// A thousand kernels a launch: records come as fast as a GPU can make them.
static void graphs(long launches) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < 1000; i++) node<<<1, 1, 0, stream>>>();
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&exec, graph));
  for (long i = 0; i < launches; i++) {
    CHECK(cudaGraphLaunch(exec, stream));
    if (i % 10 == 9) CHECK(cudaStreamSynchronize(stream));
    if (i == launches / 10) print_memory("early");
  }
  CHECK(cudaStreamSynchronize(stream));
  print_memory("late");
  long count;
  CHECK(cudaMemcpyFromSymbol(&count, nodes_run, sizeof count));
  printf("nodes_run %ld\n", count);
}

int main(int argc, char** argv) {
  std::string mode = argc > 1 ? argv[1] : "all";
  long amount = argc > 2 ? atol(argv[2]) : 1;
  if (mode == "steady") steady(amount);
  if (mode == "in-flight") in_flight();
  if (mode == "graphs") graphs(amount);
  if (mode != "all") return 0;
  cluster();
  events_and_allocations();
  annotations();
  green_context();
}
