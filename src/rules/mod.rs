//! Advisory rules: known mistakes, written as data.
//!
//! A rule can warn of a tool call or block it, and can grant nothing. So a rule with a mistake in
//! it is switched off and reported, and the others go on.

mod loaded;
pub mod memory;
mod pattern;
mod predicate;
mod registry;
mod rule;
#[cfg(test)]
mod tests;

pub use loaded::LoadedRule;
#[cfg(any(test, fuzzing))]
pub use loaded::from_toml;
pub use registry::{load, mistakes};
pub use rule::{Rule, Severity};
