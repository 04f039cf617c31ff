//! The policies of one run, merged.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::grant::{Grant, Shape};
use super::limits::Limits;
use super::quiet::Quiet;
use super::reserve::Reserve;
use super::setting::Setting;
use crate::model::Ignore;
use crate::model::bytes::Bytes;

/// All the policies of one run, merged, with every path resolved. The fields are the keys of a policy file.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Policy {
    /// What may be written.
    pub write: Vec<Grant>,
    /// The paths in `write` that are made as directories before the command starts.
    #[serde(default)]
    pub(crate) create: Vec<Bytes>,
    /// Directories in which a jail may create freely, and change only what its worktree's jails made.
    #[serde(default)]
    pub shared: Vec<Grant>,
    /// Variables that the jail gets.
    #[serde(default)]
    pub set: Vec<Setting>,
    /// What stays read-only inside a grant.
    pub protect: Vec<Grant>,
    /// What only certain programs may delete or write.
    #[serde(default)]
    pub reserve: Vec<Reserve>,
    /// Unix sockets that can be neither reached nor bound.
    #[serde(default)]
    pub closed_sockets: Vec<Grant>,
    /// Attempts that are refused but not reported.
    pub quiet: Vec<Quiet>,
    /// What may be read, beside the repository and what may be written. `None` is everything.
    pub read: Option<Vec<Grant>>,
    /// The Unix sockets that may be reached, beside those in writable places. `None` is all of them.
    pub sockets: Option<Vec<Grant>>,
    /// Globs over the names of the variables that are passed on. `None` is all of them.
    pub env: Option<Vec<String>>,
    /// Limits on resources.
    pub limits: Limits,
}

impl Policy {
    /// The grants of `write`, without the built-in ones that lie in a protected path.
    pub(crate) fn grants_in_force(&self) -> impl Iterator<Item = &Grant> {
        let is_protected = |grant: &Grant| self.protect.iter().any(|entry| entry.holds(grant.path()));
        self.write.iter().filter(move |grant| grant.origin.is_users() || !is_protected(grant))
    }

    /// The user's value wins over a built-in one, and otherwise the later.
    pub(crate) fn add_setting(&mut self, setting: Setting) {
        self.set.retain(|old| old.name != setting.name || (old.origin.is_users() && !setting.origin.is_users()));
        if self.set.iter().all(|old| old.name != setting.name) {
            self.set.push(setting);
        }
    }

    /// Whether one of `entries` holds `path`, and no grant of the user's opens it again.
    pub(crate) fn reserves(&self, entries: &[Grant], path: &Path) -> bool {
        let opens =
            |entry: &Grant, grant: &Grant| grant.origin.is_users() && grant.holds(path) && entry.holds(grant.path());
        entries.iter().any(|entry| entry.holds(path) && !self.write.iter().any(|grant| opens(entry, grant)))
    }

    /// Makes the directories under `create`. One that cannot be made is granted as any missing path is.
    pub(crate) fn create_directories(&mut self) {
        let mut wanted = std::mem::take(&mut self.create);
        wanted.retain(|path| self.grants_in_force().any(|grant| grant.path == *path));
        for grant in self.write.iter_mut().filter(|grant| wanted.contains(&grant.path)) {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(grant.path());
            if made.ignore("making a policy's directory").is_some() {
                grant.shape = Shape::Directory;
            }
        }
    }
}
