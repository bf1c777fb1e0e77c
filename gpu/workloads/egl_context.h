// An OpenGL context without a window, through EGL.

#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/gl.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                        \
  do {                                            \
    if (!(condition)) {                           \
      fprintf(stderr, "%s failed\n", #condition); \
      exit(1);                                    \
    }                                             \
  } while (0)

static EGLDisplay display;
static EGLConfig config;
static EGLSurface surface;
static EGLContext context;

// Makes a context current on the first device, with a square surface. `api` is EGL_OPENGL_API or EGL_OPENGL_ES_API.
static void open_context(EGLenum api, EGLint side, const EGLint* attributes) {
  EGLDeviceEXT device;
  EGLint count;
  REQUIRE(((PFNEGLQUERYDEVICESEXTPROC)eglGetProcAddress("eglQueryDevicesEXT"))(1, &device, &count) && count);
  display = eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, device, NULL);
  REQUIRE(eglInitialize(display, NULL, NULL) && eglBindAPI(api));
  EGLint renderable = api == EGL_OPENGL_API ? EGL_OPENGL_BIT : EGL_OPENGL_ES2_BIT;
  EGLint wanted[] = {
      EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, renderable, EGL_RED_SIZE, 8, EGL_DEPTH_SIZE, 16,
      EGL_NONE};
  REQUIRE(eglChooseConfig(display, wanted, &config, 1, &count) && count);
  surface = eglCreatePbufferSurface(display, config, (EGLint[]){EGL_WIDTH, side, EGL_HEIGHT, side, EGL_NONE});
  context = eglCreateContext(display, config, EGL_NO_CONTEXT, attributes);
  REQUIRE(eglMakeCurrent(display, surface, surface, context));
}

static void close_context(void) {
  REQUIRE(eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT));
  REQUIRE(eglDestroyContext(display, context) && eglTerminate(display));
}
