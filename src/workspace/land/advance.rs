//! Moving a branch forward, together with the index and the files of the checkout that is on it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gix::bstr::ByteSlice;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use serde::{Deserialize, Serialize};

use super::files::{self, Differences, Placement, Survey};
use super::records::{Id, Record, staging_dir};
use super::refusal::{Refusal, some_of};
use crate::core::base::bytes::Bytes;
use crate::core::base::files::{IfPresent, remove_tree, unique_name};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::ledger::runs::Journals;
use crate::core::repo::Repo;
use crate::core::repo::refs::RefTarget;
use crate::core::store::StateDir;
use crate::core::sys::process::pass_descriptor;
use crate::status::Commits;
use crate::wording::warn;
use crate::workspace::branch::short_name;
use crate::workspace::git::{Filters, OverFiles, Session, git, output_within, with_input};
use crate::workspace::interrupted::remove_if_stale;
use crate::workspace::wait;
use crate::workspace::wait::{LONG_STEP, SHORT_STEP};
use crate::workspace::workspaces::Workspaces;

/// For a git of the operator's to let go of the index.
const PATIENCE: Duration = Duration::from_secs(5);
const UNFINISHED_OPERATIONS: [&str; 5] = [
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
];

#[derive(Deserialize, Serialize)]
pub(super) struct Advance {
    branch: Bytes,
    old: Id,
    new: Id,
    /// The checkout that is on the branch, if one is.
    holder: Option<Holder>,
    placements: Vec<Placement>,
}

#[derive(Deserialize, PartialEq, Serialize)]
struct Holder {
    root: Bytes,
    git_dir: Bytes,
}

impl Advance {
    /// Refuses what it can tell now would be refused later. Nothing is changed.
    pub fn prepare(
        workspaces: &Workspaces,
        branch: &Bytes,
        old: Id,
        new: Id,
        commits: &Commits,
    ) -> Result<Self, Refusal> {
        let advance = Self {
            branch: branch.clone(),
            old,
            new,
            holder: holder_of(workspaces, branch)?,
            placements: Vec::new(),
        };
        if let Some(checkout) = advance.updater(&workspaces.repo)? {
            checkout.clear_staging()?;
            checkout.survey(&commits.differences(Some(old.0), Some(new.0))?)?;
        }
        Ok(advance)
    }

    /// `turn` is the landing lock.
    pub fn carry_out(
        mut self,
        workspaces: &Workspaces,
        commits: &Commits,
        reason: &str,
        turn: &File,
    ) -> Result<(), Refusal> {
        let (repo, record) = (&workspaces.repo, Record::of_advance(&workspaces.repo));
        let differences = commits.differences(Some(self.old.0), Some(self.new.0))?;
        self.updater(repo)?
            .iter()
            .try_for_each(|checkout| checkout.stage(&differences))?;
        record.write(&self)?;
        let _uninterrupted = Uninterrupted::begin()?;
        let mut steps = || {
            let lock = self
                .holder
                .as_ref()
                .map(|holder| IndexLock::take(holder, &record))
                .transpose()?;
            if holder_of(workspaces, &self.branch)? != self.holder {
                return Err(Refusal::Overtaken);
            }
            let placements = self
                .updater(repo)?
                .map(|checkout| checkout.get_ready(&differences))
                .transpose()?;
            self.placements = placements.unwrap_or_default();
            record.write(&self)?;
            self.move_branch(repo, reason, turn).map(|()| lock)
        };
        let lock = steps().inspect_err(|_| {
            _ = record
                .forget()
                .ignore("forgetting a landing that did not happen")
        })?;
        let finished = self
            .updater(repo)
            .and_then(|checkout| checkout.iter().try_for_each(Updater::follow));
        finished.map_err(|error| {
            error
                .at("the branch has moved, but its checkout has not")
                .remedy("run this again to finish")
        })?;
        drop(lock);
        Ok(record.forget()?)
    }

    fn move_branch(&self, repo: &Repo, reason: &str, turn: &File) -> Result<(), Refusal> {
        let mut update = git(repo)?;
        update
            .args(["update-ref", "-m", reason])
            .arg(self.branch.as_path())
            .args([self.new, self.old].map(String::from));
        // It outlives a killed wtjail, and the next landing must wait for it.
        pass_descriptor(
            &mut update,
            turn.try_clone()
                .context(|| "cannot hand on the landing lock")?
                .into(),
        );
        let Err(error) = output_within(&mut update, SHORT_STEP, Session::Detached) else {
            return Ok(());
        };
        // A commit of the operator's may hold the branch's lock at this moment.
        let has_moved = || {
            repo.refs
                .id_of(&self.branch)
                .ok()
                .filter(|now| *now != Some(self.old.0))
        };
        match wait::until(Instant::now() + Duration::from_secs(1), has_moved) {
            Some(now) if now == Some(self.new.0) => Ok(()),
            Some(_) => Err(Refusal::Overtaken),
            None => Err(error
                .at(format!("cannot move {}", short_name(&self.branch)))
                .into()),
        }
    }

    /// Finishes one that was killed after the branch had moved, and otherwise clears it away.
    pub fn recover(workspaces: &Workspaces) -> Result<(), Refusal> {
        let (repo, record) = (&workspaces.repo, Record::of_advance(&workspaces.repo));
        let Some(killed): Option<Self> = record.read()? else {
            return Ok(());
        };
        for locked in [
            killed.branch.as_path(),
            "HEAD".as_ref(),
            "reftable/tables.list".as_ref(),
        ] {
            remove_if_stale(&repo.common.join(locked).with_added_extension("lock"));
        }
        let _uninterrupted = Uninterrupted::begin()?;
        let holder = killed
            .holder
            .as_ref()
            .filter(|holder| holder.git_dir.as_path().is_dir());
        let lock = holder
            .map(|holder| IndexLock::take(holder, &record))
            .transpose()?;
        let head = holder
            .map(|holder| repo.refs.head_id(holder.git_dir.as_path()))
            .transpose()?
            .flatten();
        if let Some(checkout) = killed.updater(repo)?.filter(|_| head == Some(killed.new.0))
            && let Err(error) = checkout.make_index().and_then(|()| checkout.follow())
        {
            warn(format!(
                "an earlier landing cannot be finished, so check git status in {}: {}",
                show(checkout.root),
                error.message
            ));
        }
        drop(lock);
        Ok(record.forget()?)
    }

    fn updater<'a>(&'a self, repo: &'a Repo) -> Result<Option<Updater<'a>>> {
        let Some(Holder { root, git_dir }) = &self.holder else {
            return Ok(None);
        };
        let (root, index) = (root.as_path(), git_dir.as_path().join("index"));
        // A filter may be a script in the checkout, and a jail may have written any but the main one.
        let filters = if git_dir.as_path() == repo.common {
            Filters::Run
        } else {
            Filters::Fail
        };
        Ok(Some(Updater {
            advance: self,
            root,
            index,
            filters,
            gits: OverFiles::new(repo, root)?,
            staging: staging_dir(repo),
        }))
    }
}

fn holder_of(workspaces: &Workspaces, branch: &Bytes) -> Result<Option<Holder>, Refusal> {
    let (repo, short) = (&workspaces.repo, short_name(branch));
    let git_dir = match workspaces.git_dirs_on(branch)?.as_slice() {
        [] => return Ok(None),
        [one] => one.clone(),
        _ => {
            return Err(Refusal::no(
                format!("{short} is checked out more than once"),
                "switch all but one to another branch",
            ));
        }
    };
    let linked = repo
        .worktrees()?
        .into_iter()
        .find(|worktree| worktree.admin == git_dir);
    let root = linked.map_or(repo.main_checkout().to_owned(), |worktree| worktree.root);
    if !crate::discover::checkout_at(&root)
        .is_ok_and(|found| found.is_some_and(|found| found.git_dir() == Some(&git_dir)))
    {
        return Err(Refusal::no(
            format!("the checkout that is on {short} is missing or damaged"),
            "see git worktree list",
        ));
    }
    let is_detached = matches!(repo.refs.head(&git_dir)?.target, RefTarget::Id(_));
    if is_detached
        || UNFINISHED_OPERATIONS
            .iter()
            .any(|state| git_dir.join(state).exists())
    {
        let why = format!(
            "a merge, a rebase or the like is under way on {short}, in {}",
            show(&root)
        );
        return Err(Refusal::no(why, "finish or abort that first"));
    }
    if let Some(jail) = Journals::read(&StateDir::of(&repo.common))?
        .running_in(&root)
        .next()
    {
        let why = format!(
            "a jail is running on {short}, in {}, as process {}",
            show(&root),
            jail.pid
        );
        return Err(Refusal::no(why, "wait for it, or end it with wtjail stop"));
    }
    Ok(Some(Holder {
        root: root.as_path().into(),
        git_dir: git_dir.as_path().into(),
    }))
}

/// The steps that bring a checkout along.
struct Updater<'a> {
    advance: &'a Advance,
    root: &'a Path,
    index: PathBuf,
    filters: Filters,
    gits: OverFiles<'a>,
    staging: PathBuf,
}

impl Updater<'_> {
    fn run(&self, index: &Path, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        output_within(
            with_input(self.gits.git(index, self.filters).args(arguments), input)?,
            LONG_STEP,
            Session::Own,
        )
    }

    fn failed(&self) -> String {
        format!("cannot write in {}", show(&self.staging))
    }

    fn clear_staging(&self) -> Result<()> {
        remove_tree(&self.staging)
            .and_then(|()| fs::create_dir_all(&self.staging))
            .context(|| self.failed())
    }

    /// A name for an index that no git of a killed landing can still be writing.
    fn new_index(&self) -> PathBuf {
        self.staging.join(format!("index-{}", unique_name()))
    }

    fn survey(&self, differences: &Differences) -> Result<Vec<Placement>, Refusal> {
        let mut survey = Survey::of(self.root, differences)?;
        let old = String::from(self.advance.old);
        let staged = [
            "diff-index",
            "--cached",
            "--name-only",
            "--no-renames",
            "--ignore-submodules=none",
            "-z",
            &old,
            "--",
        ];
        survey.note_staged(&self.run(&self.index, &staged, b"")?, differences);
        if !survey.to_compare.is_empty() {
            // In an index of their own, no flag and no time can make an edited file pass for clean.
            let index = self.new_index();
            self.run(
                &index,
                &[
                    "-c",
                    "core.ignoreStat=false",
                    "update-index",
                    "-z",
                    "--index-info",
                ],
                &survey.to_compare,
            )?;
            self.run(&index, &["update-index", "-q", "--really-refresh"], b"")?;
            let edited = self.run(&index, &["diff-files", "--name-only", "-z"], b"")?;
            survey.in_the_way.extend(
                edited
                    .split_str("\0")
                    .filter(|path| !path.is_empty())
                    .map(Bytes::from),
            );
        }
        if !survey.missing.is_empty() {
            let listed = self.run(&self.index, &["ls-files", "-t", "-z"], b"")?;
            let left_out: BTreeSet<_> = listed
                .split_str("\0")
                .filter_map(|line| line.strip_prefix(b"S "))
                .map(Bytes::from)
                .collect();
            survey.settle_missing(&left_out);
        }
        if survey.in_the_way.is_empty() {
            return Ok(survey.placements);
        }
        let repo = self.gits.repo;
        if repo.refs.id_of(&self.advance.branch)? != Some(self.advance.old.0) {
            return Err(Refusal::Overtaken);
        }
        let files: Vec<_> = survey.in_the_way.iter().map(Bytes::to_string).collect();
        let why = format!(
            "it would overwrite uncommitted work in {}: {}",
            show(self.root),
            some_of(&files)
        );
        Err(Refusal::no(
            why,
            "commit that, stash it or move it away, and land again",
        ))
    }

    /// Has git write the new files, while every script in the checkout is still the operator's.
    fn stage(&self, differences: &Differences) -> Result<()> {
        let index = self.new_index();
        self.run(
            &index,
            &["update-index", "-z", "--index-info"],
            &files::new_files(differences),
        )?;
        let mut git = self.gits.git(&index, self.filters);
        git.env("GIT_ATTR_SOURCE", String::from(self.advance.new));
        git.args(["checkout-index", "--all", "--prefix"])
            .arg(self.staging.join("files/"));
        output_within(&mut git, LONG_STEP, Session::Shared)
            .map(drop)
            .map_err(|error| error.at("cannot write the new files"))
    }

    fn get_ready(&self, differences: &Differences) -> Result<Vec<Placement>, Refusal> {
        let placements = self.survey(differences)?;
        Ok(self.make_index().map(|()| placements)?)
    }

    /// The checkout's index with the landing applied, and with all that is staged kept.
    fn make_index(&self) -> Result<()> {
        let (index, [old, new]) = (
            self.copy_of_index()?,
            [self.advance.old, self.advance.new].map(String::from),
        );
        self.run(&index, &["read-tree", "-m", "-i", &old, &new], b"")?;
        fs::rename(index, self.staging.join("index")).context(|| self.failed())
    }

    fn copy_of_index(&self) -> Result<PathBuf> {
        let copy = self.new_index();
        // Git tells by the index's own time which files may have changed unseen.
        let keep_time = |_| File::open(&copy)?.set_modified(self.index.metadata()?.modified()?);
        fs::copy(&self.index, &copy)
            .and_then(keep_time)
            .if_present()
            .context(|| self.failed())?;
        Ok(copy)
    }

    /// Call it once the branch has moved. The index goes first: a commit from the old one would undo the landing.
    fn follow(&self) -> Result<()> {
        let replace_index = |new: &Path| {
            fs::rename(new, &self.index).context(|| format!("cannot replace {}", show(&self.index)))
        };
        replace_index(&self.staging.join("index"))?;
        files::place(
            &self.advance.placements,
            &self.staging.join("files"),
            self.root,
        );
        // This only saves the next git from reading the new files. The scripts are the worker's by now.
        let refresh = |index: PathBuf| {
            let mut git = self.gits.git(&index, Filters::Skip);
            output_within(
                git.args([
                    "update-index",
                    "-q",
                    "--ignore-submodules",
                    "--unmerged",
                    "--refresh",
                ]),
                LONG_STEP,
                Session::Own,
            )?;
            replace_index(&index)
        };
        self.copy_of_index()
            .and_then(refresh)
            .ignore("refreshing the index");
        Ok(())
    }
}

/// Git's lock on a checkout's index. It is a symlink to the record, so one that a killed landing left is known as such.
struct IndexLock(PathBuf);

impl IndexLock {
    fn take(holder: &Holder, record: &Record) -> Result<Self, Refusal> {
        let path = holder.git_dir.as_path().join("index.lock");
        let attempt = || match symlink(record.path(), &path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                path.is_symlink().then_some(Ok(()))
            }
            made => Some(made),
        };
        let held = || {
            Refusal::no(
                format!("another git holds {}", show(&path)),
                "wait for it, or remove that file if no git is running",
            )
        };
        wait::until(Instant::now() + PATIENCE, attempt)
            .ok_or_else(held)?
            .context(|| format!("cannot make {}", show(&path)))?;
        Ok(Self(path))
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ignore("unlocking the index");
    }
}

/// Puts off Ctrl-C and its like until it is dropped.
struct Uninterrupted(SigSet);

impl Uninterrupted {
    fn begin() -> Result<Self> {
        let ending = SigSet::from_iter([
            Signal::SIGINT,
            Signal::SIGTERM,
            Signal::SIGHUP,
            Signal::SIGQUIT,
        ]);
        ending
            .thread_swap_mask(SigmaskHow::SIG_BLOCK)
            .map(Self)
            .context(|| "cannot put off signals")
    }
}

impl Drop for Uninterrupted {
    fn drop(&mut self) {
        self.0.thread_set_mask().ignore("letting signals through");
    }
}
