//! A worktree's work, measured from where it started, as a list of files or as a patch.
//!
//! It relies on `status` to find the files. Nothing in the repository is written.

use std::path::Path;

use gix::ObjectId;

use super::branch::{goes_on_from_own_name, short_name_if_text, target_of};
use super::git::{Filters, GitSession, OverFiles, output_within, set_input};
use super::record::WorkspaceRecord;
use super::scratch::ScratchObjects;
use super::wait::LONG_STEP;
use crate::core::base::Result;
use crate::core::base::bytes::Bytes;
use crate::core::repo::Checkout;
use crate::report::Changes;
use crate::status::{self, Baseline, Blob, Commits, Work};

/// Compares a worktree with the base that it was made from, or else with the default branch.
pub fn changes(checkout: &Checkout, default_branch: Option<String>) -> Result<Changes> {
    Ok(progress(checkout, default_branch)?.changes)
}

/// Like `changes`, with all else that was found.
pub fn progress(checkout: &Checkout, default_branch: Option<String>) -> Result<Work> {
    work(checkout, &Commits(checkout.repo.open()?), default_branch)
}

pub(super) fn work(
    checkout: &Checkout,
    commits: &Commits,
    default_branch: Option<String>,
) -> Result<Work> {
    let target = target_of(checkout, default_branch.as_deref())?;
    let mut baseline = Baseline {
        reference: None,
        commit: None,
        default_branch: target.and_then(|target| short_name_if_text(&target)),
    };
    if let Some(record) = WorkspaceRecord::of(checkout)?
        && !goes_on_from_own_name(&record)
        && let Some(base) = record.base
    {
        baseline.reference = base.reference.map(|name| name.0);
        // This is only the fallback for a base whose ref is gone, and git printed it.
        baseline.commit = base.commit.parse().ok();
    }
    status::work(checkout, commits, &baseline)
}

/// A worktree's changes, together with a diff that `git apply` takes. Untracked files are in it.
pub fn patch(checkout: &Checkout, default_branch: Option<String>) -> Result<(Changes, Vec<u8>)> {
    let repo = &checkout.repo;
    let commits = Commits(repo.open()?);
    let work = work(checkout, &commits, default_branch)?;

    let index = ScratchIndex {
        objects: ScratchObjects::new(repo)?,
        files: OverFiles::new(repo, &checkout.root)?,
    };
    let mut updates = IndexUpdates::default();
    for (path, blob) in work.files {
        updates.add(&checkout.root, &path, blob);
    }

    let base = work.fork.unwrap_or(repo.refs.hash.empty_tree());
    let patch = index.diff(base, &updates)?;
    Ok((work.changes, patch))
}

/// The input of the `git update-index` commands that turn the base into the worktree's state.
#[derive(Default)]
struct IndexUpdates {
    /// Paths that were deleted.
    deleted: Vec<u8>,
    /// Paths that git reads from the worktree.
    on_disk: Vec<u8>,
    /// Index entries for submodules, and for files that a sparse checkout leaves out.
    committed: Vec<u8>,
}

impl IndexUpdates {
    fn add(&mut self, root: &Path, path: &Bytes, blob: Option<Blob>) {
        // An untracked repository is no part of this one.
        if path.ends_with(b"/") {
            return;
        }
        let Some(blob) = blob else {
            self.deleted.extend_from_slice(path);
            self.deleted.push(0);
            return;
        };

        let found = root.join(path.as_path()).symlink_metadata();
        if found.is_ok_and(|found| !found.is_dir()) {
            self.on_disk.extend_from_slice(path);
            self.on_disk.push(0);
        } else {
            self.committed.extend(blob.index_entry(path));
        }
    }
}

/// An index over the worktree's files that, like its new objects, is outside the repository.
struct ScratchIndex<'a> {
    objects: ScratchObjects,
    files: OverFiles<'a>,
}

impl ScratchIndex<'_> {
    fn diff(&self, base: ObjectId, updates: &IndexUpdates) -> Result<Vec<u8>> {
        let base = base.to_string();
        self.git(&["read-tree", &base], b"")?;

        let delete = ["update-index", "--force-remove", "-z", "--stdin"];
        self.git(&delete, &updates.deleted)?;
        self.git(&["update-index", "-z", "--index-info"], &updates.committed)?;
        let add = [
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "-z",
            "--stdin",
        ];
        self.git(&add, &updates.on_disk)?;

        let mut diff = vec!["diff-index", "--cached", "--binary", "-M"];
        diff.extend(["--no-ext-diff", "--no-textconv", &base, "--"]);
        let mut patch = self.git(&diff, b"")?;

        // Git's output comes without its last newline, and a patch needs it.
        if !patch.is_empty() {
            patch.push(b'\n');
        }
        Ok(patch)
    }

    fn git(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let index = self.objects.dir().join("index");
        let mut git = self.files.git(&index, Filters::Skip);
        self.objects.receive_from(&mut git);
        git.args(arguments);
        set_input(&mut git, input)?;
        output_within(&mut git, LONG_STEP, GitSession::Shared)
    }
}
