//! Limits on a jail's resources, which the kernel enforces as rlimits, and its two budgets.

use nix::sys::resource::Resource;
use serde::{Deserialize, Serialize};

/// Limits on resources. Each applies to one process at a time, unless it says otherwise.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes of data.
    pub memory: Option<u64>,
    /// Bytes in one file.
    pub file_size: Option<u64>,
    /// Open descriptors.
    pub open_files: Option<u64>,
    /// All of the user's processes, in the jail or not.
    pub processes: Option<u64>,
    /// Seconds of processor time.
    pub cpu_time: Option<u64>,
    /// Bytes of memory for all of the run's processes together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total_memory: Option<u64>,
    /// Bytes that it leaves free on each file system that it writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub free_disk: Option<u64>,
}

impl Limits {
    /// Takes each of these budgets that is stricter than its own.
    pub(crate) fn add_budgets(&mut self, total_memory: Option<u64>, free_disk: Option<u64>) {
        self.total_memory = self.total_memory.into_iter().chain(total_memory).min();
        self.free_disk = self.free_disk.max(free_disk);
    }

    /// Each of the kernel's limits that is set, as its key in a policy, its rlimit and its value.
    pub(crate) fn each(self) -> impl Iterator<Item = (&'static str, Resource, u64)> {
        let all = [
            // RLIMIT_AS would break JavaScript engines, which reserve far more than they use.
            ("memory", Resource::RLIMIT_DATA, self.memory),
            ("file_size", Resource::RLIMIT_FSIZE, self.file_size),
            ("open_files", Resource::RLIMIT_NOFILE, self.open_files),
            ("processes", Resource::RLIMIT_NPROC, self.processes),
            ("cpu_time", Resource::RLIMIT_CPU, self.cpu_time),
        ];
        all.into_iter()
            .filter_map(|(name, resource, limit)| Some((name, resource, limit?)))
    }
}
