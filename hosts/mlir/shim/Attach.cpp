// Puts a Dispatcher into a context's one handler slot, beside the host's own handler.
#include "actprof_mlir.h"

#include "Dispatcher.h"

#include "llvm/Config/llvm-config.h"

#include <cstring>
#include <memory>

namespace actprof {
namespace {

using Handler = mlir::MLIRContext::HandlerTy;

struct ContextHandler {
  /// The host's goes outside, so that its logging is not measured.
  void operator()(Dispatcher::Body body, const mlir::tracing::Action &action) const {
    if (hostHandler)
      hostHandler([&] { dispatcher->dispatch(body, action); }, action);
    else
      dispatcher->dispatch(body, action);
  }

  Handler hostHandler;
  std::shared_ptr<Dispatcher> dispatcher;
};

/// A context has no getter for its handler, but keeps it first in its private part.
Handler &handlerSlot(mlir::MLIRContext &context) {
  return *reinterpret_cast<Handler *>(&context.getImpl());
}

/// Checks that belief on a context of our own, before acting on it.
bool isHandlerSlotFirst() {
  using Function = void (*)(Dispatcher::Body, const mlir::tracing::Action &);
  Function probe = [](Dispatcher::Body body, const mlir::tracing::Action &) { body(); };
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.registerActionHandler(probe);
  const auto *bytes = reinterpret_cast<const char *>(&context.getImpl());
  bool found = false;
  for (size_t at = 0; at < sizeof(Handler); at += sizeof probe)
    found |= std::memcmp(bytes + at, static_cast<const void *>(&probe), sizeof probe) == 0;
  return found;
}

void note(const char *topic, const char *text) { actprof_note(topic, actprof_c_text(text)); }

} // namespace

bool attach(mlir::MLIRContext &context, const char *flags) {
  if (actprof_start(ACTPROF_ABI, flags) != 1)
    return false;
  // Two threads may run pass managers of one context.
  static std::mutex mutex;
  std::lock_guard<std::mutex> lock(mutex);
  ContextHandler handler;
  if (context.hasActionHandler()) {
    static const bool canReachHandler = isHandlerSlotFirst();
    if (!canReachHandler) {
      note("loss",
           "this MLIR keeps its action handler where actprof cannot share it; use MLIR 19 to 22");
      return false;
    }
    if (handlerSlot(context).target<ContextHandler>())
      return true;
    handler.hostHandler = std::move(handlerSlot(context));
  }
  handler.dispatcher = std::make_shared<Dispatcher>(context);
  context.registerActionHandler(std::move(handler));
  note("environment", "mlir=" LLVM_VERSION_STRING);
  note("environment", context.isMultithreadingEnabled() ? "threading=on" : "threading=off");
  return true;
}

} // namespace actprof

/// The loader's way in.
extern "C" [[gnu::visibility("default")]] void actprof_mlir_attach_to(mlir::Operation *op) {
  actprof::attach(*op->getContext());
}
