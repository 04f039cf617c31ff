//! The kernel's side of a jail: Landlock, seccomp and capabilities, and the child that takes them
//! on.
//!
//! Once the child has them, neither it nor any of its descendants can shed them.

pub mod capabilities;
pub mod descriptors;
pub mod filter;
pub mod ruleset;
pub mod signals;
pub mod spawn;

use nix::errno::Errno;

use crate::core::base::{Error, Result};
use crate::core::sys;

/// The first Landlock ABI that allows renames between directories, without which git cannot work.
const MIN_ABI: u32 = 2;
const UPGRADE: &str = "use Linux 5.19 or later, built with CONFIG_SECURITY_LANDLOCK";

/// The kernel's Landlock ABI, if it is one that a jail can be built on.
pub fn landlock_abi() -> Result<u32> {
    let error = match sys::landlock_abi() {
        Ok(abi @ MIN_ABI..) => return Ok(abi),
        Ok(abi) => {
            let message = format!("this kernel has Landlock ABI {abi}, and wtjail needs {MIN_ABI}");
            Error::unsupported(message).remedy(UPGRADE)
        }
        Err(Errno::EOPNOTSUPP) => Error::unsupported("Landlock is turned off in this kernel")
            .remedy("add landlock to lsm= on the kernel's command line"),
        Err(errno) => Error::unsupported(format!("Landlock is not available: {}", errno.desc()))
            .remedy(UPGRADE)
            .remedy("in a container, its seccomp profile must allow the three landlock_* calls"),
    };
    Err(error)
}
