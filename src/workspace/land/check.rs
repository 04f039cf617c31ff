//! `--check`: a command that runs jailed, in a worktree of its own that holds the merged commit.

use std::fs;
use std::path::{Path, PathBuf};

use gix::ObjectId;

use super::refusal::Refusal;
use crate::core::base::files::entries;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::spec::Spec;
use crate::workspace::git::{WrittenWorktree, git, output};
use crate::workspace::share;
use crate::workspace::workspaces::Workspaces;

impl Workspaces {
    pub(super) fn check(
        &self,
        name: &str,
        commit: ObjectId,
        command: &str,
        spec: &Spec,
    ) -> Result<(), Refusal> {
        // Nothing in it is anyone's work.
        let mut spec = spec.clone();
        spec.checkpoints = None;
        let root = self.checks_dir().join(format!("{name}-check"));
        let outcome = self
            .add_for_check(&root, commit)
            .map_err(Refusal::from)
            .and_then(|()| {
                self.run_check(&root, command, &spec)
                    .map_err(|error| Refusal::No {
                        why: error.remedy("mend that on its branch, and land it again"),
                        conflicts: Vec::new(),
                    })
            });
        self.clear_checks()?;
        outcome
    }

    fn add_for_check(&self, root: &Path, commit: ObjectId) -> Result<()> {
        let _turn = self.turn_to_add()?;
        // After a kill, this directory is what tells of git's half-made entry.
        fs::create_dir_all(root).context(|| format!("cannot make {}", show(root)))?;
        let mut git = git(&self.repo)?;
        output(
            git.args(["worktree", "add", "--quiet", "--no-checkout", "--detach"])
                .arg(root)
                .arg(commit.to_string()),
        )
        .map(drop)
    }

    /// The files are the worker's, and a filter may run one of them, so even checking them out is jailed.
    fn run_check(&self, root: &Path, command: &str, spec: &Spec) -> Result<()> {
        let worktree = WrittenWorktree { root, spec };
        let checkout = self
            .checkout_at(root)
            .ok_or_else(|| Error::repository("git made no worktree for the check"))?;
        let check_out = worktree.run(&[
            "git",
            "read-tree",
            "-u",
            "--reset",
            "--no-recurse-submodules",
            "HEAD",
        ]);
        check_out.map_err(|error| error.at("the merged tree cannot be checked out"))?;
        self.share(&checkout, &share::entries(&self.settings)?)?;
        self.run_set_up(&checkout, spec)?;
        worktree
            .run(&["sh", "-c", command])
            .map_err(|error| error.at(format!("the check `{command}` failed on the merged tree")))
    }

    /// Removes every check's worktree, a killed one's too. The caller holds the landing lock.
    pub(super) fn clear_checks(&self) -> Result<()> {
        let dir = self.checks_dir();
        let mut roots: Vec<PathBuf> = entries(&dir)?.iter().map(fs::DirEntry::path).collect();
        roots.extend(
            self.roots()?
                .into_iter()
                .filter(|root| root.parent() == Some(&dir)),
        );
        roots.iter().try_for_each(|root| self.discard(root))?;
        fs::remove_dir(dir).ignore("removing the directory of checks, which need not be there");
        Ok(())
    }
}
