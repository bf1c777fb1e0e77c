// Finds the call of malloc in a CUPTI whose blocks are lost at each launch after a graph. Prints CUPTI's API version
// and the offset of each such call's return address, as in RETURN_OFFSETS of crates/cuda/src/launch_leak.rs. Run:
// ./leaking_call PATH_OF_LIBCUPTI
#include <cstdio>
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <map>

constexpr int LAUNCHES = 1000, BLOCK_BYTES = 24;

extern "C" void* __libc_malloc(size_t);
extern "C" void __libc_free(void*);
// Under their own names, nvcc would compile these for the GPU too.
void* watched_malloc(size_t) asm("malloc");
void watched_free(void*) asm("free");

// The return address of each block that this thread has got and not freed while it was watched.
static std::map<void*, char*> callers;
static thread_local bool is_watched;

void* watched_malloc(size_t bytes) {
  void* block = __libc_malloc(bytes);
  if (is_watched && bytes == BLOCK_BYTES) {
    is_watched = false;
    callers[block] = static_cast<char*>(__builtin_return_address(0));
    is_watched = true;
  }
  return block;
}

void watched_free(void* block) {
  if (is_watched) {
    is_watched = false;
    callers.erase(block);
    is_watched = true;
  }
  __libc_free(block);
}

__global__ void empty() {}
static void ignore(void*, int, int, void*) {}

int main(int count, char** arguments) {
  void* cupti = count > 1 ? dlopen(arguments[1], RTLD_NOW) : nullptr;
  if (!cupti) return 2;
  unsigned version;
  void* subscriber;
  reinterpret_cast<int (*)(unsigned*)>(dlsym(cupti, "cuptiGetVersion"))(&version);
  reinterpret_cast<int (*)(void**, decltype(&ignore), void*)>(dlsym(cupti, "cuptiSubscribe"))(&subscriber, ignore, 0);

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  empty<<<1, 1, 0, stream>>>();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  is_watched = true;
  for (int launch = 0; launch < LAUNCHES; launch++) empty<<<1, 1, 0, stream>>>();
  is_watched = false;

  std::map<char*, int> lost;
  for (auto [block, caller] : callers) lost[caller]++;
  printf("version %u\n", version);
  for (auto [caller, blocks] : lost) {
    Dl_info library;
    if (blocks >= LAUNCHES && dladdr(caller, &library))
      printf("offset %#tx\n", caller - static_cast<char*>(library.dli_fbase));
  }
  return cudaDeviceSynchronize();
}
