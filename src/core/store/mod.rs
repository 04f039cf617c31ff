//! How wtjail stores its own state. Every stored format is built from these parts.
//!
//! It relies on no jail being able to write the state directory, which the plan and the git rules
//! see to.

mod dir;
pub mod lines;
pub mod lock;
mod open;
mod record;
mod tmpdir;

pub use dir::{StateDir, hiding_files};
pub use open::{Creation, open_directory, open_for_appending};
pub use record::{Record, Unreadable};
pub use tmpdir::{is_tmpdir_name, new_tmpdir_name};
