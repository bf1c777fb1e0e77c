// Known numbers of sleeps, locks and reads, and what a program relies on while it makes them.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static volatile sig_atomic_t cleaned, signals;
static int sink;

static void* count(void* unused) {
  char byte;
  int zeros = open("/dev/zero", O_RDONLY);
  for (int i = 0; i < 5; i++) nanosleep(&(struct timespec){0, 2000000}, NULL);
  for (int i = 0; i < 7; i++) pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock);
  for (int i = 0; i < 11; i++) assert(readv(zeros, &(struct iovec){&byte, 1}, 1) == 1);
  return unused;
}

static void clean(void* unused) { cleaned = !unused; }

static void* wait_for_ever(void* unused) {
  pthread_cleanup_push(clean, NULL);
  pause();
  pthread_cleanup_pop(0);
  return unused;
}

static void on_alarm(int signal) { signals += write(sink, &signal, 1); }

static void rely(void) {
  struct stat file;
  pthread_t thread;
  void* result;
  errno = EDOM;
  assert(usleep(1000) == 0 && errno == EDOM);
  assert(close(-1) == -1 && errno == EBADF);
  umask(0);
  assert(fstat(sink = open("made", O_CREAT | O_WRONLY, 0641), &file) == 0 && (file.st_mode & 0777) == 0641);
  assert(sink == 3);
  assert(pthread_mutex_lock(&lock) == 0 && pthread_mutex_lock(&lock) == EDEADLK);

  // The seventh argument, which is on the stack, decides between the two results.
  char port[16];
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(80)};
  assert(getnameinfo((void*)&address, sizeof address, NULL, 0, port, sizeof port, -1) == EAI_BADFLAGS);
  assert(getnameinfo((void*)&address, sizeof address, NULL, 0, port, sizeof port, NI_NUMERICSERV) == 0);
  assert(!strcmp(port, "80"));

  pthread_create(&thread, NULL, wait_for_ever, NULL);
  usleep(20000), pthread_cancel(thread), pthread_join(thread, &result);
  assert(result == PTHREAD_CANCELED && cleaned);

  // A handler that interrupts one wrapper calls another.
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
  while (signals < 200) close(-1);
  assert(sleep(100) > 0 && errno == EINTR);
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);

  int status, child = fork();
  if (!child) raise(SIGSTOP), _exit(5);
  assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  assert(usleep(20000) == 0 && waitpid(child, &status, WNOHANG) == 0);
  assert(kill(child, SIGCONT) == 0 && waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 5);
  puts("all held");
}

int main(int argc, char** argv) {
  if (argc > 1 && !strcmp(argv[1], "rely")) return rely(), 0;
  if (argc > 1) return count(NULL), 0;
  // Four times: in a thread, in a forked child, after that child's `exec`, and here.
  pthread_t thread;
  pthread_create(&thread, NULL, count, NULL), pthread_join(thread, NULL);
  if (!fork()) count(NULL), execl(argv[0], argv[0], "again", NULL);
  wait(NULL), count(NULL);
  return 7;
}
