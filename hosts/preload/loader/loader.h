/* What the loader's files share. */
#ifndef ACTPROF_LOADER_H
#define ACTPROF_LOADER_H

#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))

#define RUNTIME_NAME "libactprof.so.1"
#define MLIR_RUN "_ZN4mlir11PassManager3runEPNS_9OperationE"
#define LLVM_REGISTER                                                                              \
  "_ZN4llvm11PassBuilder22registerModuleAnalysesERNS_15AnalysisManagerINS_6ModuleEJEEE"
#define LLVM_RUN_LEGACY "_ZN4llvm6legacy11PassManager3runERNS_6ModuleE"

/* The file of the library that holds `address`; empty for the program itself. */
const char *library_at(const void *address);

/* The definition of `symbol` that the program or its libraries export, or NULL. */
void *exported(const char *symbol);

/* The definition of `symbol` that the code at `caller` would have reached
 * without the loader. Ends the process, as the dynamic linker would, if there
 * is none. */
void *original(const char *symbol, const void *caller);

/* The function `entry` of the shim for the `host` library that holds the
 * address `code`, or NULL where there is nothing to do or it cannot be done. */
void *shim_entry(const char *host, const void *code, const char *entry);

/* Attaches to an llvm::PassBuilder of the library that holds the address `code`. */
void attach_to_llvm(void *builder, const void *code);

/* Whether the program or one of its libraries holds the actprof-runtime crate. */
bool links_rust_runtime(void);

#endif
