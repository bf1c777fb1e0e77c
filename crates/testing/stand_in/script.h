/* What both test programs share: NVTX as a program has it, and the blocks of a script. */
#pragma once
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { CORE = 1, CORE2 = 5, MODULES = 7, SLOTS = 16 };
static void* nvtx_functions[MODULES][SLOTS];
static void** nvtx_tables[MODULES][SLOTS];

static int module_table(int module, void**** table, unsigned* last) {
  for (int id = 1; id < SLOTS; id++) nvtx_tables[module][id] = &nvtx_functions[module][id];
  *table = nvtx_tables[module];
  *last = SLOTS - 1;
  return 1;
}

static const void* export_table(uint32_t id) {
  static const struct {
    size_t size;
    void* get;
  } callbacks = {sizeof callbacks, module_table};
  return id == 1 ? &callbacks : NULL;
}

static uint64_t no_tool(void) { return 0; }

/* Loads the tool on first use, as NVTX does. Every NVTX function takes integers or pointers. */
static uint64_t nvtx(int module, int id, const void* first, const void* second) {
  static int loaded;
  const char* path = loaded++ ? NULL : getenv("NVTX_INJECTION64_PATH");
  if (path) ((int (*)(void*))dlsym(dlopen(path, RTLD_LAZY), "InitializeInjectionNvtx2"))(export_table);
  errno = EDOM;
  void* function = nvtx_functions[module][id] ? nvtx_functions[module][id] : (void*)no_tool;
  uint64_t result = ((uint64_t (*)(const void*, const void*))function)(first, second);
  if (!path && errno != EDOM) abort();
  return result;
}

static char** after_block(char** word) {
  for (int depth = 0; (depth += !strcmp(*word, "[") - !strcmp(*word, "]"));) word++;
  return word + 1;
}
