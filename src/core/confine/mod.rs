//! The kernel's side of a jail: Landlock, seccomp and capabilities, and the life of the confined processes.

pub mod capabilities;
pub mod descriptors;
pub mod filter;
pub mod ruleset;
pub mod signals;
pub mod spawn;

use nix::errno::Errno;

use crate::core::base::{Error, Result};

/// The first Landlock ABI that allows renames between directories, without which git cannot work.
const MIN_ABI: u32 = 2;

/// The kernel's Landlock ABI, if it is one that a jail can be built on.
pub fn landlock_abi() -> Result<u32> {
    let upgrade = "use Linux 5.19 or later, built with CONFIG_SECURITY_LANDLOCK";
    match crate::core::sys::landlock_abi() {
        Ok(abi @ MIN_ABI..) => Ok(abi),
        Ok(abi) => Err(Error::unsupported(format!(
            "this kernel has Landlock ABI {abi}, and wtjail needs {MIN_ABI}"
        ))
        .remedy(upgrade)),
        Err(Errno::EOPNOTSUPP) => Err(Error::unsupported("Landlock is turned off in this kernel")
            .remedy("add landlock to lsm= on the kernel's command line")),
        Err(errno) => Err(Error::unsupported(format!(
            "Landlock is not available: {}",
            errno.desc()
        ))
        .remedy(upgrade)
        .remedy("in a container, its seccomp profile must allow the three landlock_* calls")),
    }
}
