/* The ABI of a handler that `actprof run --handler SEL=LIB` loads into a compiler.
 *
 * LIB defines one table, and links nothing of actprof's:
 *
 *   static const actprof_metric metrics[] = {{"failures", ACTPROF_COUNT, ACTPROF_EXACT}};
 *   static void end(actprof_event *event) { event->record(event, 0, event->failed); }
 *   const actprof_handler actprof_handler_v1 = {.metrics = metrics, .metric_count = 1, .end = end};
 *
 * These structures never change. A later ABI will have a table with another number.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef ACTPROF_HANDLER_H
#define ACTPROF_HANDLER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A metric's unit. */
enum { ACTPROF_COUNT = 0, ACTPROF_BYTES = 1, ACTPROF_NANOSECONDS = 2 };

/* A metric's flags. */
enum {
  ACTPROF_EXACT = 1,     /* The same work always gives the same value. */
  ACTPROF_FAULT = 2,     /* Any value above 0 is a fault of the compiler's. */
  ACTPROF_PER_THREAD = 4 /* It misses the work that an action hands to other threads. */
};

typedef struct actprof_metric {
  /* Up to 64 letters, digits, _ and -. Values add up, unless the name starts
   * with peak_: then the largest is kept. */
  const char *name;
  uint32_t unit;
  uint32_t flags;
} actprof_metric;

/* One selected action. The event and its strings are valid during one call. */
typedef struct actprof_event {
  const char *kind, *name, *unit;
  /* A small number that is the same for all runs of one pass or pattern. */
  uint64_t site;
  /* Whether it is a repetition, whose result the compiler throws away. */
  uint32_t is_extra;
  /* In end: whether it reported an error or threw. */
  uint32_t failed;
  /* Yours. It is zero in begin, and what begin leaves here is here in end. */
  int64_t state[4];
  /* In begin or end: adds to the metric with this index in the table. Record
   * nothing if you could not measure: the row is then partial, and passes no
   * gate. So record 0 where you measured and found none. */
  void (*record)(const struct actprof_event *event, size_t metric, int64_t value);
  /* In begin or end: says that the metric misses some of this action's work. */
  void (*mark_partial)(const struct actprof_event *event, size_t metric);
  /* Tells the user. The report holds each text once. */
  void (*warn)(const struct actprof_event *event, const char *message);
  const void *context;
} actprof_event;

/* Any function may be NULL, and none may throw. Those that take an event are
 * called on the action's own thread, so on many threads at once. */
typedef struct actprof_handler {
  const actprof_metric *metrics;
  size_t metric_count;
  /* Called first, once in each compiler process. All processes of the run share
   * the folder, and its files become part of the result. Returns NULL, or why
   * the handler cannot work. */
  const char *(*start)(const char *folder);
  /* Returns 0 to skip the action. What --skip would not skip runs anyway. */
  int (*allows)(actprof_event *event);
  /* Around each attempt. On each thread, the pairs nest. */
  void (*begin)(actprof_event *event);
  void (*end)(actprof_event *event);
  /* Called last, if the process ends through exit. Returns NULL, or what was lost. */
  const char *(*finish)(void);
} actprof_handler;

__attribute__((visibility("default"))) extern const actprof_handler actprof_handler_v1;

#ifdef __cplusplus
}
#endif

#endif
