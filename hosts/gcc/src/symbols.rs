//! The symbols of GCC that actprof uses. A GCC that supports plugins exports them all.

actprof_attach::wants! {
    EXECUTE: Redirect "execute_one_pass" = "_Z16execute_one_passP8opt_pass";
    TELL_PLUGINS: Redirect "invoke_plugin_callbacks_full" = "_Z28invoke_plugin_callbacks_fulliPv";
    HAS_PLUGINS: Address "flag_plugin_added" = "flag_plugin_added";
    CONTEXT: Address "g" = "g";
    FIND_PASS: Address "pass_manager::get_pass_by_name" = "_ZN3gcc12pass_manager16get_pass_by_nameEPKc";
    FUNCTION: Address "current_function_decl" = "current_function_decl";
    SYMBOL_OF: Address "decl_assembler_name" = "_Z19decl_assembler_nameP9tree_node";
}
