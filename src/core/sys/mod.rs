//! The only unsafe code: thin, safe wrappers for the calls that `nix` lacks or leaves unsafe.

#![allow(unsafe_code)]

pub mod fs;
pub mod process;
#[cfg(feature = "launcher")]
pub mod seccomp;
#[cfg(feature = "launcher")]
pub mod startup;

use nix::errno::Errno;

/// The running kernel's Landlock ABI.
pub fn landlock_abi() -> Result<u32, Errno> {
    const VERSION: libc::c_uint = 1;
    // SAFETY: with the VERSION flag the kernel takes a null pointer and a zero size, and touches no
    // memory.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0_usize,
            VERSION,
        )
    };
    Errno::result(abi).map(|abi| abi as u32)
}
