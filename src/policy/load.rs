//! Builds the spec of a run from its options and the config files.
//!
//! The order is: the repository's policies, `--policy`, the user's config, the defaults, the other
//! options, and last the paths that are protected without being listed.

use std::ffi::OsString;
use std::path::PathBuf;

use super::config::Config;
use super::implied;
use super::loader::{PolicyLoader, RequestedBy};
use super::merge::MergedPolicy;
#[cfg(any(test, fuzzing))]
use super::{entry::PolicySource, toml_file::TomlFile};
use crate::agents::{self, Adapter};
use crate::core::base::Result;
use crate::core::base::files::resolve;
use crate::core::terms::{Grant, Origin, Shape};
use crate::env;
use crate::spec::{Policy, Spec, grant_for_option, write_grant};

/// The policies and paths that the user asked for on the command line.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub policies: Vec<OsString>,
    pub allow: Vec<PathBuf>,
    pub allow_read: Vec<PathBuf>,
    pub allow_env: Vec<String>,
    pub allow_host: Vec<String>,
    pub max_memory: Option<u64>,
    pub keep_free: Option<u64>,
    /// The command's name, which chooses an agent's profile.
    pub program: Option<OsString>,
}

impl Spec {
    pub(crate) fn load(selection: &Selection, config: &Config) -> Result<Self> {
        Self::load_for_all(selection, std::slice::from_ref(config))
    }

    /// The spec of a jail in the repositories that `configs` are of. The policies and the grants of
    /// each hold for all of it. Each one's refs are left to the spec's `span`.
    pub(crate) fn load_for_all(selection: &Selection, configs: &[Config]) -> Result<Self> {
        let mut spec = Self::with_policy(load_policy(selection, configs)?);
        if let Some(first) = configs.first() {
            spec.default_branch = first.workspace.default_branch.clone();
            spec.checkpoints = Some(first.retention);
        }
        if let [only] = configs {
            spec.allowed_refs = only.allowed_refs.clone();
            unhide_workspace_shares(&mut spec.policy, only);
        }
        Ok(spec)
    }
}

impl Policy {
    /// A policy that only knows which names of variables `guarded` takes for secrets.
    pub(crate) fn of_secret_names() -> Result<Self> {
        let mut loader = PolicyLoader::default();
        loader.include("guarded".as_ref(), None, RequestedBy::Nobody)?;
        Ok(Self {
            unset: loader.merged.policy.unset,
            ..Self::default()
        })
    }
}

fn load_policy(selection: &Selection, configs: &[Config]) -> Result<Policy> {
    let loader = read_policies(selection, configs)?;
    let mut merged = loader.merged;
    drop_overly_wide_defaults(&mut merged);
    confine_tools_protection(&mut merged.policy);

    add_options(&mut merged.policy, selection)?;
    drop_needless_exceptions(&mut merged.policy);
    follow_settings(&mut merged)?;

    implied::protect(&mut merged, loader.users_files)?;
    Ok(merged.policy)
}

fn read_policies(selection: &Selection, configs: &[Config]) -> Result<PolicyLoader> {
    let mut loader = PolicyLoader::default();
    for name in configs
        .iter()
        .flat_map(|config| &config.repository_policies)
    {
        loader.include(name.as_ref(), None, RequestedBy::Repository)?;
    }
    for name in &selection.policies {
        loader.include(name, None, RequestedBy::User)?;
    }
    for grants in configs.iter().flat_map(|config| &config.user_grants) {
        loader.add_user_grants(grants)?;
    }
    if loader.is_strict {
        return Ok(loader);
    }

    let program = selection.program.as_deref();
    let profile = program.and_then(agents::profile_of);
    loader.add_defaults(profile.map(|profile| profile.name))?;
    if let Some(agent) = program.and_then(agents::adapter_of) {
        grant_configured_paths(&mut loader.merged.policy, agent);
    }
    Ok(loader)
}

/// Grants what the user's own settings for `agent` add to its profile.
fn grant_configured_paths(policy: &mut Policy, agent: &dyn Adapter) {
    for path in agent.configured_paths() {
        // Nobody can write a path that cannot be resolved, so it needs no grant.
        let Ok(path) = resolve(&path) else {
            continue;
        };
        let origin = Origin::Default(agent.name().into());
        policy
            .write
            .push(Grant::new(&path, Shape::of(&path), origin));
    }
}

/// Drops each default grant that holds the home directory or a shared one. A cache variable that
/// points at the home directory, or at /tmp, is no request to open all of it.
fn drop_overly_wide_defaults(merged: &mut MergedPolicy) {
    let home = env::directory("HOME").map(|home| merged.resolver.resolve(&home).unwrap_or(home));
    let holds_home = |dir: &Grant| {
        home.as_ref()
            .is_some_and(|home| home.starts_with(dir.path()))
    };
    let shared = &mut merged.policy.shared;
    shared.retain(|dir| !dir.origin.is_tools() || !holds_home(dir));

    // A store of versions that the user keeps in a cache is as open as that cache.
    let temporary = shared.iter().filter(|dir| !dir.origin.is_tools());
    let wide_dirs: Vec<_> = temporary.map(Grant::path).chain(home.as_deref()).collect();

    merged.policy.write.retain(|grant| {
        grant.origin.was_asked_for() || !wide_dirs.iter().any(|dir| dir.starts_with(grant.path()))
    });
}

/// The `tools` policy protects paths only from its own grants. An active virtual environment that
/// lies elsewhere, such as in the worktree, stays as writable as it would be without that policy.
fn confine_tools_protection(policy: &mut Policy) {
    policy.protect.retain_mut(|entry| {
        if !entry.origin.is_tools() {
            return true;
        }
        entry.origin = Origin::Implied(entry.origin.to_string());

        let mut tools_grants = policy.write.iter().filter(|grant| grant.origin.is_tools());
        tools_grants.any(|grant| grant.holds(entry.path()))
    });
}

/// Adds `--allow` and its kin, and the budgets.
fn add_options(policy: &mut Policy, selection: &Selection) -> Result<()> {
    policy
        .limits
        .add_budgets(selection.max_memory, selection.keep_free);
    for path in &selection.allow {
        policy.write.push(write_grant(path)?);
    }

    for path in &selection.allow_read {
        let grant = grant_for_option("--allow-read", path)?;
        if let Some(readable) = &mut policy.read {
            readable.push(grant.clone());
        }
        policy.allow_read.push(grant);
    }

    if let Some(passed_on) = &mut policy.env {
        passed_on.extend_from_slice(&selection.allow_env);
    }
    policy.allow_env.extend_from_slice(&selection.allow_env);

    if !selection.allow_host.is_empty() {
        let hosts = policy.hosts.get_or_insert_default();
        hosts.extend_from_slice(&selection.allow_host);
    }
    Ok(())
}

/// An exception to a limit that is not in force means nothing.
fn drop_needless_exceptions(policy: &mut Policy) {
    if policy.unset.is_empty() {
        policy.allow_env.clear();
    }
    if policy.hosts.is_none() {
        policy.agent_hosts.clear();
    }
}

/// Adds the exceptions that the user's own settings for an agent call for.
fn follow_settings(merged: &mut MergedPolicy) -> Result<()> {
    let policy = &mut merged.policy;
    for table in &merged.followed {
        if !policy.unset.is_empty() {
            policy.allow_env.extend(table.variables()?);
        }
        if policy.hosts.is_some() {
            policy.agent_hosts.extend(table.hosts()?);
        }
    }
    Ok(())
}

/// The user has chosen to give these files to every workspace, so they stay readable.
fn unhide_workspace_shares(policy: &mut Policy, config: &Config) {
    if !policy.hide.is_empty() {
        policy.workspace_shares = config.workspace.shared_paths();
    }
}

/// Reads one policy from memory, for the fuzzer.
#[cfg(any(test, fuzzing))]
pub fn from_text(file: &TomlFile) -> Result<Policy> {
    let source = PolicySource::users(file, Some("/nonexistent".into()));
    let mut merged = MergedPolicy::default();
    merged.add(file.parse()?, &source)?;
    Ok(merged.policy)
}
