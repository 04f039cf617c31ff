//! From options, policies and config files to a spec.

pub mod builtin;
pub mod config;
mod entry;
pub mod expand;
pub mod file;
mod guards;
mod implied;
pub mod load;
pub mod save;
mod scripts;
pub mod toml_file;
pub mod touches;

pub use load::Selection;
