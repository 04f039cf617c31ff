//! `--check`: a command that runs jailed, in a worktree of its own that holds the merged commit.
//!
//! The caller holds the landing lock, so no other check is running.

use std::cell::RefCell;
use std::fs::{self, DirEntry, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use gix::ObjectId;

use super::not_landed::{LandingCode, NotLanded};
use crate::core::base::files::{IfPresent, entries};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::{Checkout, name_of};
use crate::core::store::lines::LineReader;
use crate::core::terms::RunId;
use crate::guards::OLDER_COPY;
use crate::report::{Event, EventKind, RunKind, Violation};
use crate::spec::{OlderCopies, Spec};
use crate::status::Commits;
use crate::wording::warn;
use crate::workspace::discard::discard;
use crate::workspace::furnish::{Occasion, copy_keys, furnish};
use crate::workspace::git::{CHECK_OUT, WrittenWorktree, git, output};
use crate::workspace::locks;
use crate::workspace::position::Position;
use crate::workspace::running_check::{Announced, RunningCheck};
use crate::workspace::scratch::ScratchDir;
use crate::workspace::set_up::{run_set_up, run_teardown};
use crate::workspace::workspaces::Workspaces;
use crate::workspace::worktrees::{linked_roots, valid_checkout};

const MAX_EVENT: u64 = 1 << 20;
const MEND: &str = "mend that on its branch, and land it again; if the check itself is wrong, \
                    give another with --check, or as `check` in .wtjail.toml";
const STOPPED: &str = "`wtjail stop` ended its check";

/// A shell command that must succeed on the merged tree, and the spec of its jail.
pub struct LandingCheck<'a> {
    command: &'a str,
    spec: Spec,
    /// The id of the command's latest run.
    run: RefCell<Option<RunId>>,
}

/// One check, from the making of its copy until its command has ended.
struct CheckCopy<'a> {
    workspaces: &'a Workspaces,
    root: PathBuf,
    spec: Spec,
    landed: &'a Path,
    announced: Announced,
}

impl<'a> LandingCheck<'a> {
    pub fn new(command: &'a str, spec: Spec) -> Self {
        Self {
            command,
            spec,
            run: RefCell::default(),
        }
    }

    /// The id of its run in the log, once the command has been started.
    pub fn run_id(&self) -> Option<RunId> {
        self.run.borrow().clone()
    }

    /// Runs the check on `commit`, which came of merging the worktree `landed`. Its copy is left
    /// for `clear_checks`.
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

        let root = workspaces.checks_dir().join(unused_name(landed)?);
        let running = RunningCheck {
            landed: landed.root.as_path().into(),
            copy: root.as_path().into(),
        };
        let copy = CheckCopy {
            workspaces,
            announced: running.announce(&workspaces.repo)?,
            root,
            spec,
            landed: &landed.root,
        };
        add_worktree(workspaces, &copy.root, commit)?;

        let scratch = ScratchDir::new("check")?;
        let events = scratch.path().join("events");
        let outcome = copy
            .set_up()
            .and_then(|()| self.run_command(&copy, &events));

        // A check that was refused such a file may have skipped its tests, and passed.
        let why = match (older_copy_read(&events)?, outcome) {
            _ if copy.is_stopped() => Error::program(STOPPED).remedy("land it again"),
            (Some(refused), _) => {
                let message = format!("the check tried to read {}", refused.path);
                Error::repository(message).remedy(refused.hint)
            }
            (None, Err(error)) => error.remedy(MEND),
            (None, Ok(())) => return Ok(()),
        };
        Err(LandingCode::CheckFailed.with(why))
    }

    /// The check's violations are written to the file `events`.
    fn run_command(&self, copy: &CheckCopy<'_>, events: &Path) -> Result<()> {
        let run = RunId::random();
        self.run.replace(Some(run.clone()));
        let options = [
            "--events".as_ref(),
            events.as_ref(),
            "--run-id".as_ref(),
            run.as_str().as_ref(),
        ];

        let command = self.command;
        copy.worktree(RunKind::Check)
            .run_with(&options, &["sh", "-c", command])
            .map_err(|error| error.at(format!("the check `{command}` failed on the merged tree")))
    }
}

impl CheckCopy<'_> {
    fn set_up(&self) -> Result<()> {
        let workspaces = self.workspaces;
        let Some(checkout) = valid_checkout(&workspaces.repo, &self.root) else {
            return Err(Error::repository("git made no worktree for the check"));
        };

        // Git gives a new worktree the main checkout's sparse patterns.
        if let Some(admin) = checkout.admin() {
            let removed = fs::remove_file(admin.join("info/sparse-checkout")).if_present();
            removed.context(|| "cannot give the check all files")?;
        }
        copy_keys(&checkout)?;

        // The files are the worker's and a filter may run one, so even the checkout is jailed.
        let check_out = [&["git"][..], &CHECK_OUT].concat();
        self.worktree(RunKind::Setup)
            .run(&check_out)
            .map_err(|error| error.at("the merged tree cannot be checked out"))?;

        furnish(
            workspaces,
            &checkout,
            &self.spec,
            Occasion::CheckOf(self.landed),
        )?;
        self.go_on()?;
        run_set_up(workspaces, &checkout, &self.spec)?;
        self.go_on()
    }

    fn worktree(&self, kind: RunKind) -> WrittenWorktree<'_> {
        WrittenWorktree {
            root: &self.root,
            spec: &self.spec,
            kind,
        }
    }

    fn is_stopped(&self) -> bool {
        self.announced.is_stopped(self.landed)
    }

    fn go_on(&self) -> Result<()> {
        if self.is_stopped() {
            return Err(Error::program(STOPPED));
        }
        Ok(())
    }
}

/// The name of the copy. What `pre_remove` deletes goes by it, so no other worktree may have it.
fn unused_name(landed: &Checkout) -> Result<String> {
    let roots = linked_roots(&landed.repo)?;
    let mut name = format!("{}-check", show(landed.name()));
    while roots.iter().any(|root| name_of(root) == name.as_str()) {
        name += "-2";
    }
    Ok(name)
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
/// `teardown` is the spec for `pre_remove`. A copy holds no work, so it goes even if that fails.
pub(super) fn clear_checks(workspaces: &Workspaces, teardown: Option<&Spec>) -> Result<()> {
    let repo = &workspaces.repo;
    let dir = workspaces.checks_dir();

    let mut roots: Vec<_> = entries(&dir)?.iter().map(DirEntry::path).collect();
    for registered in linked_roots(repo)? {
        if registered.parent() == Some(&dir) {
            roots.push(registered);
        }
    }

    roots.sort();
    roots.dedup();
    // The links beside a copy are among these, and its commands may need them.
    for root in &roots {
        if let Some(spec) = teardown
            && let Some(Some(admin)) = valid_checkout(repo, root).as_ref().map(Checkout::admin)
            && admin.join("index").exists()
            && let Err(error) = run_teardown(workspaces, root, spec)
        {
            warn(format!("in the check's copy, {}", error.message));
        }
    }
    for root in roots {
        discard(repo, &root, workspaces.notes)?;
    }
    fs::remove_dir(dir).ignore("removing the directory of checks, which need not be there");
    Ok(())
}
