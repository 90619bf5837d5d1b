/* Some tools leave through _exit to save time. That is no crash. */
#include "loader.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

EXPORT void _exit(int status) {
  announce_exit();
  for (;;)
    syscall(SYS_exit_group, status);
}

EXPORT void _Exit(int status) { _exit(status); }
