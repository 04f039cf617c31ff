//! Settings that an agent saves from inside a jail, in terms that belong to no one agent.
//!
//! An agent *saves* when it tries to replace a settings file. The broker never lets the agent's own
//! file take that place. It has the change reviewed, and each changed value is either *written* to
//! the real file, or *kept* by wtjail for later jailed runs, or makes the whole change be refused.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::core::base::Result;

/// Settings that wtjail keeps for an agent in a file of its own, and gives only to jailed runs.
pub type Kept = Map<String, Value>;

/// An agent that saves a setting by renaming a new file, `NAME.tmp*`, over the old one.
pub trait Saving: Sync {
    /// The settings files that the agent saves in this way.
    fn files(&self, main_checkout: &Path) -> Vec<PathBuf>;

    /// The name of a directory beside a settings file. If it exists, the new file is made there.
    fn staging_name(&self) -> &'static str;

    /// The directories that the agent makes and removes as locks.
    fn locks(&self, main_checkout: &Path) -> Vec<PathBuf>;

    /// Adds to `kept` what is to be kept of a change. Returns the content to write to the settings
    /// file, or `None` if that file stays as it is.
    ///
    /// An error refuses the whole change. `kept` may then hold a part of it, and must be dropped.
    fn review(&self, change: &SettingsChange<'_>, kept: &mut Kept) -> Result<Option<Vec<u8>>>;
}

/// One attempt to save a settings file.
pub struct SettingsChange<'a> {
    /// The file's present content, which is empty if there is no file.
    pub before: &'a [u8],
    /// The content that the agent wants it to have.
    pub after: &'a [u8],
    /// A file in a checkout is never written, so whatever is accepted of the change is kept.
    pub is_in_checkout: bool,
}
