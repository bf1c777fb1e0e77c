// Kernels that a replay would harm, beside kernels that it does not. The names of the first start with `once_`.
// Build: nvcc -O3 -arch=native hazards.cu -o hazards -lcuda
// Run:   ./hazards host | ipc | graph | wait | loop
// It prints `ok` if each kernel ran once and no write of another thread or process was lost.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#define CHECK(call) do { int e = (call); if (e) { fprintf(stderr, "%s: error %d\n", #call, e); exit(2); } } while (0)

__constant__ int* in_constant;
static int failures;

// Each adds to a number that it reaches through two pointers in device memory.
#define ADDS(name) __global__ void name(int*** path) { ***path += 1; }
ADDS(replayed) ADDS(replayed_managed) ADDS(once_pinned) ADDS(once_registered) ADDS(once_managed) ADDS(once_exported)
ADDS(once_imported) ADDS(once_mapped) ADDS(once_pageable) ADDS(once_heap)
__global__ void once_constant() { *in_constant += 1; }
__global__ void once_allocates(int** number) { *(*number = (int*)malloc(4)) = 0; }
__global__ void once_reads_heap(int** number, int* copy) { *copy = **number; }
// It gives up after about 15 s, so that a deadlock does not take the GPU down.
__global__ void waits_for(volatile int* flag) {
  for (long long start = clock64(); !flag[0] && !flag[1];) flag[1] = clock64() - start > 30'000'000'000;
}
__global__ void sets(volatile int* flag) { *flag = 1; }

template <class T> static T* on_device(T value) {
  T* memory;
  CHECK(cudaMalloc(&memory, 2 << 20));
  CHECK(cudaMemset(memory, 0, 2 << 20));
  CHECK(cudaMemcpy(memory, &value, sizeof value, cudaMemcpyDefault));
  return memory;
}

static int read(const int* number) {
  int found;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&found, number, sizeof found, cudaMemcpyDefault));
  return found;
}

static void expect(const char* what, int found, int wanted) {
  if (found != wanted) failures++, printf("%s is %d, not %d\n", what, found, wanted);
}

static void add(void (*kernel)(int***), int* number) {
  int before = read(number);
  kernel<<<1, 1>>>(on_device(on_device(number)));
  expect("the number of runs", read(number) - before, 1);
}

// Another thread counts in the next word meanwhile.
static void add_beside_writer(void (*kernel)(int***), int* numbers) {
  std::atomic<bool> is_done(false);
  int writes = numbers[0] = numbers[1] = 0;
  std::thread writer([&] { for (; !is_done; writes++) ((volatile int*)numbers)[1] += 1, usleep(50); });
  add(replayed, on_device(0));
  add(kernel, numbers);
  is_done = true, writer.join();
  expect("the other thread's count", numbers[1], writes);
}

static int* pinned() {
  int* numbers;
  CHECK(cudaMallocHost(&numbers, 4096));
  return numbers[0] = numbers[1] = 0, numbers;
}

// Its second half is exported, and the kernel gets a pointer into the first.
static int* half_exported() {
  CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle;
  CUdeviceptr start;
  const size_t size = 2 << 20;
  int descriptor;
  CHECK(cuMemAddressReserve(&start, 2 * size, 0, 0, 0));
  for (int part = 0; part < 2; part++) CHECK(cuMemCreate(&handle, size, &properties, 0) || cuMemMap(start + part * size, size, 0, handle, 0));
  CHECK(cuMemSetAccess(start, 2 * size, &access, 1));
  CHECK(cuMemExportToShareableHandle(&descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  return (int*)start;
}

static void host() {
  int *managed, *registered = (int*)aligned_alloc(4096, 4096), *constant = pinned(), has_pageable;
  CHECK(cudaMallocManaged(&managed, 4096) || cudaHostRegister(registered, 4096, cudaHostRegisterDefault));
  add(replayed, on_device(0));
  add(replayed_managed, managed);
  add_beside_writer(once_pinned, pinned());
  add_beside_writer(once_registered, registered);
  add_beside_writer(once_managed, managed);
  add(once_mapped, half_exported());
  CHECK(cudaDeviceGetAttribute(&has_pageable, cudaDevAttrPageableMemoryAccess, 0));
  if (has_pageable) add(once_pageable, new int());

  // These two make every later kernel of the module a hazard.
  CHECK(cudaMemcpyToSymbol(in_constant, &constant, sizeof constant));
  once_constant<<<1, 1>>>();
  expect("the number behind the constant", read(constant), 1);
  CHECK(cudaMemcpyToSymbol(in_constant, &(constant = nullptr), sizeof constant));
  int **on_heap = on_device<int*>(nullptr), *copy = on_device(0);
  once_allocates<<<1, 1>>>(on_heap);
  once_heap<<<1, 1>>>(on_device(on_heap));
  once_reads_heap<<<1, 1>>>(on_heap, copy);
  expect("the number on the heap", read(copy), 1);
}

// A child counts in the exporter's memory by copies, and then adds to it by a kernel.
static void ipc() {
  int to_child[2], status, writes = 0;
  cudaIpcMemHandle_t handle;
  CHECK(pipe(to_child));
  if (!fork()) {
    int* numbers;
    CHECK(::read(to_child[0], &handle, sizeof handle) != sizeof handle);
    CHECK(cudaIpcOpenMemHandle((void**)&numbers, handle, cudaIpcMemLazyEnablePeerAccess));
    for (int count; !read(numbers + 2); writes++) CHECK(cudaMemcpy(numbers + 1, &(count = read(numbers + 1) + 1), 4, cudaMemcpyDefault));
    expect("the other process's count", read(numbers + 1), writes);
    add(once_imported, numbers);
    exit(failures);
  }
  int* numbers = on_device(0);
  CHECK(cudaIpcGetMemHandle(&handle, numbers) || write(to_child[1], &handle, sizeof handle) != sizeof handle);
  while (!read(numbers + 1)) continue;
  add(replayed, on_device(0));
  add(once_exported, numbers);
  CHECK(cudaMemset(numbers + 2, 1, 4) || cudaDeviceSynchronize());
  wait(&status);
  expect("the child's status", status, 0);
}

// Its second kernel can reach managed memory, in a program with two threads.
static void graph() {
  int *managed, *plain = on_device(0);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  std::thread([] { pause(); }).detach();
  CHECK(cudaMallocManaged(&managed, 4096) || cudaMemset(managed, 0, 4) || cudaStreamCreate(&stream));
  int ***to_plain = on_device(on_device(plain)), ***to_managed = on_device(on_device(managed));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  replayed<<<1, 1, 0, stream>>>(to_plain);
  once_managed<<<1, 1, 0, stream>>>(to_managed);
  CHECK(cudaMemcpyAsync(plain + 1, managed, 4, cudaMemcpyDefault, stream));
  CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&exec, graph));
  for (int i = 0; i < 2; i++) CHECK(cudaGraphLaunch(exec, stream));
  for (int* number : {plain, plain + 1, managed}) expect("a graph's number", read(number), 2);
}

// Kernels that wait for what this thread does after launching them: a write, or a launch into another stream.
static void wait_for_program(int rounds) {
  int *flag = pinned(), *number = on_device(0), ***path = on_device(on_device(number));
  cudaStream_t streams[2];
  for (auto& stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  // Loading a kernel lazily would wait for the one that is running.
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, sets));
  for (int round = 0; round < rounds; round++) {
    *(volatile int*)flag = 0;
    waits_for<<<1, 1, 0, streams[0]>>>(flag);
    if (rounds == 2 && round == 0) sets<<<1, 1, 0, streams[1]>>>(flag);
    else usleep(1000), *(volatile int*)flag = 1;
    CHECK(cudaDeviceSynchronize());
    replayed<<<1, 1>>>(path);
    CHECK(cudaDeviceSynchronize());
  }
  expect("whether a kernel gave up waiting", flag[1], 0);
  expect("the number of rounds", read(number), rounds);
}

int main(int argc, char** argv) {
  std::string mode = argc > 1 ? argv[1] : "host";
  if (mode == "host") host();
  if (mode == "ipc") ipc();
  if (mode == "graph") graph();
  if (mode == "wait") wait_for_program(2);
  if (mode == "loop") wait_for_program(1500);
  if (!failures) puts("ok");
  return failures;
}
