// Renders frames without a window. Usage: opengl_frames FRAMES SIDE PASSES
//
// A frame has the debug group `frame`. In it, each pass has the group `pass`, and the group `shade` fills the surface
// with a costly shader. The program times `shade` with its own query, and prints the total and the median time of a
// frame. The functions of the groups are fetched by name, and the others are linked.

#include "egl_context.h"
#include "frame_times.h"

static void attach(GLuint program, GLenum stage, const char* source) {
  GLuint shader = glCreateShader(stage);
  glShaderSource(shader, 1, &source, NULL);
  glCompileShader(shader);
  glAttachShader(program, shader);
}

int main(int count, char** words) {
  if (count != 4) return 2;
  int frames = atoi(words[1]), side = atoi(words[2]), passes = atoi(words[3]);
  open_context(EGL_OPENGL_API, side, (EGLint[]){EGL_CONTEXT_MAJOR_VERSION, 4, EGL_CONTEXT_MINOR_VERSION, 3, EGL_NONE});
  PFNGLPUSHDEBUGGROUPPROC push = (PFNGLPUSHDEBUGGROUPPROC)eglGetProcAddress("glPushDebugGroup");
  PFNGLPOPDEBUGGROUPPROC pop = (PFNGLPOPDEBUGGROUPPROC)eglGetProcAddress("glPopDebugGroup");
  GLuint program = glCreateProgram(), vertices, query;
  attach(program, GL_VERTEX_SHADER,
         "#version 330\nvoid main() { gl_Position = vec4(gl_VertexID % 2 * 4 - 1, gl_VertexID / 2 * 4 - 1, 0, 1); }");
  attach(program, GL_FRAGMENT_SHADER,
         "#version 330\nout vec4 color;\nvoid main() { float x = gl_FragCoord.x + gl_FragCoord.y;\n"
         "for (int i = 0; i < 64; i++) x = sin(x) * 3.0;\ncolor = vec4(fract(x)); }");
  glLinkProgram(program);
  glUseProgram(program);
  glGenVertexArrays(1, &vertices);
  glBindVertexArray(vertices);
  glGenQueries(1, &query);

  GLuint64 shade_ns = 0, elapsed;
  for (int frame = 0; frame < frames; frame++) {
    begin_frame();
    push(GL_DEBUG_SOURCE_APPLICATION, 1, -1, "frame");
    for (int pass = 0; pass < passes; pass++) {
      push(GL_DEBUG_SOURCE_APPLICATION, 2, -1, "pass");
      glClearColor((frame + pass) % 7 / 7.0f, 0, 0, 1);
      glClear(GL_COLOR_BUFFER_BIT);
      pop();
    }
    glBeginQuery(GL_TIME_ELAPSED, query);
    push(GL_DEBUG_SOURCE_APPLICATION, 3, 5, "shade, with a length");
    glDrawArrays(GL_TRIANGLES, 0, 3);
    pop();
    glEndQuery(GL_TIME_ELAPSED);
    pop();
    REQUIRE(eglSwapBuffers(display, surface));
    glFinish();
    glGetQueryObjectui64v(query, GL_QUERY_RESULT, &elapsed);
    shade_ns += elapsed;
    end_frame();
  }
  unsigned pixels[16 * 16], checksum = 0;
  glReadPixels(0, 0, 16, 16, GL_RGBA, GL_UNSIGNED_BYTE, pixels);
  for (int index = 0; index < 16 * 16; index++) checksum = checksum * 31 + pixels[index];
  REQUIRE(glGetError() == GL_NO_ERROR);
  printf("renderer %s\nchecksum %u\nshade_ns %lu\nframe_ns %.0f\n", glGetString(GL_RENDERER), checksum, shade_ns,
         median_frame_ns());
  close_context();
}
