//! What a host can show of the IR that an action works on.

/// The IR of an open action, as it is now. See [`Action::with_ir`](crate::Action::with_ir).
///
/// Each method answers `None` where the host cannot tell.
pub trait Ir: Sync {
    /// How many operations or instructions it has.
    fn size(&self) -> Option<u64>;

    /// A number that changes when the IR does. It means nothing outside this action.
    fn fingerprint(&self) -> Option<u64>;

    /// The IR as a file that stands alone.
    fn text(&self, moment: Moment) -> Option<IrText>;

    /// Whether this is the IR around what the action works on, as a pattern shows its whole function.
    /// Its size then says nothing of the action's input.
    fn is_surrounding(&self) -> bool {
        false
    }

    /// Shell commands that run this action on the file `$input`, which holds [`Self::text`] from
    /// before it, and print the result. `$OPT` replaces their tool.
    fn rerun(&self) -> Option<String> {
        None
    }
}

/// Which side of an action the IR is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The IR is the action's input.
    Before,
    /// The IR is the action's result.
    After,
}

/// The contents of a file of IR.
pub struct IrText {
    /// The ending of such a file's name, without the dot.
    pub extension: &'static str,
    /// The file's contents.
    pub bytes: Vec<u8>,
}

/// What a host takes for an action's [`Unit`](crate::Unit).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnitKind {
    /// The nearest function or module around the action's operation.
    #[default]
    Function,
    /// The operation that the action works on.
    Op,
    /// The `FILE:LINE` of the operation that the action works on.
    Line,
}

/// What a handler asks of the stack and its hosts beyond [`Abilities`](crate::Abilities). A host
/// that cannot grant a wish still runs.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Wishes {
    /// The kind of unit, for all handlers.
    pub unit: UnitKind,
    /// To be told of every number, through [`Handler::recorded`](crate::Handler::recorded).
    pub records: bool,
    /// To see the [`Ir`], also where finding it costs the host some work.
    pub ir: bool,
    /// To take [`Ir::text`], for which no other thread may be changing the IR around the action's.
    pub text: bool,
}
