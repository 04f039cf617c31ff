//! A worktree's work, measured from where it started.

use super::git::{Filters, OverFiles, Session, output_within, with_input};
use super::record::WorkspaceRecord;
use super::scratch::Scratch;
use super::wait::LONG_STEP;
use crate::core::base::Result;
use crate::core::repo::Checkout;
use crate::report::Changes;
use crate::status;
use crate::status::{Baseline, Commits, Work};

/// A worktree against its base: the one that it was made from, else the default branch.
pub fn changes(checkout: &Checkout, default_branch: Option<String>) -> Result<Changes> {
    Ok(work(checkout, &Commits(checkout.repo.open()?), default_branch)?.changes)
}

pub(super) fn work(
    checkout: &Checkout,
    commits: &Commits,
    default_branch: Option<String>,
) -> Result<Work> {
    let base = WorkspaceRecord::of(checkout)?.and_then(|record| record.base);
    let (reference, commit) = base.map_or((None, None), |base| {
        (base.reference.map(|name| name.0), base.commit.parse().ok())
    });
    status::work(
        checkout,
        commits,
        &Baseline {
            reference,
            commit,
            default_branch,
        },
    )
}

/// The same as a diff that `git apply` takes. Untracked files are in it, and nothing in the repository is written.
pub fn patch(checkout: &Checkout, default_branch: Option<String>) -> Result<(Changes, Vec<u8>)> {
    let repo = &checkout.repo;
    let Work {
        changes,
        fork,
        files,
        ..
    } = work(checkout, &Commits(repo.open()?), default_branch)?;
    let (scratch, over) = (Scratch::new(repo)?, OverFiles::new(repo, &checkout.root)?);
    let run = |arguments: &[&str], input: &[u8]| {
        let mut git = over.git(&scratch.0.join("index"), Filters::Skip);
        output_within(
            with_input(scratch.takes_objects_of(&mut git).args(arguments), input)?,
            LONG_STEP,
            Session::Shared,
        )
    };
    let base = fork.unwrap_or(repo.refs.hash.empty_tree()).to_string();
    let (mut gone, mut present, mut committed) = (Vec::new(), Vec::new(), Vec::new());
    for (path, file) in files {
        let found = checkout.root.join(path.as_path()).symlink_metadata();
        match file {
            // An untracked repository is no part of this one.
            _ if path.ends_with(b"/") => {}
            None => gone.extend([&path, &b"\0"[..]].concat()),
            Some(_) if found.is_ok_and(|found| !found.is_dir()) => {
                present.extend([&path, &b"\0"[..]].concat())
            }
            // A submodule, or a file that a sparse checkout leaves out.
            Some(blob) => committed.extend(blob.index_entry(&path)),
        }
    }
    run(&["read-tree", &base], b"")?;
    run(&["update-index", "--force-remove", "-z", "--stdin"], &gone)?;
    run(&["update-index", "-z", "--index-info"], &committed)?;
    run(
        &[
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "-z",
            "--stdin",
        ],
        &present,
    )?;
    let mut patch = run(
        &[
            "diff-index",
            "--cached",
            "--binary",
            "-M",
            "--no-ext-diff",
            "--no-textconv",
            &base,
            "--",
        ],
        b"",
    )?;
    patch.extend((!patch.is_empty()).then_some(b'\n'));
    Ok((changes, patch))
}
