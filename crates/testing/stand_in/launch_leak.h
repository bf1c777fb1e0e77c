/* The leak of CUPTI 13.0. Once there is a graph, each launch gets a block that is lost at the next launch. The same
   call of malloc makes a graph's block, which must stay as it is. The linker puts that call at the real one's offset.
 */
#pragma once
#include <stdint.h>
#include <stdlib.h>

#ifdef __x86_64__
__attribute__((visibility("hidden"))) uint64_t* allocate_block(void);
__asm__(
    ".pushsection .leaking_call, \"ax\"\n"
    "allocate_block: push %rax; mov $24, %edi\n"
    ".org 15, 0x90; call malloc@PLT\n"
    "pop %rcx; ret\n"
    ".popsection");
#else
static uint64_t* allocate_block(void) { return malloc(24); }
#endif

enum { OF_GRAPH = 1, OF_LAUNCH };
static uint64_t *graph_block, *launch_block;

static void leak_as_cupti_13_0(int instantiates, int launches_kernel, int launches_graph) {
  if (instantiates) *(graph_block = allocate_block()) = OF_GRAPH;
  if (launches_kernel && graph_block) *(launch_block = allocate_block()) = OF_LAUNCH;
  if (launches_graph && graph_block && *graph_block != OF_GRAPH) abort();
}

__attribute__((destructor)) static void free_last_blocks(void) { free(graph_block), free(launch_block); }
