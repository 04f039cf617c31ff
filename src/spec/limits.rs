//! Limits on a jail's resources, which the kernel enforces as rlimits.

use nix::sys::resource::Resource;
use serde::{Deserialize, Serialize};

/// Limits on resources. Each applies to one process at a time, except `processes`.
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
}

impl Limits {
    /// Each limit that is set, as its key in a policy, its rlimit and its value.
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
