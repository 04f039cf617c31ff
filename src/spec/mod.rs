//! The spec: all that one jail may do, as one value. The library exports these types.

mod hide;
pub mod host;
pub mod limits;
mod policy;
pub mod reserve;
pub mod retention;
mod setting;
mod whole;
mod widening;

pub use hide::{HiddenPaths, Hide};
pub use limits::Limits;
pub use policy::{Policy, Pushes};
pub use reserve::Reserve;
pub use retention::Retention;
pub use setting::Setting;
pub use whole::Spec;
pub use widening::{Wanted, Widening};
