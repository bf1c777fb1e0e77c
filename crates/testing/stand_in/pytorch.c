/* Makes a PyTorch that runs on the CPU launch kernels through the stand-in driver, from inside its operators. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

void standInLaunch(const char* name);
void standInSync(void);

typedef struct {
  void* start;
  void (*end)(const void* record, void* context);
  double sampling_probability;
  bool scopes[10], needs[3];
} RecordFunctionCallback;

static const char* const LAUNCHING[] = {"aten::addmm",
                                        "aten::mm",
                                        "aten::gelu",
                                        "aten::gelu_backward",
                                        "aten::native_layer_norm",
                                        "aten::cat",
                                        "aten::_foreach_add_",
                                        "aten::mean",
                                        "aten::convolution"};
static const char* (*name_of)(const void* record);

/* The program clears this while it compiles, as operators on fake tensors launch nothing. */
int standInOperatorsLaunch = 1;

static void end(const void* record, void* context) {
  (void)context;
  if (!standInOperatorsLaunch) return;
  const char* name = name_of(record);
  if (!strcmp(name, "aten::is_nonzero")) standInSync();
  for (size_t at = 0; at < sizeof LAUNCHING / sizeof *LAUNCHING; at++)
    if (!strcmp(name, LAUNCHING[at])) standInLaunch(name + strlen("aten::"));
}

/* Call this before CUDA starts. Callbacks run in the order in which they were added, so a launch then comes before the
   collector sees its operator end. */
void standInHookPytorch(void) {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  long (*add)(RecordFunctionCallback) = dlsym(library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
  name_of = dlsym(library, "_ZNK2at14RecordFunction4nameEv");
  add((RecordFunctionCallback){.end = end, .sampling_probability = 1, .scopes = {true}});
}
