// Calls each kind of NVTX function that opens, closes or marks something. It is built against NVTX's own headers.
// With no argument it makes only the calls that nsys 2025.3 records.
#define _GNU_SOURCE
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <nvtx3/nvToolsExtSemanticsTime.h>
#include <nvtx3/nvToolsExtSync.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <uchar.h>
#include <unistd.h>

#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define FLAG(name) NVTX_PAYLOAD_ENTRY_FLAG_##name
#define FIELD(name) NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_##name
#define ENTRIES(...)                         \
  (nvtxPayloadSchemaEntry_t[]){__VA_ARGS__}, \
      sizeof((nvtxPayloadSchemaEntry_t[]){__VA_ARGS__}) / sizeof(nvtxPayloadSchemaEntry_t)
#define DATA(schema, value) &(nvtxPayloadData_t){schema, sizeof value, &value}, 1

static nvtxDomainHandle_t domain;

// A size of zero makes the schema a dynamic one.
static uint64_t schema(uint64_t flags, size_t size, const nvtxPayloadSchemaEntry_t* entries, size_t count) {
  const nvtxPayloadSchemaAttr_t attributes = {
      .fieldMask = FIELD(TYPE) | FIELD(FLAGS) | FIELD(ENTRIES) | FIELD(NUM_ENTRIES) | (size ? FIELD(STATIC_SIZE) : 0),
      .type = size ? NVTX_PAYLOAD_SCHEMA_TYPE_STATIC : NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC,
      .flags = flags,
      .entries = entries,
      .numEntries = count,
      .payloadStaticSize = size};
  return nvtxPayloadSchemaRegister(domain, &attributes);
}

static nvtxEventAttributes_t labelled(const char* text) {
  return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                 .size = sizeof(nvtxEventAttributes_t),
                                 .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                 .message.ascii = text};
}

// NCCL pushes a range in the ordinary way and pops it with a payload.
static void pop_with_payload(int everything) {
  struct {
    uint64_t communicator;
    int ranks;
  } result = {77, 2};
  uint64_t id = schema(0, sizeof result,
                       ENTRIES({.type = TYPE(UINT64), .name = "communicator"}, {.type = TYPE(INT), .name = "ranks"}));
  nvtxEventAttributes_t init = labelled("init"), step = labelled("step");
  nvtxDomainRangePushEx(domain, &init);
  nvtxRangePopPayload(domain, DATA(id, result));
  for (int index = 0; index < 3; index++) nvtxDomainRangePushEx(domain, &step), nvtxRangePopPayload(domain, NULL, 0);
  nvtxEventAttributes_t request = labelled("request");
  if (everything) nvtxRangeEndPayload(domain, nvtxDomainRangeStartEx(domain, &request), DATA(id, result));
}

static void messages_in_payloads(void) {
  typedef struct {
    char text[12];
    uint32_t category, color;
    int32_t value;
  } Inline;
  uint64_t id =
      schema(0, sizeof(Inline),
             ENTRIES({.flags = FLAG(EVENT_MESSAGE), .type = TYPE(CSTRING), .arrayOrUnionDetail = 12},
                     {.type = TYPE(CATEGORY)}, {.type = TYPE(COLOR_ARGB)}, {.type = TYPE(INT32), .name = "value"}));
  Inline mark = {"mark", 3, 0xff0000ff, 1}, outer = {"outer", 4, 0xff00ff00, 2}, started = {"started", 5, 1, 3};
  Inline before = {"before", 6, 2, 4}, after = {"renamed", 7, 3, 5};
  nvtxMarkPayload(domain, DATA(id, mark));
  int outer_depth = nvtxRangePushPayload(domain, DATA(id, outer));
  int inner_depth = nvtxRangePushPayload(domain, DATA(id, before));
  int popped_depth = nvtxRangePopPayload(domain, DATA(id, after));
  nvtxDomainRangePop(domain);
  nvtxDomainRangeEnd(domain, nvtxRangeStartPayload(domain, DATA(id, started)));
  printf("depths %d %d %d, enabled %d\n", outer_depth, inner_depth, popped_depth, nvtxDomainIsEnabled(domain));

  nvtxEventAttributes_t event = labelled("superseded");
  Inline attached = {"attached", 8, 4, 6};
  nvtxPayloadMark(domain, &event, id, &attached, sizeof attached);

  nvtxStringHandle_t handle = nvtxDomainRegisterStringA(domain, "registered");
  id = schema(0, sizeof handle, ENTRIES({.flags = FLAG(EVENT_MESSAGE), .type = TYPE(NVTX_REGISTERED_STRING_HANDLE)}));
  nvtxMarkPayload(domain, DATA(id, handle));

  id = schema(0, 0, ENTRIES({.flags = FLAG(EVENT_MESSAGE) | FLAG(ARRAY_ZERO_TERMINATED), .type = TYPE(CSTRING)}));
  nvtxMarkPayload(domain, &(nvtxPayloadData_t){id, sizeof "terminated", "terminated"}, 1);

  struct {
    uint32_t length;
    char text[8];
  } counted = {7, "counted!"};
  id = schema(0, 0,
              ENTRIES({.type = TYPE(UINT32), .name = "length"},
                      {.flags = FLAG(EVENT_MESSAGE) | FLAG(ARRAY_LENGTH_INDEX), .type = TYPE(CSTRING)}));
  nvtxMarkPayload(domain, DATA(id, counted));

  const char* pointer = "pointed to";
  id = schema(NVTX_PAYLOAD_SCHEMA_FLAG_DEEP_COPY, sizeof pointer,
              ENTRIES({.flags = FLAG(EVENT_MESSAGE) | FLAG(POINTER) | FLAG(DEEP_COPY) | FLAG(ARRAY_ZERO_TERMINATED),
                       .type = TYPE(CSTRING)}));
  nvtxMarkPayload(domain, DATA(id, pointer));

  char16_t wide[4] = u"步骤";
  id = schema(0, sizeof wide,
              ENTRIES({.flags = FLAG(EVENT_MESSAGE), .type = TYPE(CSTRING_UTF16), .arrayOrUnionDetail = 4}));
  nvtxMarkPayload(domain, DATA(id, wide));

  nvtxMarkPayload(domain, &(nvtxPayloadData_t){TYPE(CSTRING), sizeof "bare string", "bare string"}, 1);
}

static int64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

static int64_t microseconds(void) { return read_clock(CLOCK_MONOTONIC) / 1000 + 123456789; }

typedef struct {
  int64_t start, end;
  char text[16];
} Range;

static uint64_t range_schema(uint64_t kind, uint64_t time_domain) {
  const nvtxSemanticsTime_t clock = {{sizeof clock, NVTX_SEMANTIC_ID_TIME_V1, NVTX_TIME_SEMANTIC_VERSION, NULL},
                                     time_domain};
  const uint64_t begin = FLAG(TIMESTAMP) | FLAG(RANGE_BEGIN), end = FLAG(TIMESTAMP) | FLAG(RANGE_END);
  return schema(kind, sizeof(Range),
                ENTRIES({.flags = begin, .type = TYPE(INT64), .semantics = &clock.header},
                        {.flags = end, .type = TYPE(INT64), .semantics = &clock.header},
                        {.flags = FLAG(EVENT_MESSAGE), .type = TYPE(CSTRING), .arrayOrUnionDetail = 16}));
}

static void deferred_ranges(void) {
  uint64_t id = range_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_STARTEND, NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED);
  int64_t first = nvtxTimestampGet(), second = nvtxTimestampGet();
  Range one = {first, second, "deferred"},
        two[] = {{first, second, "batched"}, {second, nvtxTimestampGet(), "batched"}};
  nvtxEventSubmit(domain, DATA(id, one));
  nvtxEventBatchSubmit(
      domain, &(nvtxEventBatch_t){
                  .eventSchemaId = id, .size = sizeof two, .events = two, .scope = NVTX_SCOPE_CURRENT_SW_THREAD});
}

static uint64_t new_time_domain(int64_t resolution) {
  return nvtxTimeDomainRegister(domain, &(nvtxTimeDomainAttr_t){.timerResolution = resolution});
}

static void submit(uint64_t time_domain, Range range) {
  nvtxEventSubmit(domain, DATA(range_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSHPOP, time_domain), range));
}

// Each range is the same 10 ms, on another clock.
static void other_clocks(void) {
  const uint64_t tool = NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED, timer = new_time_domain(1000000);
  const uint64_t paired = new_time_domain(0), chained = new_time_domain(0);
  const int64_t start = nvtxTimestampGet(), ms = 1000000;
  const int64_t real = read_clock(CLOCK_REALTIME) - read_clock(CLOCK_MONOTONIC) + start;
  usleep(10000);
  nvtxTimerSource(domain, timer, 0, microseconds);
  nvtxTimeSyncPointTable(domain, paired, tool, (nvtxSyncPoint_t[]){{5, start - ms}, {7, start + ms}}, 2);
  nvtxTimestampConversionFactor(domain, paired, chained, 100, 6, 0);
  submit(tool, (Range){start, start + 10 * ms, "tool clock"});
  submit(NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME, (Range){real, real + 10 * ms, "real time"});
  submit(timer, (Range){start / 1000 + 123456789, start / 1000 + 123466789, "timer"});
  submit(paired, (Range){6, 16, "sync points"});
  submit(chained, (Range){0, 1000, "factor"});

  struct {
    int64_t time;
    uint64_t id;
    char text[16];
  } halves[] = {
      {start, 9, "push and pop"}, {start + 10 * ms, 9, ""}, {start, 9, "start and end"}, {start + 10 * ms, 9, ""}};
  const uint64_t kinds[] = {NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSH, NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_POP,
                            NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_START, NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_END};
  for (int index = 0; index < 4; index++) {
    uint64_t id = schema(kinds[index], sizeof *halves,
                         ENTRIES({.flags = FLAG(TIMESTAMP), .type = TYPE(INT64)}, {.type = TYPE(RANGE_ID)},
                                 {.flags = FLAG(EVENT_MESSAGE), .type = TYPE(CSTRING), .arrayOrUnionDetail = 16}));
    nvtxEventSubmit(domain, DATA(id, halves[index]));
  }
}

// The range `window` is the capture range. One range is open when it starts, and another when it ends.
static void across_windows(void) {
  nvtxEventAttributes_t earlier = labelled("earlier"), inside = labelled("inside"), between = labelled("between");
  for (int round = 0; round < 2; round++) {
    nvtxDomainRangePushEx(domain, &earlier);
    nvtxRangeId_t window = nvtxRangeStartA("window");
    nvtxRangePopPayload(domain, NULL, 0);
    nvtxDomainRangePushEx(domain, &inside);
    nvtxRangeEndPayload(NULL, window, NULL, 0);
    nvtxDomainRangePushEx(domain, &between), nvtxRangePopPayload(domain, NULL, 0);
    usleep(10000);
    nvtxRangePopPayload(domain, NULL, 0);
  }
}

static void locks(void) {
  nvtxSyncUserAttributes_t name = {NVTX_VERSION, sizeof name, NVTX_MESSAGE_TYPE_ASCII, {.ascii = "lock"}};
  nvtxSyncUser_t lock = nvtxDomainSyncUserCreate(domain, &name);
  nvtxDomainSyncUserAcquireStart(lock), nvtxDomainSyncUserAcquireFailed(lock);
  nvtxDomainSyncUserAcquireStart(lock), nvtxDomainSyncUserAcquireSuccess(lock), nvtxDomainSyncUserReleasing(lock);
  nvtxDomainSyncUserDestroy(lock);
}

int main(int count, char** words) {
  const char* part = count > 1 ? words[1] : "";
  domain = nvtxDomainCreateA("library");
  if (!*part) pop_with_payload(0), deferred_ranges();
  if (!strcmp(part, "payloads")) pop_with_payload(1), messages_in_payloads(), locks();
  if (!strcmp(part, "clocks")) other_clocks();
  if (!strcmp(part, "unknown-clock")) submit(new_time_domain(0), (Range){1, 2, "unplaced"});
  if (!strcmp(part, "windows")) across_windows();
  nvtxDomainDestroy(domain);
  return 0;
}
