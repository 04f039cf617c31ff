//! The words that every layer shares: errors, violations, the report, and how bytes become text.

pub mod bytes;
pub mod diagnostics;
pub mod env;
mod error;
pub mod files;
mod program;
mod report;
pub mod text;
mod violation;

pub use diagnostics::Ignore;
pub(crate) use diagnostics::debug;
pub use error::{Context, Error, ErrorKind, Result};
pub use program::Program;
pub use report::{Changed, Changes, Drift, Enforcement, Exit, Mode, PathDrift, PathState, Report};
pub use violation::{VIOLATION_CODE, Violation, ViolationLog, Zone};

/// Locks `mutex`, going on after a panic elsewhere: the jail must still be cleaned up and reported on.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
