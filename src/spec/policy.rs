//! The policies of one run, merged into one value. Its paths are already resolved.

use serde::{Deserialize, Serialize};

use super::{Hide, Limits, Reserve, Setting};
use crate::core::base::bytes::Bytes;
use crate::core::terms::{Grant, Quiet, Sight};

/// All the policies of one run, merged, with every path resolved.
///
/// The fields are the keys of a policy file.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Policy {
    /// What may be written.
    pub write: Vec<Grant>,
    /// The paths in `write` that are made as directories before the command starts.
    #[serde(default)]
    pub(crate) create: Vec<Bytes>,
    /// Directories in which a jail may create freely, but change only what its own worktree's
    /// jails made.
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
    /// The Unix sockets that may be reached, beside those in writable places. `None` is all of
    /// them.
    pub sockets: Option<Vec<Grant>>,
    /// Globs over the names of the variables that are passed on. `None` is all of them.
    pub env: Option<Vec<String>>,
    /// Limits on resources.
    pub limits: Limits,
    // The rest are left out of JSON when they are empty, so that a broker which predates them
    // still takes the spec.
    /// Which of a remote's refs may be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub push: Pushes,
    /// Whose ports its servers get.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ports: Ports,
    /// What may not be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hide: Vec<Hide>,
    /// What may be read although it is hidden.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_read: Vec<Grant>,
    /// The paths that `[workspace]` shares, relative to the main checkout. The `ignored` globs of
    /// a `[[hide]]` table do not hide them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) workspace_shares: Vec<String>,
    /// Globs over the names of variables that are removed. Upper and lower case both match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unset: Vec<String>,
    /// Globs over the names of variables that stay although `unset` matches them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_env: Vec<String>,
    /// The Unix sockets that may be reached, beside the jail's own. `None` is all of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub servers: Option<Vec<Grant>>,
    /// The hosts that may be reached beside loopback, as `--allow-host` takes them. `None` is all
    /// of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hosts: Option<Vec<String>>,
    /// The hosts that `@agent` stands for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent_hosts: Vec<String>,
    /// What a landing's check may read only if it is as in its own worktree. No policy file has
    /// this key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) older_copies: Vec<OlderCopies>,
}

/// Each of these paths, in each of these checkouts.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OlderCopies {
    pub checkouts: Vec<Bytes>,
    pub paths: Vec<Bytes>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Which of a remote's refs a jail may change.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pushes {
    /// Any ref that the remote lets it change.
    #[default]
    Any,
    /// Its own branch, and those that it created there.
    Own,
}

/// Whose ports a jail's servers get.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ports {
    /// Those that they ask for.
    #[default]
    Any,
    /// Its worktree's own. A server that runs from another checkout is closed to it.
    Own,
}

impl Policy {
    /// Which calls the broker has to see, beyond writes.
    pub(crate) fn sight(&self) -> Sight {
        let hides_files = !self.hide.is_empty();
        let limits_peers = self.servers.is_some() || self.hosts.is_some();

        Sight {
            reads: hides_files || self.read.is_some() || !self.older_copies.is_empty(),
            // A git that cannot be watched is stopped where it connects.
            sends: limits_peers || self.push == Pushes::Own,
            is_only_guard: hides_files || limits_peers,
        }
    }

    /// The first key in use that nothing but a broker enforces.
    pub(crate) fn key_for_broker(&self) -> Option<&'static str> {
        if self.push == Pushes::Own {
            Some("push")
        } else if !self.hide.is_empty() {
            Some("hide")
        } else if self.servers.is_some() {
            Some("servers")
        } else if self.hosts.is_some() {
            Some("hosts")
        } else if self.ports == Ports::Own {
            Some("ports")
        } else if self.limits.total_memory.is_some() {
            Some("total_memory")
        } else if self.limits.free_disk.is_some() {
            Some("free_disk")
        } else {
            None
        }
    }
}
