// Sends the runs of a legacy pass manager through actprof. None of them can be skipped: the
// manager does not say which passes are optional.
#ifndef ACTPROF_LLVM_CODE_GENERATOR_H
#define ACTPROF_LLVM_CODE_GENERATOR_H

#include "Members.h"
#include "Sites.h"
#include "VirtualCalls.h"

#include "llvm/Analysis/LoopPass.h"
#include "llvm/PassInfo.h"

namespace actprof {

/// One run of a legacy pass manager on this thread, and one compilation.
class CodeGenerator {
public:
  using Run = bool(llvm::legacy::PassManager &, llvm::Module &);

  static bool run(llvm::legacy::PassManager &manager, llvm::Module &module, Run *original) {
    // The class is in no header. It is a pass, like every manager, and has that base first.
    auto *top = reinterpret_cast<llvm::Pass *>(implementationOf(manager));
    CodeGenerator generator;
    for (llvm::PMDataManager *inner : managersOf(*top->getAsPMDataManager()->getTopLevelManager()))
      generator.watchPassesOf(*inner);
    return generator.dispatch(wholeSite(), module.getName(), original, manager, module);
  }

  /// Also sees the managers whose start the loader cannot: in a static compiler, under a plugin
  /// flag, or inside libLLVM. Of those it gets the function and loop passes.
  static void watchFunctionManagers() {
    llvm::FPPassManager sample;
    if (!OnModule::redirect(sample, runFunctionManager))
      note("warning", "LLVM's code generator is not covered: its passes cannot be reached here");
  }

  CodeGenerator(const CodeGenerator &) = delete;
  CodeGenerator &operator=(const CodeGenerator &) = delete;

private:
  using OnModule = VirtualCall<&llvm::ModulePass::runOnModule>;
  using OnFunction = VirtualCall<&llvm::FunctionPass::runOnFunction>;
  using OnLoop = VirtualCall<&llvm::LoopPass::runOnLoop>;

  CodeGenerator() : previous(std::exchange(current, this)) {}
  ~CodeGenerator() {
    current = previous;
    actprof_compilation_free(compilation);
  }

  static const actprof_site *wholeSite() {
    return actprof_site_get(toText("pipeline"), toText("codegen"), {}, ACTPROF_REQUIRED);
  }

  static const actprof_site *siteOf(const llvm::Pass &pass) {
    const llvm::PassInfo *info = llvm::Pass::lookupPassInfo(pass.getPassID());
    llvm::StringRef title = pass.getPassName(), argument = info ? info->getPassArgument() : "";
    return actprof_site_get(toText(info && info->isAnalysis() ? "analysis" : "pass"),
                            toText(argument.empty() ? title : argument), toText(title),
                            ACTPROF_REQUIRED);
  }

  /// Leaves alone every pass that no handler wants.
  void watchPassesOf(llvm::PMDataManager &manager) { // NOLINT(misc-no-recursion)
    for (llvm::Pass *pass : passesOf(manager)) {
      if (llvm::PMDataManager *inner = pass->getAsPMDataManager()) {
        watchPassesOf(*inner);
      } else if (const actprof_site *site = siteOf(*pass); site->watched) {
        sites[pass] = site;
        if (!redirect(*pass))
          note("warning", ("the code generator's " + toRef(site->name) +
                           " is not covered, except as part of pipeline:codegen")
                              .str());
      }
    }
  }

  static bool redirect(llvm::Pass &pass) {
    switch (pass.getPassKind()) {
    case llvm::PT_Module:
      return OnModule::redirect(static_cast<llvm::ModulePass &>(pass), runPass<OnModule>);
    case llvm::PT_Function:
      return OnFunction::redirect(static_cast<llvm::FunctionPass &>(pass), runPass<OnFunction>);
    case llvm::PT_Loop:
      return OnLoop::redirect(static_cast<llvm::LoopPass &>(pass), runPass<OnLoop>);
    default:
      return false;
    }
  }

  static llvm::StringRef nameOf(llvm::Module &module) { return module.getName(); }
  static llvm::StringRef nameOf(llvm::Function &function) { return function.getName(); }
  static llvm::StringRef nameOf(llvm::Loop *loop, llvm::LPPassManager &) {
    return loop->getHeader()->getParent()->getName();
  }

  template <typename Call, typename Pass, typename... Arguments>
  static bool runPass(Pass &pass, Arguments... arguments) {
    auto *original = Call::original(pass);
    const actprof_site *site = current ? current->sites.lookup(&pass) : nullptr;
    if (!site)
      return original(pass, arguments...);
    return current->dispatch(site, nameOf(arguments...), original, pass, arguments...);
  }

  static bool runFunctionManager(llvm::ModulePass &manager, llvm::Module &module) {
    auto *original = OnModule::original(manager);
    if (current)
      return original(manager, module);
    CodeGenerator generator;
    generator.watchPassesOf(*manager.getAsPMDataManager());
    return generator.dispatch(wholeSite(), module.getName(), original, manager, module);
  }

  template <typename Body, typename... Arguments>
  bool dispatch(const actprof_site *site, llvm::StringRef unit, Body *body,
                Arguments &...arguments) {
    actprof_action action{};
    action.site = site;
    action.unit = toText(unit);
    action.scope = compilation;
    action.flags = ACTPROF_IN_CALLER_FRAME;
    actprof_begin(&action);
    bool changed = body(arguments...);
    actprof_end(&action, /*failed=*/0);
    return changed;
  }

  static inline thread_local CodeGenerator *current = nullptr;

  CodeGenerator *previous;
  actprof_scope *compilation = actprof_compilation_new();
  llvm::DenseMap<const llvm::Pass *, const actprof_site *> sites;
};

} // namespace actprof

#endif
