/* A shared AddressSanitizer refuses to start behind a preloaded library. And it guesses the size of
 * a later library's thread-local block from its address, which with glibc 2.25 or later can crash
 * its leak check. `actprof run` turns both off in ASAN_OPTIONS, but test runners replace that. */
#include "loader.h"

EXPORT const char *__asan_default_options(void) {
  return "verify_asan_link_order=0:intercept_tls_get_addr=0";
}
