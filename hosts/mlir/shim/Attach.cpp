// Hands actprof's runtime the addresses in MLIR that it would otherwise find in a symbol table.
#include "actprof_mlir.h"

#include "actprof.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/IR/MLIRContext.h"
#include "llvm/Config/llvm-config.h"

// Several are private to MLIR, or have a spelling for each version, so they go by their mangled
// names. The references are weak: what this build lacks is null, and costs at most one feature.
// clang-format off
#define ACTPROF_SYMBOLS(EACH) \
  EACH("_ZN4mlir11MLIRContext16hasActionHandlerEv") \
  EACH("_ZN4mlir11MLIRContext23isMultithreadingEnabledEv") \
  EACH("_ZTVN4mlir19PassExecutionActionE") \
  EACH("_ZNK4mlir19PassExecutionAction5printERN4llvm11raw_ostreamE") \
  EACH("_ZTVN4mlir6detail17OpToOpPassAdaptorE") \
  EACH("_ZNK4mlir6detail17OpToOpPassAdaptor20getDependentDialectsERNS_15DialectRegistryE") \
  EACH("_ZN4mlir6detail17OpToOpPassAdaptor14runOnOperationEv") \
  EACH("_ZTVN4mlir13OperationName19UnregisteredOpModelE") \
  EACH("_ZN4mlir13OperationName19UnregisteredOpModel15getInherentAttrEPNS_9OperationEN4llvm9StringRefE") \
  EACH("_ZNK4mlir13OpPassManager20getDependentDialectsERNS_15DialectRegistryE") \
  EACH("_ZN4mlir13OpPassManagerD1Ev") \
  EACH("_ZN4mlir13OpPassManagerD2Ev") \
  EACH("_ZN4mlir9Operation4foldERN4llvm15SmallVectorImplINS_12OpFoldResultEEE") \
  EACH("_ZN4mlir9Operation4foldEN4llvm8ArrayRefINS_9AttributeEEERNS1_15SmallVectorImplINS_12OpFoldResultEEE") \
  EACH("_ZN4mlir25ParallelDiagnosticHandlerC1EPNS_11MLIRContextE") \
  EACH("_ZN4mlir25ParallelDiagnosticHandlerC2EPNS_11MLIRContextE") \
  EACH("_ZN4mlir25ParallelDiagnosticHandlerD1Ev") \
  EACH("_ZN4mlir25ParallelDiagnosticHandlerD2Ev") \
  EACH("_ZN4mlir25ParallelDiagnosticHandler19setOrderIDForThreadEm") \
  EACH("_ZN4mlir25ParallelDiagnosticHandler21eraseOrderIDForThreadEv") \
  EACH("_ZN4mlir20OperationFingerPrintC1EPNS_9OperationEb") \
  EACH("_ZN4mlir20OperationFingerPrintC2EPNS_9OperationEb") \
  EACH("_ZN4mlir9Operation5printERN4llvm11raw_ostreamERKNS_15OpPrintingFlagsE") \
  EACH("_ZN4mlir15OpPrintingFlagsC1Ev") \
  EACH("_ZN4mlir15OpPrintingFlagsC2Ev") \
  EACH("_ZN4mlir15OpPrintingFlags18printGenericOpFormEb") \
  EACH("_ZNK4mlir9Attribute5printERN4llvm11raw_ostreamEb") \
  EACH("_ZN4mlir4Pass22printAsTextualPipelineERN4llvm11raw_ostreamEb") \
  EACH("_ZN4mlir4Pass22printAsTextualPipelineERN4llvm11raw_ostreamE") \
  EACH("_ZN4mlir9Operation5eraseEv") \
  EACH("_ZN4mlir5Block5eraseEv") \
  EACH("_ZN4mlir6Region17dropAllReferencesEv") \
  EACH("_ZN4mlir11SymbolTable19setSymbolVisibilityEPNS_9OperationENS0_10VisibilityE") \
  EACH("_ZN4mlir6verifyEPNS_9OperationEb") \
  EACH("_ZN4mlir9Operation5cloneENS0_12CloneOptionsE") \
  EACH("_ZN4mlir9Operation5cloneERKNS0_12CloneOptionsE") \
  EACH("_ZN4mlir9Operation12CloneOptions3allEv") \
  EACH("_ZN4mlir9Operation7destroyEv") \
  EACH("_ZN4mlir6detail17NestedAnalysisMap10invalidateERKNS0_17PreservedAnalysesE") \
  EACH("_ZN4mlir6detail20DiagnosticEngineImpl4emitEONS_10DiagnosticE") \
  EACH("_ZN4mlir16DiagnosticEngine4emitEONS_10DiagnosticE")
// clang-format on

// The table is in assembly because a declaration in C++ would clash with MLIR's own. It is writable
// data, so each address is the symbol's own and not an entry of the procedure linkage table.
#define ACTPROF_ENTRY(symbol)                                                                      \
  ".pushsection .rodata\n1: .asciz \"" symbol "\"\n.popsection\n"                                  \
  ".weak " symbol "\n.quad 1b, " symbol "\n"
#define ACTPROF_TABLE ".globl actprof_mlir_symbols\n.hidden actprof_mlir_symbols\n"
asm(".pushsection .data\n.balign 8\n" ACTPROF_TABLE
    "actprof_mlir_symbols:\n" ACTPROF_SYMBOLS(ACTPROF_ENTRY) ".quad 0, 0\n.popsection");

extern "C" [[gnu::visibility("hidden")]] const actprof_symbol actprof_mlir_symbols[];

namespace actprof {

bool attach(mlir::MLIRContext &context, const char *flags) {
  return actprof_start(ACTPROF_ABI, flags) == 1 &&
         actprof_attach_mlir(&context, LLVM_VERSION_STRING, actprof_mlir_symbols) == 1;
}

bool attach(mlir::DialectRegistry &registry, const char *flags) {
  if (actprof_start(ACTPROF_ABI, flags) != 1)
    return false;
  // Every context loads this dialect while it is made.
  registry.addExtension(
      +[](mlir::MLIRContext *context, mlir::BuiltinDialect *) { attach(*context); });
  return true;
}

} // namespace actprof
