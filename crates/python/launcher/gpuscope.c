// The `gpuscope` command of the wheel. It notes the state of the signals, which Python's start-up overwrites, and
// passes it to the Python script beside it. It is in C because Rust's runtime also changes that state.
#define _GNU_SOURCE
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

// Shells give this status for a command that cannot be run.
enum { CANNOT_RUN = 126 };
// Linux follows at most 40 links.
enum { MAX_LINKS = 40 };

static int fail(const char* action, const char* path) {
  fprintf(stderr, "gpuscope: error: cannot %s %s: %s; install the Python package again\n", action, path,
          strerror(errno));
  return CANNOT_RUN;
}

// Writes the masks of the ignored and the blocked signals, in which bit n - 1 stands for signal n.
static void describe_signals(char* text, size_t size) {
  unsigned long long ignored = 0, blocked = 0;
  sigset_t mask;
  sigprocmask(SIG_BLOCK, NULL, &mask);
  for (int number = 1; number <= 64; number++) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN) ignored |= 1ULL << (number - 1);
    if (sigismember(&mask, number) == 1) blocked |= 1ULL << (number - 1);
  }
  snprintf(text, size, "%llx,%llx", ignored, blocked);
}

// Reads the interpreter from a script's first line, where the installer has put it in place of `python`.
static bool read_interpreter(const char* script, char interpreter[static PATH_MAX]) {
  char line[PATH_MAX + 2] = "";
  FILE* file = fopen(script, "re");
  if (!file) return false;
  bool has_line = fgets(line, sizeof line, file) && !strncmp(line, "#!", 2);
  fclose(file);
  line[strcspn(line, "\r\n")] = '\0';
  if (!has_line || !strcmp(line, "#!python")) return false;
  strcpy(interpreter, line + 2);
  return true;
}

// Finds the installed script. Links lead here from pipx and from `gpuscope shims`, and on from here into the cache of
// uv, so it is beside the last link or file that has one.
static char* find_script(const char* invoked, char interpreter[static PATH_MAX]) {
  char *found = NULL, *path = strdup(invoked), *script, folder[PATH_MAX], target[PATH_MAX];
  for (int links = 0; path && links <= MAX_LINKS; links++) {
    ssize_t length = readlink(path, target, sizeof target - 1);
    if (!realpath(dirname(path), folder) || asprintf(&script, "%s/" SCRIPT, folder) < 0) break;
    if (read_interpreter(script, interpreter)) found = script;
    if (length <= 0) break;
    target[length] = '\0';
    if (asprintf(&path, "%s/%s", target[0] == '/' ? "" : folder, target) < 0) break;
  }
  return found;
}

int main(int count, char** words) {
  const char* invoked = (const char*)getauxval(AT_EXECFN);
  char interpreter[PATH_MAX], signals[40], *script = find_script(invoked, interpreter);
  if (!script) return errno = ENOENT, fail("find " SCRIPT " beside", invoked);
  describe_signals(signals, sizeof signals);

  char** arguments = calloc(count + 4, sizeof *arguments);
  if (!arguments) return fail("run", script);
  arguments[0] = interpreter;
  arguments[1] = script;
  arguments[2] = signals;
  memcpy(arguments + 3, words, count * sizeof *words);
  // The kernel would split the interpreter's path at a space, and cut off a long one.
  execv(arguments[0], arguments);
  // The line may be a command with an argument, such as `/usr/bin/env python3`.
  execv(script, arguments + 1);
  return fail("run the interpreter of", script);
}
