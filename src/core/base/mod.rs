//! What all other code is written in: errors, bytes as text, and careful file access.

pub mod bytes;
pub mod diagnostics;
mod error;
pub mod files;
pub mod glob;
mod mutex;
pub mod text;

pub use diagnostics::Ignore;
pub(crate) use diagnostics::debug;
pub use error::{Context, Error, ErrorKind, Result};
pub use mutex::lock;
