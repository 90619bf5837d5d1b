// Makes cli/tests/fixtures/census.cpp a pass plugin for mlir-opt.
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

void takeCensus(const std::vector<void *> &objects);

namespace {
struct Census : PassWrapper<Census, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Census)
  StringRef getArgument() const override { return "census"; }
  void runOnOperation() override {
    std::vector<void *> objects;
    getOperation()->walk([&](Operation *op) { objects.push_back(op); });
    takeCensus(objects);
  }
};
} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "census", "1", [] { PassRegistration<Census>(); }};
}
