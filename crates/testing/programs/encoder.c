// Calls each function of NVENC once through its field, and prints its name. It is linked to the library.

#include <ffnvcodec/nvEncodeAPI.h>
#include <stdio.h>

#define CALL(name) printf(#name " %d\n", ((int (*)(void))(void*)list.name)())

int main(void) {
  NV_ENCODE_API_FUNCTION_LIST list = {.version = NV_ENCODE_API_FUNCTION_LIST_VER};
  printf("NvEncodeAPICreateInstance %d\n", NvEncodeAPICreateInstance(&list));
  NV_ENC_PRESET_CONFIG config;
  list.nvEncGetEncodePresetConfigEx((void*)1000, (GUID){.Data4[7] = 200}, (GUID){.Data4[7] = 30}, 4, &config);
  printf("nvEncGetEncodePresetConfigEx %u\n", config.version);
  CALL(nvEncOpenEncodeSession), CALL(nvEncGetEncodeGUIDCount), CALL(nvEncGetEncodeProfileGUIDCount),
      CALL(nvEncGetEncodeProfileGUIDs), CALL(nvEncGetEncodeGUIDs), CALL(nvEncGetInputFormatCount),
      CALL(nvEncGetInputFormats), CALL(nvEncGetEncodeCaps), CALL(nvEncGetEncodePresetCount),
      CALL(nvEncGetEncodePresetGUIDs), CALL(nvEncGetEncodePresetConfig), CALL(nvEncInitializeEncoder),
      CALL(nvEncCreateInputBuffer), CALL(nvEncDestroyInputBuffer), CALL(nvEncCreateBitstreamBuffer),
      CALL(nvEncDestroyBitstreamBuffer), CALL(nvEncEncodePicture), CALL(nvEncLockBitstream), CALL(nvEncUnlockBitstream),
      CALL(nvEncLockInputBuffer), CALL(nvEncUnlockInputBuffer), CALL(nvEncGetEncodeStats), CALL(nvEncGetSequenceParams),
      CALL(nvEncRegisterAsyncEvent), CALL(nvEncUnregisterAsyncEvent), CALL(nvEncMapInputResource),
      CALL(nvEncUnmapInputResource), CALL(nvEncDestroyEncoder), CALL(nvEncInvalidateRefFrames),
      CALL(nvEncOpenEncodeSessionEx), CALL(nvEncRegisterResource), CALL(nvEncUnregisterResource),
      CALL(nvEncReconfigureEncoder), CALL(nvEncCreateMVBuffer), CALL(nvEncDestroyMVBuffer),
      CALL(nvEncRunMotionEstimationOnly), CALL(nvEncGetLastErrorString), CALL(nvEncSetIOCudaStreams),
      CALL(nvEncGetSequenceParamEx);
}
