/* Getting the survey of a file: from the cache, or from the actprof program.
 *
 * Another process makes it, so that no damaged or huge file can harm this one. */
#include "loader.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Holds the longest survey, since it is read only once the program has ended. */
enum { PIPE_BYTES = 1 << 20 };

const char *function_selectors(void) {
  const char *selectors = getenv("ACTPROF_FUNCTIONS");
  return selectors ? selectors : "";
}

/* Start with a hash of 1. It is hash_of in cli/src/attach/survey.rs. */
static unsigned long hash_of(unsigned long hash, const char *bytes, size_t size) {
  for (size_t at = 0; at < size; at++)
    hash = (hash ^ (unsigned char)bytes[at]) * 0x100000001b3;
  return hash;
}

/* A cache that was restored badly has files that are short or hold zeros. */
static bool is_whole(const char *survey, size_t size) {
  if (size < SURVEY_HEADER)
    return false;
  unsigned long hash = hash_of(1, survey, SURVEY_HASH);
  hash = hash_of(hash, survey + SURVEY_HEADER, size - SURVEY_HEADER);
  return memcmp(&hash, survey + SURVEY_HASH, sizeof hash) == 0;
}

/* The name is that of cache_name in cli/src/attach/survey.rs. */
static bool cache_path(char path[PATH_MAX], const char *file) {
  struct stat facts;
  char name[128];
  unsigned long hash = hash_of(1, function_selectors(), strlen(function_selectors()));
  return stat(file, &facts) == 0 &&
         snprintf(name, sizeof name, SURVEYS_NAME "/%lx-%lx-%lx-%lx-%lx-%lx", facts.st_dev,
                  facts.st_ino, facts.st_size, facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec,
                  hash) > 0 &&
         beside_loader(path, name);
}

/* Closes the descriptor. A survey is short enough for one read. */
static size_t read_all(int descriptor, char *buffer, size_t capacity) {
  if (descriptor < 0)
    return 0;
  ssize_t size = read(descriptor, buffer, capacity);
  close(descriptor);
  return size > 0 && (size_t)size < capacity ? (size_t)size : 0;
}

/* Returns a descriptor with the program's output, or -1. */
static int run_program(const char *file) {
  char program[PATH_MAX];
  int ends[2];
  if (!beside_loader(program, PROGRAM_NAME) || pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
    return -1;
  fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
  const char *arguments[] = {PROGRAM_NAME,         "survey", "--", file, program,
                             function_selectors(), NULL};
  const char *environment[] = {NULL};
  /* The child shares this memory, so none of the compiler's signal handlers may run in it. */
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  /* posix_spawn would take its list of descriptors from the compiler's heap. */
  // NOLINTBEGIN(clang-analyzer-*fork,bugprone-unsafe-functions)
  pid_t child = vfork();
  if (child == 0) {
    if (dup2(ends[1], STDOUT_FILENO) >= 0 && fcntl(STDOUT_FILENO, F_SETFD, 0) == 0)
      execve(program, (char **)arguments, (char **)environment);
    syscall(SYS_exit_group, 1);
  }
  // NOLINTEND(clang-analyzer-*fork,bugprone-unsafe-functions)
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
  }
  close(ends[1]);
  return ends[0];
}

size_t read_survey(const char *file, bool is_wanted, char *buffer, size_t capacity) {
  char path[PATH_MAX];
  if (!cache_path(path, file))
    return 0;
  int cached = open(path, O_RDONLY | O_CLOEXEC);
  size_t size = read_all(cached, buffer, capacity);
  if (cached < 0 ? is_wanted : !is_whole(buffer, size) || buffer[1] == VERDICT_ASK_AGAIN)
    size = read_all(run_program(file), buffer, capacity);
  return size;
}
