/* Looks at every file that the process loads, at its start and later. */
#include "loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum {
  /* A file with less code holds no pass manager, unless it is one of the many
   * small libraries of a C++ build. */
  SMALL_CODE = 1 << 20,
  /* A file with more is worth a warning if it cannot be surveyed. */
  LARGE_CODE = 8 << 20,
  /* The files of a host that is built as many libraries have to be in one batch. */
  MAX_HOST_FILES = 2048,
  TEXT_BYTES = 8 << 20,
  LONGEST_SURVEY = 1 << 20
};

struct loaded {
  /* Which file to describe. */
  size_t index;
  unsigned long long additions, removals;
  const char *name;
  size_t base, code_size;
  bool is_cxx;
};

static bool needs_cxx_library(const struct dl_phdr_info *file, const ElfW(Phdr) * segment) {
  // NOLINTBEGIN(performance-no-int-to-ptr)
  const ElfW(Dyn) *first = (const ElfW(Dyn) *)(file->dlpi_addr + segment->p_vaddr);
  ElfW(Addr) names = 0;
  for (const ElfW(Dyn) *entry = first; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_STRTAB)
      /* glibc has made the address absolute, where it could write to it. */
      names = entry->d_un.d_ptr + (entry->d_un.d_ptr < file->dlpi_addr ? file->dlpi_addr : 0);
  for (const ElfW(Dyn) *entry = first; names && entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_NEEDED && strstr((const char *)(names + entry->d_un.d_val), "c++"))
      return true;
  // NOLINTEND(performance-no-int-to-ptr)
  return false;
}

static int describe(struct dl_phdr_info *file, size_t size, void *data) {
  (void)size;
  struct loaded *loaded = data;
  loaded->additions = file->dlpi_adds;
  loaded->removals = file->dlpi_subs;
  if (loaded->index-- > 0)
    return 0;
  loaded->name = file->dlpi_name;
  loaded->base = file->dlpi_addr;
  for (int i = 0; i < file->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
      loaded->code_size += segment->p_memsz;
    else if (segment->p_type == PT_DYNAMIC)
      loaded->is_cxx = needs_cxx_library(file, segment);
  }
  return 1;
}

static const char *program_path(void) {
  static char path[PATH_MAX];
  /* A program that was given to the dynamic linker as an argument is not the process's file. */
  if (!getauxval(AT_BASE))
    return (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
  return readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? path : "";
}

/* Static, so that the compiler's heap is the same whether or not the surveys were cached. */
static struct {
  struct host_file files[MAX_HOST_FILES];
  size_t count, text_size;
  enum role role;
  char text[TEXT_BYTES];
} batch;

static void add_to_batch(const struct loaded *file, bool is_program) {
  bool is_wanted = file->code_size >= SMALL_CODE || file->is_cxx || *function_selectors();
  /* `actprof run` has surveyed its own command, whatever the size. */
  if (!is_wanted && !is_program)
    return;
  const char *path = is_program ? program_path() : file->name;
  char *survey = batch.text + batch.text_size;
  size_t size = read_survey(path, is_wanted, survey, TEXT_BYTES - batch.text_size);
  if (size >= SURVEY_HEADER && survey[0] != ROLE_NONE && batch.role != ROLE_COMPILER)
    batch.role = (enum role)survey[0];
  if (size >= SURVEY_HEADER && survey[1] != VERDICT_NO_HOST) {
    batch.files[batch.count++] =
        (struct host_file){path, file->base, survey + SURVEY_HEADER, size - SURVEY_HEADER};
    batch.text_size += size;
  } else if (size < SURVEY_HEADER &&
             (file->code_size >= LARGE_CODE || (*function_selectors() && strchr(path, '/')))) {
    batch.files[batch.count++] = (struct host_file){path, file->base, "", 0};
  }
}

/* How many files have been looked at, and the dynamic linker's counts at that time. */
static size_t seen;
static unsigned long long additions, removals;

/* Fills the batch from the files that have arrived since the last call. Returns whether it is full,
 * so that the rest are left for the next call. */
static bool gather(void) {
  batch.count = batch.text_size = 0;
  struct loaded file = {0};
  dl_iterate_phdr(describe, &file);
  if (file.additions == additions)
    return false;
  unsigned long long added = file.additions;
  /* The list grows at its end, so only a removal moves the files in it. */
  if (file.removals != removals)
    seen = 0;
  removals = file.removals;
  for (; file = (struct loaded){.index = seen}, dl_iterate_phdr(describe, &file); seen++) {
    if (batch.count == MAX_HOST_FILES || TEXT_BYTES - batch.text_size < LONGEST_SURVEY)
      return true;
    add_to_batch(&file, seen == 0);
  }
  additions = added;
  return false;
}

/* Attaches to the batch, and to those that follow it. */
static void attach_to_all(bool has_more, bool is_late) {
  attach_to(batch.files, batch.count, batch.role, is_late);
  while (has_more) {
    has_more = gather();
    attach_to(batch.files, batch.count, batch.role, is_late);
  }
}

/* Clear until the loader has started, and while it looks: loading the runtime comes back here. */
static atomic_bool is_watching;
static pid_t started_in;

static void look_for_hosts(bool is_late) {
  if (!atomic_exchange(&is_watching, false))
    return;
  int saved_errno = errno;
  attach_to_all(gather(), is_late);
  errno = saved_errno;
  is_watching = true;
}

/* For a block of a Python program, which may have loaded the loader only now, or want more. */
EXPORT void actprof_loader_look_again(void) {
  static bool has_started;
  /* The count of additions must differ from the last, or nothing would be gathered. */
  seen = additions = 0;
  if (!has_started)
    is_watching = has_started = true;
  look_for_hosts(false);
}

static void start_runtime(void) {
  enum { ABI = 1 };
  typedef int start_function(unsigned abi, const char *flags);
  start_function *start = (start_function *)runtime_function("actprof_start");
  if (start)
    start(ABI, NULL);
}

/* glibc hands constructors the arguments of main. */
__attribute__((constructor)) static void start(int argc, char **argv) {
  const char *flags = getenv("ACTPROF");
  if (!flags || !*flags)
    return;
  int saved_errno = errno;
  started_in = getpid();
  bool has_more = gather();
  restart_under_wrapper(batch.role, argc, argv);
  attach_to_all(has_more, false);
  bool is_python = watch_for_python();
  if (argc > 0 && is_selected_program(argv[0], is_python))
    start_runtime();
  errno = saved_errno;
  is_watching = true;
}

/* The start-up code of every library calls this if something defines it, before
 * the library's constructors. Wrapping dlopen instead would change the folders
 * that it searches. */
EXPORT void __gmon_start__(void) { look_for_hosts(false); }

/* A library that was linked without that start-up code must not go unnoticed. A forked child does
 * not look, because the lock on the list of files may belong to a thread of its parent. */
__attribute__((destructor)) static void stop(void) {
  if (getpid() == started_in)
    look_for_hosts(true);
}

/* As in runtime/src/capi/attach.rs. */
static const size_t OTHER_NAMESPACE = (size_t)-1;

typedef void *open_function(Lmid_t space, const char *file, int mode);

/* The files of another namespace have no loader in front of them, and are in no list of this one.
 */
__attribute__((noinline)) static open_function *before_dlmopen(Lmid_t space, const char *file) {
  if (space != LM_ID_BASE && file && atomic_exchange(&is_watching, false)) {
    int saved_errno = errno;
    attach_to(&(struct host_file){.path = file, .base = OTHER_NAMESPACE}, 1, ROLE_NONE, true);
    errno = saved_errno;
    is_watching = true;
  }
  return (open_function *)dlsym(RTLD_NEXT, "dlmopen");
}

/* The call at its end is a jump, so the C library still searches the folders of the true caller. */
EXPORT void *dlmopen(Lmid_t nsid, const char *file, int mode) {
  return before_dlmopen(nsid, file)(nsid, file, mode);
}
