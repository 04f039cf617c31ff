//! The path gate: an isolated agent's edits stay in its worktree, and its own tools read no secret.

use std::path::PathBuf;

use super::confinement::spec_for;
use crate::assembly::Assembly;
use crate::channel::client;
use crate::channel::protocol::JailInfo;
use crate::core::base::files::resolve;
use crate::core::base::text::{for_terminal, show};
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::Checkout;
use crate::policy::config::Config;
use crate::report::Violation;
use crate::spec::Spec;

/// Why an edit of the file that `paths` may mean is denied, if it is.
pub fn judge(
    agent: &str,
    paths: &[PathBuf],
    checkout: &Checkout,
    jail: Option<&JailInfo>,
    config: &Config,
) -> Result<Option<String>> {
    let places = resolved(paths)?;
    if places.is_empty() {
        return Err(Error::data("the edit names no file"));
    }
    // An edit shows what it replaces, so a secret is closed to it too.
    let hides = jail.is_some_and(|jail| !jail.spec.policy.hide.is_empty());
    if !hides
        && places
            .iter()
            .all(|path| crate::assembly::is_plainly_inside(checkout, path))
    {
        return Ok(None);
    }
    let jail = consult(checkout, jail, spec_for(jail, config)?)?;
    Ok(places
        .iter()
        .find_map(|path| {
            jail.check(path, "open", agent)
                .or_else(|| jail.check_read(path, agent))
        })
        .map(deny))
}

/// The same for a tool that reads.
pub fn judge_read(
    agent: &str,
    paths: &[PathBuf],
    checkout: &Checkout,
    jail: Option<&JailInfo>,
    config: &Config,
) -> Result<Option<String>> {
    let spec = spec_for(jail, config)?;
    if spec.policy.hide.is_empty() {
        return Ok(None);
    }
    let (places, jail) = (resolved(paths)?, consult(checkout, jail, spec)?);
    Ok(places
        .iter()
        .find_map(|path| jail.check_read(path, agent))
        .map(deny))
}

fn resolved(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let resolved =
        |path: &PathBuf| resolve(path).context(|| format!("cannot resolve {}", show(path)));
    let mut places = paths.iter().map(resolved).collect::<Result<Vec<_>>>()?;
    places.dedup();
    Ok(places)
}

fn consult(checkout: &Checkout, running: Option<&JailInfo>, spec: Spec) -> Result<Assembly> {
    let jail = Assembly::consult(checkout, spec, running.and_then(JailInfo::tmpdir))?;
    running.inspect(|running| jail.steer_through(running.root.as_path()));
    Ok(jail)
}

fn deny(violation: Violation) -> String {
    let reason = explain(&violation);
    // The denial stands whether or not it gets into the report.
    client::record(violation).ignore("recording the denial");
    reason
}

/// A violation, for the agent that caused it.
pub fn explain(violation: &Violation) -> String {
    let [what, hint] = violation.lines();
    for_terminal(&format!(
        "{what}. Your worktree is {}. Hint: {hint}",
        violation.worktree_root
    ))
    .into_owned()
}
