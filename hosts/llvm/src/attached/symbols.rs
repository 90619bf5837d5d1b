//! The symbols of LLVM that actprof uses.

actprof_attach::wants! {
    /// Only a copy that was found by its strings has this.
    STRINGS: Address "its strings";
    RUN_ON_MODULE: Redirect "PassManager<Module>::run" =
        "_ZN4llvm11PassManagerINS_6ModuleENS_15AnalysisManagerIS1_JEEEJEE3runERS1_RS3_";
    RUN_ON_FUNCTION: Redirect "PassManager<Function>::run" =
        "_ZN4llvm11PassManagerINS_8FunctionENS_15AnalysisManagerIS1_JEEEJEE3runERS1_RS3_";
    /// A pipeline of function passes. It shows a new pass manager whose `run` has no symbol.
    FUNCTION_ADAPTOR: Address "ModuleToFunctionPassAdaptor::run" = "_ZN4llvm27ModuleToFunctionPassAdaptor3runE*";
    NAME_OF_VALUE: Address "Value::getName" = "_ZNK4llvm5Value7getNameEv";
    NAME_OF_CLASS: Address "getPassNameForClassName" =
        "_ZN4llvm28PassInstrumentationCallbacks23getPassNameForClassNameENS_9StringRefE";

    /// For showing the IR to handlers, and for lines as units.
    SIZE_OF_MODULE: Address "Module::getInstructionCount" = "_ZNK4llvm6Module19getInstructionCountEv";
    SIZE_OF_FUNCTION: Address "Function::getInstructionCount" = "_ZNK4llvm8Function19getInstructionCountEv";
    PRINT_MODULE: Address "Module::print" = "_ZNK4llvm6Module5printERNS_11raw_ostreamEPNS_24AssemblyAnnotationWriterEbb";
    PRINT_FUNCTION: Address "Function::print" = "_ZNK4llvm8Function5printERNS_11raw_ostreamEPNS_24AssemblyAnnotationWriterEbb";
    FIND_FUNCTION: Address "Module::getFunction" = "_ZNK4llvm6Module11getFunctionENS_9StringRefE";
    DISCARDS_NAMES: Address "LLVMContext::shouldDiscardValueNames" = "_ZNK4llvm11LLVMContext23shouldDiscardValueNamesEv";
    /// Optimisation remarks use these three, so a linker keeps them where it drops the C interface.
    SUBPROGRAM: Address "Function::getSubprogram" = "_ZNK4llvm8Function13getSubprogramEv";
    LOCATE: Address "DiagnosticLocation" = "_ZN4llvm18DiagnosticLocationC1EPKNS_12DISubprogramE"
        | "_ZN4llvm18DiagnosticLocationC2EPKNS_12DISubprogramE";
    FILE_OF_LOCATION: Address "DiagnosticLocation::getRelativePath" =
        "_ZNK4llvm18DiagnosticLocation15getRelativePathEv";
    RUN_MACHINE_PASS: Address "MachineFunctionPass::runOnFunction" = "_ZN4llvm19MachineFunctionPass13runOnFunctionERNS_8FunctionE";
    MACHINE_TABLE: Address "the virtual table of MachineFunctionPass" = "_ZTVN4llvm19MachineFunctionPassE";
    PRINT_MACHINE_FUNCTION: Address "MachineFunction::print" = "_ZNK4llvm15MachineFunction5printERNS_11raw_ostreamEPKNS_11SlotIndexesE";

    /// An optional legacy pass calls one of these. Without them, no legacy pass can be skipped.
    SKIP_FUNCTION: MayRedirect "FunctionPass::skipFunction" = "_ZNK4llvm12FunctionPass12skipFunctionERKNS_8FunctionE";
    SKIP_LOOP: MayRedirect "LoopPass::skipLoop" = "_ZNK4llvm8LoopPass8skipLoopEPKNS_4LoopE";
    SKIP_MODULE: MayRedirect "ModulePass::skipModule" =
        "_ZNK4llvm10ModulePass10skipModuleERKNS_6ModuleE" | "_ZNK4llvm10ModulePass10skipModuleERNS_6ModuleE";

    ADD_LEGACY_PASS: Redirect "PMDataManager::add" = "_ZN4llvm13PMDataManager3addEPNS_4PassEb";
    RUN_LEGACY: Redirect "legacy::PassManager::run" =
        "_ZN4llvm6legacy15PassManagerImpl3runERNS_6ModuleE" | "_ZN4llvm6legacy11PassManager3runERNS_6ModuleE";
    RUN_LEGACY_ON_FUNCTION: Redirect "legacy::FunctionPassManager::run" =
        "_ZN4llvm6legacy23FunctionPassManagerImpl3runERNS_8FunctionE" | "_ZN4llvm6legacy19FunctionPassManager3runERNS_8FunctionE";
    /// A virtual table, and the function whose place in it is that of every pass's `runOn` function.
    LEGACY_TABLE: Address "the virtual table of FPPassManager" = "_ZTVN4llvm13FPPassManagerE";
    LEGACY_RUN_ON: Address "FPPassManager::runOnModule" = "_ZN4llvm13FPPassManager11runOnModuleERNS_6ModuleE";
    /// A pass inherits one of these, which tells its level. The numbers of `PassKind` have changed.
    OF_MODULE_PASS: Address "ModulePass::assignPassManager" = "_ZN4llvm10ModulePass17assignPassManagerE*";
    OF_FUNCTION_PASS: Address "FunctionPass::assignPassManager" = "_ZN4llvm12FunctionPass17assignPassManagerE*";
    OF_LOOP_PASS: Address "LoopPass::assignPassManager" = "_ZN4llvm8LoopPass17assignPassManagerE*";
    LOOK_UP_PASS: Address "Pass::lookupPassInfo" = "_ZN4llvm4Pass14lookupPassInfoEPKv";
    /// For where link-time optimisation has inlined the one above.
    REGISTRY: Address "PassRegistry::getPassRegistry" = "_ZN4llvm12PassRegistry15getPassRegistryEv";
    LOOK_UP_IN_REGISTRY: Address "PassRegistry::getPassInfo" = "_ZNK4llvm12PassRegistry11getPassInfoEPKv";
}
