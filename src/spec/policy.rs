//! The policies of one run, merged.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::base::{Ignore, glob};
use crate::core::terms::{Grant, Quiet, Shape, Sight};
use crate::spec::{Hide, Limits, Reserve, Setting};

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
    // The rest are left out of JSON when they are empty, so that a broker which predates them still takes the spec.
    /// Which of a remote's refs may be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub push: Pushes,
    /// What may not be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hide: Vec<Hide>,
    /// What may be read although it is hidden.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_read: Vec<Grant>,
    /// What `[workspace]` shares, from the main checkout's root. `ignored` does not hide it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) workspace_shares: Vec<String>,
    /// Globs over the names of variables that are removed, in either case.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unset: Vec<String>,
    /// Globs over those that stay all the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_env: Vec<String>,
    /// The Unix sockets that may be reached, beside the jail's own. `None` is all of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub servers: Option<Vec<Grant>>,
    /// The hosts that may be reached beside loopback, as `--allow-host` takes them. `None` is all of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hosts: Option<Vec<String>>,
    /// What `@agent` stands for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent_hosts: Vec<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Which of a remote's refs a jail may change.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pushes {
    /// Whichever the remote lets it.
    #[default]
    Any,
    /// Its own branch, and those that it created there.
    Own,
}

impl Policy {
    pub(crate) fn sight(&self) -> Sight {
        let (hides, sends) = (
            !self.hide.is_empty(),
            self.servers.is_some() || self.hosts.is_some(),
        );
        Sight {
            reads: hides || self.read.is_some(),
            sends,
            is_only_guard: hides || sends,
        }
    }

    /// The first key in use that nothing but a broker enforces.
    pub(crate) fn key_for_broker(&self) -> Option<&'static str> {
        let keys = [
            (self.push == Pushes::Own, "push"),
            (!self.hide.is_empty(), "hide"),
            (self.servers.is_some(), "servers"),
            (self.hosts.is_some(), "hosts"),
        ];
        keys.into_iter()
            .find_map(|(is_used, key)| is_used.then_some(key))
    }

    pub(crate) fn looks_secret(&self, variable: &[u8]) -> bool {
        let name = variable.to_ascii_uppercase();
        self.unset
            .iter()
            .any(|glob| glob::matches_name(glob.to_ascii_uppercase().as_bytes(), &name))
    }

    pub(crate) fn removes(&self, variable: &[u8]) -> bool {
        self.looks_secret(variable)
            && !self
                .allow_env
                .iter()
                .any(|glob| glob::matches_name(glob.as_bytes(), variable))
    }

    /// The grants of `write`, without the built-in ones that lie in a protected path.
    pub(crate) fn grants_in_force(&self) -> impl Iterator<Item = &Grant> {
        let is_protected =
            |grant: &Grant| self.protect.iter().any(|entry| entry.holds(grant.path()));
        self.write
            .iter()
            .filter(move |grant| grant.origin.is_users() || !is_protected(grant))
    }

    /// The user's value wins over a built-in one, and otherwise the later.
    pub(crate) fn add_setting(&mut self, setting: Setting) {
        self.set.retain(|old| {
            old.name != setting.name || (old.origin.is_users() && !setting.origin.is_users())
        });
        if self.set.iter().all(|old| old.name != setting.name) {
            self.set.push(setting);
        }
    }

    /// Whether one of `entries` holds `path`, and no grant of the user's opens it again.
    pub(crate) fn reserves(&self, entries: &[Grant], path: &Path) -> bool {
        let opens = |entry: &Grant, grant: &Grant| {
            grant.origin.is_users() && grant.holds(path) && entry.holds(grant.path())
        };
        entries
            .iter()
            .any(|entry| entry.holds(path) && !self.write.iter().any(|grant| opens(entry, grant)))
    }

    /// Makes the directories under `create`. One that cannot be made is granted as any missing path is.
    pub(crate) fn create_directories(&mut self) {
        let mut wanted = std::mem::take(&mut self.create);
        wanted.retain(|path| self.grants_in_force().any(|grant| grant.path == *path));
        for grant in self
            .write
            .iter_mut()
            .filter(|grant| wanted.contains(&grant.path))
        {
            let made = DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(grant.path());
            if made.ignore("making a policy's directory").is_some() {
                grant.shape = Shape::Directory;
            }
        }
    }
}
