//! From options, policies and config files to a spec, and from a spec to a plan: what may be written, and by which means.

pub mod builtin;
pub mod config;
mod entry;
pub mod expand;
pub mod file;
pub mod glob;
mod grant;
mod guards;
mod hide;
mod hint;
pub mod host;
mod implied;
pub mod limits;
pub mod load;
mod merged;
mod plan;
#[cfg(test)]
mod plan_tests;
mod quiet;
pub mod reserve;
mod retention;
pub mod save;
mod scripts;
mod setting;
mod spec;
pub mod toml_file;
pub mod touches;
mod widening;

pub use grant::{Grant, Origin, Shape};
pub use hide::{HiddenPaths, Hide};
pub use hint::{Naming, Refusal};
pub use load::Selection;
pub use merged::{Policy, Pushes, Sight};
pub use plan::{Access, Denial, Plan};
pub use quiet::{Answer, Quiet};
pub use reserve::Reserve;
pub use retention::Retention;
pub use setting::Setting;
pub use spec::{Network, Spec};
pub use widening::{Wanted, Widening};
