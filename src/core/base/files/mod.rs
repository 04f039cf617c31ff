//! Careful file access for everything that wtjail reads and writes on its own behalf.
//!
//! It assumes that a jail may have left a FIFO, a symlink or a huge file under any name.

#[cfg(feature = "launcher")]
mod digest;
mod draft;
mod paths;
mod random;
mod read;
mod remove;

#[cfg(feature = "launcher")]
pub use digest::digest;
pub use draft::{
    Draft, is_draft_name, memory_file, memory_file_holding, replace_keeping_owner, write_atomically,
};
pub use paths::{MAX_LINKS, resolve, resolve_noting_links, without_dots};
pub use random::unique_name;
pub use read::{
    IfPresent, entries, is_absent, is_full, is_missing, open_regular, read_at_most, read_if_present,
};
pub use remove::remove_tree;
