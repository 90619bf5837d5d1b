// What an action of the new pass manager is called, and what it works on.
#ifndef ACTPROF_LLVM_SITES_H
#define ACTPROF_LLVM_SITES_H

#include "AddressMap.h"

#include "actprof.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Analysis/LazyCallGraph.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

#include <mutex>
#include <string>

// llvm::Any tells types apart by these addresses, so the shim must have no copies of its own.
extern template struct llvm::Any::TypeId<const llvm::Function *>;
extern template struct llvm::Any::TypeId<const llvm::LazyCallGraph::SCC *>;
extern template struct llvm::Any::TypeId<const llvm::Loop *>;
extern template struct llvm::Any::TypeId<const llvm::MachineFunction *>;
extern template struct llvm::Any::TypeId<const llvm::Module *>;

namespace actprof {

inline actprof_text toText(llvm::StringRef string) { return {string.data(), string.size()}; }
inline llvm::StringRef toRef(actprof_text text) { return {text.data, text.size}; }
inline void note(const char *topic, llvm::StringRef text) { actprof_note(topic, toText(text)); }

/// The function or module. Functions that call each other go by the first of them.
inline llvm::StringRef unitName(const llvm::Any &unit) {
  if (const auto *function = llvm::any_cast<const llvm::Function *>(&unit))
    return (*function)->getName();
  if (const auto *loop = llvm::any_cast<const llvm::Loop *>(&unit))
    return (*loop)->getHeader()->getParent()->getName();
  if (const auto *cycle = llvm::any_cast<const llvm::LazyCallGraph::SCC *>(&unit))
    return (*cycle)->size() == 0 ? "" : (*cycle)->begin()->getName();
  if (const auto *module = llvm::any_cast<const llvm::Module *>(&unit))
    return (*module)->getName();
  if (const auto *machine = llvm::any_cast<const llvm::MachineFunction *>(&unit))
    return (*machine)->getName();
  return {};
}

/// How LLVM announced an action.
enum class Role : uint8_t { OptionalPass, RequiredPass, Analysis };

/// The name in a textual pipeline, else the class name.
inline std::string pipelineName(llvm::PassInstrumentationCallbacks &host,
                                llvm::StringRef className) {
  // Looking a name up fills a table.
  static std::mutex mutex;
  std::lock_guard<std::mutex> lock(mutex);
  llvm::StringRef name = host.getPassNameForClassName(className);
  return (name.empty() ? className : name).str();
}

/// The name of something that only runs other passes, else nothing.
inline llvm::StringRef containerName(llvm::StringRef base, llvm::StringRef argument) {
  if (base == "PassManager")
    return llvm::StringSwitch<llvm::StringRef>(argument)
        .Case("Module", "module-passes")
        .Case("LazyCallGraph::SCC", "cgscc-passes")
        .Case("Function", "function-passes")
        .Case("Loop", "loop-passes")
        .Case("MachineFunction", "machine-function-passes")
        .Default(base);
  return llvm::StringSwitch<llvm::StringRef>(base)
      .EndsWith("ToPostOrderCGSCCPassAdaptor", "cgscc")
      .EndsWith("ToFunctionPassAdaptor", "function")
      .EndsWith("ToLoopPassAdaptor", "loop")
      .EndsWith("ToMachineFunctionPassAdaptor", "machine-function")
      .Case("DevirtSCCRepeatedPass", "devirt")
      .Case("RepeatedPass", "repeat")
      .Case("ModuleInlinerWrapperPass", "inliner-wrapper")
      .Case("CoroConditionalWrapper", "coro-cond")
      .EndsWith("PassManager", base)
      .EndsWith("PassAdaptor", base)
      .Default("");
}

[[gnu::cold]] inline const actprof_site *makeSite(llvm::PassInstrumentationCallbacks &host,
                                                  llvm::StringRef className, Role role) {
  auto [base, argument] = className.split('<');
  argument = argument.substr(0, argument.find_first_of(",>"));
  argument.consume_front("llvm::");
  llvm::StringRef kind = role == Role::Analysis ? "analysis" : "pass";
  uint32_t skippable = role == Role::OptionalPass ? ACTPROF_OPTIONAL : ACTPROF_REQUIRED;
  std::string name = containerName(base, argument).str();
  if (!name.empty()) {
    kind = "pipeline";
    skippable = role == Role::OptionalPass ? ACTPROF_SKIP_BY_NAME : ACTPROF_REQUIRED;
  } else if (base == "RequireAnalysisPass") {
    name = "require<" + pipelineName(host, argument) + ">";
  } else if (base == "InvalidateAnalysisPass") {
    name = "invalidate<" + pipelineName(host, argument) + ">";
  } else {
    name = pipelineName(host, className);
  }
  return actprof_site_get(toText(kind), toText(name), toText(className), skippable);
}

/// The address of the class name finds the site, and its text confirms it, because a pass from a
/// plugin may make its name at run time.
inline const actprof_site *findSite(llvm::PassInstrumentationCallbacks &host,
                                    llvm::StringRef className, Role role) {
  static AddressMap<const actprof_site> byRole[3];
  auto &sites = byRole[static_cast<size_t>(role)];
  const actprof_site *site = sites.find(className.data());
  if (!site || toRef(site->alias) != className) {
    site = makeSite(host, className, role);
    sites.insert(className.data(), site);
  }
  return site;
}

} // namespace actprof

#endif
