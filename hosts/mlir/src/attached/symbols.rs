//! The symbols of MLIR that actprof uses.

use actprof_attach::{Clue, Want};

actprof_attach::wants! {
    MAKE_CONTEXT: Redirect "MLIRContext::MLIRContext" =
        "_ZN4mlir11MLIRContextC2ERKNS_15DialectRegistryENS0_9ThreadingE"
        | "_ZN4mlir11MLIRContextC1ERKNS_15DialectRegistryENS0_9ThreadingE";
    RUN_PASS_MANAGER: Redirect "PassManager::run" = "_ZN4mlir11PassManager3runEPNS_9OperationE";

    /// Only a copy that was found by its strings has these two.
    STRINGS: Address "its strings";
    RUN_PASS: MayRedirect "OpToOpPassAdaptor::run";

    /// Link-time optimisation may have inlined these two.
    HAS_HANDLER: Address "MLIRContext::hasActionHandler" = "_ZN4mlir11MLIRContext16hasActionHandlerEv";
    HAS_THREADS: Address "MLIRContext::isMultithreadingEnabled" =
        "_ZN4mlir11MLIRContext23isMultithreadingEnabledEv";

    /// A signature that shows which standard library MLIR was built with.
    USES_LIBSTDCXX: Address "a function that takes a type of libstdc++" =
        "_ZN4mlir11MLIRContext21registerActionHandlerESt8function*"
        | "_ZN4mlir11MLIRContext16getOrLoadDialectEN4llvm9StringRefENS_6TypeIDENS1_12function_refIFSt10unique_ptr*";
    USES_LIBCXX: Address "a function that takes a type of libc++" =
        "_ZN4mlir11MLIRContext21registerActionHandlerENSt3__18function*"
        | "_ZN4mlir11MLIRContext16getOrLoadDialectEN4llvm9StringRefENS_6TypeIDENS1_12function_refIFNSt3__110unique_ptr*";

    /// Virtual tables, and functions whose places in them show the order of the slots.
    ACTION_TABLE: Address "the virtual table of PassExecutionAction" = "_ZTVN4mlir19PassExecutionActionE";
    ACTION_PRINT: Address "PassExecutionAction::print" = "_ZNK4mlir19PassExecutionAction5printERN4llvm11raw_ostreamE";
    ADAPTOR_TABLE: Address "the virtual table of OpToOpPassAdaptor" = "_ZTVN4mlir6detail17OpToOpPassAdaptorE";
    ADAPTOR_DIALECTS: Address "OpToOpPassAdaptor::getDependentDialects" =
        "_ZNK4mlir6detail17OpToOpPassAdaptor20getDependentDialectsERNS_15DialectRegistryE";
    ADAPTOR_RUN: Address "OpToOpPassAdaptor::runOnOperation" = "_ZN4mlir6detail17OpToOpPassAdaptor14runOnOperationEv";
    OP_MODEL_TABLE: Address "the virtual table of UnregisteredOpModel" =
        "_ZTVN4mlir13OperationName19UnregisteredOpModelE";
    OP_MODEL_ATTRIBUTE: Address "UnregisteredOpModel::getInherentAttr" =
        "_ZN4mlir13OperationName19UnregisteredOpModel15getInherentAttrEPNS_9OperationEN4llvm9StringRefE";

    /// For recognising a compiler's own adaptors.
    PIPELINE_DIALECTS: Address "OpPassManager::getDependentDialects" =
        "_ZNK4mlir13OpPassManager20getDependentDialectsERNS_15DialectRegistryE";
    PIPELINE_DESTROY: Address "OpPassManager::~OpPassManager" = "_ZN4mlir13OpPassManagerD1Ev" | "_ZN4mlir13OpPassManagerD2Ev";

    /// For `fold:` actions.
    FOLD: MayRedirect "Operation::fold" = "_ZN4mlir9Operation4foldERN4llvm15SmallVectorImplINS_12OpFoldResultEEE";
    FOLD_WITH_CONSTANTS: MayRedirect "Operation::fold(operands)" =
        "_ZN4mlir9Operation4foldEN4llvm8ArrayRefINS_9AttributeEEERNS1_15SmallVectorImplINS_12OpFoldResultEEE";

    /// For following a pass's work to the thread pool.
    LOOP_BEGIN: MayRedirect "ParallelDiagnosticHandler" =
        "_ZN4mlir25ParallelDiagnosticHandlerC1EPNS_11MLIRContextE" | "_ZN4mlir25ParallelDiagnosticHandlerC2EPNS_11MLIRContextE";
    LOOP_END: MayRedirect "~ParallelDiagnosticHandler" =
        "_ZN4mlir25ParallelDiagnosticHandlerD1Ev" | "_ZN4mlir25ParallelDiagnosticHandlerD2Ev";
    LOOP_ELEMENT_BEGIN: MayRedirect "ParallelDiagnosticHandler::setOrderIDForThread" =
        "_ZN4mlir25ParallelDiagnosticHandler19setOrderIDForThreadEm";
    LOOP_ELEMENT_END: MayRedirect "ParallelDiagnosticHandler::eraseOrderIDForThread" =
        "_ZN4mlir25ParallelDiagnosticHandler21eraseOrderIDForThreadEv";

    /// For showing the IR to handlers, and for lines as units.
    FINGERPRINT: Address "OperationFingerPrint" =
        "_ZN4mlir20OperationFingerPrintC1EPNS_9OperationEb" | "_ZN4mlir20OperationFingerPrintC2EPNS_9OperationEb";
    PRINT: Address "Operation::print" = "_ZN4mlir9Operation5printERN4llvm11raw_ostreamERKNS_15OpPrintingFlagsE";
    PRINT_FLAGS: Address "OpPrintingFlags" = "_ZN4mlir15OpPrintingFlagsC1Ev" | "_ZN4mlir15OpPrintingFlagsC2Ev";
    PRINT_GENERIC: Address "OpPrintingFlags::printGenericOpForm" = "_ZN4mlir15OpPrintingFlags18printGenericOpFormEb";
    PRINT_ATTRIBUTE: Address "Attribute::print" = "_ZNK4mlir9Attribute5printERN4llvm11raw_ostreamEb";
    PRINT_PASS: Address "Pass::printAsTextualPipeline" =
        "_ZN4mlir4Pass22printAsTextualPipelineERN4llvm11raw_ostreamEb" | "_ZN4mlir4Pass22printAsTextualPipelineERN4llvm11raw_ostreamE";

    /// For cutting a copy of the IR down. Without these, all of it is saved.
    ERASE: Address "Operation::erase" = "_ZN4mlir9Operation5eraseEv";
    ERASE_BLOCK: Address "Block::erase" = "_ZN4mlir5Block5eraseEv";
    DROP_REFERENCES: Address "Region::dropAllReferences" = "_ZN4mlir6Region17dropAllReferencesEv";
    SET_VISIBILITY: Address "SymbolTable::setSymbolVisibility" =
        "_ZN4mlir11SymbolTable19setSymbolVisibilityEPNS_9OperationENS0_10VisibilityE";
    VERIFY: Address "verify" = "_ZN4mlir6verifyEPNS_9OperationEb";

    /// For snapshots. Without these, `--repeat` forks.
    CLONE_BY_VALUE: Address "Operation::clone(CloneOptions)" = "_ZN4mlir9Operation5cloneENS0_12CloneOptionsE";
    CLONE_BY_REFERENCE: Address "Operation::clone(const CloneOptions &)" = "_ZN4mlir9Operation5cloneERKNS0_12CloneOptionsE";
    CLONE_EVERYTHING: Address "CloneOptions::all" = "_ZN4mlir9Operation12CloneOptions3allEv";
    DESTROY: Address "Operation::destroy" = "_ZN4mlir9Operation7destroyEv";
    INVALIDATE: Address "NestedAnalysisMap::invalidate" =
        "_ZN4mlir6detail17NestedAnalysisMap10invalidateERKNS0_17PreservedAnalysesE";
    EMIT: Redirect "DiagnosticEngineImpl::emit" =
        "_ZN4mlir6detail20DiagnosticEngineImpl4emitEONS_10DiagnosticE" | "_ZN4mlir16DiagnosticEngine4emitEONS_10DiagnosticE";
}

/// A stripped copy needs only a function that is called before a pass, which leads to the context.
pub static CLUES: &[(&Want, &Clue)] = &[
    (&STRINGS, &Clue::Present("pass-execution")),
    (&USES_LIBSTDCXX, &Clue::Present("vector::_M_")),
    (&RUN_PASS, &Clue::Says("trying to schedule a pass on an ")),
    (&RUN_PASS_MANAGER, &Clue::Says("' pass manager on '\0")),
];

/// A compiler that links actprof in says itself which contexts to attach to.
#[test]
fn the_linked_in_source_hands_over_every_other_symbol() {
    let is_handed =
        |want: &&&Want| ![MAKE_CONTEXT.name, RUN_PASS_MANAGER.name].contains(&want.name);
    let mut wanted: Vec<_> =
        WANTS.iter().filter(is_handed).flat_map(|want| want.symbols).copied().collect();
    wanted.retain(|symbol| !symbol.ends_with('*'));
    let source = include_str!("../../shim/Attach.cpp");
    let listed: Vec<_> = source.split('"').filter(|text| text.starts_with("_Z")).collect();
    assert_eq!(listed, wanted);
}
