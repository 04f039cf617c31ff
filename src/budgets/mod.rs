//! Budgets for all of a run's processes together: its memory, and the free space that it leaves.
//!
//! One thread watches, and ends the process that is at fault. It needs no cgroup and no root, and
//! in return a fast program gets some way past a budget first. Without a budget there is no thread.

mod allowance;
mod disk;
mod memory;
mod warden;

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use crate::guards::Disks;
use allowance::Allowance;
use disk::DiskWatch;
use memory::MemoryWatch;

pub use warden::Warden;

/// The watch is woken in time for a program that takes this many bytes a second.
const FASTEST: f64 = 4e9;
const SHORTEST_NAP: Duration = Duration::from_millis(20);
const LONGEST_NAP: Duration = Duration::from_millis(100);

/// Watches until the process ends.
pub fn watch(warden: Warden, max_memory: Option<u64>, disks: Option<Arc<Disks>>) -> io::Result<()> {
    if max_memory.is_none() && disks.is_none() {
        return Ok(());
    }
    let mut memory = max_memory.map(MemoryWatch::new).transpose()?;
    let mut disks = disks.map(DiskWatch::new);
    let mut allowance = Allowance::new();

    let round = move || {
        loop {
            let of_memory = memory
                .as_mut()
                .map(|watch| watch.look(&warden, &mut allowance));
            let of_disks = disks
                .as_mut()
                .map(|watch| watch.look(&warden, &mut allowance));

            let headroom = of_memory.into_iter().chain(of_disks).min().unwrap_or(0);
            let nap = Duration::from_secs_f64(headroom as f64 / FASTEST);
            thread::sleep(nap.clamp(SHORTEST_NAP, LONGEST_NAP));
        }
    };
    thread::Builder::new().spawn(round).map(drop)
}
