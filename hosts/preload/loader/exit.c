/* Tells the runtime when a compiler leaves through _exit, as some do to save time, so that the
 * report does not take that for a crash. */
#include "loader.h"

#include <dlfcn.h>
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

/* A profiler such as VTune's collector may hook the C library's _exit to save its data. It is
 * looked up in advance, because _exit may be called where dlsym may not. */
static void (*next_exit)(int status);

__attribute__((constructor)) static void find_next_exit(void) {
  next_exit = (void (*)(int))dlsym(RTLD_NEXT, "_exit");
}

EXPORT void _exit(int status) {
  for (int index = 0; index < MAX_RUNTIMES; index++)
    if (listeners[index])
      listeners[index]();
  if (next_exit)
    next_exit(status);
  for (;;)
    syscall(SYS_exit_group, status);
}

EXPORT void _Exit(int status) { _exit(status); }
