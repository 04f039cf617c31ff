//! The events of a repository's runs: recording them, keeping them, and reading them back.
//!
//! ```text
//! <common>/wtjail/log/UID/RUN.jsonl       one run's events, locked while it has a writer
//! <common>/wtjail/log/UID/newest/         a symlink to each worktree's newest run
//! <common>/wtjail/log/UID/since-pruning   how much was added since old runs were last removed
//! ```

mod dir;
mod follow;
mod prune;
mod read;
mod recorder;
mod redact;
mod write;

pub use dir::LogDir;
pub use follow::Follower;
pub use read::Listing;
#[cfg(any(test, fuzzing))]
pub use read::parse as parse_events;
pub use recorder::{Audience, Recorder, Sinks};
pub use redact::Redactor;
pub use write::LogWriter;
