//! Keeping trapped calls from failing with `EINTR`.
//!
//! A signal that arrives before the broker has received a call interrupts it, unless the handler has `SA_RESTART`.
//! Programs do not expect that of `open` or `mkdir`, and shells drop output without a word. Nearly every such signal is
//! SIGCHLD, so its handler is given the flag. The price is that it no longer interrupts `read`, `accept` or `wait`.

use nix::errno::Errno;

use super::caller::Caller;
use super::decode::Memory;

/// Sets the flag in the caller's own `struct sigaction` at `address`, which the kernel has yet to read.
pub fn add_flag(
    caller: &Caller<'_>,
    address: u64,
    is_pending: impl Fn() -> bool,
) -> Result<(), Errno> {
    if address == 0 {
        return Ok(());
    }
    let mut start = [[0; 8]; 2];
    caller.read(address, start.as_flattened_mut())?;
    let ([handler, flags], restart) = (start.map(u64::from_ne_bytes), libc::SA_RESTART as u64);
    if handler > libc::SIG_IGN as u64 && flags & restart == 0 && is_pending() {
        caller.write(address.wrapping_add(8), &(flags | restart).to_ne_bytes())?;
    }
    Ok(())
}
