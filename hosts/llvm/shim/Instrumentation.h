// Sends the actions of one set of pass instrumentation callbacks through actprof.
#ifndef ACTPROF_LLVM_INSTRUMENTATION_H
#define ACTPROF_LLVM_INSTRUMENTATION_H

#include "Members.h"
#include "Sites.h"

#include <memory>
#include <utility>

namespace actprof {

/// One level of this thread's nested actions. LLVM's callbacks return before the pass runs, so an
/// action cannot live on the stack. Frames are kept for the next action at the same depth.
struct Frame {
  /// The frame of the innermost open action, or an empty one outside all actions.
  static inline thread_local Frame *top = nullptr;

  /// The frame for the next action to begin.
  static Frame &next() { return top && top->inner ? *top->inner : grow(); }

  actprof_action action{};
  /// Its veto was heard, and LLVM has yet to say whether the pass runs.
  bool isAdmitted = false;
  Frame *outer = nullptr;
  std::unique_ptr<Frame> inner;

private:
  [[gnu::cold]] static Frame &grow() {
    struct Owner {
      ~Owner() {
        top = nullptr;
        delete std::exchange(root, nullptr);
      }
      Frame *root = nullptr;
    };
    static thread_local Owner owner;
    if (!top)
      top = owner.root = new Frame;
    top->inner = std::make_unique<Frame>();
    top->inner->outer = top;
    return *top->inner;
  }
};

/// One compilation: runs are numbered within it, whatever other threads compile meanwhile.
class Instrumentation {
public:
  /// Puts its callbacks inside the host's, whose printing and timing are then not measured.
  /// `host` owns the result, and `onDestruction` with it.
  static void addTo(llvm::PassInstrumentationCallbacks &host, std::shared_ptr<void> onDestruction) {
    auto owned = std::make_unique<Instrumentation>(host);
    Instrumentation *self = owned.get();
    self->hostVetoes = std::exchange(vetoesOf(host), {});
    host.registerShouldRunOptionalPassCallback(
        [self](llvm::StringRef name, const llvm::Any &unit) { return self->allows(name, unit); });
    host.registerBeforeSkippedPassCallback(
        [owned = std::move(owned), onDestruction = std::move(onDestruction)](
            llvm::StringRef, const llvm::Any &) { withdraw(); });
    host.registerBeforeNonSkippedPassCallback([self](llvm::StringRef name, const llvm::Any &unit) {
      self->begin(name, unit, Role::RequiredPass);
    });
    host.registerBeforeAnalysisCallback([self](llvm::StringRef name, const llvm::Any &unit) {
      self->begin(name, unit, Role::Analysis);
    });
    // The unit may be gone by now, so none of these looks at it.
    auto after = [](llvm::StringRef, const auto &...) { end(); };
    host.registerAfterPassCallback(after, /*ToFront=*/true);
    host.registerAfterPassInvalidatedCallback(after, /*ToFront=*/true);
    host.registerAfterAnalysisCallback(after, /*ToFront=*/true);
  }

  explicit Instrumentation(llvm::PassInstrumentationCallbacks &host) : host(host) {}
  Instrumentation(const Instrumentation &) = delete;
  Instrumentation &operator=(const Instrumentation &) = delete;
  ~Instrumentation() { actprof_compilation_free(compilation); }

private:
  /// LLVM asks only about optional passes. One that the host leaves out by itself, for optnone or
  /// -opt-bisect-limit, is no action: it gets no run number and does not count as skipped.
  bool allows(llvm::StringRef name, const llvm::Any &unit) {
    bool allowed = true;
    for (auto &veto : hostVetoes)
      allowed &= veto(name, unit);
    if (!allowed)
      return false;
    Frame &frame = Frame::next();
    frame.isAdmitted = admit(frame.action, name, unit, Role::OptionalPass);
    return frame.isAdmitted;
  }

  bool admit(actprof_action &action, llvm::StringRef name, const llvm::Any &unit, Role role) {
    action.site = findSite(host, name, role);
    if (!action.site->watched)
      return true;
    action.unit = toText(unitName(unit));
    action.scope = compilation;
    return actprof_admit(&action) != 0;
  }

  /// A callback that was registered after ours has vetoed the pass.
  static void withdraw() {
    Frame &frame = Frame::next();
    if (std::exchange(frame.isAdmitted, false) && frame.action.site->watched)
      actprof_end(&frame.action, /*failed=*/0);
  }

  void begin(llvm::StringRef name, const llvm::Any &unit, Role role) {
    Frame *frame = &Frame::next();
    if (frame->isAdmitted && role == Role::Analysis)
      frame = &frameBesideAdmitted();
    if (!std::exchange(frame->isAdmitted, false))
      admit(frame->action, name, unit, role);
    Frame::top = frame;
    if (frame->action.site->watched)
      actprof_enter(&frame->action);
  }

  /// The host's own callbacks may ask for an analysis between a pass's veto and its start. The
  /// analysis borrows the frame below, and returns from there to the frame above.
  [[gnu::cold]] static Frame &frameBesideAdmitted() {
    Frame::top = &Frame::next();
    return Frame::next();
  }

  static void end() {
    Frame *frame = Frame::top;
    if (!frame || !frame->outer)
      return;
    if (frame->action.site->watched)
      actprof_end(&frame->action, /*failed=*/0);
    Frame::top = frame->outer->isAdmitted ? frame->outer->outer : frame->outer;
  }

  llvm::PassInstrumentationCallbacks &host;
  llvm::SmallVector<llvm::unique_function<llvm::PassInstrumentationCallbacks::BeforePassFunc>, 4>
      hostVetoes;
  actprof_scope *compilation = actprof_compilation_new();
};

} // namespace actprof

#endif
