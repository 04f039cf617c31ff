//! Whether the main checkout changed during a run, whoever changed it.
//!
//! A snapshot is taken before the run and another after it. Both rely on `status` to read the
//! checkout without running git.

mod compare;
mod snapshot;
#[cfg(test)]
mod tests;

pub use snapshot::Snapshot;
