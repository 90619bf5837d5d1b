/* Attaches to a context when one of its pass managers runs. */
#include "loader.h"

#include <stdbool.h>

/* mlir::LogicalResult is returned as its one bool. */
typedef bool run_function(void *pass_manager, void *operation);
typedef void attach_function(void *operation);

EXPORT run_function run_pass_manager __asm__(MLIR_RUN);

bool run_pass_manager(void *pass_manager, void *operation) {
  void *run = original(MLIR_RUN, __builtin_return_address(0));
  attach_function *attach = (attach_function *)shim_entry("mlir", run, "actprof_mlir_attach_to");
  if (attach)
    attach(operation);
  return ((run_function *)run)(pass_manager, operation);
}
