// Launch patterns and kinds of exit under which a tracer must neither change the program nor lose kernels silently.
// Run: ./stress threads | processes | fork | _exit | abort | assert
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define CHECK(call) do { int e = (call); if (e) { fprintf(stderr, "%s: error %d\n", #call, e); exit(2); } } while (0)

__global__ void work(int is_sound) { assert(is_sound); }

static void launch() {
  for (int i = 0; i < 10000; i++) work<<<1, 1, 0, cudaStreamPerThread>>>(1);
  CHECK(cudaStreamSynchronize(cudaStreamPerThread));
}

static void in_children(int count, void (*task)()) {
  for (int i = 0; i < count; i++)
    if (!fork()) task(), exit(0);
  for (int status; wait(&status) > 0;) CHECK(status);
}

int main(int argc, char** argv) {
  std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "threads") {
    std::vector<std::thread> threads;
    for (int i = 0; i < 16; i++) threads.emplace_back(launch);
    for (auto& thread : threads) thread.join();
  } else if (mode == "processes") {
    in_children(8, launch);
  } else {
    launch();
  }
  // With exit(), the driver's own handlers crash in the child.
  if (mode == "fork") in_children(4, [] { _exit(0); }), launch();
  if (mode == "assert") work<<<1, 1>>>(0), printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
  printf("done\n"), fflush(stdout);
  if (mode == "_exit") _exit(3);
  if (mode == "abort") abort();
}
