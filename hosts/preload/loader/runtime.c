/* Loading the runtime, and through it the shims. */
#include "loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef void *load_shim_function(const char *host, const char *library, const char *entry);

static load_shim_function *load_shim;

static void load_runtime(void) {
  /* A compiler that links the runtime must not get a second one. */
  void *runtime = dlopen(RUNTIME_NAME, RTLD_NOW | RTLD_NOLOAD);
  if (!runtime) {
    const char *self = library_at((const void *)load_runtime);
    const char *slash = strrchr(self, '/');
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%.*s" RUNTIME_NAME, slash ? (int)(slash + 1 - self) : 0,
                 self) > 0)
      runtime = dlopen(path, RTLD_NOW);
  }
  if (!runtime) {
    dprintf(STDERR_FILENO, "actprof: warning: nothing is profiled: %s\n", dlerror());
    return;
  }
  load_shim = (load_shim_function *)dlsym(runtime, "actprof_load_shim");
}

void *shim_entry(const char *host, const void *code, const char *entry) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  int saved_errno = errno;
  pthread_once(&once, load_runtime);
  void *function = load_shim ? load_shim(host, library_at(code), entry) : NULL;
  dlerror();
  errno = saved_errno;
  return function;
}
