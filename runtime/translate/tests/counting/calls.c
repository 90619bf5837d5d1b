/* Functions whose calls the tests know. Each is large enough to be sampled. */
#include <setjmp.h>
#include <string.h>

#define KEPT __attribute__((noipa))

static jmp_buf outside;
static volatile long sink;

KEPT void leaf(long turns) { __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns)); }

KEPT void tail(long turns) { leaf(turns); }

KEPT void nested(long depth) {
  if (depth > 0)
    nested(depth - 1);
  else
    leaf(1000);
  sink++;
}

KEPT void escapes(void) {
  leaf(1000);
  longjmp(outside, 1);
}

KEPT void odd(long left);
KEPT void even(long left) {
  if (left > 0)
    odd(left - 1);
}
KEPT void odd(long left) { even(left - 1); }

KEPT void copies(char *to, long bytes) {
  __asm__ volatile("rep stosb" : "+D"(to), "+c"(bytes) : "a"(0) : "memory");
}

void work(long depth) {
  static void (*volatile const targets[])(long) = {leaf, tail};
  static char buffer[5000];
  for (volatile int round = 0; round < 200; round++) {
    targets[round % 2](2000);
    tail(3000);
    if (!setjmp(outside))
      escapes();
    leaf(4000);
  }
  nested(depth);
  even(100000);
  copies(buffer, sizeof buffer);
  sink++;
}
