// `inherited show FILE [PROGRAM...]` appends the state that it inherited to FILE, and then becomes PROGRAM.
// `inherited CHANGE PROGRAM...` changes that state, and then becomes PROGRAM.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void show(const char* path) {
  char text[16384], line[256];
  FILE* out = fmemopen(text, sizeof text, "w");
  for (int number = 0; number < 256; number++) {
    struct stat file;
    if (fstat(number, &file)) continue;
    long offset = lseek(number, 0, SEEK_CUR);
    fprintf(out, "descriptor %d: %o %o %ld\n", number, file.st_mode, fcntl(number, F_GETFL), offset);
    // A later run must find the file where this one did.
    if (S_ISREG(file.st_mode)) lseek(number, 0, SEEK_END);
  }
  int subreaper;
  prctl(PR_GET_CHILD_SUBREAPER, &subreaper);
  fprintf(out, "subreaper %d, nice %d\n", subreaper, getpriority(PRIO_PROCESS, 0));
  const char* fields[] = {"SigBlk", "SigIgn", "Umask", "THP_enabled", "NoNewPrivs", "Cpus_allowed", "TracerPid", "Max"};
  const char* files[] = {"/proc/self/status", "/proc/self/limits"};
  for (int index = 0; index < 2; index++) {
    FILE* in = fopen(files[index], "r");
    while (fgets(line, sizeof line, in))
      for (size_t field = 0; field < sizeof fields / sizeof *fields; field++)
        if (!strncmp(line, fields[field], strlen(fields[field]))) fputs(line, out);
    fclose(in);
  }
  fclose(out);
  out = fopen(path, "a");
  fputs(text, out);
  fclose(out);
}

static void change(const char* what) {
  // The C library's functions would leave out the two signals that it uses itself.
  unsigned long ignore[4] = {(unsigned long)SIG_IGN}, all = ~0UL;
  if (strstr(what, "ignore"))
    for (int signal = 1; signal <= 64; signal++) syscall(SYS_rt_sigaction, signal, ignore, NULL, 8);
  if (strstr(what, "block")) syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, 8);
  if (strstr(what, "open")) dup2(open("/etc/passwd", O_RDONLY), 77);
  if (strstr(what, "close"))
    for (int number = 0; number < 3; number++) close(number);
  if (strstr(what, "limit")) {
    umask(027);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){300, 400});
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
  }
}

int main(int count, char** words) {
  int next = strcmp(words[1], "show") ? 2 : 3;
  next == 3 ? show(words[2]) : change(words[1]);
  return next < count ? execvp(words[next], words + next) : 0;
}
