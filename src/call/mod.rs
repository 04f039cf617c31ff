//! A trapped system call: reading it, finding what it is aimed at, and making it on the caller's behalf.

mod caller;
pub mod decode;
mod natural;
mod op;
mod perform;
mod resolve;
pub mod syscalls;
mod target;

pub use caller::{Caller, Proc};
pub use op::{Call, Meta, Op, Outcome};
pub use target::Target;
