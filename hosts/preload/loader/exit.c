/* Some tools leave through _exit to save time. That is no crash. */
#include "loader.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef void listener(void);

/* A Rust compiler that uses LLVM has its own runtime as well as the loader's. */
enum { MAX_RUNTIMES = 4 };
static listener *_Atomic listeners[MAX_RUNTIMES];
static _Atomic unsigned listener_count;

/* A runtime looks this up as it starts. Its function must be async-signal-safe. */
EXPORT void actprof_loader_on_exit(listener *function) {
  listeners[listener_count++ % MAX_RUNTIMES] = function;
}

EXPORT void _exit(int status) {
  for (int index = 0; index < MAX_RUNTIMES; index++)
    if (listeners[index])
      listeners[index]();
  for (;;)
    syscall(SYS_exit_group, status);
}

EXPORT void _Exit(int status) { _exit(status); }
