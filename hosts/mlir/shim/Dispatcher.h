// Sends one context's actions through actprof.
#ifndef ACTPROF_MLIR_DISPATCHER_H
#define ACTPROF_MLIR_DISPATCHER_H

#include "Sites.h"
#include "Snapshot.h"

#include "llvm/ADT/simple_ilist.h"

#include <mutex>

namespace actprof {

class Dispatcher {
public:
  using Body = llvm::function_ref<void()>;

  explicit Dispatcher(mlir::MLIRContext &context) : context(context) {}
  Dispatcher(const Dispatcher &) = delete;
  Dispatcher &operator=(const Dispatcher &) = delete;
  ~Dispatcher() { actprof_compilation_free(compilation); }

  void dispatch(Body body, const mlir::tracing::Action &action) {
    llvm::StringRef tag = action.getTag();
    if (tag == mlir::PassExecutionAction::tag)
      return runPass(body, static_cast<const mlir::PassExecutionAction &>(action));
    const actprof_site *site =
        tag == mlir::ApplyPatternAction::tag
            ? patternSite(static_cast<const mlir::ApplyPatternAction &>(action))
            : tagSite(tag);
    if (!site->watched)
      return body();
    runOther(body, action, site);
  }

private:
  /// An open action. Its destructor closes it if the body throws.
  struct Frame : llvm::ilist_node<Frame> {
    Frame(Dispatcher &owner, mlir::Operation *op) : owner(owner), op(op), previous(innermost) {
      parent = previous && &previous->owner == &owner ? previous : owner.openAround(op);
      if (parent && parent != previous)
        for (Frame *outer = parent; outer; outer = outer->parent)
          outer->handedOff.store(true, std::memory_order_relaxed);
      action.scope = parent ? parent->action.inner_scope : owner.compilation;
      action.flags = ACTPROF_IN_CALLER_FRAME;
      innermost = this;
    }
    Frame(const Frame &) = delete;
    Frame &operator=(const Frame &) = delete;
    ~Frame() {
      end(/*failed=*/true);
      innermost = previous;
      if (isListed) {
        std::lock_guard<std::mutex> lock(owner.mutex);
        owner.openPasses.remove(*this);
      }
    }

    /// Lets actions on pool threads find this one.
    void list() {
      std::lock_guard<std::mutex> lock(owner.mutex);
      owner.openPasses.push_front(*this);
      isListed = true;
    }

    Frame *enclosingPass() const {
      Frame *outer = previous;
      while (outer && !outer->isPass)
        outer = outer->previous;
      return outer;
    }

    bool begin(const actprof_site *site) {
      action.site = site;
      if (site->watched) {
        Frame *named = op ? this : enclosingPass();
        action.unit = toText(unitName(named ? named->op : nullptr));
      }
      return actprof_begin(&action) != 0;
    }

    void end(bool failed) {
      if (handedOff.load(std::memory_order_relaxed))
        action.flags |= ACTPROF_HANDED_OFF;
      actprof_end(&action, failed);
    }

    actprof_action action{};
    Dispatcher &owner;
    /// Only a pass's operation is sure to outlive the action.
    mlir::Operation *op;
    /// The open action before it on this thread, and the one that it is part of.
    Frame *previous, *parent;
    std::atomic<bool> handedOff{false};
    bool isListed = false, isPass = false, isInternal = false;
  };

  /// The innermost pass, on whatever thread, that runs on something around `op`.
  Frame *openAround(mlir::Operation *op) {
    std::lock_guard<std::mutex> lock(mutex);
    for (op = op ? op->getParentOp() : nullptr; op; op = op->getParentOp())
      for (Frame &frame : openPasses)
        if (frame.op == op)
          return &frame;
    return nullptr;
  }

  [[gnu::noinline]] void runPass(Body body, const mlir::PassExecutionAction &action) {
    const mlir::Pass &pass = action.getPass();
    Snapshot snapshot(pass, action.getOp());
    Frame frame(*this, action.getOp());
    // An adaptor can only be run through the action's body.
    if (!isAdaptor(pass))
      snapshot.offerTo(frame.action);
    Frame *outerPass = frame.enclosingPass();
    frame.isPass = true;
    frame.isInternal = outerPass && (outerPass->isInternal || !outerPass->op->isAncestor(frame.op));
    // A tool may give its context threads only after we have attached.
    if (!frame.parent)
      actprof_note(
          "environment",
          actprof_c_text(context.isMultithreadingEnabled() ? "threading=on" : "threading=off"));
    if (context.isMultithreadingEnabled()) {
      frame.list();
      if (!frame.parent && !frame.op->getParentOp())
        frame.action.flags |= ACTPROF_EXCLUSIVE;
    }
    if (!frame.begin(passSite(pass, frame.isInternal)))
      return;
    body();
    frame.end(PassAccess::stateOf(pass).irAndPassFailed.getInt());
  }

  [[gnu::noinline]] void runOther(Body body, const mlir::tracing::Action &action,
                                  const actprof_site *site) {
    Frame frame(*this, operationOf(action));
    if (!frame.begin(site))
      return;
    body();
    frame.end(/*failed=*/false);
  }

  static inline thread_local Frame *innermost = nullptr;

  mlir::MLIRContext &context;
  actprof_scope *compilation = actprof_compilation_new();
  std::mutex mutex;
  llvm::simple_ilist<Frame> openPasses;
};

} // namespace actprof

#endif
