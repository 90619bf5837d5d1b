/* Starts the runtime's Python host just before an interpreter runs its program.
 *
 * An audit hook finds that moment with no change to sys.path, and also under -I and -S. A program
 * that only embeds Python, such as a debugger, never gets there. */
#include "loader.h"

#include <dlfcn.h>
#include <string.h>

typedef int audit_hook(const char *event, void *arguments, void *data);
typedef int add_hook_function(audit_hook *hook, void *data);

static int on_event(const char *event, void *arguments, void *data) {
  (void)arguments;
  (void)data;
  static const char RUNS_PROGRAM[] = "cpython.run_";
  static bool has_started;
  if (has_started || strncmp(event, RUNS_PROGRAM, sizeof RUNS_PROGRAM - 1) != 0)
    return 0;
  has_started = true;
  void (*start)(void) = (void (*)(void))runtime_function("actprof_python_start");
  if (start)
    start();
  return 0;
}

bool watch_for_python(void) {
  add_hook_function *add_hook = (add_hook_function *)dlsym(RTLD_DEFAULT, "PySys_AddAuditHook");
  dlerror();
  return add_hook && add_hook(on_event, NULL) == 0;
}
