// A stand-in for NVDEC, NVENC and the little of CUDA that a decoder needs. The types are those of NVIDIA's headers.

#include <ffnvcodec/dynlink_cuda.h>
#include <ffnvcodec/dynlink_nvcuvid.h>
#include <ffnvcodec/nvEncodeAPI.h>
#include <string.h>

static CUVIDPARSERPARAMS callbacks;
static unsigned char shade;

int cuInit(void) { return 0; }
int cuDevicePrimaryCtxRetain(void) { return 0; }
int cuCtxSetCurrent(void) { return 0; }
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) { return !memcpy(to, from, bytes); }

int cuvidCreateVideoParser(CUvideoparser* parser, CUVIDPARSERPARAMS* settings) {
  callbacks = *settings;
  return !(*parser = &callbacks);
}

// Each packet is one frame, whose last sample is its shade.
int cuvidParseVideoData(CUvideoparser parser, CUVIDSOURCEDATAPACKET* packet) {
  if (parser != &callbacks || !packet->payload_size) return parser != &callbacks;
  shade = packet->payload[packet->payload_size - 2];
  callbacks.pfnSequenceCallback(NULL, &(CUVIDEOFORMAT){0});
  callbacks.pfnDecodePicture(NULL, &(CUVIDPICPARAMS){0});
  return !callbacks.pfnDisplayPicture(NULL, &(CUVIDPARSERDISPINFO){.picture_index = 3});
}

int cuvidCreateDecoder(CUvideodecoder* decoder) { return !(*decoder = &shade); }
int cuvidDecodePicture(CUvideodecoder decoder) { return decoder != &shade; }
int cuvidMapVideoFrame64(CUvideodecoder decoder, int index, void** address) { return *address = decoder, index != 3; }
int cuvidUnmapVideoFrame64(void) { return 0; }
int cuvidDestroyVideoParser(void) { return 0; }
int cuvidDestroyDecoder(void) { return 0; }

// GUIDs are passed by value, partly on the stack.
static NVENCSTATUS preset(void* encoder, GUID codec, GUID name, NV_ENC_TUNING_INFO tuning,
                          NV_ENC_PRESET_CONFIG* config) {
  config->version = (size_t)encoder + codec.Data4[7] + name.Data4[7] + tuning;
  return NV_ENC_SUCCESS;
}

static int unsupported(void) { return NV_ENC_ERR_UNIMPLEMENTED; }

NVENCSTATUS NvEncodeAPICreateInstance(NV_ENCODE_API_FUNCTION_LIST* list) {
  for (void** entry = (void**)&list->nvEncOpenEncodeSession; entry < list->reserved2; entry++) *entry = unsupported;
  list->nvEncGetEncodePresetConfigEx = preset;
  return NV_ENC_SUCCESS;
}
