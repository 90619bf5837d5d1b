/* The loader's folder, and the runtime in it. */
#include "loader.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct search {
  const void *address;
  const char *name;
};

static int visit(struct dl_phdr_info *library, size_t size, void *data) {
  (void)size;
  struct search *search = data;
  for (int i = 0; i < library->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
    ElfW(Addr) offset = (ElfW(Addr))search->address - library->dlpi_addr - segment->p_vaddr;
    if (segment->p_type == PT_LOAD && offset < segment->p_memsz) {
      search->name = library->dlpi_name;
      return 1;
    }
  }
  return 0;
}

/* Not dladdr, which also scans the 100,000 symbols of libLLVM. */
const char *library_at(const void *address) {
  struct search search = {address, ""};
  dl_iterate_phdr(visit, &search);
  return search.name;
}

bool beside_loader(char path[PATH_MAX], const char *name) {
  const char *self = library_at((const void *)beside_loader);
  const char *slash = strrchr(self, '/');
  int size = snprintf(path, PATH_MAX, "%.*s%s", slash ? (int)(slash + 1 - self) : 0, self, name);
  return size > 0 && size < PATH_MAX;
}

typedef void attach_function(const struct host_file *files, size_t count, bool is_compiler,
                             bool is_late);

static void *load_runtime(void) {
  /* A compiler that links the runtime must not get a second one. */
  void *runtime = dlopen(RUNTIME_NAME, RTLD_NOW | RTLD_NOLOAD);
  char path[PATH_MAX];
  if (!runtime && beside_loader(path, RUNTIME_NAME))
    runtime = dlopen(path, RTLD_NOW);
  if (!runtime)
    dprintf(STDERR_FILENO, "actprof: warning: nothing is profiled: %s\n", dlerror());
  else if (!dlsym(runtime, "actprof_attach_files"))
    dprintf(STDERR_FILENO, "actprof: note: this compiler links an older actprof, so only the "
                           "actions that it dispatches itself are seen; link it again with the "
                           "files of `actprof sdk` to see the rest\n");
  return runtime;
}

void *runtime_function(const char *name) {
  static bool has_tried;
  static void *runtime;
  if (!has_tried) {
    has_tried = true;
    runtime = load_runtime();
  }
  void *function = runtime ? dlsym(runtime, name) : NULL;
  /* The compiler must not find an error of ours. */
  dlerror();
  return function;
}

void attach_to(const struct host_file *files, size_t count, enum role role, bool is_late) {
  if (count == 0)
    return;
  attach_function *attach = (attach_function *)runtime_function("actprof_attach_files");
  if (attach)
    attach(files, count, role != ROLE_NONE, is_late);
  /* The compiler must not find an error of ours. */
  dlerror();
}
