// Contexts, streams, events and graphs that are made before, inside and between two capture windows, and used in all.
// Build: nvcc -O3 -arch=native windows.cu -o windows -lcuda
// Run:   yes | ./windows
// At each edge of a window it prints `open` or `close`, and waits for a line. It prints `ok` if all work ran once.
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
#include <vector>

#define CHECK(call) do { int e = (call); if (e) { fprintf(stderr, "%s: error %d\n", #call, e); exit(2); } } while (0)

__global__ void direct(int* count) { ++*count; }
__global__ void in_graph(int* count) { ++*count; }

// One of each kind of object. Using it launches one `direct`, and three graphs of two `in_graph` each.
struct Objects {
  CUcontext context;
  cudaStream_t stream;
  cudaEvent_t event;
  cudaGraph_t graph;
  cudaGraphExec_t launched_early, updated;
  int *count, uses = 0;

  // The first is in the primary context.
  explicit Objects(bool is_first) {
    if (is_first) CHECK(cudaFree(nullptr) || cuCtxGetCurrent(&context));
    else CHECK(cuCtxCreate(&context, nullptr, 0, 0));
    CHECK(cudaStreamCreate(&stream) || cudaEventCreate(&event) || cudaMalloc(&count, 3 * sizeof *count));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    in_graph<<<1, 1, 0, stream>>>(count);
    CHECK(cudaMemsetAsync(count + 1, 0, sizeof *count, stream));
    CHECK(cudaMemcpyAsync(count + 2, count, sizeof *count, cudaMemcpyDefault, stream));
    in_graph<<<1, 1, 0, stream>>>(count);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&launched_early, graph) || cudaGraphInstantiate(&updated, graph));
    CHECK(cudaGraphUpload(launched_early, stream) || cudaMemsetAsync(count, 0, sizeof *count, stream));
    CHECK(cudaEventRecord(event, stream) || cudaStreamSynchronize(stream));
  }

  void use() {
    cudaGraphExec_t fresh;
    cudaGraphExecUpdateResultInfo result;
    CHECK(cuCtxSetCurrent(context) || cudaEventSynchronize(event) || cudaStreamWaitEvent(stream, event));
    direct<<<1, 1, 0, stream>>>(count);
    CHECK(cudaGraphInstantiate(&fresh, graph) || cudaGraphExecUpdate(updated, graph, &result));
    for (auto exec : {launched_early, updated, fresh}) CHECK(cudaGraphLaunch(exec, stream));
    CHECK(cudaEventRecord(event, stream) || cudaStreamSynchronize(stream) || cudaGraphExecDestroy(fresh));
    uses++;
  }

  void check_and_destroy(bool is_first) {
    int found;
    CHECK(cuCtxSetCurrent(context) || cudaMemcpy(&found, count, sizeof found, cudaMemcpyDefault));
    CHECK(found != 7 * uses);
    CHECK(cudaGraphExecDestroy(launched_early) || cudaGraphExecDestroy(updated) || cudaGraphDestroy(graph));
    CHECK(cudaEventDestroy(event) || cudaStreamDestroy(stream));
    if (!is_first) CHECK(cuCtxDestroy(context));
  }
};

static std::vector<Objects> sets;

static void make() { sets.emplace_back(sets.empty()); }

static void use_all() {
  for (auto& objects : sets) objects.use();
}

static void destroy_last() {
  sets.back().check_and_destroy(sets.size() == 1);
  sets.pop_back();
  if (!sets.empty()) CHECK(cuCtxSetCurrent(sets.back().context));
}

static void await_line(const char* edge) {
  puts(edge), fflush(stdout);
  for (int letter = 0; letter != '\n' && letter != EOF;) letter = getchar();
}

static void open_window() { await_line("open"), cudaProfilerStart(), nvtxRangePushA("window"); }
static void close_window() { nvtxRangePop(), cudaProfilerStop(), await_line("close"); }

int main() {
  make(), use_all(), make();
  open_window();
  make(), use_all();  // 3 uses
  close_window();
  use_all(), make(), use_all(), make();
  open_window();
  use_all(), destroy_last(), destroy_last();  // 5 uses
  close_window();
  use_all();
  while (!sets.empty()) destroy_last();
  puts("ok");
}
