//! `--check`: a command that runs jailed, in a worktree of its own that holds the merged commit.
//!
//! The caller holds the landing lock, so no other check is running.

use std::fs::{self, DirEntry};
use std::path::Path;

use gix::ObjectId;

use super::not_landed::NotLanded;
use crate::core::base::files::entries;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::spec::Spec;
use crate::workspace::discard::discard;
use crate::workspace::git::{CHECK_OUT, WrittenWorktree, git, output};
use crate::workspace::locks;
use crate::workspace::set_up::run_set_up;
use crate::workspace::share::{share, shared_paths};
use crate::workspace::workspaces::Workspaces;
use crate::workspace::worktrees::{linked_roots, valid_checkout};

/// A shell command that must succeed on the merged tree, and the spec of its jail.
pub struct LandingCheck<'a> {
    pub command: &'a str,
    pub spec: Spec,
}

impl LandingCheck<'_> {
    /// Runs the check on `commit`. `name` is the name of the worktree that is being landed.
    pub(super) fn run(
        &self,
        workspaces: &Workspaces,
        name: &str,
        commit: ObjectId,
    ) -> Result<(), NotLanded> {
        let root = workspaces.checks_dir().join(format!("{name}-check"));
        let outcome = self.run_at(workspaces, &root, commit);
        clear_checks(workspaces)?;
        outcome
    }

    fn run_at(
        &self,
        workspaces: &Workspaces,
        root: &Path,
        commit: ObjectId,
    ) -> Result<(), NotLanded> {
        add_worktree(workspaces, root, commit)?;
        self.set_up_and_run(workspaces, root)
            .map_err(|error| NotLanded::Refused {
                why: error.remedy("mend that on its branch, and land it again"),
                conflicts: Vec::new(),
            })
    }

    fn set_up_and_run(&self, workspaces: &Workspaces, root: &Path) -> Result<()> {
        let repo = &workspaces.repo;
        let Some(checkout) = valid_checkout(repo, root) else {
            return Err(Error::repository("git made no worktree for the check"));
        };

        // Nothing in this worktree is anyone's work, so nothing is saved for `undo`.
        let mut spec = self.spec.clone();
        spec.checkpoints = None;
        let worktree = WrittenWorktree { root, spec: &spec };

        // The files are the worker's and a filter may run one, so even the checkout is jailed.
        let check_out = [&["git"][..], &CHECK_OUT].concat();
        worktree
            .run(&check_out)
            .map_err(|error| error.at("the merged tree cannot be checked out"))?;

        let shared = shared_paths(&workspaces.settings)?;
        share(repo, &checkout, &shared, workspaces.notes)?;
        run_set_up(workspaces, &checkout, &spec)?;

        let command = self.command;
        worktree
            .run(&["sh", "-c", command])
            .map_err(|error| error.at(format!("the check `{command}` failed on the merged tree")))
    }
}

/// Adds a worktree at `commit`, on no branch and without its files.
fn add_worktree(workspaces: &Workspaces, root: &Path, commit: ObjectId) -> Result<()> {
    let _exclusive = locks::adding(&workspaces.dir, workspaces.notes)?;
    // After a kill, this directory leads `clear_checks` to git's half-made admin dir.
    fs::create_dir_all(root).context(|| format!("cannot make {}", show(root)))?;

    let mut add = git(&workspaces.repo)?;
    add.args(["worktree", "add", "--quiet", "--no-checkout", "--detach"]);
    add.arg(root).arg(commit.to_string());
    output(&mut add)?;
    Ok(())
}

/// Removes the worktree of every check, including those that a killed landing left.
pub(super) fn clear_checks(workspaces: &Workspaces) -> Result<()> {
    let repo = &workspaces.repo;
    let dir = workspaces.checks_dir();

    let mut roots: Vec<_> = entries(&dir)?.iter().map(DirEntry::path).collect();
    for registered in linked_roots(repo)? {
        if registered.parent() == Some(&dir) {
            roots.push(registered);
        }
    }

    for root in roots {
        discard(repo, &root, workspaces.notes)?;
    }
    fs::remove_dir(dir).ignore("removing the directory of checks, which need not be there");
    Ok(())
}
