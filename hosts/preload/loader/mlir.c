/* Attaches to an MLIR context when it is made, when one of its pass managers
 * runs, or through the registry that a dialect plugin is given. */
#include "loader.h"

#include <stdbool.h>
#include <stdint.h>

#define MAKE_CONTEXT "_ZN4mlir11MLIRContextC1ENS0_9ThreadingE"
#define MAKE_CONTEXT_FROM "_ZN4mlir11MLIRContextC1ERKNS_15DialectRegistryENS0_9ThreadingE"

typedef void attach_function(void *object);
typedef void make_function(void *context, int threading);
typedef void make_from_function(void *context, const void *registry, int threading);
/* mlir::LogicalResult is returned as its one bool. */
typedef bool run_function(void *pass_manager, void *operation);

static void attach(const void *code, const char *entry, void *object) {
  attach_function *function = (attach_function *)shim_entry("mlir", code, entry);
  if (function)
    function(object);
}

/* Attaching this early sees the patterns that run outside any pass manager. */
EXPORT make_function make_context __asm__(MAKE_CONTEXT);
EXPORT make_from_function make_context_from __asm__(MAKE_CONTEXT_FROM);

void make_context(void *context, int threading) {
  void *make = original(MAKE_CONTEXT, __builtin_return_address(0));
  ((make_function *)make)(context, threading);
  attach(make, "actprof_mlir_attach_to_context", context);
}

void make_context_from(void *context, const void *registry, int threading) {
  void *make = original(MAKE_CONTEXT_FROM, __builtin_return_address(0));
  ((make_from_function *)make)(context, registry, threading);
  attach(make, "actprof_mlir_attach_to_context", context);
}

/* For a context of a derived class, or one that a library made by a direct call. */
EXPORT run_function run_pass_manager __asm__(MLIR_RUN);

bool run_pass_manager(void *pass_manager, void *operation) {
  void *run = original(MLIR_RUN, __builtin_return_address(0));
  attach(run, "actprof_mlir_attach_to_owner", operation);
  return ((run_function *)run)(pass_manager, operation);
}

/* mlir::DialectPluginLibraryInfo, which is the same in every supported version. */
struct dialect_plugin {
  uint32_t api_version;
  const char *name, *version;
  attach_function *register_with;
};

static void register_with(void *registry) {
  const void *run = exported(MLIR_RUN);
  /* A tool that exports nothing gets its message from the runtime. */
  attach(run ? run : __builtin_return_address(0), "actprof_mlir_attach_to_registry", registry);
}

/* What --load-dialect-plugin calls. */
EXPORT struct dialect_plugin mlirGetDialectPluginInfo(void) {
  return (struct dialect_plugin){1, "actprof", "1", register_with};
}
