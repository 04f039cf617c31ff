//! Settings that an agent saves from inside a jail, in terms that belong to no one agent.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::core::base::Result;

/// Settings that wtjail holds for an agent, and gives to its later jailed runs alone.
pub type Kept = Map<String, Value>;

/// An agent that saves a setting by renaming a new file, `NAME.tmp*`, over the old one.
pub trait Saving: Sync {
    fn files(&self, meta_root: &Path) -> Vec<PathBuf>;

    /// The name of a directory beside a file, in which it writes the new one instead if that is there.
    fn staging_name(&self) -> &'static str;

    /// The directories that it makes and removes as locks.
    fn locks(&self, meta_root: &Path) -> Vec<PathBuf>;

    /// Takes what may be saved of a change, and returns the file's new content if it is to have any.
    /// An error refuses the whole change.
    fn review(&self, change: &SettingsChange<'_>, kept: &mut Kept) -> Result<Option<Vec<u8>>>;
}

pub struct SettingsChange<'a> {
    pub before: &'a [u8],
    pub after: &'a [u8],
    /// A file in a checkout stays as it is, so all that is saved of it has to be kept.
    pub is_in_checkout: bool,
}
