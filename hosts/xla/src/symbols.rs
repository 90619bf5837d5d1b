//! The symbols of XLA that actprof uses.

actprof_attach::wants! {
    RUN: Redirect "HloPassInterface::Run" = "_ZN3xla16HloPassInterface3RunEPNS_9HloModuleE*";
    /// Some versions also have this overload, for a pass that may replace the module.
    RUN_ON_OWNER: Redirect "HloPassInterface::Run(unique_ptr)" =
        "_ZN3xla16HloPassInterface3RunERNSt3__110unique_ptrINS_9HloModuleE*"
        | "_ZN3xla16HloPassInterface3RunERSt10unique_ptrINS_9HloModuleE*";

    /// A virtual table, and functions whose places in it are those of every pass's.
    PIPELINE_TABLE: Address "the virtual table of HloPassPipeline" = "_ZTVN3xla15HloPassPipelineE";
    PIPELINE_NAME: Address "HloPassPipeline::name" = "_ZNK3xla15HloPassPipeline4nameEv";
    IS_PIPELINE: Address "HloPassPipeline::IsPassPipeline" = "_ZNK3xla15HloPassPipeline14IsPassPipelineEv";
}
