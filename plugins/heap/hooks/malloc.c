/* Counts a thread's calls of malloc and its relatives, which operator new calls too.
 *
 * free is not told a block's size, and glibc knows only a rounded one that depends on the state of
 * the heap. So each block is a word longer, and its last usable word holds the size that was asked
 * for. Addresses stay glibc's own, which keeps their alignment and lets any code free them. */
#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

/* One thread's counts. `Tally` in src/tally.rs has the same layout. */
struct tally {
  const bool *paused;
  int64_t count, bytes, live, peak;
};

/* Any other model may call malloc to find the variable. */
static _Thread_local struct tally tally __attribute__((tls_model("initial-exec")));

struct tally *actprof_heap_tally_v1(void) { return &tally; }

static struct {
  void *(*malloc)(size_t);
  void *(*calloc)(size_t, size_t);
  void *(*realloc)(void *, size_t);
  void (*free)(void *);
  int (*posix_memalign)(void **, size_t, size_t);
  void *(*aligned_alloc)(size_t, size_t);
  void *(*memalign)(size_t, size_t);
  void *(*valloc)(size_t);
  void *(*pvalloc)(size_t);
  size_t (*malloc_usable_size)(void *);
} next;

static enum { UNRESOLVED, RESOLVING, RESOLVED } state;

/* 0 in front of any allocator but glibc's: it may have other doors, such as a sized delete, that
 * a longer block would break. Then every call passes through, and nothing is counted. */
static size_t trailer_bytes;

static const void *library_of(const void *address) {
  Dl_info info;
  return dladdr(address, &info) ? info.dli_fbase : NULL;
}

#define RESOLVE(name) next.name = (__typeof__(next.name))dlsym(RTLD_NEXT, #name)

/* Runs before there is a second thread, since starting one allocates. An old dlsym calls calloc,
 * and copes when that fails. */
__attribute__((cold, noinline)) static bool resolve(void) {
  if (state == RESOLVING)
    return false;
  state = RESOLVING;
  RESOLVE(malloc);
  RESOLVE(calloc);
  RESOLVE(realloc);
  RESOLVE(free);
  RESOLVE(posix_memalign);
  RESOLVE(aligned_alloc);
  RESOLVE(memalign);
  RESOLVE(valloc);
  RESOLVE(pvalloc);
  RESOLVE(malloc_usable_size);
  if (library_of((const void *)next.malloc) == library_of((const void *)gnu_get_libc_version))
    trailer_bytes = sizeof(size_t);
  state = RESOLVED;
  return true;
}

static inline bool is_ready(void) { return state == RESOLVED || resolve(); }

static inline bool is_counting(void) { return tally.paused && !*tally.paused; }

/* A size that overflows stays one that the allocator refuses. */
static inline size_t padded(size_t size) {
  return size > SIZE_MAX - trailer_bytes ? size : size + trailer_bytes;
}

/* Scrambles a trailer, so that the data of a block that bypassed the hooks does not pass for one.
 */
static inline size_t key(const void *block) { return (uintptr_t)block * 0x9e3779b97f4a7c15U; }

static inline size_t *trailer(void *block, size_t usable) {
  return (size_t *)((char *)block + usable) - 1;
}

static inline void *allocated(void *block, size_t size) {
  if (!block || !trailer_bytes)
    return block;
  *trailer(block, next.malloc_usable_size(block)) = size ^ key(block);
  if (is_counting()) {
    tally.count++;
    tally.bytes += (int64_t)size;
    tally.live += (int64_t)size;
    if (tally.live > tally.peak)
      tally.peak = tally.live;
  }
  return block;
}

/* The size that was asked for, or `otherwise` for a block with no trailer. */
static inline size_t asked_size(void *block, size_t usable, size_t otherwise) {
  if (!trailer_bytes || usable < trailer_bytes)
    return otherwise;
  size_t size = *trailer(block, usable) ^ key(block);
  return size <= usable - trailer_bytes ? size : otherwise;
}

static inline int64_t counted_size(void *block) {
  if (!block || !trailer_bytes || !is_counting())
    return 0;
  return (int64_t)asked_size(block, next.malloc_usable_size(block), 0);
}

void *malloc(size_t size) {
  if (!is_ready())
    return NULL;
  /* This call is a jump, so that a leak checker still sees when the dynamic linker is the caller.
   */
  if (!trailer_bytes)
    return next.malloc(size);
  return allocated(next.malloc(padded(size)), size);
}

void free(void *block) {
  if (!is_ready())
    return;
  tally.live -= counted_size(block);
  next.free(block);
}

void *calloc(size_t count, size_t each) {
  size_t size;
  if (!is_ready())
    return NULL;
  if (__builtin_mul_overflow(count, each, &size))
    return next.calloc(count, each);
  return allocated(next.calloc(1, padded(size)), size);
}

void *realloc(void *block, size_t size) {
  if (!is_ready())
    return NULL;
  int64_t old_size = counted_size(block);
  bool only_frees = block && size == 0;
  void *moved = next.realloc(block, only_frees ? 0 : padded(size));
  if (moved || only_frees)
    tally.live -= old_size;
  return allocated(moved, size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
  int error = is_ready() ? next.posix_memalign(block, alignment, padded(size)) : ENOMEM;
  if (!error)
    allocated(*block, size);
  return error;
}

void *aligned_alloc(size_t alignment, size_t size) {
  return is_ready() ? allocated(next.aligned_alloc(alignment, padded(size)), size) : NULL;
}

void *memalign(size_t alignment, size_t size) {
  return is_ready() ? allocated(next.memalign(alignment, padded(size)), size) : NULL;
}

void *valloc(size_t size) { return is_ready() ? allocated(next.valloc(padded(size)), size) : NULL; }

void *pvalloc(size_t size) {
  size_t page = (size_t)getpagesize();
  if (size <= SIZE_MAX - page)
    size = (size + page - 1) / page * page;
  return is_ready() ? allocated(next.pvalloc(padded(size)), size) : NULL;
}

/* The caller may fill all that this reports, so it must leave the trailer out. */
size_t malloc_usable_size(void *block) {
  size_t usable = is_ready() ? next.malloc_usable_size(block) : 0;
  return asked_size(block, usable, usable);
}
