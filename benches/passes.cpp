// A plugin for mlir-opt. `empty` does nothing, and `dispatch` prints the nanoseconds that a pattern
// action with an empty body takes.
#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

#include <chrono>

namespace {

struct Empty : mlir::PassWrapper<Empty, mlir::OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Empty)
  llvm::StringRef getArgument() const override { return "empty"; }
  void runOnOperation() override {}
};

struct PatternOfTypicalNameLength : mlir::RewritePattern {
  explicit PatternOfTypicalNameLength(mlir::MLIRContext *context)
      : RewritePattern("arith.addi", 1, context) {}
  llvm::LogicalResult matchAndRewrite(mlir::Operation *, mlir::PatternRewriter &) const override {
    return llvm::failure();
  }
};

struct Dispatch : mlir::PassWrapper<Dispatch, mlir::OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Dispatch)
  llvm::StringRef getArgument() const override { return "dispatch"; }

  void runOnOperation() override {
    constexpr int batches = 200, actions = 100000;
    auto pattern = mlir::RewritePattern::create<PatternOfTypicalNameLength>(&getContext());
    std::vector<double> times;
    for (int batch = 0; batch < batches; ++batch) {
      auto start = std::chrono::steady_clock::now();
      for (int action = 0; action < actions; ++action)
        getContext().executeAction<mlir::ApplyPatternAction>([] {}, {getOperation()}, *pattern);
      std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
      times.push_back(spent.count() / actions);
    }
    llvm::sort(times);
    llvm::outs() << times[batches / 2] << "\n";
  }
};

} // namespace

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "benches", "1", [] {
            mlir::PassRegistration<Empty>();
            mlir::PassRegistration<Dispatch>();
          }};
}
