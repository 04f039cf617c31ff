//! One trapped system call: reading it, finding what it is aimed at, and making it on the caller's
//! behalf.
//!
//! Nothing here decides whether a call is allowed. Whatever makes one is private to the core.

mod address;
mod caller;
mod capabilities;
pub mod decode;
#[cfg(test)]
mod decode_tests;
mod endpoint;
mod identity;
pub mod ioctls;
mod mask;
mod natural;
mod op;
mod perform;
mod request;
mod resolve;
pub(super) mod restart;
pub mod syscalls;
mod target;
mod unshare;

pub use address::{Address, Memory};
pub use caller::{Caller, Proc};
pub(super) use capabilities::Capabilities;
pub use decode::CallerPath;
pub use endpoint::Endpoint;
pub use identity::{Claim, stem};
pub use op::{Call, Meta, Op, Outcome};
pub use request::{Action, Coverage, Failure, Request, Stage};
pub use target::Target;
