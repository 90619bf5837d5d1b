/* actprof's C ABI: dispatch a compiler's own work as actions.
 *
 *   actprof_start(ACTPROF_ABI, NULL);
 *   const actprof_site *fold = actprof_site_get(
 *       actprof_c_text("pass"), actprof_c_text("fold"), actprof_c_text(""), ACTPROF_OPTIONAL);
 *
 *   actprof_action action = {.site = fold, .unit = actprof_c_text("main")};
 *   if (actprof_begin(&action)) {
 *     int failed = fold_constants();
 *     actprof_end(&action, failed);
 *   }
 *
 * Every function may be called from any thread, and none throws or unwinds.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef ACTPROF_H
#define ACTPROF_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes when a program built against an older header would stop working. */
#define ACTPROF_ABI 1

/* Keeps the dynamic linker out of the first action's measurements. With a
 * compiler that lacks the attribute, link with -z now. */
#if defined(__GNUC__) && !defined(__clang__)
#define ACTPROF_BOUND_AT_LOAD __attribute__((noplt))
#else
#define ACTPROF_BOUND_AT_LOAD
#endif

/* Any bytes, with no terminator. What is not UTF-8 is shown as U+FFFD. */
typedef struct actprof_text {
  const char *data;
  size_t size;
} actprof_text;

static inline actprof_text actprof_c_text(const char *string) {
  actprof_text text = {string, strlen(string)};
  return text;
}

/* Whether the compiler survives when an action is skipped. */
enum {
  ACTPROF_OPTIONAL = 0,
  ACTPROF_SKIP_BY_NAME = 1, /* Never by a wildcard. */
  ACTPROF_REQUIRED = 2
};

/* What all runs of a pass have in common. It lives until the process ends. */
typedef struct actprof_site {
  /* 0 if no handler wants its actions: then there is no need to begin them. */
  uint32_t watched;
  /* The arguments that it was made from, for a host that caches sites. */
  uint32_t skippable;
  actprof_text kind, name, alias;
} actprof_site;

/* A place in a compilation: its top, or the inside of an action. */
typedef struct actprof_scope actprof_scope;

/* Lets --repeat run an action again in this process. actprof_begin calls save;
 * actprof_end calls rewind and run for each extra attempt, and then restore. */
typedef struct actprof_snapshot {
  int (*save)(void *context);     /* Keeps the input, or returns 0. */
  void (*rewind)(void *context);  /* Sets up a copy of it; keeps the result. */
  int (*run)(void *context);      /* Runs silently; nonzero if it failed. */
  void (*restore)(void *context); /* Brings the first result back. */
} actprof_snapshot;

enum {
  /* The action is a local variable of the function that runs its body. */
  ACTPROF_IN_CALLER_FRAME = 1,
  /* Nothing runs beside it, so any other busy thread is working for it. */
  ACTPROF_EXCLUSIVE = 2,
  /* Set before the end: actions nested in it ran on other threads. */
  ACTPROF_HANDED_OFF = 4
};

/* One run of a site. Zero what you do not need, and do not move it while it is open. */
typedef struct actprof_action {
  const actprof_site *site;
  /* The function's symbol. It is copied, and demangled if it is C++'s or Rust's. */
  actprof_text unit;
  /* Its compilation, or the inner_scope of an action open on another thread. */
  const actprof_scope *scope;
  /* Without one, --repeat forks. */
  const actprof_snapshot *snapshot;
  void *context;
  uint32_t flags;
  /* Set by actprof, and valid while the body runs. */
  const actprof_scope *inner_scope;
  void *state;
} actprof_action;

/* Builds the handlers from the ACTPROF variable or, where that is unset, from
 * flags, which may be NULL. Only the first call decides. Returns 1 if there are
 * handlers, 0 if not, and -1 after printing why the flags or ABI are refused. */
int actprof_start(uint32_t abi, const char *flags);

/* Writes the results now; otherwise that happens at exit. Returns 0, or -1
 * after printing why it failed. */
int actprof_finish(void);

/* The site with these properties. It takes a lock, so keep the result. alias is
 * another spelling, or empty. Never NULL. */
const actprof_site *actprof_site_get(actprof_text kind, actprof_text name, actprof_text alias,
                                     uint32_t skippable);

/* Returns 0 if the action is to be skipped. Otherwise run it and call
 * actprof_end on the same thread, innermost action first. */
int actprof_begin(actprof_action *action);
ACTPROF_BOUND_AT_LOAD void actprof_end(actprof_action *action, int failed);

/* The two halves of actprof_begin, for a host that hears the veto some time
 * before it runs the body. After an admission, call actprof_end even if the
 * action is never entered; it then leaves no trace but its run number. */
int actprof_admit(actprof_action *action);
void actprof_enter(actprof_action *action);

/* A compilation, within which #runs are counted. Without one, it is the process. */
actprof_scope *actprof_compilation_new(void);
void actprof_compilation_free(actprof_scope *compilation);

/* Lets one of several attachments, such as a linked-in and a preloaded one, have
 * an object. Returns 1 to the first that asks, and then 0 until it is released. */
int actprof_claim(const void *object);
void actprof_release(const void *object);

/* A mangled name, and its address or NULL. */
typedef struct actprof_symbol {
  const char *name;
  const void *address;
} actprof_symbol;

/* What actprof::attach of actprof_mlir.h calls. The symbols end with a NULL name.
 * Returns 1 if the context's actions go through the handlers, and else 0. */
int actprof_attach_mlir(void *context, const char *version, const actprof_symbol *symbols);

/* Adds to the report: the topic "warning" takes a message, "loss" one that makes
 * the report incomplete, and "environment" a key=value fact. */
void actprof_note(const char *topic, actprof_text text);

#ifdef __cplusplus
}
#endif

#endif
