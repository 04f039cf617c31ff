//! `--check`: a command that runs jailed, in a worktree of its own that holds the merged commit.
//!
//! The caller holds the landing lock, so no other check is running.

use std::fs::{self, DirEntry, File};
use std::io::BufReader;
use std::path::Path;

use gix::ObjectId;

use super::not_landed::NotLanded;
use crate::core::base::files::{IfPresent, entries};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::Checkout;
use crate::core::store::lines::LineReader;
use crate::guards::OLDER_COPY;
use crate::report::{Event, EventKind, Violation};
use crate::spec::{OlderCopies, Spec};
use crate::status::Commits;
use crate::workspace::discard::discard;
use crate::workspace::git::{CHECK_OUT, WrittenWorktree, git, output};
use crate::workspace::locks;
use crate::workspace::position::Position;
use crate::workspace::scratch::ScratchDir;
use crate::workspace::set_up::run_set_up;
use crate::workspace::share::{share, shared_paths};
use crate::workspace::workspaces::Workspaces;
use crate::workspace::worktrees::{linked_roots, valid_checkout};

const MAX_EVENT: u64 = 1 << 20;

/// A shell command that must succeed on the merged tree, and the spec of its jail.
pub struct LandingCheck<'a> {
    pub command: &'a str,
    pub spec: Spec,
}

impl LandingCheck<'_> {
    /// Runs the check on `commit`, which came of merging the worktree `landed`.
    pub(super) fn run(
        &self,
        workspaces: &Workspaces,
        landed: &Checkout,
        position: &Position,
        commit: ObjectId,
    ) -> Result<(), NotLanded> {
        // Nothing in this worktree is anyone's work, so nothing is saved for `undo`.
        let mut spec = self.spec.clone();
        spec.checkpoints = None;
        spec.policy.older_copies = older_copies(landed, position, commit)?;

        let name = show(landed.name());
        let root = workspaces.checks_dir().join(format!("{name}-check"));
        let outcome = self.run_at(workspaces, &root, commit, &spec);
        clear_checks(workspaces)?;
        outcome
    }

    fn run_at(
        &self,
        workspaces: &Workspaces,
        root: &Path,
        commit: ObjectId,
        spec: &Spec,
    ) -> Result<(), NotLanded> {
        add_worktree(workspaces, root, commit)?;
        let scratch = ScratchDir::new("check")?;
        let events = scratch.path().join("events");
        let outcome = self.set_up_and_run(workspaces, root, spec, &events);

        // A check that was refused such a file may have skipped its tests, and passed.
        let why = match (older_copy_read(&events)?, outcome) {
            (Some(refused), _) => {
                let message = format!("the check tried to read {}", refused.path);
                Error::repository(message).remedy(refused.hint)
            }
            (None, Err(error)) => error.remedy("mend that on its branch, and land it again"),
            (None, Ok(())) => return Ok(()),
        };
        let conflicts = Vec::new();
        Err(NotLanded::Refused { why, conflicts })
    }

    /// The check's violations are written to the file `events`.
    fn set_up_and_run(
        &self,
        workspaces: &Workspaces,
        root: &Path,
        spec: &Spec,
        events: &Path,
    ) -> Result<()> {
        let repo = &workspaces.repo;
        let Some(checkout) = valid_checkout(repo, root) else {
            return Err(Error::repository("git made no worktree for the check"));
        };

        // Git gives a new worktree the main checkout's sparse patterns.
        if let Some(admin) = checkout.admin() {
            let removed = fs::remove_file(admin.join("info/sparse-checkout")).if_present();
            removed.context(|| "cannot give the check all files")?;
        }
        let worktree = WrittenWorktree { root, spec };

        // The files are the worker's and a filter may run one, so even the checkout is jailed.
        let check_out = [&["git"][..], &CHECK_OUT].concat();
        worktree
            .run(&check_out)
            .map_err(|error| error.at("the merged tree cannot be checked out"))?;

        let shared = shared_paths(&workspaces.settings)?;
        share(repo, &checkout, &shared, workspaces.notes)?;
        run_set_up(workspaces, &checkout, spec)?;

        let command = self.command;
        worktree
            .run_with(
                &["--events".as_ref(), events.as_ref()],
                &["sh", "-c", command],
            )
            .map_err(|error| error.at(format!("the check `{command}` failed on the merged tree")))
    }
}

/// The files that the other checkouts may have in another version than `merged` has.
fn older_copies(
    landed: &Checkout,
    position: &Position,
    merged: ObjectId,
) -> Result<Vec<OlderCopies>> {
    let repo = &landed.repo;
    let commits = Commits(repo.open()?);
    let mut all = linked_roots(repo)?;
    all.push(repo.main_checkout().to_owned());

    let mut lists = Vec::new();
    for (roots, commit) in [
        (all, position.target_tip),
        (vec![landed.root.clone()], position.tip),
    ] {
        let differences = commits.differences(Some(commit), Some(merged))?;
        lists.push(OlderCopies {
            checkouts: roots.iter().map(|root| root.as_path().into()).collect(),
            paths: differences.into_keys().collect(),
        });
    }
    Ok(lists)
}

/// The first read of an older copy among the violations in the file `events`.
fn older_copy_read(events: &Path) -> Result<Option<Violation>> {
    let failed = || "cannot read the check's violations";
    let Some(file) = File::open(events).if_present().context(failed)? else {
        return Ok(None);
    };

    let mut lines = LineReader::new(BufReader::new(file), MAX_EVENT);
    while let Some(line) = lines.next_line().context(failed)? {
        let event: Event = line.parse().context(failed)?;
        if let EventKind::Refused(violation) = event.kind
            && violation.hint.starts_with(OLDER_COPY)
        {
            return Ok(Some(violation));
        }
    }
    Ok(None)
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
