//! Guards add limits beyond the write boundary. Each implements the core's `Guard`, so it can only
//! refuse a call, narrow it, or move it to another port.
//!
//! No kernel rule stands behind them, and a program that races the broker can get past one. A fault
//! here cannot open the boundary.

mod disk;
mod hosts;
mod in_force;
mod listeners;
mod older_copies;
mod ports;
pub mod pushes;
mod readers;
mod reserves;
mod secrets;
mod servers;
pub mod sockets;
mod stash;

pub use disk::{DiskGuard, Disks};
pub use hosts::{HostGuard, host_objection};
pub use in_force::{InForce, JailRules};
pub use older_copies::{OLDER_COPY, OlderCopyGuard};
pub use ports::{KnownServers, PortGuard};
pub use reserves::{NewRecords, ReserveGuard};
pub use secrets::{SecretGuard, Secrets, secret_objection};
pub use servers::{BoundSockets, ServerGuard};
pub use stash::StashGuard;
