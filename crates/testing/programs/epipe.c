// Writes to a pipe that has no reader, and survives that only if it has inherited an ignored SIGPIPE.
#include <stdio.h>
#include <unistd.h>

int main(void) {
  int ends[2];
  if (pipe(ends)) return 1;
  close(ends[0]);
  if (write(ends[1], "x", 1) < 0) perror("handled");
  return 0;
}
