//! Whether the main checkout changed during a run.

mod snapshot;

pub use snapshot::Snapshot;
