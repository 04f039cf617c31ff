//! One launch, from its spec to its report.

mod boundary;
mod environment;
mod launch;
mod operator;
mod outputs;
mod owner;
mod relay;
mod settings;
mod signing;
mod summary;
pub mod tmpdir;
mod watch;

pub use outputs::{Outputs, Places, forget_report};
pub use settings::{DriftCheck, Launch, Orphans};
pub use tmpdir::Tmpdir;
