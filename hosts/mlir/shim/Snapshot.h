// Runs a pass again on copies of its input, for --repeat.
#ifndef ACTPROF_MLIR_SNAPSHOT_H
#define ACTPROF_MLIR_SNAPSHOT_H

#include "actprof.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Operation.h"
#include "mlir/Pass/Pass.h"

#include <optional>
#include <thread>

namespace actprof {

/// Reaches what a pass keeps for its subclasses.
struct PassAccess : mlir::Pass {
  static mlir::detail::PassExecutionState &stateOf(const mlir::Pass &pass) {
    return (const_cast<mlir::Pass &>(pass).*&PassAccess::getPassState)();
  }
  static void run(const mlir::Pass &pass) {
    (const_cast<mlir::Pass &>(pass).*&PassAccess::runOnOperation)();
  }
};

/// The operation stays where it is, and bodies are moved in and out of it. The
/// body that the compiler's own run made is moved and never cloned, because a
/// clone would have its use lists in another order.
class Snapshot {
public:
  Snapshot(const mlir::Pass &pass, mlir::Operation *op) : pass(pass), op(op) {}

  void offerTo(actprof_action &action) {
    static constexpr actprof_snapshot callbacks = {
        [](void *self) { return static_cast<Snapshot *>(self)->save(); },
        [](void *self) { static_cast<Snapshot *>(self)->rewind(); },
        [](void *self) { return static_cast<Snapshot *>(self)->run(); },
        [](void *self) { static_cast<Snapshot *>(self)->restore(); },
    };
    action.snapshot = &callbacks;
    action.context = this;
  }

private:
  using State = mlir::detail::PassExecutionState;

  /// Runs a pipeline for the pass. That uses the compile's own analysis cache,
  /// which must hold nothing of one body while another is in place.
  struct PipelineRunner {
    mlir::LogicalResult operator()(mlir::OpPassManager &pipeline, mlir::Operation *root) const {
      original->analysisManager.clear();
      mlir::LogicalResult result = original->pipelineExecutor(pipeline, root);
      original->analysisManager.clear();
      return result;
    }
    State *original;
  };

  /// What is set aside while copies are in the operation.
  struct Aside {
    Aside(const mlir::Pass &pass, mlir::Operation *op)
        : state(PassAccess::stateOf(pass)), runner{&state}, holder(clone(op, /*regions=*/false)),
          silencer(op->getContext(), [thread = std::this_thread::get_id()](mlir::Diagnostic &) {
            return mlir::success(std::this_thread::get_id() == thread);
          }) {}

    State state;
    PipelineRunner runner;
    mlir::Operation *holder;
    mlir::ScopedDiagnosticHandler silencer;
    /// Each attempt has analyses of its own, since they point into its body.
    std::optional<mlir::ModuleAnalysisManager> analyses;
  };

  /// Without operands, whose use lists belong to other threads.
  static mlir::Operation *clone(mlir::Operation *from, bool regions) {
    mlir::IRMapping mapping;
    return from->clone(
        mapping, mlir::Operation::CloneOptions::all().cloneRegions(regions).cloneOperands(false));
  }

  /// Passes on sibling operations may be reading these attributes, so only
  /// those that the pass changed are written.
  static void move(mlir::Operation *from, mlir::Operation *to) {
    for (unsigned index = 0; index < from->getNumRegions(); ++index)
      to->getRegion(index).takeBody(from->getRegion(index));
    if (to->getRawDictionaryAttrs() != from->getRawDictionaryAttrs())
      to->setDiscardableAttrs(from->getRawDictionaryAttrs());
    if (to->getPropertiesStorageSize() > 0 &&
        !to->getName().compareOpProperties(to->getPropertiesStorage(),
                                           from->getPropertiesStorage()))
      to->copyProperties(from->getPropertiesStorage());
    if (to->getLoc() != from->getLoc())
      to->setLoc(from->getLoc());
  }

  int save() {
    input = clone(op, /*regions=*/true);
    return 1;
  }

  void rewind() {
    if (!aside)
      move(op, aside.emplace(pass, op).holder);
    aside->analyses.reset();
    mlir::Operation *copy = clone(input, /*regions=*/true);
    move(copy, op);
    copy->destroy();
    PassAccess::stateOf(pass) = State(op, aside->analyses.emplace(op, nullptr), aside->runner);
  }

  /// Not through the action's body, which tells the pass manager how it went.
  int run() {
#ifdef __cpp_exceptions
    try {
      PassAccess::run(pass);
    } catch (...) {
      return 1;
    }
#else
    PassAccess::run(pass);
#endif
    return PassAccess::stateOf(pass).irAndPassFailed.getInt();
  }

  void restore() {
    if (aside) {
      aside->analyses.reset();
      PassAccess::stateOf(pass) = aside->state;
      move(aside->holder, op);
      aside->holder->destroy();
      aside.reset();
    }
    input->destroy();
  }

  const mlir::Pass &pass;
  mlir::Operation *op;
  mlir::Operation *input = nullptr;
  std::optional<Aside> aside;
};

} // namespace actprof

#endif
