//! Finding the checkout that holds a directory, and the repository that it belongs to.
//!
//! It relies only on files on disk, and runs neither git nor jj.

mod checkout;
mod folder;
pub mod jj;
mod main_checkout;
mod nearby;

pub use checkout::{checkout_at, find, find_if_any, is_git_dir, not_in_a_repository};
pub use folder::{Folder, folder_at};
pub use main_checkout::MAIN_CHECKOUT_LINK;
pub use nearby::directories_near;
