/* Makes the loader a pass plugin, for -fpass-plugin and --load-pass-plugin. */
#include "loader.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* llvm::PassPluginLibraryInfo. The last field exists from version 2 on. */
struct plugin_info {
  uint32_t api_version;
  const char *name, *version;
  void (*register_callbacks)(void *builder);
  void *before_code_generation;
};

/* An address in the library or program that holds LLVM. */
static const void *_Atomic llvm_code;

static void register_callbacks(void *builder) { attach_to_llvm(builder, llvm_code); }

/* LLVM 22 brought version 2, and the PassBuilder constructor that takes a file
 * system. A static compiler may lack LLVMGetVersion, but not that. */
static uint32_t api_version(const char *library) {
  void *handle = dlopen(library[0] ? library : 0, RTLD_LAZY | RTLD_NOLOAD);
  if (!handle)
    return 1;
  typedef void version_function(unsigned *major, unsigned *minor, unsigned *patch);
  version_function *get_version = (version_function *)dlsym(handle, "LLVMGetVersion");
  unsigned major = 0;
  if (get_version)
    get_version(&major, 0, 0);
  bool is_second =
      major >= 22 ||
      dlsym(handle, "_ZN4llvm11PassBuilderC1EPNS_13TargetMachineENS_21PipelineTuningOptionsE"
                    "St8optionalINS_10PGOOptionsEEPNS_28PassInstrumentationCallbacksENS_"
                    "18IntrusiveRefCntPtrINS_3vfs10FileSystemEEE");
  dlclose(handle);
  dlerror();
  return is_second ? 2 : 1;
}

/* LLVM takes the structure by value, and its size depends on the version. On
 * x86-64 that is this signature, which lets us write no more than fits. */
EXPORT struct plugin_info *llvmGetPassPluginInfo(struct plugin_info *result) {
  llvm_code = __builtin_return_address(0);
  result->api_version = api_version(library_at(llvm_code));
  result->name = "actprof";
  result->version = "1";
  result->register_callbacks = register_callbacks;
  if (result->api_version >= 2)
    result->before_code_generation = 0;
  return result;
}
