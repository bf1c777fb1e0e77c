// NVTX ranges with structured payloads, shaped like those of NCCL. It is built against NVTX's own headers.
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

typedef struct {
  int8_t root;
  size_t bytes;
  float scale;
} Parameters;

int main(void) {
  const nvtxPayloadSchemaEntry_t entries[] = {
      {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT8, .name = "Root"},
      {.type = NVTX_PAYLOAD_ENTRY_TYPE_SIZE, .name = "Message size [bytes]"},
      {.type = NVTX_PAYLOAD_ENTRY_TYPE_FLOAT, .name = "a \"scale\"", .offset = offsetof(Parameters, scale)}};
  const nvtxPayloadSchemaAttr_t schema = {.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                                                       NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                                                       NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
                                          .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
                                          .entries = entries,
                                          .numEntries = 3};
  nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
  uint64_t id = nvtxPayloadSchemaRegister(domain, &schema);
  for (int call = 0; call < 3; call++) {
    const Parameters parameters = {-1, call ? 4096 : 1ul << 33, 0.5f};
    const nvtxPayloadData_t payload = {id, sizeof parameters, &parameters};
    nvtxEventAttributes_t event = {.version = NVTX_VERSION, .size = sizeof event, .reserved0 = 1};
    event.messageType = NVTX_MESSAGE_TYPE_ASCII, event.message.ascii = "ncclAllReduce";
    event.payloadType = NVTX_PAYLOAD_TYPE_EXT, event.payload.ullValue = (uint64_t)&payload;
    nvtxDomainRangePushEx(domain, &event);
    nvtxDomainRangePop(domain);
  }
  return 0;
}
