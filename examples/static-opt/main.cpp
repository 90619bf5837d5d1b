// An opt tool with actprof linked in, and a pass that dispatches actions of its own.
#include "actprof_mlir.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Action.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

namespace {

/// An ordinary MLIR action. actprof uses its tag as both its kind and its name.
struct EraseAction : mlir::tracing::ActionImpl<EraseAction> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EraseAction)
  using ActionImpl::ActionImpl;
  static constexpr llvm::StringLiteral tag = "erase-op";
};

struct Sweep : mlir::PassWrapper<Sweep, mlir::OperationPass<mlir::func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Sweep)
  llvm::StringRef getArgument() const override { return "sweep"; }
  llvm::StringRef getDescription() const override { return "Erase unused operations"; }

  void runOnOperation() override {
    getOperation().walk([&](mlir::Operation *op) {
      if (mlir::isOpTriviallyDead(op))
        getContext().executeAction<EraseAction>([&] { op->erase(); }, {op});
    });
  }
};

} // namespace

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<mlir::arith::ArithDialect, mlir::func::FuncDialect>();
  mlir::registerPass([] { return mlir::createCanonicalizerPass(); });
  mlir::registerPass([] { return mlir::createCSEPass(); });
  mlir::PassRegistration<Sweep>();

  // A tool that makes its own context calls actprof::attach(context) instead.
  actprof::attach(registry);

  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "static-opt", registry));
}
