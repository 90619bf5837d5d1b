/* Attaches to a pass builder while it is set up, and to a legacy pass manager when it runs. */
#include "loader.h"

#include <stdbool.h>

typedef void register_function(void *builder, void *analysis_manager);
typedef void attach_function(void *builder);
typedef bool run_function(void *pass_manager, void *module);
typedef bool run_legacy_function(void *pass_manager, void *module, run_function *original);

void attach_to_llvm(void *builder, const void *code) {
  attach_function *attach = (attach_function *)shim_entry("llvm", code, "actprof_llvm_attach_to");
  if (attach)
    attach(builder);
}

/* An analysis manager keeps the callbacks that the builder had when it was
 * registered, and a host registers its four in any order. */
#define ATTACH_BEFORE(name, symbol)                                                                \
  EXPORT register_function name __asm__(symbol);                                                   \
  void name(void *builder, void *analysis_manager) {                                               \
    void *next = original(symbol, __builtin_return_address(0));                                    \
    attach_to_llvm(builder, next);                                                                 \
    ((register_function *)next)(builder, analysis_manager);                                        \
  }

ATTACH_BEFORE(register_module_analyses, LLVM_REGISTER)
ATTACH_BEFORE(register_cgscc_analyses, "_ZN4llvm11PassBuilder21registerCGSCCAnalysesERNS_"
                                       "15AnalysisManagerINS_13LazyCallGraph3SCCEJRS2_EEE")
ATTACH_BEFORE(register_function_analyses, "_ZN4llvm11PassBuilder24registerFunctionAnalysesERNS_"
                                          "15AnalysisManagerINS_8FunctionEJEEE")
ATTACH_BEFORE(register_loop_analyses,
              "_ZN4llvm11PassBuilder20registerLoopAnalysesERNS_"
              "15AnalysisManagerINS_4LoopEJRNS_27LoopStandardAnalysisResultsEEEE")

EXPORT run_function run_legacy_pass_manager __asm__(LLVM_RUN_LEGACY);

bool run_legacy_pass_manager(void *pass_manager, void *module) {
  run_function *run = (run_function *)original(LLVM_RUN_LEGACY, __builtin_return_address(0));
  run_legacy_function *observe =
      (run_legacy_function *)shim_entry("llvm", (const void *)run, "actprof_llvm_run_legacy");
  return observe ? observe(pass_manager, module, run) : run(pass_manager, module);
}
