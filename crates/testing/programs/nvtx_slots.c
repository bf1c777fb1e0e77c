// Prints the slots of NVTX's tables that the tool has left empty. `slots.h` lists those that the headers declare.
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stdio.h>

static void check_module(NvtxCallbackModule module, unsigned id, const char* name) {
  NvtxFunctionTable table;
  unsigned size;
  NVTX_VERSIONED_IDENTIFIER(nvtxEtiGetModuleFunctionTable)(module, &table, &size);
  if (!*table[id]) puts(name);
}

// Where the tool leaves `nvtxDomainIsEnabled` empty, NVTX puts in a function of its own.
static void check_payload(unsigned id, const char* name) {
  intptr_t slot = NVTX_EXT_PAYLOAD_VERSIONED_ID(nvtxExtPayloadSlots)[id + 1];
  if (slot == NVTX_EXTENSION_DISABLED || slot == NVTX_EXTENSION_FRESH ||
      slot == (intptr_t)NVTX_EXT_PAYLOAD_VERSIONED_ID(nvtxReturnOne))
    puts(name);
}

#define MODULE(module, name) check_module(NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##name, #name);
#define PAYLOAD(name) check_payload(NVTX3EXT_CBID_##name, #name);

int main(void) {
  nvtxDomainIsEnabled(NULL);
#include "slots.h"
  return 0;
}
