//! A call that the broker makes for a thread gets no capability that the thread has given up.

use caps::{CapSet, Capability, CapsHashSet};
use nix::errno::Errno;
use nix::unistd::Pid;

/// The broker's own capabilities. An ordinary user's has none.
pub struct Powers(CapsHashSet);

impl Powers {
    pub fn of_broker() -> Result<Self, Errno> {
        caps::read(None, CapSet::Effective).map(Self).map_err(|_| Errno::EPERM)
    }

    /// Runs `action` with only those of them that `thread` has too, and the one for reading its memory.
    pub fn as_far_as<T>(&self, thread: Pid, action: impl FnOnce() -> T) -> Result<T, Errno> {
        if self.0.is_empty() {
            return Ok(action());
        }
        let theirs = caps::read(Some(thread.as_raw()), CapSet::Effective).map_err(|_| Errno::ESRCH)?;
        // A thread with more than the broker has entered a user namespace, where they count for none of our files.
        let do_count = theirs.is_subset(&self.0);
        let is_usable =
            |held: &&Capability| **held == Capability::CAP_SYS_PTRACE || (do_count && theirs.contains(held));
        if self.0.iter().all(|held| is_usable(&held)) {
            return Ok(action());
        }
        // Capabilities belong to one thread, so the broker's others keep theirs.
        let set =
            |capabilities: &CapsHashSet| caps::set(None, CapSet::Effective, capabilities).map_err(|_| Errno::EPERM);
        set(&self.0.iter().filter(is_usable).copied().collect())?;
        let result = action();
        set(&self.0).map(|()| result)
    }
}
