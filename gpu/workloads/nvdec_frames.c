// Decodes H.264 with NVDEC, and prints the brightness of each frame. Usage: nvdec_frames FRAMES
//
// It writes the stream itself: each frame is one shade, in uncompressed macroblocks. It opens the libraries at run
// time, as FFmpeg does.

#include <dlfcn.h>
#include <ffnvcodec/dynlink_cuda.h>
#include <ffnvcodec/dynlink_nvcuvid.h>
#include <stdio.h>
#include <stdlib.h>

enum { MACROBLOCKS = 8, SIDE = 16 * MACROBLOCKS, SURFACES = 4 };

static void *cuda, *cuvid;
static CUvideodecoder decoder;
static unsigned char stream[1 << 16];
static size_t bits;

static void* find(void* library, const char* name) {
  void* function = library ? dlsym(library, name) : NULL;
  if (!function) fprintf(stderr, "no %s\n", name), exit(1);
  return function;
}

static void check(const char* name, int result) {
  if (result) fprintf(stderr, "%s gave %d\n", name, result), exit(1);
}

#define CUDA(name, ...) check(#name, ((int (*)())find(cuda, #name))(__VA_ARGS__))
#define CUVID(name, ...) check(#name, ((t##name*)find(cuvid, #name))(__VA_ARGS__))

static void put(unsigned value, int count) {
  for (; count--; bits++) stream[bits / 8] = stream[bits / 8] << 1 | (value >> count & 1);
}

// An Exp-Golomb code.
static void put_code(unsigned value) { put(value + 1, 2 * (31 - __builtin_clz(value + 1)) + 1); }

static void align(void) { put(0, -bits % 8); }

static void begin_unit(unsigned header) { put(1, 32), put(header, 8); }

static void end_unit(void) { put(1, 1), align(); }

static void put_parameters(void) {
  // The baseline profile at level 3, with frames in decoding order and no references.
  begin_unit(0x67), put(66, 8), put(0xc0, 8), put(30, 8), put_code(0), put_code(0), put_code(2), put_code(1), put(0, 1);
  put_code(MACROBLOCKS - 1), put_code(MACROBLOCKS - 1), put(0xc, 4), end_unit();
  begin_unit(0x68), put_code(0), put_code(0), put(0, 2), put_code(0), put_code(0), put_code(0), put(0, 3);
  put_code(0), put_code(0), put_code(0), put(0, 3), end_unit();
}

static void put_frame(int index) {
  begin_unit(0x65), put_code(0), put_code(7), put_code(0), put(0, 4), put_code(index % 2), put(0, 2), put_code(0);
  for (int block = 0; block < MACROBLOCKS * MACROBLOCKS; block++) {
    put_code(25), align();
    for (int sample = 0; sample < 384; sample++) put(32 + index % 128, 8);
  }
  end_unit();
}

static int on_sequence(void* data, CUVIDEOFORMAT* format) {
  (void)data;
  CUVIDDECODECREATEINFO info = {.ulWidth = SIDE, .ulHeight = SIDE, .ulTargetWidth = SIDE, .ulTargetHeight = SIDE};
  info.CodecType = format->codec, info.ChromaFormat = format->chroma_format;
  info.ulNumDecodeSurfaces = SURFACES, info.ulNumOutputSurfaces = 1;
  if (!decoder) CUVID(cuvidCreateDecoder, &decoder, &info);
  return SURFACES;
}

static int on_decode(void* data, CUVIDPICPARAMS* picture) {
  (void)data;
  CUVID(cuvidDecodePicture, decoder, picture);
  return 1;
}

static int on_display(void* data, CUVIDPARSERDISPINFO* frame) {
  (void)data;
  unsigned long long address;
  unsigned pitch;
  unsigned char shade;
  CUVID(cuvidMapVideoFrame64, decoder, frame->picture_index, &address, &pitch,
        &(CUVIDPROCPARAMS){.progressive_frame = 1});
  CUDA(cuMemcpyDtoH_v2, &shade, address, (size_t)1);
  CUVID(cuvidUnmapVideoFrame64, decoder, address);
  printf("shade %d\n", shade);
  return 1;
}

int main(int count, char** words) {
  if (count != 2) return 2;
  cuda = dlopen("libcuda.so.1", RTLD_NOW), cuvid = dlopen("libnvcuvid.so.1", RTLD_NOW);
  CUcontext context;
  CUDA(cuInit, 0);
  CUDA(cuDevicePrimaryCtxRetain, &context, 0);
  CUDA(cuCtxSetCurrent, context);
  CUvideoparser parser;
  CUVIDPARSERPARAMS settings = {.CodecType = cudaVideoCodec_H264, .ulMaxNumDecodeSurfaces = SURFACES};
  settings.pfnSequenceCallback = on_sequence, settings.pfnDecodePicture = on_decode;
  settings.pfnDisplayPicture = on_display;
  CUVID(cuvidCreateVideoParser, &parser, &settings);
  for (int index = 0; index < atoi(words[1]); index++) {
    bits = 0;
    if (index == 0) put_parameters();
    put_frame(index);
    CUVID(cuvidParseVideoData, parser, &(CUVIDSOURCEDATAPACKET){.payload_size = bits / 8, .payload = stream});
  }
  CUVID(cuvidParseVideoData, parser, &(CUVIDSOURCEDATAPACKET){.flags = CUVID_PKT_ENDOFSTREAM});
  CUVID(cuvidDestroyVideoParser, parser);
  CUVID(cuvidDestroyDecoder, decoder);
}
