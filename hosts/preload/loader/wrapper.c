/* Restarts the compilers of a build under Valgrind or a debugger, and no other program. */
#include "loader.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* A compiler driver gives a linker this option when it links with optimisation. */
static bool optimises(int argc, char **argv) {
  for (int i = 1; i < argc; i++)
    if (strstr(argv[i], "-plugin-opt") || strncmp(argv[i], "--lto-", strlen("--lto-")) == 0)
      return true;
  return false;
}

static bool is_compiler(enum role role, int argc, char **argv) {
  bool found = role == ROLE_COMPILER || (role == ROLE_LINKER && optimises(argc, argv)) ||
               dlsym(RTLD_DEFAULT, "actprof_start");
  dlerror();
  return found || links_rust_runtime();
}

/* Whether the program has a sanitizer, under which Valgrind cannot run it. */
static bool has_sanitizer(void) {
  bool found = dlsym(RTLD_DEFAULT, "__lsan_do_leak_check") || dlsym(RTLD_DEFAULT, "__msan_init") ||
               dlsym(RTLD_DEFAULT, "__tsan_init");
  dlerror();
  return found;
}

/* A debugger starts the compiler with the same arguments, so a hash of them marks
 * the one that has been restarted. LLDB links LLVM, and is no compiler. */
static bool claim_for_debugger(int argc, char **argv) {
  unsigned long hash = 0;
  for (int i = 1; i < argc; i++)
    for (const char *byte = argv[i]; *byte; byte++)
      hash = (hash * 31) + (unsigned char)*byte;
  char mark[32];
  (void)snprintf(mark, sizeof mark, "#%lx", hash);
  const char *last = getenv("ACTPROF_DEBUGGED");
  const char *name = strrchr(argv[0], '/');
  if (!last)
    return true;
  return strcmp(last, mark) != 0 && !strstr(name ? name : argv[0], "lldb") &&
         setenv("ACTPROF_DEBUGGED", mark, 1) == 0;
}

void restart_under_wrapper(enum role role, int argc, char **argv) {
  const char *wrapper = getenv("ACTPROF_WRAPPER");
  const char *preloads = getenv("LD_PRELOAD");
  if (!wrapper || argc < 1 || (preloads && strstr(preloads, "vgpreload")) ||
      !is_compiler(role, argc, argv) || (has_sanitizer() && !getenv("ACTPROF_DEBUGGED")) ||
      !claim_for_debugger(argc, argv))
    return;
  char *text = strdup(wrapper);
  char **words = (char **)calloc(strlen(wrapper) + (size_t)argc + 1, sizeof *words);
  if (text && words) {
    size_t count = 0;
    for (char *word = text, *end; (end = strchr(word, '\x1f')); word = end + 1) {
      *end = '\0';
      words[count++] = word;
    }
    /* The path that it was started by keeps a name such as clang++. For a
     * script that path is the script's, and argv[0] is the interpreter's. */
    char *path = (char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    words[count++] = strchr(argv[0], '/') && access(argv[0], X_OK) == 0 ? argv[0] : path;
    for (int i = 1; i < argc; i++)
      words[count++] = argv[i];
    if (count > (size_t)argc)
      execv(words[0], words);
  }
  /* The compile goes on as it is, and the plugin says that Valgrind is missing. */
  free((void *)words);
  free(text);
}
