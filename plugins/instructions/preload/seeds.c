/* Gives Rust's hash maps the same seeds in every run, since the seeds move instruction counts.
 * The standard library asks for them with GRND_INSECURE, which promises no secrecy. Every other
 * request gets the kernel's random bytes. Each layout of `--runs` has seeds of its own. */
#include <stddef.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

enum { INSECURE = 4, SEED_BYTES = 16 };

ssize_t getrandom(void *buffer, size_t length, unsigned flags) {
  if (flags != INSECURE || length != SEED_BYTES)
    return syscall(SYS_getrandom, buffer, length, flags);
  const char *layout = getenv("ACTPROF_LAYOUT");
  unsigned long number = layout ? strtoul(layout, NULL, 10) : 0;
  for (size_t at = 0; at < length; at++)
    ((unsigned char *)buffer)[at] = (unsigned char)(at + (number >> at % 2 * 8));
  return (ssize_t)length;
}
