// Makes a graph and edits it, launches rounds of single kernels, and then the graph. Prints the heap's median growth.
// Each kernel has its own size of shared memory. The program ends by destroying its context.
#include <algorithm>
#include <cstdio>
#include <cuda_runtime.h>
#include <malloc.h>

constexpr int LAUNCHES = 100000, ROUNDS = 5, NODES = 4, KIB = 1024;

__global__ void node() {}
__global__ void single() {}

static cudaGraph_t captured(cudaStream_t stream, int first_kib) {
  cudaGraph_t graph;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (int index = 0; index < NODES; index++) node<<<1, 1024, (first_kib + 12 * index) * KIB, stream>>>();
  cudaStreamEndCapture(stream, &graph);
  return graph;
}

static long long heap_after_launches(cudaStream_t stream) {
  for (int launch = 0; launch < LAUNCHES; launch++) single<<<1, 32, 0, stream>>>();
  cudaStreamSynchronize(stream);
  return mallinfo2().uordblks;
}

int main() {
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaGraph_t graph = captured(stream, 1);
  cudaGraphExec_t plain, updated, edited;
  for (cudaGraphExec_t* executable : {&plain, &updated, &edited}) cudaGraphInstantiate(executable, graph);
  cudaGraphExecUpdateResultInfo result;
  cudaGraphExecUpdate(updated, captured(stream, 10), &result);
  cudaGraphNode_t first;
  cudaKernelNodeParams parameters;
  size_t count = 1;
  cudaGraphGetNodes(graph, &first, &count);
  cudaGraphKernelNodeGetParams(first, &parameters);
  parameters.sharedMemBytes = 47 * KIB;
  cudaGraphExecKernelNodeSetParams(edited, first, &parameters);

  // A leak shows in every round, and a tracer's new buffer only in some.
  long long growth[ROUNDS], heap = heap_after_launches(stream);
  for (long long& bytes : growth) {
    bytes = heap_after_launches(stream) - heap;
    heap += bytes;
  }
  std::sort(growth, growth + ROUNDS);
  printf("bytes_per_launch %.2f\n", double(growth[ROUNDS / 2]) / LAUNCHES);
  for (cudaGraphExec_t executable : {plain, updated, edited}) cudaGraphLaunch(executable, stream);
  cudaStreamSynchronize(stream);
  cudaGraphExecDestroy(plain);
  return cudaGetLastError() || cudaDeviceReset();
}
