/* Restarts the compilers of a build under Valgrind, and no other program. */
#include "loader.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Linkers and tools such as llvm-ar have libLLVM too, but call no pass manager in it. */
static int runs_llvm_passes(struct dl_phdr_info *library, size_t size, void *data) {
  (void)size, (void)data;
  const ElfW(Dyn) *entry = NULL;
  const ElfW(Sym) *symbols = NULL;
  const uint32_t *hash_table = NULL;
  const char *names = NULL;
  // NOLINTBEGIN(performance-no-int-to-ptr)
  /* glibc has made the addresses absolute, where it could write to them. */
  for (int i = 0; i < library->dlpi_phnum; i++)
    if (library->dlpi_phdr[i].p_type == PT_DYNAMIC && library->dlpi_phdr[i].p_flags & PF_W)
      entry = (const ElfW(Dyn) *)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr);
  for (; entry && entry->d_tag != DT_NULL; entry++) {
    if (entry->d_un.d_ptr < library->dlpi_addr)
      continue;
    if (entry->d_tag == DT_SYMTAB)
      symbols = (const ElfW(Sym) *)entry->d_un.d_ptr;
    else if (entry->d_tag == DT_GNU_HASH)
      hash_table = (const uint32_t *)entry->d_un.d_ptr;
    else if (entry->d_tag == DT_STRTAB)
      names = (const char *)entry->d_un.d_ptr;
  }
  // NOLINTEND(performance-no-int-to-ptr)
  /* The table's second word counts the symbols that it leaves out: the imported ones. */
  for (uint32_t i = 1; symbols && names && hash_table && i < hash_table[1]; i++) {
    const char *name = names + symbols[i].st_name;
    if (strcmp(name, LLVM_REGISTER) == 0 || strcmp(name, LLVM_RUN_LEGACY) == 0)
      return 1;
  }
  return 0;
}

static bool is_compiler(void) {
  bool found = dlsym(RTLD_NEXT, MLIR_RUN) || dlsym(RTLD_DEFAULT, "actprof_start") ||
               (dlsym(RTLD_NEXT, LLVM_REGISTER) && dl_iterate_phdr(runs_llvm_passes, NULL));
  dlerror();
  return found || links_rust_runtime();
}

/* Valgrind cannot run such a program. */
static bool has_sanitizer(void) {
  bool found = dlsym(RTLD_DEFAULT, "__lsan_do_leak_check") || dlsym(RTLD_DEFAULT, "__msan_init") ||
               dlsym(RTLD_DEFAULT, "__tsan_init");
  dlerror();
  return found;
}

/* glibc hands constructors the arguments of main. */
__attribute__((constructor)) static void restart_under_wrapper(int argc, char **argv) {
  const char *wrapper = getenv("ACTPROF_WRAPPER");
  const char *preloads = getenv("LD_PRELOAD");
  if (!wrapper || argc < 1 || (preloads && strstr(preloads, "vgpreload")) || !is_compiler() ||
      has_sanitizer())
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
