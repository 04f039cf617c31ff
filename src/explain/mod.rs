//! From a refusal to a violation with a hint.

mod paths;

pub use paths::{Naming, Refusal};
