/* A shared AddressSanitizer refuses to start behind a preloaded library. `actprof run` turns that
 * check off in ASAN_OPTIONS, but test runners replace the variable. */
#include "loader.h"

EXPORT const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
