// The loader's ways in: a pass builder that is being set up, and a legacy pass manager that runs.
#include "CodeGenerator.h"
#include "Instrumentation.h"

#include "llvm/Config/llvm-config.h"

#include <set>

namespace actprof {
namespace {

using Callbacks = llvm::PassInstrumentationCallbacks;

bool start() {
  static const bool hasHandlers = [] {
    if (actprof_start(ACTPROF_ABI, nullptr) != 1)
      return false;
    note("environment",
         "llvm=" + std::to_string(LLVM_VERSION_MAJOR) + "." + std::to_string(LLVM_VERSION_MINOR));
    CodeGenerator::watchFunctionManagers();
    return true;
  }();
  return hasHandlers;
}

/// An analysis that never runs. It keeps callbacks alive for as long as a manager points to them.
struct KeepAlive : llvm::AnalysisInfoMixin<KeepAlive> {
  struct Result {};
  template <typename... Arguments> Result run(Arguments &&...) { return {}; }

  static inline llvm::AnalysisKey Key;
  std::shared_ptr<Callbacks> callbacks;
};

template <typename... Managers> void supplyCallbacks(llvm::PassBuilder &builder) {
  KeepAlive keeper;
  keeper.callbacks = std::make_shared<Callbacks>();
  callbacksOf(builder) = keeper.callbacks.get();
  (builder.registerAnalysisRegistrationCallback(std::function<void(Managers &)>(
       [keeper](Managers &manager) { manager.registerPass([&] { return keeper; }); })),
   ...);
  // Only a builder's constructor gives callbacks the names of the passes, and it does so lazily.
  llvm::PassBuilder namer(nullptr, llvm::PipelineTuningOptions(), std::nullopt,
                          keeper.callbacks.get());
  keeper.callbacks->getPassNameForClassName("VerifierPass");
}

/// Does nothing the second time, which comes with each analysis manager and with a plugin flag.
void attach(llvm::PassBuilder &builder) {
  if (!callbacksOf(builder))
    supplyCallbacks<llvm::ModuleAnalysisManager, llvm::CGSCCAnalysisManager,
                    llvm::FunctionAnalysisManager, llvm::LoopAnalysisManager>(builder);
  // Never destroyed, because a host's static callbacks may outlive the shim's statics.
  static auto &attached = *new std::set<void *>;
  static std::mutex mutex;
  auto forget = [](void *callbacks) {
    std::lock_guard<std::mutex> lock(mutex);
    attached.erase(callbacks);
  };
  std::lock_guard<std::mutex> lock(mutex);
  Callbacks *callbacks = callbacksOf(builder);
  if (attached.insert(callbacks).second)
    Instrumentation::addTo(*callbacks, std::shared_ptr<void>(callbacks, forget));
}

} // namespace
} // namespace actprof

extern "C" [[gnu::visibility("default")]] void actprof_llvm_attach_to(llvm::PassBuilder &builder) {
  if (actprof::start())
    actprof::attach(builder);
}

extern "C" [[gnu::visibility("default")]] bool
actprof_llvm_run_legacy(llvm::legacy::PassManager &manager, llvm::Module &module,
                        actprof::CodeGenerator::Run *original) {
  return actprof::start() ? actprof::CodeGenerator::run(manager, module, original)
                          : original(manager, module);
}
