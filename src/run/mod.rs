//! One launch, from its spec to its report. `launch.rs` has the steps in order.
//!
//! It relies on being called before any thread is started, since it forks.

mod beginning;
mod closing;
mod ending;
mod enforceable;
mod environment;
mod git_settings;
mod granted_repos;
mod kernel_limits;
mod launch;
mod operator;
mod outputs;
mod relay;
mod request;
mod resources;
mod signing;
mod summary;
pub mod tmpdir;
mod watch;

pub use environment::become_program;
pub use outputs::{Outputs, Places, forget_report};
pub use request::{DriftCheck, Launch, Orphans};
pub use tmpdir::Tmpdir;
