/* Recognising a Rust program that links the runtime. See runtime/src/marker.rs. */
#include "loader.h"

#include <link.h>
#include <string.h>

static const char OWNER[] = "actprof";

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

static bool holds_marker(const char *notes, size_t size, size_t alignment) {
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) + sizeof OWNER <= size;) {
    const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
    if (note->n_namesz == sizeof OWNER && memcmp(note + 1, OWNER, sizeof OWNER) == 0)
      return true;
    at += round_up(sizeof *note + note->n_namesz, alignment) + round_up(note->n_descsz, alignment);
  }
  return false;
}

static int visit(struct dl_phdr_info *library, size_t size, void *data) {
  (void)size;
  (void)data;
  for (int i = 0; i < library->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
    if (segment->p_type != PT_NOTE || segment->p_vaddr == 0)
      continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const char *notes = (const char *)(library->dlpi_addr + segment->p_vaddr);
    if (holds_marker(notes, segment->p_memsz, segment->p_align == 8 ? 8 : 4))
      return 1;
  }
  return 0;
}

bool links_rust_runtime(void) { return dl_iterate_phdr(visit, NULL) != 0; }
