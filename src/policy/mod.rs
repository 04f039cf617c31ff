//! From options, policies and config files to a spec.
//!
//! This module reads what people type, and resolves its paths against the file system and this
//! process's environment. `load` is the way in. The values that come out are in `spec`.

pub mod builtin;
pub mod config;
mod config_file;
mod directories;
mod entry;
pub mod expand;
mod file;
mod follow;
mod for_command;
mod glob_overlap;
mod hosts;
mod implied;
mod limits;
mod listing;
pub mod load;
mod loader;
mod locate;
mod merge;
mod offerable;
mod profiles;
mod resolver;
mod retention;
pub mod save;
mod scripts;
mod setting;
pub mod toml_file;
pub mod touches;
pub mod units;
pub mod variables;
mod widening;

pub use load::Selection;
pub use locate::is_path_of_policy;
pub use offerable::Offerable;
pub use profiles::profile_for;
