//! The path gate: an isolated agent's edits stay in its worktree.

use std::path::{Component, Path, PathBuf};

use super::event::Event;
use super::surroundings::Surroundings;
use crate::broker::protocol::Description;
use crate::broker::{Jail, client};
use crate::model::env::with_home;
use crate::model::files::resolve;
use crate::model::text::{for_terminal, show};
use crate::model::{Context, Error, Result, Violation};
use crate::policy::config::Config;
use crate::policy::{Plan, Policy};
use crate::repo::Checkout;

/// Why the edit is denied, if it is.
pub fn judge(
    event: &Event,
    checkout: &Checkout,
    jail: Option<&Description>,
    config: &Config,
) -> Result<Option<String>> {
    let mut places = Vec::new();
    for written in ["file_path", "notebook_path"].into_iter().filter_map(|key| event.input.get(key)?.as_str()) {
        // Claude Code trims a path and works out `..` from its text, where the kernel would follow symlinks first.
        let [as_given, trimmed] = [written, written.trim()].map(|path| event.cwd.join(with_home(path.as_ref())));
        for path in [without_dots(&trimmed), as_given] {
            places.push(resolve(&path).context(|| format!("cannot resolve {}", show(&path)))?);
        }
    }
    places.dedup();
    if places.is_empty() {
        return Err(Error::data(format!("the {} call names no file", event.tool)));
    }
    if places.iter().all(|path| is_plainly_inside(checkout, path)) {
        return Ok(None);
    }
    let Surroundings { policy, terms, tmpdir } = Surroundings::of(jail, config, false)?;
    let jail = Jail::consult(checkout, policy, terms, tmpdir)?;
    let Some(violation) = places.iter().find_map(|path| jail.check(path, "open", "claude")) else { return Ok(None) };
    let reason = explain(&violation);
    // The denial stands whether or not it gets into the report.
    let _ = client::record(violation);
    Ok(Some(reason))
}

/// Nearly every edit is in the worktree. That needs no policy, and of the other worktrees only those on the way.
fn is_plainly_inside(checkout: &Checkout, path: &Path) -> bool {
    let on_the_way = path.ancestors().take_while(|dir| *dir != checkout.root);
    let siblings: Vec<_> = on_the_way.filter(|dir| checkout.repo.has_worktree_at(dir)).map(Path::to_owned).collect();
    Plan::new(checkout.clone(), &siblings, &Policy::default(), None).is_ok_and(|plan| plan.is_writable(path))
}

/// A violation, for the agent that caused it.
pub fn explain(violation: &Violation) -> String {
    let [what, hint] = violation.lines();
    for_terminal(&format!("{what}. Your worktree is {}. Hint: {hint}", violation.worktree_root)).into_owned()
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}
