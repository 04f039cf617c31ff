//! Guards add limits beyond the write boundary. Each implements the core's `Guard`, so it can only
//! refuse a call or narrow it.
//!
//! No kernel rule stands behind them, and a program that races the broker can get past one. A fault
//! here cannot open the boundary.

mod hosts;
mod in_force;
mod older_copies;
pub mod pushes;
mod readers;
mod reserves;
mod secrets;
mod servers;
pub mod sockets;

pub use hosts::{HostGuard, host_objection};
pub use in_force::{InForce, JailRules};
pub use older_copies::{OLDER_COPY, OlderCopyGuard};
pub use reserves::{NewRecords, ReserveGuard};
pub use secrets::{SecretGuard, Secrets, secret_objection};
pub use servers::{BoundSockets, ServerGuard};
