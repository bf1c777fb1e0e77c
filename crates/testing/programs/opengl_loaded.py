"""Opens EGL and OpenGL privately and at run time, as Python's packages and most engines do."""

import ctypes
from ctypes import byref, c_int, c_void_p

NONE = 0x3038
PLATFORM_SURFACELESS = 0x31DD
OPENGL_API = 0x30A2
SOURCE_APPLICATION = 0x824A

print("before loading:", [hasattr(ctypes.CDLL(None), name) for name in ("glClear", "cuvidCreateDecoder", "glob")])
egl, gl = ctypes.CDLL("libEGL.so.1"), ctypes.CDLL("libOpenGL.so.0")
egl.eglGetPlatformDisplay.restype = egl.eglCreateContext.restype = c_void_p
display = c_void_p(egl.eglGetPlatformDisplay(PLATFORM_SURFACELESS, None, None))
assert egl.eglInitialize(display, None, None) and egl.eglBindAPI(OPENGL_API)
context = c_void_p(egl.eglCreateContext(display, None, None, byref(c_int(NONE))))
assert egl.eglMakeCurrent(display, None, None, context)
for _ in range(3):
    gl.glPushDebugGroup(SOURCE_APPLICATION, 1, -1, b"loaded")
    gl.glPopDebugGroup()
    gl.glFinish()
print("missing:", hasattr(gl, "glDrawMeshTasksNV"), "error:", gl.glGetError())
