/* A compiler that runs N empty passes, each on a unit of its own. */
#include "actprof.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  if (argc != 2 || actprof_start(ACTPROF_ABI, NULL) < 0)
    return EXIT_FAILURE;
  const actprof_site *site = actprof_site_get(actprof_c_text("pass"), actprof_c_text("empty"),
                                              actprof_c_text(""), ACTPROF_OPTIONAL);
  for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
    char unit[32];
    (void)snprintf(unit, sizeof unit, "f%ld", left);
    actprof_action action = {.site = site, .unit = actprof_c_text(unit)};
    if (actprof_begin(&action))
      actprof_end(&action, 0);
  }
  return EXIT_SUCCESS;
}
