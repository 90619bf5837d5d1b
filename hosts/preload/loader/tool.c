/* Makes a process of a program that is no compiler: one that a selector names, or a tool such as
 * ptxas that a Python compiler starts. */
#include "loader.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each name in a list ends with this, as FUNCTIONS_SEPARATOR of runtime/src/whole.rs says. */
#define END "\x1f"

/* These end by becoming another program, which is measured in their place. */
static const char LAUNCHERS[] =
    "sh" END "bash" END "dash" END "zsh" END "env" END "nice" END "ccache" END "rustup" END;

static bool is_listed(const char *list, const char *path) {
  const char *slash = strrchr(path, '/');
  const char *name = slash ? slash + 1 : path;
  size_t size = strlen(name);
  for (const char *end; (end = strchr(list, END[0])); list = end + 1)
    if ((size_t)(end - list) == size && memcmp(list, name, size) == 0)
      return true;
  return false;
}

bool is_selected_program(const char *started_as, bool is_python) {
  const char *selected = getenv("ACTPROF_PROCESSES");
  const char *input = getenv("ACTPROF_INPUT");
  char path[PATH_MAX] = "";
  if (!selected || readlink("/proc/self/exe", path, sizeof path - 1) < 0)
    return false;
  if (is_listed(selected, started_as) || is_listed(selected, path))
    return true;
  /* A child interpreter may be a helper that outlives the run. It shows by itself if it compiles.
   */
  return input && *input && is_listed(selected, "*") && !is_python && !is_listed(LAUNCHERS, path);
}
