/* Restartable sequences in the C library's area for them. Each function returns how often the
   kernel aborted it before it got through. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/mman.h>
#include <sys/rseq.h>

/* The sequence is `body`. The borrowed register and the others must be whole after an abort. */
#define SEQUENCE(announce, body)                                                                   \
  long aborts = 0, zero = 0;                                                                       \
  __asm__ volatile(".pushsection .data.rel.ro, \"aw\"; .balign 32;"                                \
                   "9: .long 0, 0; .quad 1f, 2f - 1f, 3f; .popsection\n"                           \
                   "0: lea 9b(%%rip), %%rax\n" announce "1:" body "2: jmp 4f\n"                    \
                   ".long 0x53053053\n"                                                            \
                   "3: lea 9b(%%rip), %%rdx; sub %%rax, %%rdx; or %%rdx, %1; inc %0; jmp 0b\n"     \
                   "4:"                                                                            \
                   : "+&r"(aborts), "+&r"(zero)                                                    \
                   : "r"((char *)__builtin_thread_pointer() + __rseq_offset), "r"(guarded())       \
                   : "rax", "rdx", "memory", "cc");                                                \
  return zero ? -1 : aborts

static char *page;

static void unguard(int signal) {
  (void)signal;
  mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

/* The first use of this page raises a signal, and the kernel aborts a sequence for that. */
static char *guarded(void) {
  page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGSEGV, unguard);
  return page;
}

long straight(void) { SEQUENCE("mov %%rax, 8(%2)\n", "cmpq $7, (%3); je 4f; incq (%3)\n"); }

long leaving(void) { SEQUENCE("mov %%rax, 8(%2)\n", "cmpq $0, (%3); je 4f; incq (%3)\n"); }

long looping(void) {
  SEQUENCE("mov %%rax, 8(%2)\n", "mov $3, %%edx; 5: incq (%3); dec %%edx; jnz 5b\n");
}

long announced_inside(void) { SEQUENCE("", "mov %%rax, 8(%2); incq (%3)\n"); }
