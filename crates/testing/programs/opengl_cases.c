// Uses OpenGL in the ways in which a profiler's queries could disturb it. The argument names the case.

#include "../../../gpu/workloads/egl_context.h"

#include <GL/glx.h>
#include <string.h>

static int errors;

static void count_errors(GLenum source, GLenum type, GLuint id, GLenum severity, GLsizei length, const char* text,
                         const void* data) {
  (void)source, (void)id, (void)severity, (void)length, (void)data;
  if (type == GL_DEBUG_TYPE_ERROR) printf("error %d: %s\n", ++errors, text);
}

static void push(GLuint id, const char* text) { glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, id, -1, text); }

static void labelled_clear(const char* text) {
  push(1, text);
  glClear(GL_COLOR_BUFFER_BIT);
  glPopDebugGroup();
}

static void print_pixel(void) {
  unsigned pixel;
  glReadPixels(8, 8, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, &pixel);
  printf("pixel %08x, error %x\n", pixel, glGetError());
}

// A compatibility context, with all the state that a timer query depends on.
static void state(void) {
  open_context(EGL_OPENGL_API, 64, (EGLint[]){EGL_CONTEXT_OPENGL_DEBUG, EGL_TRUE, EGL_NONE});
  glEnable(GL_DEBUG_OUTPUT_SYNCHRONOUS);
  glDebugMessageCallback(count_errors, NULL);
  GLuint buffer, list = glGenLists(2), results[2] = {7, 7};
  glGenBuffers(1, &buffer);
  glBindBuffer(GL_QUERY_BUFFER, buffer);
  glBufferData(GL_QUERY_BUFFER, sizeof results, results, GL_DYNAMIC_READ);
  glNewList(list, GL_COMPILE);
  glClear(GL_DEPTH_BUFFER_BIT);
  glEndList();
  glNewList(list + 1, GL_COMPILE);
  glVertex2f(-1, -1), glVertex2f(3, -1), glVertex2f(-1, 3);
  glEndList();
  for (int frame = 0; frame < 4; frame++) {
    labelled_clear("clear");
    // The name of this query was never generated.
    glBeginQuery(GL_SAMPLES_PASSED, 1);
    push(42, "");
    glCallList(list);
    glColor3f(0.25f, 0.5f, 0.75f);
    glBegin(GL_TRIANGLES);
    glCallList(list + 1);
    glEnd();
    glPopDebugGroup();
    glEndQuery(GL_SAMPLES_PASSED);
    glGetQueryObjectuiv(1, GL_QUERY_RESULT, (GLuint*)4);
    glFinish();
  }
  print_pixel();
  // The error must still be pending after a flush.
  glEnable(0);
  push(2, "unclosed");
  labelled_clear("clear");
  glFinish();
  GLint bound;
  glGetIntegerv(GL_QUERY_BUFFER_BINDING, &bound);
  glGetBufferSubData(GL_QUERY_BUFFER, 0, sizeof results, results);
  printf("bound %d, results %u %u\n", bound == (GLint)buffer, results[0], results[1]);
  // A floating-point argument passes between integers.
  float depth;
  glClearBufferfi(GL_DEPTH_STENCIL, 0, 0.5f, 3);
  glReadPixels(0, 0, 1, 1, GL_DEPTH_COMPONENT, GL_FLOAT, &depth);
  printf("depth %.2f\n", depth);
  print_pixel();
  close_context();
}

// Two contexts of OpenGL ES take turns. The program exits without waiting or cleaning up.
static void embedded(void) {
  EGLint attributes[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE};
  open_context(EGL_OPENGL_ES_API, 64, attributes);
  EGLContext other = eglCreateContext(display, config, EGL_NO_CONTEXT, attributes);
  REQUIRE(eglMakeCurrent(display, surface, surface, other));
  labelled_clear("other");
  REQUIRE(eglMakeCurrent(display, surface, surface, context));
  REQUIRE(eglDestroyContext(display, other));
  for (int frame = 0; frame < 3; frame++) {
    labelled_clear("own");
    glFlush();
  }
}

// Draws twelve frames into each of two windows, with a pause before the seventh.
static void windows(void) {
  Display* screen = XOpenDisplay(NULL);
  REQUIRE(screen);
  XVisualInfo* visual = glXChooseVisual(screen, 0, (int[]){GLX_RGBA, GLX_DOUBLEBUFFER, None});
  XSetWindowAttributes attributes = {.colormap =
                                         XCreateColormap(screen, DefaultRootWindow(screen), visual->visual, AllocNone)};
  Window both[2];
  for (int index = 0; index < 2; index++)
    both[index] = XCreateWindow(screen, DefaultRootWindow(screen), 0, 0, 64, 64, 0, visual->depth, InputOutput,
                                visual->visual, CWColormap, &attributes);
  GLXContext own = glXCreateContext(screen, visual, NULL, True);
  void (*clear)(GLbitfield) = (void (*)(GLbitfield))glXGetProcAddress((const GLubyte*)"glClear");
  for (int frame = 0; frame < 24; frame++) {
    if (frame == 12) REQUIRE(system("sleep 0.3") == 0);
    REQUIRE(glXMakeCurrent(screen, both[frame % 2], own));
    push(1, "window");
    glClearColor(0.5f, 0, 0, 1);
    clear(GL_COLOR_BUFFER_BIT);
    glPopDebugGroup();
    glXSwapBuffers(screen, both[frame % 2]);
  }
  print_pixel();
  // The context is still current.
  XCloseDisplay(screen);
}

int main(int count, char** words) {
  const char* name = count == 2 ? words[1] : "";
  if (!strcmp(name, "state")) state();
  if (!strcmp(name, "embedded")) embedded();
  if (!strcmp(name, "windows")) windows();
}
