//! A trapped system call: reading it, finding what it is aimed at, and making it on the caller's behalf.

pub mod address;
mod caller;
pub mod decode;
pub mod ioctls;
mod natural;
mod op;
mod perform;
mod powers;
pub mod program;
mod resolve;
pub mod restart;
pub mod syscalls;
mod target;
mod unshare;

pub use caller::{Caller, Proc};
pub use op::{Call, Meta, Op, Outcome};
pub use powers::Powers;
pub use program::Program;
pub use target::Target;
