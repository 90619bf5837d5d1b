/* What the loader's files share. */
#ifndef ACTPROF_LOADER_H
#define ACTPROF_LOADER_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define EXPORT __attribute__((visibility("default")))

/* The names in the loader's own folder. src/lib.rs has them too. */
#define RUNTIME_NAME "libactprof.so.1"
#define PROGRAM_NAME "actprof"
#define SURVEYS_NAME "surveys"

/* A survey starts with a role, a verdict and a hash of all the rest, which
 * cli/src/attach/survey.rs writes. */
enum role { ROLE_NONE = '-', ROLE_COMPILER = 'c', ROLE_LINKER = 'l' };
enum verdict { VERDICT_NO_HOST = '-', VERDICT_HOST = 'h', VERDICT_ASK_AGAIN = 'x' };
enum { SURVEY_HASH = 2, SURVEY_HEADER = 10 };

/* A loaded file that holds a host, as runtime/src/capi/attach.rs takes it. */
struct host_file {
  const char *path;
  size_t base;
  /* Without its header. Empty if the file could not be surveyed. */
  const char *survey;
  size_t survey_size;
};

/* The file of the library that holds `address`; empty for the program itself. */
const char *library_at(const void *address);

/* Writes the path of `name` in the loader's folder. */
bool beside_loader(char path[PATH_MAX], const char *name);

/* The `fn:` selectors of the run, which any file may match. Empty if it has none. */
const char *function_selectors(void);

/* Reads the survey of a file into `buffer`, and returns its size, or 0 if there
 * is none. One that is not in the cache is made only if `is_wanted`. */
size_t read_survey(const char *file, bool is_wanted, char *buffer, size_t capacity);

/* A function of the runtime, which is loaded for that. Null if there is none. */
void *runtime_function(const char *name);

/* Has a Python interpreter start the runtime before its program. Returns whether this is one. */
bool watch_for_python(void);

/* Whether this program gets a `process` action though it may hold no compiler. */
bool is_selected_program(const char *started_as, bool is_python);

/* Hands files to the runtime, which is loaded for that. `is_late` says that
 * their code may have run already. */
void attach_to(const struct host_file *files, size_t count, enum role role, bool is_late);

/* Restarts the process under Valgrind if the run asks for that, or returns. */
void restart_under_wrapper(enum role role, int argc, char **argv);

/* Whether the program or one of its libraries holds the actprof-runtime crate. */
bool links_rust_runtime(void);

#endif
