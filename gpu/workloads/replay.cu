// What kernels.cu leaves out: each kind of memory, launch and graph node that a replay has to undo.
// Build: nvcc -O3 -arch=native replay.cu -o replay -lcuda
// Run:   ./replay memory | launches | system | print | graph | overlap | unload | reads
// It prints `ok` if its results show that each kernel ran exactly once.
#include <atomic>
#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <string>
#include <thread>

#define CHECK(call) do { int e = (call); if (e) { fprintf(stderr, "%s: error %d\n", #call, e); exit(2); } } while (0)

__device__ int variable;
__managed__ int managed_variable;
static int failures;

__global__ void add_through(int** pointer) { **pointer += 1; }
__global__ void add_to(int* number) { *number += 1; }
__global__ void add_to_byte(char* byte) { *byte += 1; }
__global__ void twice(int* number) { *number *= 2; }

__global__ void add_to_variables(int* sum) {
  static int calls;
  *sum = ++variable + ++managed_variable + ++calls;
}

__global__ void clustered(int* number) { atomicAdd(number, blockIdx.x + threadIdx.x == 0); }

__global__ void cooperative(int* number) {
  cooperative_groups::this_grid().sync();
  atomicAdd(number, blockIdx.x + threadIdx.x == 0);
}

__global__ void with_shared_memory(int* number) {
  extern __shared__ int shared[];
  shared[threadIdx.x] = threadIdx.x == 1;
  __syncthreads();
  if (blockIdx.x + threadIdx.x == 0) *number += shared[1];
}

__global__ void prints(int* number) { printf("printed %d\n", ++*number); }
__global__ void allocates(int* number) { *number += malloc(3 << 20) != nullptr; }
__global__ void add_to_surface(cudaSurfaceObject_t surface) { surf2Dwrite(surf2Dread<int>(surface, 0, 0) + 1, surface, 0, 0); }

__global__ void only_reads(int* numbers) {
  if (numbers[blockIdx.x * blockDim.x + threadIdx.x]) *numbers = 0;
}

__global__ void spin(long nanoseconds) {
  long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < nanoseconds);
}

template <class T> static T* zeroed(size_t count = 1) {
  T* memory;
  CHECK(cudaMalloc(&memory, count * sizeof(T)));
  CHECK(cudaMemset(memory, 0, count * sizeof(T)));
  return memory;
}

template <class T> static void expect(const char* what, const T* number, int wanted) {
  T found;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&found, number, sizeof found, cudaMemcpyDefault));
  if (found != wanted) failures++, printf("%s is %d, not %d\n", what, found, wanted);
}

// No kernel argument points directly to this memory.
static void add_indirectly(const char* what, int* number) {
  int** pointer = zeroed<int*>();
  CHECK(cudaMemset(number, 0, sizeof *number));
  CHECK(cudaMemcpy(pointer, &number, sizeof number, cudaMemcpyDefault));
  add_through<<<1, 1>>>(pointer);
  expect(what, number, 1);
  CHECK(cudaFree(pointer));
}

// Only the first half of the mapping is accessible.
static int* mapped() {
  CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle;
  CUdeviceptr start;
  size_t size;
  CHECK(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CHECK(cuMemAddressReserve(&start, 4 * size, 0, 0, 0));
  for (int part = 0; part < 3; part++) {
    CHECK(cuMemCreate(&handle, size, &properties, 0));
    CHECK(cuMemMap(start + part * size, size, 0, handle, 0));
    CHECK(cuMemRelease(handle));
  }
  CHECK(cuMemSetAccess(start, 2 * size, &access, 1));
  return (int*)(start + size);
}

static void memory() {
  int *sum = zeroed<int>(), *pooled, *managed, *pinned;
  char* bytes = zeroed<char>(1003);
  CHECK(cudaMallocAsync(&pooled, 4096, nullptr));
  CHECK(cudaMallocManaged(&managed, 4096));
  CHECK(cudaMallocHost(&pinned, 4096));
  add_indirectly("pooled memory", pooled + 100);
  add_indirectly("managed memory", managed + 100);
  add_indirectly("mapped memory", mapped() + 100);
  CHECK(cudaFreeAsync(pooled, nullptr));
  pinned[100] = 0;
  add_to<<<1, 1>>>(pinned + 100);
  expect("pinned memory", pinned + 100, 1);
  add_to_byte<<<1, 1>>>(bytes + 1002);
  expect("the last byte", bytes + 1002, 1);
  add_to_variables<<<1, 1>>>(sum);
  expect("the sum of three variables", sum, 3);
}

static void launches() {
  int *number = zeroed<int>(), major;
  void* arguments[] = {&number};
  CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  CHECK(cudaLaunchCooperativeKernel((void*)cooperative, 8, 64, arguments));
  with_shared_memory<<<300, 128, 40000, cudaStreamPerThread>>>(number);
  cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t config = {dim3(8), dim3(384), 0, nullptr, &attribute, major >= 9};
  CHECK(cudaLaunchKernelEx(&config, clustered, number));
  expect("the number of launches", number, 3);
}

static void system_calls() {
  int *number = zeroed<int>(), pixel = 0;
  prints<<<1, 1>>>(number);

  cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaSurfaceObject_t surface;
  CHECK(cudaMallocArray(&resource.res.array.array, &format, 1, 1, cudaArraySurfaceLoadStore));
  CHECK(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, &pixel, 4, 4, 1, cudaMemcpyDefault));
  CHECK(cudaCreateSurfaceObject(&surface, &resource));
  add_to_surface<<<1, 1>>>(surface);
  CHECK(cudaMemcpy2DFromArray(&pixel, 4, resource.res.array.array, 0, 0, 4, 1, cudaMemcpyDefault));
  expect("the pixel", &pixel, 1);

  allocates<<<1, 1>>>(number);
  expect("the number of calls", number, 2);
}

// Another thread waits for the GPU meanwhile, so the driver may print on it. It also prints lines of its own.
static void print_on_threads() {
  int* number = zeroed<int>();
  std::atomic<bool> is_done{false};
  std::thread waiter([&] {
    int lines = 0;
    for (; !is_done; std::this_thread::sleep_for(std::chrono::microseconds(200))) {
      CHECK(cudaDeviceSynchronize());
      printf("own %d\n", ++lines);
    }
    printf("lines %d\n", lines);
  });
  for (int launch = 0; launch < 30; launch++) prints<<<1, 1>>>(number);
  is_done = true;
  waiter.join();
  expect("the number of launches", number, 30);
}

static void graph() {
  int* numbers = zeroed<int>(3);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  add_to<<<1, 1, 0, stream>>>(numbers);
  CHECK(cudaMemcpyAsync(numbers + 1, numbers, sizeof(int), cudaMemcpyDefault, stream));
  CHECK(cudaMemsetAsync(numbers + 2, 0, sizeof(int), stream));
  twice<<<1, 1, 0, stream>>>(numbers + 1);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&exec, graph));
  CHECK(cudaGraphDestroy(graph));
  for (int i = 0; i < 2; i++) CHECK(cudaGraphLaunch(exec, stream));
  expect("the graph's result", numbers + 1, 4);
}

// Two kernels of 20 ms, side by side.
static void overlap() {
  cudaStream_t streams[2];
  for (auto& stream : streams) CHECK(cudaStreamCreate(&stream));
  spin<<<1, 32>>>(1000);
  nvtxRangePushA("pair");
  for (auto stream : streams) spin<<<3, 32, 0, stream>>>(20000000);
  nvtxRangePop();
  spin<<<1, 32>>>(1000);
}

static void add_once(const char* what) {
  int* number = zeroed<int>();
  add_to<<<1, 1>>>(number);
  expect(what, number, 1);
}

// Unloads modules and destroys contexts before the program exits.
static void unload() {
  const char* ptx = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry nothing() { ret; }";
  add_once("the first context's number");
  for (int i = 0; i < 2; i++) {
    CUmodule module;
    CUfunction function;
    CHECK(cuModuleLoadData(&module, ptx));
    CHECK(cuModuleGetFunction(&function, module, "nothing"));
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    CHECK(cuCtxSynchronize());
    CHECK(cuModuleUnload(module));
  }
  CHECK(cudaDeviceReset());
  add_once("the second context's number");
}

int main(int argc, char** argv) {
  std::string mode = argc > 1 ? argv[1] : "memory";
  if (mode == "memory") memory();
  if (mode == "launches") launches();
  if (mode == "system") system_calls();
  if (mode == "print") print_on_threads();
  if (mode == "graph") graph();
  if (mode == "overlap") overlap();
  if (mode == "unload") unload();
  if (mode == "reads") only_reads<<<1 << 18, 256>>>(zeroed<int>(1 << 26));
  CHECK(cudaDeviceSynchronize());
  if (!failures) puts("ok");
  return failures;
}
