//! A repository as it lies on disk: its checkouts, its refs and its objects.
//!
//! Nothing here writes a file or runs a program. It relies on gix for git's formats, except for
//! reftables.

mod checkout;
mod git_file;
pub mod jj;
mod open;
mod ref_value;
pub mod refs;
pub mod reftable;
mod worktrees;

pub use checkout::{Checkout, CheckoutKind, Main, Repo, name_of};
pub use git_file::{
    MAX_GIT_FILE, is_enabled, modified_at, parse_config, read_config, read_git_file,
    read_link_file, refuse_special,
};
pub use open::{open_git_dir, path_from_setting};
pub use worktrees::{Worktree, WorktreeId, root_of};

/// Variables that point git at a repository, whatever the current directory is.
pub const LOCATION_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
];
