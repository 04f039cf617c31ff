//! A call that the broker makes for a thread gets no capability that the thread has given up.

use caps::{CapSet, Capability, CapsHashSet};
use nix::errno::Errno;
use nix::unistd::Pid;

use crate::core::sys::process::effective_capabilities;

/// The broker's own capabilities, as a set and as a mask. An ordinary user's has none.
pub struct Powers(CapsHashSet, u64);

impl Powers {
    pub fn of_broker() -> Result<Self, Errno> {
        let own = caps::read(None, CapSet::Effective).map_err(|_| Errno::EPERM)?;
        let mask = own.iter().map(Capability::bitmask).sum();
        Ok(Self(own, mask))
    }

    /// Runs `action` with only those of them that `thread` has too, and the one for reading its memory.
    pub fn as_far_as<T>(&self, thread: Pid, action: impl FnOnce() -> T) -> Result<T, Errno> {
        let Self(own, mask) = self;
        let theirs = if own.is_empty() {
            0
        } else {
            effective_capabilities(thread)?
        };
        // A thread with more than the broker has entered a user namespace, where they count for none of our files.
        let usable =
            Capability::CAP_SYS_PTRACE.bitmask() | if theirs & !mask == 0 { theirs } else { 0 };
        if mask & !usable == 0 {
            return Ok(action());
        }
        // Capabilities belong to one thread, so the broker's others keep theirs.
        let set = |capabilities: &CapsHashSet| {
            caps::set(None, CapSet::Effective, capabilities).map_err(|_| Errno::EPERM)
        };
        set(&own
            .iter()
            .filter(|held| held.bitmask() & usable != 0)
            .copied()
            .collect())?;
        let result = action();
        set(own).map(|()| result)
    }
}
