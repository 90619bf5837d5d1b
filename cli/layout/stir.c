/* Gives a compiler's heap the layout that ACTPROF_LAYOUT names, as any change to the compiler would
 * give it some other one. Address randomisation does not: it leaves the allocator's lists and the
 * low bits of every address alone. */
#include <stdint.h>
#include <stdlib.h>

enum { BLOCKS = 96, SMALL_BYTES = 1024, MEDIUM_BYTES = 8192, LARGE_BYTES = 100000 };

/* A leak checker in the compiler must be able to reach the blocks. */
static void *volatile kept[BLOCKS];

static uint32_t next_random(uint64_t *state) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(*state >> 33);
}

__attribute__((constructor)) static void stir(void) {
  const char *layout = getenv("ACTPROF_LAYOUT");
  if (!layout)
    return;
  uint64_t state = strtoull(layout, NULL, 10) * 0x9e3779b97f4a7c15U;
  for (int at = 0; at < BLOCKS; at++) {
    uint32_t most = at % 32 == 0 ? LARGE_BYTES : at % 8 == 0 ? MEDIUM_BYTES : SMALL_BYTES;
    kept[at] = malloc(1 + next_random(&state) % most);
  }
  for (int at = 0; at < BLOCKS; at++) {
    if (next_random(&state) % 2) {
      free(kept[at]);
      kept[at] = NULL;
    }
  }
}
