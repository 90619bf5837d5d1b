//! Signal actions as the C library has them.

use libc::c_int;

#[derive(Clone, Copy)]
pub struct Action(libc::sigaction);

impl Default for Action {
    fn default() -> Self {
        // SAFETY: all zeros are the default action.
        Self(unsafe { std::mem::zeroed() })
    }
}

impl PartialEq for Action {
    fn eq(&self, other: &Self) -> bool {
        let has_info = |action: &Self| action.flags() & libc::SA_SIGINFO != 0;
        self.handler() == other.handler() && has_info(self) == has_info(other)
    }
}

impl Action {
    pub fn from_libc(action: &libc::sigaction) -> Self {
        Self(*action)
    }

    pub fn to_libc(self) -> libc::sigaction {
        self.0
    }

    pub fn blocking_all_but(mut self, signals: &[c_int]) -> Self {
        // SAFETY: the calls only write to the set.
        unsafe {
            libc::sigfillset(&mut self.0.sa_mask);
            signals.iter().for_each(|&signal| _ = libc::sigdelset(&mut self.0.sa_mask, signal));
        }
        self
    }

    pub fn handler(&self) -> usize {
        self.0.sa_sigaction
    }

    pub fn flags(&self) -> c_int {
        self.0.sa_flags
    }

    pub fn with(mut self, handler: usize, flags: c_int) -> Self {
        (self.0.sa_sigaction, self.0.sa_flags) = (handler, flags);
        self
    }
}

/// Sets the action if there is a new one, and returns the one before.
pub fn exchange(signal: c_int, new: Option<Action>) -> Action {
    let mut old = Action::default();
    // SAFETY: both structures are valid, and a new handler suits its flags.
    unsafe {
        libc::sigaction(signal, new.as_ref().map_or(std::ptr::null(), |new| &new.0), &mut old.0)
    };
    old
}
