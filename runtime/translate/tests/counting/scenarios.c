/* Things that real programs do in a zone. Each function returns what it computed. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

int version(void) { return VERSION; }

static long work(long steps) {
  volatile long sum = 0;
  for (long step = 0; step < steps; step++)
    sum += labs(step);
  return sum;
}

static jmp_buf back;

static void descend(int depth) {
  if (depth == 0)
    longjmp(back, 1);
  descend(depth - 1);
}

long jumps(void) {
  volatile long count = 0;
  setjmp(back);
  if (++count < 100)
    descend(count);
  return count;
}

static ucontext_t outer, inner;
static volatile long yields;

static void coroutine(void) {
  for (;; yields++)
    swapcontext(&inner, &outer);
}

long coroutines(void) {
  static char stack[16384];
  getcontext(&inner);
  inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  makecontext(&inner, coroutine, 0);
  for (yields = 0; yields < 50;)
    swapcontext(&outer, &inner);
  return yields;
}

static void *thread_work(void *steps) { return (void *)work((long)steps); }

long threads(void) {
  pthread_t started[4];
  long sum = 0;
  for (int i = 0; i < 4; i++)
    pthread_create(&started[i], NULL, thread_work, (void *)1000000);
  for (int i = 0; i < 4; i++) {
    void *result;
    pthread_join(started[i], &result);
    sum += (long)result;
  }
  return sum;
}

static long exit_code(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1000;
}

long children(void) {
  pid_t forked = fork();
  if (forked == 0)
    _exit((int)work(5));
  pid_t borrowed = vfork();
  if (borrowed == 0)
    _exit(20);
  pid_t spawned;
  posix_spawn(&spawned, "/bin/sh", NULL, NULL, (char *[]){"sh", "-c", "exit 30", NULL}, environ);
  return exit_code(forked) + exit_code(borrowed) + exit_code(spawned);
}

long error_number(void) {
  close(-1);
  work(10);
  return errno;
}

long clocks(void) {
  struct timespec now;
  return clock_gettime(CLOCK_MONOTONIC, &now);
}

static volatile long ticks;

static void tick(int signal) { ticks += signal == SIGALRM; }

static void start_timer(void (*handler)(int), long microseconds) {
  signal(SIGALRM, handler);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

long timers(void) {
  ticks = 0;
  start_timer(tick, 100);
  long sum = work(3000000);
  start_timer(SIG_IGN, 0);
  return ticks > 0 ? sum : -1;
}

static sigjmp_buf rescue;

static void bail_out(int signal) { siglongjmp(rescue, signal); }

long timeout(void) {
  if (sigsetjmp(rescue, 1) == 0) {
    start_timer(bail_out, 2000);
    for (;;)
      work(100);
  }
  start_timer(SIG_IGN, 0);
  return 1;
}

/* Whether a backtrace from a handler reaches the function that called the scenario. */
static void *caller;
static volatile long reached;

static void look_back(int signal) {
  void *frames[64];
  for (int i = backtrace(frames, 64); i-- > 0;)
    reached |= signal != 0 && frames[i] == caller;
}

long raised(void) {
  caller = __builtin_return_address(0);
  signal(SIGUSR1, look_back);
  reached = 0;
  raise(SIGUSR1);
  return reached;
}

static __attribute__((aligned(4096))) long guarded[512];
extern const char faulting_store[] __attribute__((visibility("hidden")));

static void unguard(int signal, siginfo_t *info, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  look_back(signal);
  reached &= info->si_addr == guarded && registers[REG_RIP] == (greg_t)faulting_store &&
             registers[REG_RSI] == 6 && registers[REG_RDI] == 7;
  mprotect(guarded, sizeof guarded, PROT_READ | PROT_WRITE);
}

long fault(void) {
  struct sigaction action = {.sa_sigaction = unguard, .sa_flags = SA_SIGINFO}, seen;
  caller = __builtin_return_address(0);
  sigaction(SIGSEGV, &action, NULL);
  sigaction(SIGSEGV, NULL, &seen);
  mprotect(guarded, sizeof guarded, PROT_NONE);
  reached = 0;
  __asm__ volatile("faulting_store: mov %1, %0" : "=m"(guarded[0]) : "S"(6L), "D"(7L) : "memory");
  return reached && seen.sa_sigaction == unguard ? guarded[0] : -1;
}

long crash(void) {
  signal(SIGSEGV, SIG_DFL);
  return *(volatile long *)8;
}

/* The result of `version` in a library that is loaded and unloaded. */
long visit(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  long result = ((int (*)(void))dlsym(library, "version"))();
  dlclose(library);
  return result;
}
