// Measures the time of each frame on the host.
//
// With TURN_FRAMES set, the program takes turns with other copies: after that many frames it prints their median time,
// and waits for a line of input.

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MAX_TIMED_FRAMES = 1 << 16 };
static double frame_times[MAX_TIMED_FRAMES], frame_start;
static int timed_frames;

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static void begin_frame(void) { frame_start = now_ns(); }

static int compare_times(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static double median_frame_ns(void) {
  qsort(frame_times, timed_frames, sizeof *frame_times, compare_times);
  return frame_times[timed_frames / 2];
}

static void end_frame(void) {
  if (timed_frames < MAX_TIMED_FRAMES) frame_times[timed_frames++] = now_ns() - frame_start;
  const char* turn_frames = getenv("TURN_FRAMES");
  if (!turn_frames || timed_frames < atoi(turn_frames)) return;
  printf("turn_ns %.0f thread %d\n", median_frame_ns(), getpid());
  fflush(stdout);
  timed_frames = 0;
  getchar();
}
