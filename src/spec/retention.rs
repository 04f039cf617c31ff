//! How long checkpoints are kept, and how much room they may take.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How much of one user's checkpoints a repository keeps. The oldest go first.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Retention {
    /// The age at which a checkpoint is removed.
    pub keep_for: Duration,
    /// The limit on their total size, in bytes.
    pub max_size: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            keep_for: Duration::from_secs(14 * 86_400),
            max_size: 1 << 30,
        }
    }
}
