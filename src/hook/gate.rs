//! The path gate: an isolated agent's edits stay in its worktree.

use std::path::{Path, PathBuf};

use super::confinement::spec_for;
use crate::broker::protocol::JailInfo;
use crate::broker::{Jail, client};
use crate::model::files::resolve;
use crate::model::text::{for_terminal, show};
use crate::model::{Context, Error, Ignore, Result, Violation};
use crate::policy::config::Config;
use crate::policy::{Plan, Policy};
use crate::repo::Checkout;

/// Why an edit of the file that `paths` may mean is denied, if it is.
pub fn judge(
    agent: &str,
    paths: &[PathBuf],
    checkout: &Checkout,
    jail: Option<&JailInfo>,
    config: &Config,
) -> Result<Option<String>> {
    let resolved = |path: &PathBuf| resolve(path).context(|| format!("cannot resolve {}", show(path)));
    let mut places = paths.iter().map(resolved).collect::<Result<Vec<_>>>()?;
    places.dedup();
    if places.is_empty() {
        return Err(Error::data("the edit names no file"));
    }
    if places.iter().all(|path| is_plainly_inside(checkout, path)) {
        return Ok(None);
    }
    let (running, jail) = (jail, Jail::consult(checkout, spec_for(jail, config)?, jail.and_then(JailInfo::tmpdir))?);
    running.inspect(|running| jail.steer_through(running.root.as_path()));
    let Some(violation) = places.iter().find_map(|path| jail.check(path, "open", agent)) else {
        return Ok(None);
    };
    let reason = explain(&violation);
    // The denial stands whether or not it gets into the report.
    client::record(violation).ignore("recording the denial");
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
