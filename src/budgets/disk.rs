//! `limits.free_disk`: ending the process that goes on writing to a disk which is down to that.
//!
//! Others may fill the disk too, so a process is at fault only if a file that it has open is seen
//! to grow. An agent's own program is never ended.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use nix::sys::statvfs::fstatvfs;
use nix::unistd::Pid;

use super::allowance::Allowance;
use super::warden::Warden;
use crate::core::call::Caller;
use crate::explain::is_agent;
use crate::guards::Disks;
use crate::processes::sum_of_fields;
use crate::state::free_bytes;

/// Less growth than this is a log's, and is no reason to end a program.
const TOLERATED: u64 = 1 << 20;
const BLOCK: u64 = 512;

pub(super) struct DiskWatch {
    disks: Arc<Disks>,
    /// By its device.
    low: HashMap<u64, LowDisk>,
}

/// What was seen on a disk since it became low.
struct LowDisk {
    /// What was free when the processes were last looked at.
    free: u64,
    /// The room that each open file took when it was first seen, by its inode.
    sizes: HashMap<u64, u64>,
    /// How much each process that has such a file had written anywhere, at the last look.
    written: HashMap<Pid, u64>,
}

/// A file that a process has open for writing.
struct OpenFile {
    descriptor: i32,
    inode: u64,
    size: u64,
}

impl DiskWatch {
    pub fn new(disks: Arc<Disks>) -> Self {
        Self {
            disks,
            low: HashMap::new(),
        }
    }

    /// Returns how much more can be written on the fullest disk.
    pub fn look(&mut self, warden: &Warden, allowance: &mut Allowance) -> u64 {
        let mut headroom = u64::MAX;
        for (device, place) in self.disks.written() {
            let Ok(free) = fstatvfs(&*place).map(|disk| free_bytes(&disk)) else {
                continue;
            };
            headroom = headroom.min(free.saturating_sub(self.disks.keep_free));
            if free >= self.disks.keep_free {
                self.low.remove(&device);
                continue;
            }

            let low = self.low.entry(device).or_insert_with(LowDisk::unseen);
            low.free = low.free.max(free);
            if low.free - free >= TOLERATED {
                allowance.spend_on(|| {
                    low.free = free;
                    low.end_writer(device, warden, &self.disks)
                });
            }
        }
        headroom
    }
}

impl LowDisk {
    fn unseen() -> Self {
        Self {
            free: u64::MAX,
            sizes: HashMap::new(),
            written: HashMap::new(),
        }
    }

    /// Returns whether one was ended. A shell has the files of its commands open too, so of those
    /// that have a growing file it is the one that has written most.
    fn end_writer(&mut self, device: u64, warden: &Warden, disks: &Disks) -> bool {
        let mut sizes = HashMap::new();
        let mut written = HashMap::new();
        let mut suspects = Vec::new();
        for process in warden.processes() {
            let files = files_open_in(&process, device);
            if files.is_empty() {
                continue;
            }
            let total = bytes_written(&process);
            let before = self.written.get(&process.thread).copied().unwrap_or(0);
            written.insert(process.thread, total);

            let mut growth = Vec::new();
            for file in files {
                let first = self
                    .sizes
                    .get(&file.inode)
                    .map_or(file.size, |&old| old.min(file.size));
                sizes.insert(file.inode, first);
                growth.push((file.size - first, file));
            }
            if growth.iter().map(|(bytes, _)| bytes).sum::<u64>() >= TOLERATED
                && let Some((_, file)) = growth.into_iter().max_by_key(|(bytes, _)| *bytes)
                && !is_agent(&process)
            {
                suspects.push((total.saturating_sub(before), process, file));
            }
        }
        (self.sizes, self.written) = (sizes, written);

        let Some((_, process, file)) = suspects.into_iter().max_by_key(|(bytes, ..)| *bytes) else {
            return false;
        };
        let path = process.name_of(file.descriptor).unwrap_or_default();
        let instead = "the program went on writing, so it was killed, and the file may end early";
        warden
            .jails
            .kill(&process, "write", disks.objection(&path, instead));
        self.sizes.remove(&file.inode);
        true
    }
}

/// A process that has ended, or cannot be read, has none.
fn files_open_in(process: &Caller<'_>, device: u64) -> Vec<OpenFile> {
    let mut files = Vec::new();
    for (descriptor, _) in process.descriptors().into_iter().flatten() {
        if let Ok(found) = fs::metadata(format!("/proc/{}/fd/{descriptor}", process.thread))
            && found.is_file()
            && found.dev() == device
            && process.is_open_for_writing(descriptor)
        {
            let (inode, size) = (found.ino(), found.blocks() * BLOCK);
            files.retain(|known: &OpenFile| known.inode != inode);
            files.push(OpenFile {
                descriptor,
                inode,
                size,
            });
        }
    }
    files
}

fn bytes_written(process: &Caller<'_>) -> u64 {
    let counters = process.start_of("io", 512).ok();
    counters
        .and_then(|text| sum_of_fields(&text, &["wchar"]))
        .unwrap_or(0)
}
