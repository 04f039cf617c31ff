//! How much room a file system has.

use nix::sys::statvfs::Statvfs;

/// What an ordinary user can still write there.
pub fn free_bytes(disk: &Statvfs) -> u64 {
    disk.blocks_available().saturating_mul(disk.fragment_size())
}
