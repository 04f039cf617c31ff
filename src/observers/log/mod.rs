//! The events of a repository's runs: recording them, keeping them, and reading them back.
//!
//! It relies on no jail being able to write the log's directory:
//!
//! ```text
//! <common>/wtjail/log/UID/RUN.jsonl       one run's events, locked while it has a writer
//! <common>/wtjail/log/UID/newest/         a symlink to each worktree's newest run
//! <common>/wtjail/log/UID/since-pruning   how much was added since old runs were last removed
//! ```

mod dir;
mod follow;
mod perspective;
mod prune;
mod read;
mod recorder;
mod redact;
#[cfg(test)]
mod tests;
mod write;

pub use dir::LogDir;
pub use follow::Follower;
pub use perspective::{Perspective, RepositoryLog};
pub use read::RunListing;
#[cfg(any(test, fuzzing))]
pub use read::parse_events;
pub use recorder::{Audience, Recorder, Sinks};
pub use redact::Redactor;
pub use write::LogWriter;
