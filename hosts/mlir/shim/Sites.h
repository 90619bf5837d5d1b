// What an MLIR action is called, and what it works on.
#ifndef ACTPROF_MLIR_SITES_H
#define ACTPROF_MLIR_SITES_H

#include "actprof.h"
#include "mlir/IR/Action.h"
#include "mlir/IR/Operation.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "llvm/ADT/SmallString.h"

#include <atomic>

namespace actprof {

inline actprof_text toText(llvm::StringRef string) { return {string.data(), string.size()}; }
inline llvm::StringRef toRef(actprof_text text) { return {text.data, text.size}; }

/// Finds a site without a lock. The address of a name picks the slot, and its
/// text decides, because a name may be freed and another made in its place.
[[gnu::always_inline]] inline const actprof_site *findSite(const void *key, llvm::StringRef kind,
                                                           llvm::StringRef name,
                                                           llvm::StringRef alias,
                                                           uint32_t skippable) {
  constexpr unsigned slotBits = 13, probes = 4;
  static std::atomic<const actprof_site *> slots[(1U << slotBits) + probes];
  auto *first = slots + (reinterpret_cast<uintptr_t>(key) * 0x9e3779b97f4a7c15U >> (64 - slotBits));
  auto *slot = first;
  for (; slot != first + probes; ++slot) {
    const actprof_site *site = slot->load(std::memory_order_acquire);
    if (!site)
      break;
    if (site->skippable == skippable && toRef(site->name) == name && toRef(site->kind) == kind &&
        toRef(site->alias) == alias)
      return site;
  }
  const actprof_site *site = actprof_site_get(toText(kind), toText(name), toText(alias), skippable);
  (slot == first + probes ? first : slot)->store(site, std::memory_order_release);
  return site;
}

inline const mlir::Pattern &patternOf(const mlir::ApplyPatternAction &action) {
  // There is no getter, but the reference is all that the class adds to its base.
  using Base = mlir::ApplyPatternAction::Base;
  static_assert(sizeof(mlir::ApplyPatternAction) == sizeof(Base) + sizeof(void *));
  const char *member = reinterpret_cast<const char *>(&action) + sizeof(Base);
  return **reinterpret_cast<const mlir::Pattern *const *>(member);
}

inline const actprof_site *patternSite(const mlir::ApplyPatternAction &action) {
  llvm::StringRef name = patternOf(action).getDebugName();
  if (name.empty())
    name = "(unnamed)";
  return findSite(name.data(), "pattern", name, {}, ACTPROF_OPTIONAL);
}

inline bool isAdaptor(const mlir::Pass &pass) {
  return pass.getName().ends_with("::OpToOpPassAdaptor");
}

/// `internal` is for a pass that another one runs on IR of its own making.
inline const actprof_site *passSite(const mlir::Pass &pass, bool internal) {
  llvm::StringRef className = pass.getName(), argument = pass.getArgument();
  if (isAdaptor(pass)) {
    llvm::SmallString<1024> pipeline;
    llvm::raw_svector_ostream stream(pipeline);
    const_cast<mlir::Pass &>(pass).printAsTextualPipeline(stream);
    llvm::StringRef anchor = pipeline.str().split('(').first.trim();
    return findSite(className.data(), "pipeline", anchor.empty() ? "any" : anchor, className,
                    ACTPROF_SKIP_BY_NAME);
  }
  // MLIR compiles every set of PDL patterns with this pass, and crashes without it.
  uint32_t skippable = argument == "convert-pdl-to-pdl-interp" ? ACTPROF_REQUIRED
                       : internal                              ? ACTPROF_SKIP_BY_NAME
                                                               : ACTPROF_OPTIONAL;
  return findSite(className.data(), "pass", argument.empty() ? className : argument, className,
                  skippable);
}

/// Nothing says whether the compiler survives without an action of another tag.
inline const actprof_site *tagSite(llvm::StringRef tag) {
  return findSite(tag.data(), tag, tag, {}, ACTPROF_SKIP_BY_NAME);
}

/// The first operation that the action names, or that holds what it names.
inline mlir::Operation *operationOf(const mlir::tracing::Action &action) {
  for (mlir::IRUnit unit : action.getContextIRUnits()) {
    if (auto *op = llvm::dyn_cast_if_present<mlir::Operation *>(unit))
      return op;
    if (auto *region = llvm::dyn_cast_if_present<mlir::Region *>(unit))
      return region->getParentOp();
    if (auto *block = llvm::dyn_cast_if_present<mlir::Block *>(unit))
      return block->getParentOp();
    if (auto value = llvm::dyn_cast_if_present<mlir::Value>(unit))
      return value.getParentBlock() ? value.getParentBlock()->getParentOp() : nullptr;
  }
  return nullptr;
}

/// The nearest symbol around `op`, else the name of the outermost operation.
inline llvm::StringRef unitName(mlir::Operation *op) {
  for (; op; op = op->getParentOp()) {
    // Most operations have no region, and so cannot be a function or a module.
    if (op->getNumRegions() > 0)
      if (auto name = op->getAttrOfType<mlir::StringAttr>("sym_name"))
        return name.getValue();
    if (!op->getParentOp())
      return op->getName().getStringRef();
  }
  return {};
}

} // namespace actprof

#endif
