//! The spec: all that one jail may do, as one value. The library exports these types.
//!
//! This module holds only values and what can be asked of them. `policy` builds them from options
//! and files. The code that needs globs is all in `hidden_paths` and `matching`.

mod allow;
#[cfg(feature = "launcher")]
mod hidden_paths;
mod hide;
pub mod host;
mod jail_spec;
pub mod limits;
#[cfg(feature = "launcher")]
mod matching;
mod policy;
pub mod reserve;
mod retention;
mod setting;
mod span;
mod widening;

pub use allow::{grant_for_option, write_grant};
#[cfg(feature = "launcher")]
pub use hidden_paths::HiddenPaths;
pub use hide::Hide;
pub use jail_spec::Spec;
pub use limits::Limits;
#[cfg(feature = "launcher")]
pub(crate) use policy::OlderCopies;
pub use policy::{Policy, Ports, Pushes};
pub use reserve::Reserve;
pub use retention::Retention;
pub use setting::Setting;
pub use span::{Span, SpannedWorktree};
pub use widening::Widening;
