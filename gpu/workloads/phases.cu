// Four NVTX ranges of some tenths of a second, each named after what bounds it.
#include <cstdio>
#include <cstdlib>
#include <mma.h>
#include <nvtx3/nvToolsExt.h>

#define CHECK(call) do { cudaError_t e = (call); if (e) { \
  fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(e)); exit(2); } } while (0)

// 512 MiB for each array, which is far more than L2 holds.
constexpr int VECTORS = 1 << 25;
constexpr size_t BYTES = VECTORS * sizeof(float4);

__global__ void stream(const float4* in, float4* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i];
}

__global__ void multiply(float4* data) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 v = data[i];
#pragma unroll 16
  for (int k = 0; k < 8192; k++) v = {v.x * v.x + 0.1f, v.y * v.y + 0.1f, v.z * v.z + 0.1f, v.w * v.w + 0.1f};
  data[i] = v;
}

__global__ void tensor_products(float* data) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(a, __float2half(data[0])), fill_fragment(b, __float2half(data[1])), fill_fragment(sum, 0);
  for (int k = 0; k < 1024; k++) mma_sync(sum, a, b, sum);
  store_matrix_sync(data + (blockIdx.x * blockDim.x + threadIdx.x) / 32 * 256, sum, 16, mem_row_major);
}

__global__ void tiny(float4* data) { data[threadIdx.x].x += 1; }

template <class Step> static void phase(const char* name, int steps, Step step) {
  // The first launch loads the kernel.
  step();
  CHECK(cudaDeviceSynchronize());
  nvtxRangePushA(name);
  for (int k = 0; k < steps; k++) step();
  CHECK(cudaDeviceSynchronize());
  nvtxRangePop();
}

int main() {
  float4 *in, *out, *pinned;
  CHECK(cudaMalloc(&in, BYTES));
  CHECK(cudaMalloc(&out, BYTES));
  CHECK(cudaMallocHost(&pinned, BYTES));
  CHECK(cudaMemset(in, 0, BYTES));
  phase("memory", 800, [&] { stream<<<VECTORS / 256, 256>>>(in, out); });
  phase("compute", 100, [&] {
    multiply<<<8192, 256>>>(out);
    tensor_products<<<8192, 256>>>((float*)out);
  });
  phase("launch", 50000, [&] { tiny<<<1, 32>>>(out); });
  phase("transfer", 20, [&] { CHECK(cudaMemcpyAsync(in, pinned, BYTES, cudaMemcpyHostToDevice)); });
}
