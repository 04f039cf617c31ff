//! The terms that a jail is given, and those in which its refusals are sorted.
//!
//! These are plain values, and the library exports most of them.

mod grant;
mod kinds;
#[cfg(feature = "launcher")]
mod matching;
mod network;
mod quiet;
mod run_id;
mod sight;

pub use grant::{Grant, Origin, Precedence, Shape, TOOLS};
pub use kinds::{Code, Zone};
pub use network::Network;
pub use quiet::{Answer, Quiet};
pub use run_id::RunId;
pub use sight::Sight;
