//! From a spec to the core's plan, with a look at which other worktrees there are.

use std::fs;
use std::path::{Path, PathBuf};

use crate::core::base::Result;
use crate::core::git::{GitRules, JoinedRepos};
use crate::core::plan::{Family, Plan, PlanInput};
use crate::core::repo::Checkout;
use crate::discover::jj;
use crate::spec::Spec;

pub fn plan_for(git: &JoinedRepos, spec: &Spec, tmpdir: Option<&Path>) -> Result<Plan> {
    let policy = &spec.policy;
    let first = family(&git.first, spec)?;
    let further = git.further.iter().map(|git| family(git, spec));
    let input = PlanInput {
        write: &policy.write,
        protect: &policy.protect,
        shared: &policy.shared,
        tmpdir,
        further: &further.collect::<Result<Vec<_>>>()?,
        folder: spec.span.folder_of(&first.checkout.root),
    };

    let mut plan = Plan::new(&first, &input)?;
    plan.grant_subdirectories(subdirectories);
    Ok(plan)
}

/// A worktree with the repository's others, without those that its jails made for themselves where
/// they can write.
fn family(git: &GitRules, spec: &Spec) -> Result<Family> {
    let checkout = git.checkout();
    let folder = spec.span.folder_of(&checkout.root);
    let repo = &checkout.repo;
    let mut roots = Vec::new();

    for other in repo.worktrees()? {
        let is_in_reach = other.root.starts_with(&checkout.root)
            || folder.is_some_and(|folder| other.root.starts_with(folder))
            || spec.policy.shared.iter().any(|dir| dir.holds(&other.root));
        if other.root != checkout.root && !(is_in_reach && git.owns_admin(&other.admin)) {
            roots.push(other.root);
        }
    }
    if let Some(jj_repo) = &repo.jj {
        for root in jj::workspace_roots(jj_repo)? {
            if root != checkout.root && root != repo.main_checkout() {
                roots.push(root);
            }
        }
    }
    Ok(Family {
        checkout: checkout.clone(),
        siblings: roots,
    })
}

/// What cannot be listed stays served by the broker, which is slower and allows no more.
fn subdirectories(dir: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(dir) else {
        return Vec::new();
    };
    let directories = entries
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    directories.map(|entry| entry.path()).collect()
}

/// Whether the resolved `path` is writable under any policy, by being in the worktree.
///
/// Nearly every edit is. This needs no policy, and of the other worktrees only those on the way to
/// `path`.
pub fn is_plainly_inside(checkout: &Checkout, path: &Path) -> bool {
    let on_the_way = path.ancestors().take_while(|dir| *dir != checkout.root);
    let siblings: Vec<_> = on_the_way
        .filter(|dir| checkout.repo.has_worktree_at(dir))
        .map(Path::to_owned)
        .collect();

    let family = Family {
        checkout: checkout.clone(),
        siblings,
    };
    Plan::new(&family, &PlanInput::default()).is_ok_and(|plan| plan.is_writable(path))
}
