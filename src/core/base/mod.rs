//! What all other code is written with: errors, bytes as text, globs and careful file access.
//!
//! It knows nothing of jails or repositories, and relies only on `core::sys`.

pub mod bytes;
pub mod diagnostics;
mod error;
pub mod files;
#[cfg(feature = "launcher")]
pub mod glob;
mod mutex;
pub mod text;

pub use diagnostics::Ignore;
pub(crate) use diagnostics::debug;
pub use error::{Context, Error, ErrorKind, Result};
pub use mutex::lock;
