//! A call that the broker makes for a thread gets no capability that the thread has given up.
//!
//! It relies on capabilities belonging to one thread, so that the broker's other threads keep
//! theirs.

use caps::{CapSet, Capability, CapsHashSet};
use nix::errno::Errno;
use nix::unistd::Pid;

use crate::core::sys::process::effective_capabilities;

/// The broker's own capabilities. An ordinary user's broker has none.
pub struct Capabilities {
    set: CapsHashSet,
    mask: u64,
}

impl Capabilities {
    pub fn of_broker() -> Result<Self, Errno> {
        let set = caps::read(None, CapSet::Effective).map_err(|_| Errno::EPERM)?;
        let mask = set.iter().map(Capability::bitmask).sum();
        Ok(Self { set, mask })
    }

    /// Runs `action` with only the capabilities that `thread` has too, and the one for reading its
    /// memory.
    pub fn limited_to<T>(&self, thread: Pid, action: impl FnOnce() -> T) -> Result<T, Errno> {
        if self.set.is_empty() {
            return Ok(action());
        }

        let mut theirs = effective_capabilities(thread)?;
        // A thread with more than the broker has entered a user namespace, where they count for
        // none of our files.
        if theirs & !self.mask != 0 {
            theirs = 0;
        }
        let usable = theirs | Capability::CAP_SYS_PTRACE.bitmask();
        if self.mask & !usable == 0 {
            return Ok(action());
        }

        let fewer = self
            .set
            .iter()
            .filter(|held| held.bitmask() & usable != 0)
            .copied()
            .collect();
        set_effective(&fewer)?;
        let result = action();
        set_effective(&self.set)?;
        Ok(result)
    }
}

fn set_effective(capabilities: &CapsHashSet) -> Result<(), Errno> {
    caps::set(None, CapSet::Effective, capabilities).map_err(|_| Errno::EPERM)
}
