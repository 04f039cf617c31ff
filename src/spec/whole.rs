//! The spec: all that one jail may do, as one value.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::core::base::{Context, Error, Result};
use crate::core::terms::Network;
use crate::policy::config::Config;
use crate::policy::load;
use crate::policy::load::Selection;
use crate::report::Mode;
use crate::spec::{Policy, Retention};

const VERSION: u32 = 1;

/// All that a jail may do, beside writing its own worktree.
///
/// Options, config files and policies produce it, and each jail that a run starts gets it whole. A spec with a field
/// that the binary does not know is refused, since that field may be a limit.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    version: u32,
    /// What it may write, read and connect to, and its limits.
    pub policy: Policy,
    /// Globs over the full names of refs that it may change although they are not its own, as `--allow-ref` takes.
    pub allowed_refs: Vec<String>,
    /// The branch that is never its own. `None` takes origin's default branch, or else the main checkout's branch.
    pub default_branch: Option<String>,
    /// What of the network it may use.
    pub network: Network,
    /// When its processes are ended.
    pub timeout: Option<Duration>,
    /// Whether what it destroys in its worktree is saved first, and for how long.
    pub checkpoints: Option<Retention>,
    /// What enforces it.
    pub mode: Mode,
    /// Set for the many jails of one agent, whose commands end each other's background processes.
    pub(crate) may_signal_outside: bool,
}

impl Spec {
    pub(crate) const MAX_SIZE: u64 = 16 << 20;

    /// A spec with this policy, and with the default for everything else.
    pub(crate) fn with_policy(policy: Policy) -> Self {
        Self {
            version: VERSION,
            policy,
            allowed_refs: Vec::new(),
            default_branch: None,
            network: Network::Open,
            timeout: None,
            checkpoints: Some(Retention::default()),
            mode: Mode::Broker,
            may_signal_outside: false,
        }
    }

    pub(crate) fn load(selection: &Selection, config: &Config) -> Result<Self> {
        let default_branch = config.workspace.default_branch.clone();
        Ok(Self {
            default_branch,
            allowed_refs: config.allowed_refs.clone(),
            checkpoints: Some(config.retention),
            ..Self::with_policy(Policy::load(selection, config)?)
        })
    }

    /// What `wtjail --policy POLICY... -- PROGRAM` would allow in the repository that holds `dir`.
    ///
    /// `program` chooses an agent's profile. Variables in policies are read from this process's environment.
    ///
    /// # Errors
    ///
    /// If `dir` is in no repository, or a policy or a config file has a mistake.
    pub fn for_command(
        dir: impl AsRef<Path>,
        program: impl Into<OsString>,
        policies: &[&str],
    ) -> Result<Self> {
        let config = Config::load(Some(
            crate::discover::find(dir.as_ref())?.repo.main_checkout(),
        ))?;
        let policies = policies.iter().map(Into::into).collect();
        Self::load(
            &Selection {
                policies,
                program: Some(program.into()),
                ..Selection::default()
            },
            &config,
        )
    }

    pub(crate) fn parse(content: &[u8]) -> Result<Self> {
        let other_version = "use the same version of wtjail for the library and the binary";
        let spec: Self = serde_json::from_slice(content)
            .context(|| "the spec cannot be read")
            .map_err(|error| error.remedy(other_version))?;
        if spec.version != VERSION {
            return Err(
                Error::data(format!("the spec has version {}", spec.version)).remedy(other_version),
            );
        }
        if let Some(grant) = spec
            .policy
            .write
            .iter()
            .chain(&spec.policy.protect)
            .find(|grant| grant.path().is_relative())
        {
            return Err(Error::data(format!(
                "the spec has the relative path `{}`",
                grant.path
            )));
        }
        Ok(spec)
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
        self.policy.write.push(load::allowed(path.as_ref())?);
        Ok(())
    }
}
