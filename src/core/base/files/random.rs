//! Random names. They rely on the keys that the standard library draws for its hash maps.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

/// Ten hex digits that no other call, in this process or another, is likely to come up with.
pub fn unique_name() -> String {
    static CALLS: AtomicU64 = AtomicU64::new(0);

    // A forked child inherits both the keys and the count, so the pid is hashed too.
    let call = (std::process::id(), CALLS.fetch_add(1, Ordering::Relaxed));
    let forty_bits = RandomState::new().hash_one(call) >> 24;
    format!("{forty_bits:010x}")
}
