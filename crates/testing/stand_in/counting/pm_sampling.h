/* The stand-in's PM sampling. Each metric has one value throughout. */
#pragma once
#include "counting.h"
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { NO_MEMORY = 8, HARDWARE_BUSY = 26, NOT_SUPPORTED = 27, INSUFFICIENT_PRIVILEGES = 35 };
enum { SAMPLED = 7, FIRST_SAMPLED = 16, AVAILABLE = 42, MAX_SAMPLES = 100, TIME_INTERVAL = 1 };
enum { NEEDS_ANOTHER_PASS = FIRST_SAMPLED + 5, HAS_NO_LINK };

static const char* const SAMPLED_NAMES[SAMPLED] = {
    "sm__cycles_active",   "sm__inst_executed_realtime", "dram__read_throughput", "PCI.Triage.pcie__read_bytes",
    "gpc__cycles_elapsed", "gr__cycles_active",          "nvlrx__bytes"};
static const double SAMPLED_VALUES[SAMPLED] = {97.6, 12, 81, 3, 1.98e9};

typedef struct {
  uint64_t count, first;
} Samples;

static struct {
  int claim;
  uint64_t interval, decoded_until, stopped_at;
} sampler;

/* A file in the working folder stands for the GPU's counters. */
static int claim_counters(void) {
  int claim = open("counters.lock", O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  return flock(claim, LOCK_EX | LOCK_NB) ? close(claim), -1 : claim;
}

static size_t sampling_passes(const char* image, size_t bytes) {
  return 1 + !!memchr(image, NEEDS_ANOTHER_PASS, bytes);
}

static uint64_t since_1970(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

int cuptiPmSamplingGetCounterAvailability(size_t* params) {
  if (getenv("STAND_IN_FORBIDS_COUNTERS")) return INSUFFICIENT_PRIVILEGES;
  if (params[4]) *(char*)params[4] = AVAILABLE;
  return params[3] = 1, 0;
}
int cuptiPmSamplingEnable(void** params) {
  REQUIRE(!sampler.claim && (sampler.claim = claim_counters()) > 0);
  return params[3] = &sampler, sampler.stopped_at = 1, close(creat("is-sampling", 0600));
}
int cuptiPmSamplingDisable(void) {
  REQUIRE(sampler.stopped_at);
  return unlink("is-sampling"), close(sampler.claim), !memset(&sampler, 0, sizeof sampler);
}
int cuptiPmSamplingSetConfig(size_t* params) {
  REQUIRE(params[0] == 64 && params[5] >= 1 << 20 && params[7] == TIME_INTERVAL);
  REQUIRE(sampling_passes((char*)params[4], params[3]) == 1);
  return sampler.interval = params[6], memchr((char*)params[4], HAS_NO_LINK, params[3]) ? NOT_SUPPORTED : 0;
}
int cuptiPmSamplingGetCounterDataSize(size_t* params) { return params[6] = sizeof(Samples), 0; }
int cuptiPmSamplingCounterDataImageInitialize(size_t* params) { return !memset((void*)params[4], 0, params[3]); }
int cuptiPmSamplingStart(void) {
  REQUIRE(sampler.stopped_at && sampler.interval);
  return sampler.decoded_until = since_1970(), sampler.stopped_at = 0;
}
int cuptiPmSamplingStop(void) { return REQUIRE(!sampler.stopped_at), !(sampler.stopped_at = since_1970()); }

int cuptiPmSamplingDecodeData(size_t* params) {
  static int decodes;
  Samples* samples = (Samples*)params[3];
  REQUIRE(params[0] == 45 && !samples->count && sampler.decoded_until);
  if (getenv("STAND_IN_OVERFLOWS") && ++decodes == 3) return NO_MEMORY;
  uint64_t waiting =
      ((sampler.stopped_at ? sampler.stopped_at : since_1970()) - sampler.decoded_until) / sampler.interval;
  *samples = (Samples){waiting < MAX_SAMPLES ? waiting : MAX_SAMPLES, sampler.decoded_until};
  sampler.decoded_until += samples->count * sampler.interval;
  return *(int*)&params[5] = waiting > MAX_SAMPLES ? 1 : 2, 0;
}
int cuptiPmSamplingGetCounterDataInfo(size_t* params) { return params[6] = ((Samples*)params[2])->count, 0; }
int cuptiPmSamplingCounterDataGetSampleInfo(size_t* params) {
  params[6] = ((Samples*)params[3])->first + params[5] * sampler.interval;
  return params[7] = params[6] + sampler.interval, 0;
}
