/* Finding the compiler's own definition of a function that the loader replaces. */
#include "loader.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

enum { EXIT_NOT_FOUND = 127 };

/* Searches a loaded library and what it depends on, which the loader is not. */
static void *find_from(const char *library, const char *symbol) {
  void *handle = library[0] ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!handle)
    return NULL;
  void *found = dlsym(handle, symbol);
  dlclose(handle);
  return found == dlsym(RTLD_DEFAULT, symbol) ? NULL : found;
}

struct search {
  /* The library that holds this address, or else the one at this index. */
  const void *address;
  int index;
  const char *name;
};

static int visit(struct dl_phdr_info *library, size_t size, void *data) {
  (void)size;
  struct search *search = data;
  int found = !search->address && search->index-- == 0;
  for (int i = 0; search->address && i < library->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
    ElfW(Addr) offset = (ElfW(Addr))search->address - library->dlpi_addr - segment->p_vaddr;
    found |= segment->p_type == PT_LOAD && offset < segment->p_memsz;
  }
  if (found)
    search->name = library->dlpi_name;
  return found;
}

/* Not dladdr, which also scans the 100,000 symbols of libMLIR. */
const char *library_at(const void *address) {
  struct search search = {address, 0, ""};
  dl_iterate_phdr(visit, &search);
  return search.name;
}

void *exported(const char *symbol) {
  void *found = dlsym(RTLD_DEFAULT, symbol);
  if (found && library_at(found) == library_at((const void *)exported))
    found = dlsym(RTLD_NEXT, symbol);
  dlerror();
  return found;
}

void *original(const char *symbol, const void *caller) {
  void *found = dlsym(RTLD_NEXT, symbol);
  /* Python loads its compilers privately, and may load several. */
  if (!found)
    found = find_from(library_at(caller), symbol);
  /* After a tail call, the caller may be a library that knows nothing of it. */
  for (int index = 0; !found; index++) {
    struct search search = {NULL, index, ""};
    if (!dl_iterate_phdr(visit, &search)) {
      dprintf(STDERR_FILENO, "actprof: error: no library defines %s\n", symbol);
      _exit(EXIT_NOT_FOUND);
    }
    found = find_from(search.name, symbol);
  }
  /* The compiler must not find an error of ours. */
  dlerror();
  return found;
}
