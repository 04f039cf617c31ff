//! Shims: executables under an agent's name that start the real program in a jail.
//!
//! They are for launchers that take one path, or look a name up on PATH.

mod script;
mod search;
mod survey;

pub use script::{ENTRY_FLAG, Outside, Shim};
pub use search::{Behind, DEPTH_VARIABLE, first_on_path, shim_named};
pub use survey::survey;
