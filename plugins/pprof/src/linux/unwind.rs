//! Walks a stack from a sample's innermost frame out to its action, without allocating.

use super::modules::Unwinder;
use super::stack::Registers;
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64};
use framehop::{FrameAddress, MustNotAllocateDuringUnwind, Unwinder as _};

/// The most frames that a sample keeps.
pub const MAX_FRAMES: usize = 1024;
/// How many callers of `begin` are noted to find where an action without a hint starts.
pub const MAX_CALLERS: usize = 40;

pub type Cache = CacheX86_64<MustNotAllocateDuringUnwind>;

/// Where an action's frames end.
#[derive(Clone, Copy)]
pub enum Boundary<'a> {
    /// At the frame that holds this address, which is not the action's.
    Hint(u64),
    /// At the innermost frame that was already there when the action began. It is kept, as it may
    /// do the work itself. Each is known by its caller's stack pointer and its return address.
    Callers(&'a [[u64; 2]]),
}

/// Why a walk stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Complete,
    TooDeep,
    /// It met code that it has no tables for.
    Lost,
}

pub struct Walk<'a, Read> {
    pub unwinder: &'a Unwinder,
    pub cache: &'a mut Cache,
    pub read: Read,
    pub at: Registers,
    /// Whether `at.ip` is a return address, and so lies just past the call.
    pub returned: bool,
}

impl<Read: Fn(u64) -> Option<u64>> Walk<'_, Read> {
    /// Moves to the caller.
    fn step(&mut self) -> Option<()> {
        let Registers { ip, sp, bp } = self.at;
        let address = match self.returned {
            true => FrameAddress::from_return_address(ip)?,
            false => FrameAddress::from_instruction_pointer(ip),
        };
        let mut registers = UnwindRegsX86_64::new(ip, sp, bp);
        let read = &mut |address| (self.read)(address).ok_or(());
        let caller = self.unwinder.unwind_frame(address, &mut registers, self.cache, read);
        let ip = caller.ok()?.filter(|&ip| ip != 0)?;
        (self.at, self.returned) = (Registers { ip, sp: registers.sp(), bp: registers.bp() }, true);
        Some(())
    }

    /// Moves to the caller of one of Python's trampolines. Such a frame has one word besides its
    /// return address, which in some versions is the saved frame pointer.
    pub fn step_over_trampoline(&mut self) -> Option<()> {
        let Registers { sp, bp, .. } = self.at;
        let bp = if bp == sp { (self.read)(sp)? } else { bp };
        self.at = Registers { ip: (self.read)(sp + 8)?, sp: sp + 16, bp };
        Some(())
    }

    /// The frames for a [`Boundary::Callers`]. Code that is in no file is taken for a trampoline if
    /// known code is then its caller. A wrong guess only makes stacks longer.
    pub fn callers(mut self, is_known: impl Fn(u64) -> bool) -> impl Iterator<Item = [u64; 2]> {
        let next = move || {
            if !is_known(self.at.ip) && (self.read)(self.at.sp + 8).is_some_and(&is_known) {
                self.step_over_trampoline()?;
            } else {
                self.step()?;
            }
            Some([self.at.sp, self.at.ip])
        };
        std::iter::from_fn(next).take(MAX_CALLERS)
    }

    /// Appends an address in each frame, innermost first, and at most [`MAX_FRAMES`] of them.
    pub fn trace(
        &mut self,
        boundary: Boundary,
        is_known: impl Fn(u64) -> bool,
        frames: &mut Vec<u64>,
    ) -> End {
        for _ in 0..MAX_FRAMES {
            let address = self.at.ip.saturating_sub(self.returned.into());
            if self.returned && !is_known(address) {
                return End::Lost;
            }
            let stepped = is_known(address) && self.step().is_some();
            // A wrong step can leap past the hint too, but seldom lands in code.
            let passed = matches!(boundary, Boundary::Hint(hint) if self.at.sp > hint);
            if stepped && passed && is_known(self.at.ip) {
                return End::Complete;
            }
            frames.push(address);
            match boundary {
                _ if !stepped || passed => return End::Lost,
                Boundary::Callers(all) if all.contains(&[self.at.sp, self.at.ip]) => {
                    return End::Complete;
                }
                _ => {}
            }
        }
        End::TooDeep
    }
}
