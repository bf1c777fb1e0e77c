// Faults that the model of the estimates was not developed on. A kernel's name is that of its rule, then two
// underscores and its task. <1> has the fault, and <0> does the same work without it.
// Build: nvcc -O3 -lineinfo -arch=native held_out_faults.cu -o held_out_faults
#include <cstdio>
#include <cstdlib>

#define CHECK(call) do { cudaError_t e = (call); if (e) { \
  fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(e)); exit(2); } } while (0)
#define KERNEL template <int FAULT> __global__ void

constexpr int N = 1 << 25, BLOCK = 256;

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ float warp_sum(float x) {
  for (int lanes = 16; lanes; lanes /= 2) x += __shfl_xor_sync(~0u, x, lanes);
  return x;
}

__global__ void fill(float* x) { x[thread_index()] = (thread_index() * 2654435761u >> 20) / 4096.f; }

// A dot product that adds each product to the total, or one sum for each warp.
KERNEL atomic_contention__dot(const float* in, float* total, int n) {
  float sum = 0;
  for (int i = thread_index(); i < n; i += gridDim.x * BLOCK) {
    if (FAULT) atomicAdd(total, in[i] * in[n + i]);
    else sum += in[i] * in[n + i];
  }
  if (!FAULT) sum = warp_sum(sum);
  if (!FAULT && threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

// The sums of 512 clusters, with or without a copy for each block.
KERNEL atomic_contention__clusters(const float* in, float* sums, int n) {
  __shared__ float own[512];
  for (int k = threadIdx.x; !FAULT && k < 512; k += BLOCK) own[k] = 0;
  if (!FAULT) __syncthreads();
  for (int i = thread_index(); i < n; i += gridDim.x * BLOCK) atomicAdd(&(FAULT ? sums : own)[int(in[i] * 512)], in[i]);
  if (!FAULT) __syncthreads();
  for (int k = threadIdx.x; !FAULT && k < 512; k += BLOCK) atomicAdd(&sums[k], own[k]);
}

// Each thread sorts 12 values. Loops that stay rolled keep them in local memory.
KERNEL local_memory__sort(const float* in, float* out, int n) {
  float values[12];
#pragma unroll
  for (int k = 0; k < 12; k++) values[k] = in[k * n + thread_index()];
#pragma unroll(FAULT ? 1 : 12)
  for (int round = 0; round < 12; round++) {
#pragma unroll(FAULT ? 1 : 11)
    for (int k = 0; k < 11; k++) {
      float low = fminf(values[k], values[k + 1]), high = fmaxf(values[k], values[k + 1]);
      values[k] = low, values[k + 1] = high;
    }
  }
  out[thread_index()] = values[5] + values[6];
}

// Launch bounds that allow 32 registers spill most of 48 running values.
template <int FAULT> __global__ void __launch_bounds__(BLOCK, FAULT ? 8 : 2)
local_memory__spills(const float* in, float* out, int trips) {
  float state[48], x = in[thread_index()];
#pragma unroll
  for (int k = 0; k < 48; k++) state[k] = x + k;
#pragma unroll 1
  for (int trip = 0; trip < trips; trip++) {
#pragma unroll
    for (int k = 0; k < 48; k++) state[k] = state[k] * x + state[(k + 7) % 48];
  }
#pragma unroll
  for (int k = 0; k < 48; k++) x += state[k];
  out[thread_index()] = x;
}

// A damped spring whose constants are doubles.
KERNEL fp64__spring(const float* in, float* out) {
  float x = in[thread_index()], v = 0;
  for (int k = 0; k < 32; k++) {
    v = FAULT ? float(0.98 * v - 0.1 * x) : 0.98f * v - 0.1f * x;
    x = FAULT ? float(x + 0.01 * v) : x + 0.01f * v;
  }
  out[thread_index()] = x;
}

// A recurrent cell that calls exp on a double.
KERNEL fp64__sigmoid(const float* in, float* out) {
  float x = in[thread_index()];
  for (int k = 0; k < 8; k++) x = FAULT ? float(1.0 / (1.0 + exp(-1.5 * x))) : 1.f / (1.f + expf(-1.5f * x));
  out[thread_index()] = x;
}

// Thread 0 adds up a block's values while all others wait; in the fixed kernel every warp adds up its own.
KERNEL barrier_stall__normalize(const float* in, float* out) {
  __shared__ float values[BLOCK], total;
  float x = in[thread_index()], sum = 0;
  if (FAULT) values[threadIdx.x] = x;
  else values[threadIdx.x / 32] = warp_sum(x);
  __syncthreads();
  if (FAULT) {
    for (int k = 0; threadIdx.x == 0 && k < BLOCK; k++) sum += values[k];
    if (threadIdx.x == 0) total = sum;
    __syncthreads();
  }
  for (int k = 0; !FAULT && k < BLOCK / 32; k++) sum += values[k];
  out[thread_index()] = x / (FAULT ? total : sum);
}

// In each round one warp has 16 times the work of the others. Without the barrier the rounds even out.
KERNEL barrier_stall__rounds(const float* in, float* out, int trips) {
  float x = in[thread_index()];
  for (int round = 0; round < 16; round++) {
    for (int k = threadIdx.x / 32 == round ? 16 * trips : trips; k > 0; k--) x = x * x + 0.1f;
    if (FAULT) __syncthreads();
  }
  out[thread_index()] = x;
}

// Each thread sums a row of 64 values; the fixed kernel has the matrix transposed.
KERNEL uncoalesced_global__rows(const float* in, float* out, int rows) {
  float sum = 0;
  for (int k = 0; k < 64; k++) sum += in[FAULT ? thread_index() * 64 + k : k * rows + thread_index()];
  out[thread_index()] = sum;
}

// A table in shared memory is read with a stride of 8 words, or of 9.
KERNEL bank_conflicts__table(const float* in, float* out) {
  __shared__ volatile float table[BLOCK * 9 + 32];
  for (int k = threadIdx.x; k < BLOCK * 9 + 32; k += BLOCK) table[k] = k;
  __syncthreads();
  float x = in[thread_index()];
  for (int k = 0; k < 32; k++) x = x * 0.5f + table[threadIdx.x * (FAULT ? 8 : 9) + k];
  out[thread_index()] = x;
}

template <int FAULT> void launch_all(const float* in, float* out, int wave) {
  atomic_contention__dot<FAULT><<<wave, BLOCK>>>(in, out, N / 16);
  atomic_contention__clusters<FAULT><<<wave, BLOCK>>>(in, out, N / 4);
  local_memory__sort<FAULT><<<N / 16 / BLOCK, BLOCK>>>(in, out, N / 16);
  local_memory__spills<FAULT><<<N / 32 / BLOCK, BLOCK>>>(in, out, 32);
  fp64__spring<FAULT><<<N / 8 / BLOCK, BLOCK>>>(in, out);
  fp64__sigmoid<FAULT><<<N / 4 / BLOCK, BLOCK>>>(in, out);
  barrier_stall__normalize<FAULT><<<N / 2 / BLOCK, BLOCK>>>(in, out);
  barrier_stall__rounds<FAULT><<<4 * wave, 512>>>(in, out, 32);
  uncoalesced_global__rows<FAULT><<<N / 64 / BLOCK, BLOCK>>>(in, out, N / 64);
  bank_conflicts__table<FAULT><<<N / 8 / BLOCK, BLOCK>>>(in, out);
  CHECK(cudaGetLastError());
}

int main() {
  float *in, *out;
  cudaDeviceProp gpu;
  CHECK(cudaGetDeviceProperties(&gpu, 0));
  CHECK(cudaMalloc(&in, N * sizeof(float)));
  CHECK(cudaMalloc(&out, N * sizeof(float)));
  fill<<<N / BLOCK, BLOCK>>>(in);
  int wave = gpu.multiProcessorCount * (gpu.maxThreadsPerMultiProcessor / BLOCK);
  launch_all<1>(in, out, wave);
  launch_all<0>(in, out, wave);
  CHECK(cudaDeviceSynchronize());
  puts("ok");
}
