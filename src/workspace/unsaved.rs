//! The work that would be lost with a workspace. Whatever cannot be read may be such work, and is an error.

use std::fs;
use std::path::{Path, PathBuf};

use gix::ObjectId;

use super::workspaces::Workspaces;
use crate::drift::{UnreadableDir, differences, tip_of};
use crate::model::files::IfPresent;
use crate::model::text::{counted, show};
use crate::model::{Context, Result};
use crate::repo::refs::Refs;
use crate::repo::{Repo, open_git_dir, read_config};

impl Workspaces {
    pub(super) fn what_would_be_lost(&self, path: &Path) -> Result<Option<String>> {
        if self.is_damaged(path)? {
            return Ok(Some(
                "it is damaged, so its files cannot be checked for uncommitted work (wtjail restore keeps them)".into(),
            ));
        }
        for worktree in self.repo.worktrees()?.into_iter().filter(|worktree| worktree.root.starts_with(path)) {
            let place = show(&worktree.root);
            if worktree
                .admin
                .join("locked")
                .try_exists()
                .context(|| format!("cannot read {}", show(&worktree.admin)))?
            {
                return Ok(Some(format!("{place} is locked with git worktree lock")));
            }
            if self.is_damaged(&worktree.root)? {
                return Ok(Some(format!("{place} is damaged, so its files cannot be checked for uncommitted work")));
            }
            if let Some(checkout) = self.checkout_at(&worktree.root) {
                let dirty = differences(&checkout, tip_of(&checkout)?, UnreadableDir::Fail)?;
                if let Some(first) = dirty.keys().next() {
                    return Ok(Some(format!(
                        "{place} has uncommitted work in {}, such as {first}",
                        counted(dirty.len(), "file")
                    )));
                }
            }
            if let Some(head) = unreferenced_head(&self.repo, &worktree.admin)? {
                return Ok(Some(format!("no branch or tag holds the commit {head}, which {place} has checked out")));
            }
            if let Some(module) = unpushed_submodule(&worktree.admin.join("modules"))? {
                return Ok(Some(format!("the submodule in {} has commits that are on no remote", show(module))));
            }
        }
        Ok(None)
    }

    /// Whether `root` has files, and is no valid checkout.
    fn is_damaged(&self, root: &Path) -> Result<bool> {
        Ok(!root.is_symlink() && self.checkout_at(root).is_none() && !entries(root)?.is_empty())
    }
}

/// There are none where there is no directory.
fn entries(dir: &Path) -> Result<Vec<fs::DirEntry>> {
    let failed = || format!("cannot list {}", show(dir));
    fs::read_dir(dir).if_present().context(failed)?.into_iter().flatten().map(|entry| entry.context(failed)).collect()
}

fn unreferenced_head(repo: &Repo, admin: &Path) -> Result<Option<ObjectId>> {
    if repo.refs.lacks_head(admin) {
        return Ok(None);
    }
    let Some(head) = repo.refs.head(admin)?.target.id() else { return Ok(None) };
    first_unreached(&repo.common, &repo.refs, vec![head], &["refs/"])
}

/// A submodule's whole repository lies in the admin dir, and goes with it.
fn unpushed_submodule(dir: &Path) -> Result<Option<PathBuf>> {
    let mut pending = vec![dir.to_owned()];
    while let Some(dir) = pending.pop() {
        if !dir.join("HEAD").is_file() {
            for entry in entries(&dir)? {
                if entry.file_type().context(|| format!("cannot read {}", show(entry.path())))?.is_dir() {
                    pending.push(entry.path());
                }
            }
            continue;
        }
        let refs = Refs::new(&dir, &read_config(&dir.join("config"))?)?;
        let tips = refs
            .list(b"refs/heads/")?
            .into_iter()
            .filter_map(|(_, target)| target.id())
            .chain(refs.head_id(&dir)?)
            .collect();
        if first_unreached(&dir, &refs, tips, &["refs/remotes/", "refs/tags/"])?.is_some() {
            return Ok(Some(dir));
        }
        pending.push(dir.join("modules"));
    }
    Ok(None)
}

/// A commit that `tips` lead to, and that no ref under `spaces` does.
fn first_unreached(git_dir: &Path, refs: &Refs, tips: Vec<ObjectId>, spaces: &[&str]) -> Result<Option<ObjectId>> {
    let (objects, failed) = (open_git_dir(git_dir)?, || format!("cannot read the history in {}", show(git_dir)));
    let mut kept = Vec::new();
    for space in spaces {
        let ids = refs.list(space.as_bytes())?.into_iter().filter_map(|(_, target)| target.id());
        // A ref that leads to no readable commit keeps nothing.
        kept.extend(ids.filter_map(|id| Some(objects.find_object(id).ok()?.peel_to_commit().ok()?.id)));
    }
    let first = objects.rev_walk(tips).with_hidden(kept).all().context(failed)?.next();
    Ok(first.transpose().context(failed)?.map(|commit| commit.id))
}
