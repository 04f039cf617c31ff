//! The spec itself, and its JSON, in which one wtjail hands a jail to another.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::allow::write_grant;
use super::{Policy, Retention, Span};
use crate::core::base::{Error, Result};
use crate::core::store::{Record, Unreadable};
use crate::core::terms::Network;
use crate::report::Mode;

/// All that a jail may do, beside writing its own worktree.
///
/// Options, config files and policies produce it, and each jail that a run starts gets it whole.
/// A spec with a field that the binary does not know is refused, since that field may be a limit.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    version: u32,
    /// What it may write, read and connect to, and its limits.
    pub policy: Policy,
    /// Globs over the full names of refs that it may change although they are not its own, as
    /// `--allow-ref` takes them.
    pub allowed_refs: Vec<String>,
    /// The branch that is never its own. `None` takes origin's default branch, or else the main
    /// checkout's branch.
    pub default_branch: Option<String>,
    /// What of the network it may use.
    pub network: Network,
    /// How long it may run before its processes are ended.
    pub timeout: Option<Duration>,
    /// Whether what it destroys in its worktree is saved first, and for how long.
    pub checkpoints: Option<Retention>,
    /// What enforces it.
    pub mode: Mode,
    /// Whether it may signal processes outside it. One agent's commands each get a jail, and they
    /// need to end each other's background processes.
    pub(crate) may_signal_outside: bool,
    /// Its worktrees, if it has one in each of several repositories.
    #[serde(default, skip_serializing_if = "Span::is_empty")]
    pub(crate) span: Span,
}

impl Record for Spec {
    const VERSION: u32 = 1;
}

impl Spec {
    /// The limit on the size of a spec's JSON.
    pub(crate) const MAX_SIZE: u64 = 16 << 20;

    /// A spec with this policy, and with the default for everything else.
    pub(crate) fn with_policy(policy: Policy) -> Self {
        Self {
            version: Self::VERSION,
            policy,
            allowed_refs: Vec::new(),
            default_branch: None,
            network: Network::Open,
            timeout: None,
            checkpoints: Some(Retention::default()),
            mode: Mode::Broker,
            may_signal_outside: false,
            span: Span::default(),
        }
    }

    /// Reads a spec that another process has written.
    pub(crate) fn parse(content: &[u8]) -> Result<Self> {
        let spec = <Self as Record>::parse(content).map_err(explain_unreadable)?;

        for grant in spec.policy.write.iter().chain(&spec.policy.protect) {
            if grant.path().is_relative() {
                let message = format!("the spec has the relative path `{}`", grant.path);
                return Err(Error::data(message));
            }
        }
        Ok(spec)
    }

    /// The branch that is never the jail's own, in the repository of the worktree at `root`.
    pub(crate) fn default_branch_at(&self, root: &Path) -> Option<String> {
        match self.span.around(root) {
            Some(worktree) => worktree.default_branch.clone(),
            None => self.default_branch.clone(),
        }
    }

    /// Refuses limits that contradict each other.
    pub(crate) fn check(&self) -> Result<()> {
        if self.policy.hosts.is_some() && self.network != Network::Open {
            return Err(
                Error::usage("a list of hosts cannot go with --net none or --allow-port")
                    .remedy("leave one out; to limit a host to a port, write HOST:PORT"),
            );
        }
        Ok(())
    }

    /// Also allows writes to `path`, as `--allow` does.
    ///
    /// # Errors
    ///
    /// If the directory that holds the path does not exist.
    pub fn allow(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let grant = write_grant(path.as_ref())?;
        self.policy.write.push(grant);
        Ok(())
    }
}

fn explain_unreadable(why: Unreadable) -> Error {
    let error = match why {
        Unreadable::OtherVersion(version) => Error::data(format!("the spec has version {version}")),
        damaged => Error::caused_by("the spec cannot be read", damaged),
    };
    error.remedy("use the same version of wtjail for the library and the binary")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse_with(field: &str, value: Value) -> Result<Spec> {
        let mut written = json!(Spec::with_policy(Policy::default()));
        written[field] = value;
        Spec::parse(written.to_string().as_bytes())
    }

    #[test]
    fn only_this_version_with_its_own_fields_is_read() {
        let same = parse_with("version", json!(1));
        assert_eq!(same.unwrap(), Spec::with_policy(Policy::default()));

        let newer = parse_with("version", json!(2));
        assert_eq!(newer.unwrap_err().message, "the spec has version 2");

        let message = parse_with("limit", json!(1)).unwrap_err().message;
        assert!(message.starts_with("the spec cannot be read: unknown field `limit`"));
    }
}
