//! How to find LLVM's functions in a file that has no symbols.

use super::layout::legacy::{ASSIGN_SLOT, GET_NAME_SLOT, PREPARE_SLOT};
use super::symbols::*;
use actprof_attach::Clue::{self, *};
use actprof_attach::Want;

/// The slot of `PrettyStackTraceEntry::print`.
const PRINT_SLOT: usize = 2;

/// From LLVM 19, a pass manager's `run` makes an object that names the running pass after a crash.
static CRASH_NOTES: Clue = Says("Running pass \"\0");
static NAMES_MODULE: Clue = Says("module \"\0");
static NAMES_FUNCTION: Clue = Says("function \"\0");
static MODULE_NOTE: Clue = Reaching(&CRASH_NOTES, &NAMES_MODULE);
static FUNCTION_NOTE: Clue = Reaching(&CRASH_NOTES, &NAMES_FUNCTION);
/// Besides `run`, only a note's own destructors refer to its table.
static MODULE_NOTE_TABLE: Clue = TableWith(&MODULE_NOTE, PRINT_SLOT);
static FUNCTION_NOTE_TABLE: Clue = TableWith(&FUNCTION_NOTE, PRINT_SLOT);
/// The two notes call the same functions, but for the one that gives a function's name.
static FOR_MODULE_NOTE: Clue = CalledBy(&NAMES_MODULE);
static ASKS_FOR_NAME: Clue = Both(&CalledBy(&NAMES_FUNCTION), &CalledBy(&RUNS_FUNCTION_PASSES));

/// The legacy managers and the printers are passes, which their titles identify.
static FUNCTION_MANAGER: Clue = TableWith(&Says("Function Pass Manager\0"), GET_NAME_SLOT);
static LOOP_MANAGER: Clue = TableWith(&Says("Loop Pass Manager\0"), GET_NAME_SLOT);
static LOOP_PRINTER: Clue = TableWith(&Says("Print Loop IR\0"), GET_NAME_SLOT);
static MACHINE_PRINTER: Clue = TableWith(&Says("MachineFunction Printer\0"), GET_NAME_SLOT);
static ASSIGNS_MODULE_PASS: Clue = Slot(&FUNCTION_MANAGER, ASSIGN_SLOT);
static ASSIGNS_LOOP_PASS: Clue = Slot(&LOOP_PRINTER, ASSIGN_SLOT);
/// Both look for a manager, as preparing for a loop pass does, and then add their pass to it.
static TO_ASSIGN: Clue = Both(&CalledBy(&ASSIGNS_MODULE_PASS), &CalledBy(&ASSIGNS_LOOP_PASS));
static RUNS_FUNCTION_PASSES: Clue = Says("OptFunction\0");
/// It looks its pass up in the registry, and calls nothing else.
static DEFAULT_TITLE: Clue = Says("Unnamed pass: implement Pass::getPassName()\0");

pub static CLUES: &[(&Want, &Clue)] = &[
    (&STRINGS, &Present("Function Pass Manager")),
    (&FUNCTION_ADAPTOR, &Present("ModuleToFunctionPassAdaptor")),
    (&RUN_ON_MODULE, &Except(&Constructs(&MODULE_NOTE_TABLE), &AnySlot(&MODULE_NOTE_TABLE))),
    (&RUN_ON_FUNCTION, &Except(&Constructs(&FUNCTION_NOTE_TABLE), &AnySlot(&FUNCTION_NOTE_TABLE))),
    (&NAME_OF_VALUE, &Except(&ASKS_FOR_NAME, &FOR_MODULE_NOTE)),
    (&NAME_OF_CLASS, &NthCalledBy(&CallbackOf(&MODULE_NOTE), 0, 1)),
    (&LEGACY_TABLE, &FUNCTION_MANAGER),
    (&LEGACY_RUN_ON, &Reaching(&AnySlot(&FUNCTION_MANAGER), &RUNS_FUNCTION_PASSES)),
    (&OF_MODULE_PASS, &ASSIGNS_MODULE_PASS),
    (&OF_FUNCTION_PASS, &Slot(&LOOP_MANAGER, ASSIGN_SLOT)),
    (&OF_LOOP_PASS, &ASSIGNS_LOOP_PASS),
    (&ADD_LEGACY_PASS, &Except(&TO_ASSIGN, &CalledBy(&Slot(&LOOP_PRINTER, PREPARE_SLOT)))),
    (&RUN_LEGACY, &Reaching(&Calling(&Says("IRSizeChange\0")), &Says("Pass Arguments: \0"))),
    (&REGISTRY, &NthCalledBy(&DEFAULT_TITLE, 0, 2)),
    (&LOOK_UP_IN_REGISTRY, &NthCalledBy(&DEFAULT_TITLE, 1, 2)),
    (&RUN_MACHINE_PASS, &Reaching(&AnySlot(&MACHINE_PRINTER), &Says("FunctionMISizeChange\0"))),
    (&SKIP_FUNCTION, &Says("function (\0")),
    (&SKIP_MODULE, &Says("module (\0")),
];
