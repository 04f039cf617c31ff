//! Keeping trapped calls from failing with `EINTR`.
//!
//! A signal that arrives before the broker has received a call interrupts it, unless the handler
//! has `SA_RESTART`. Programs do not expect that of `open` or `mkdir`, and shells drop output
//! without a word. Nearly every such signal is SIGCHLD, so its handler is given the flag. The price
//! is that it no longer interrupts `read`, `accept` or `wait`.

use nix::errno::Errno;

use super::address::Memory;
use super::caller::Caller;

/// Sets the flag in the caller's own `struct sigaction` at `address`, which the kernel has yet to
/// read.
pub fn add_flag(caller: &Caller<'_>, address: u64) -> Result<(), Errno> {
    const RESTART: u64 = libc::SA_RESTART as u64;
    if address == 0 {
        return Ok(());
    }

    // The structure starts with the handler and the flags.
    let mut words = [[0; 8]; 2];
    caller.read(address, words.as_flattened_mut())?;
    let [handler, flags] = words.map(u64::from_ne_bytes);

    let has_function = handler > libc::SIG_IGN as u64;
    if has_function && flags & RESTART == 0 {
        caller.write(address.wrapping_add(8), &(flags | RESTART).to_ne_bytes())?;
    }
    Ok(())
}
