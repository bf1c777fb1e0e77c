// One kernel for each rule, under the rule's name. <1> has the fault, and <0> does the same work without it.
// Build: nvcc -O3 -lineinfo -arch=native faults.cu -o faults
#include <cstdio>
#include <cstdlib>
#include <cuda_fp16.h>
#include <mma.h>

#define CHECK(call) do { cudaError_t e = (call); if (e) { \
  fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(e)); exit(2); } } while (0)
#define KERNEL template <int FAULT> __global__ void

constexpr int N = 1 << 26, BLOCK = 256, DIM = 1024;

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ float iterate(float x, int trips) {
#pragma unroll 8
  for (int k = 0; k < trips; k++) x = x * 0.999f + 0.5f;
  return x;
}

__global__ void fill(float* x) { x[thread_index()] = (thread_index() * 2654435761u >> 20) / 4096.f; }

// Reads one field of an array of eight-field structures; the fixed kernel reads a plain array.
KERNEL uncoalesced_global(const float* in, float* out) {
  int at = thread_index() * (FAULT ? 8 : 1);
  out[at] = in[at] + 1;
}

// Each thread sums a row of 16 words, which puts 16 threads in a bank.
KERNEL bank_conflicts(const float* in, float* out) {
  __shared__ volatile float rows[BLOCK][FAULT ? 16 : 17];
  float sum = in[thread_index()];
  for (int k = 0; k < 16; k++) rows[threadIdx.x][k] = sum + k;
  __syncthreads();
  for (int k = 0; k < 16; k++) sum += rows[threadIdx.x ^ 32][k];
  out[thread_index()] = sum;
}

// Literals without the f suffix make the arithmetic double precision.
KERNEL fp64(const float* in, float* out) {
  float x = in[thread_index()];
  for (int k = 0; k < 64; k++) x = FAULT ? float(x * 0.99 + 0.1) : x * 0.99f + 0.1f;
  out[thread_index()] = x;
}

// The lane chooses one of four branches; in the fixed kernel the warp does.
KERNEL divergence(const float* in, float* out, int trips) {
  float x = in[thread_index()];
  switch (threadIdx.x >> (FAULT ? 0 : 5) & 3) {
    case 0: for (int k = 0; k < trips; k++) x = x * x + 0.1f; break;
    case 1: for (int k = 0; k < trips; k++) x = x * 0.9f + x; break;
    case 2: for (int k = 0; k < trips; k++) x = 0.2f - x * x; break;
    default: x = iterate(x, trips);
  }
  out[thread_index()] = x;
}

// A histogram of 64 bins, with or without a copy for each block.
KERNEL atomic_contention(const float* in, int* bins, int n) {
  __shared__ int own[64];
  if (!FAULT && threadIdx.x < 64) own[threadIdx.x] = 0;
  if (!FAULT) __syncthreads();
  for (int i = thread_index(); i < n; i += gridDim.x * BLOCK) atomicAdd(&(FAULT ? bins : own)[int(in[i] * 64)], 1);
  if (!FAULT) __syncthreads();
  if (!FAULT && threadIdx.x < 64) atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

// Loops that stay rolled force the window into local memory.
KERNEL local_memory(const float* in, float* out) {
  float window[24], x = in[thread_index()];
#pragma unroll(FAULT ? 1 : 24)
  for (int k = 0; k < 24; k++) window[k] = x = x * x + 0.1f;
#pragma unroll(FAULT ? 1 : 24)
  for (int k = 0; k < 24; k++) x = x * window[k] + window[23 - k];
  out[thread_index()] = x;
}

__device__ void iterate_all(const float* in, float* out, int n, int trips) {
  for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x) out[i] = iterate(in[i], trips);
}

// These four kernels differ from their fixed versions only in their launch configuration.
KERNEL small_grid(const float* in, float* out, int n) { iterate_all(in, out, n, 256); }
KERNEL partial_warps(const float* in, float* out, int n) { iterate_all(in, out, n, 256); }
KERNEL tail_wave(const float* in, float* out, int n) { iterate_all(in, out, n, 1); }
KERNEL low_occupancy(const float* in, float* out, int n) { iterate_all(in, out, n, 1); }

// A warp makes a tile of 16 x 16.
KERNEL no_tensor_cores(const half* a, const half* b, float* c) {
  int row = blockIdx.y * 16, column = thread_index() / 32 * 16, lane = threadIdx.x % 32;
  if (FAULT) {
    float sums[8] = {};
    for (int k = 0; k < DIM; k++) {
      float right = b[k * DIM + column + lane % 16];
      for (int y = 0; y < 8; y++) sums[y] += float(a[(row + lane / 16 * 8 + y) * DIM + k]) * right;
    }
    for (int y = 0; y < 8; y++) c[(row + lane / 16 * 8 + y) * DIM + column + lane % 16] = sums[y];
    return;
  }
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sums;
  fill_fragment(sums, 0);
  for (int k = 0; k < DIM; k += 16) {
    load_matrix_sync(left, a + row * DIM + k, DIM);
    load_matrix_sync(right, b + k * DIM + column, DIM);
    mma_sync(sums, left, right, sums);
  }
  store_matrix_sync(c + row * DIM + column, sums, DIM, mem_row_major);
}

// Needless barriers serialize the warps of a block.
KERNEL barrier_stall(const float* in, float* out, int trips) {
  float x = in[thread_index()];
  for (int turn = 0; turn < 32; turn++) {
    if (threadIdx.x / 32 == turn) x = iterate(x, trips);
    if (FAULT) __syncthreads();
  }
  out[thread_index()] = x;
}

// A thread has 2 bytes in flight, or 16.
KERNEL memory_latency(const void* __restrict__ in, void* __restrict__ out, int bytes) {
  int step = gridDim.x * BLOCK;
#pragma unroll 1
  for (int i = thread_index(); i < bytes / (FAULT ? 2 : 16); i += step) {
    if (FAULT) static_cast<short*>(out)[i] = static_cast<const short*>(in)[i];
    else static_cast<float4*>(out)[i] = static_cast<const float4*>(in)[i];
  }
}

// A stencil whose loads bypass L1.
KERNEL cache_misses(const float* in, float* out) {
  const float* first = in + thread_index();
  float sum = 0;
  for (int k = 0; k < 16; k++) sum += FAULT ? __ldcg(first + 8 * k) : __ldca(first + 8 * k);
  out[thread_index()] = sum;
}

// The last 8 blocks do half of all work.
KERNEL imbalance(const float* in, float* out, int trips) {
  int uneven = trips / 2 + (blockIdx.x + 8 >= gridDim.x ? trips / 2 * gridDim.x / 8 : 0);
  out[thread_index()] = iterate(in[thread_index()], FAULT ? uneven : trips);
}

template <int FAULT> void launch_all(const float* in, float* out, const cudaDeviceProp& gpu) {
  int wave = gpu.multiProcessorCount * (gpu.maxThreadsPerMultiProcessor / BLOCK);
  uncoalesced_global<FAULT><<<N / 8 / BLOCK, BLOCK>>>(in, out);
  bank_conflicts<FAULT><<<N / 16 / BLOCK, BLOCK>>>(in, out);
  fp64<FAULT><<<N / 8 / BLOCK, BLOCK>>>(in, out);
  divergence<FAULT><<<N / 32 / BLOCK, BLOCK>>>(in, out, 512);
  atomic_contention<FAULT><<<wave, BLOCK>>>(in, (int*)out, N / 16);
  local_memory<FAULT><<<N / 16 / BLOCK, BLOCK>>>(in, out);
  small_grid<FAULT><<<FAULT ? 24 : wave, BLOCK>>>(in, out, N / 16);
  partial_warps<FAULT><<<FAULT ? 8 * wave : wave, FAULT ? 8 : BLOCK>>>(in, out, N / 16);
  tail_wave<FAULT><<<FAULT ? wave + 8 : wave, BLOCK>>>(in, out, N);
  // Shared memory that nothing uses leaves room for one block on an SM.
  int ballast = gpu.sharedMemPerMultiprocessor / 2;
  CHECK(cudaFuncSetAttribute(low_occupancy<FAULT>, cudaFuncAttributeMaxDynamicSharedMemorySize, ballast));
  low_occupancy<FAULT><<<8 * wave, BLOCK, FAULT ? ballast : 0>>>(in, out, N / 2);
  no_tensor_cores<FAULT><<<dim3(DIM / 64, DIM / 16), 128>>>((const half*)in, (const half*)in + DIM * DIM, out);
  barrier_stall<FAULT><<<2 * wave, 1024>>>(in, out, 512);
  memory_latency<FAULT><<<wave, BLOCK>>>(in, out, N * 2);
  cache_misses<FAULT><<<N / 4 / BLOCK, BLOCK>>>(in, out);
  imbalance<FAULT><<<8 * wave, BLOCK>>>(in, out, 1024);
  CHECK(cudaGetLastError());
}

int main() {
  float *in, *out;
  cudaDeviceProp gpu;
  CHECK(cudaGetDeviceProperties(&gpu, 0));
  CHECK(cudaMalloc(&in, N * sizeof(float)));
  CHECK(cudaMalloc(&out, N * sizeof(float)));
  fill<<<N / BLOCK, BLOCK>>>(in);
  launch_all<1>(in, out, gpu);
  launch_all<0>(in, out, gpu);
  CHECK(cudaDeviceSynchronize());
  puts("ok");
}
