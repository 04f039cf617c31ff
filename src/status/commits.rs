//! Reading commits and comparing them with each other, through gix.

use std::collections::BTreeMap;

use gix::ObjectId;

use super::staged;
use super::versions::Blob;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::from_bytes;
use crate::core::base::{Context, Result};
use crate::report::Commit;

/// What one path holds in each of two commits.
#[derive(Clone, Copy)]
pub struct Difference {
    pub old: Option<Blob>,
    pub new: Option<Blob>,
}

/// A repository's commits.
pub struct Commits(pub gix::Repository);

fn failed() -> &'static str {
    "cannot read the history"
}

impl Commits {
    /// The commits that `tip` has and none of `others` does, newest first.
    pub fn only_in(&self, tip: ObjectId, others: &[ObjectId]) -> Result<Vec<ObjectId>> {
        if others.contains(&tip) {
            return Ok(Vec::new());
        }

        let walk = self.0.rev_walk([tip]).with_hidden(others.iter().copied());
        let mut ids = Vec::new();
        for commit in walk.all().context(failed)? {
            ids.push(commit.context(failed)?.id);
        }
        Ok(ids)
    }

    /// Whether `ancestor` is `tip` or is in its history.
    pub fn is_in(&self, ancestor: ObjectId, tip: ObjectId) -> Result<bool> {
        Ok(self.only_in(ancestor, &[tip])?.is_empty())
    }

    /// The commit at which `tip` left the history of `others`.
    pub fn fork(&self, tip: ObjectId, others: &[ObjectId]) -> Result<Option<ObjectId>> {
        let bases = self.0.merge_bases_many(tip, others).context(failed)?;
        Ok(bases.first().map(|id| id.detach()))
    }

    pub fn tree(&self, commit: ObjectId) -> Result<ObjectId> {
        let tree = self.find(commit)?.tree_id().context(failed)?;
        Ok(tree.detach())
    }

    pub fn first_parent(&self, commit: ObjectId) -> Result<Option<ObjectId>> {
        let commit = self.find(commit)?;
        let parent = commit.parent_ids().next();
        Ok(parent.map(|id| id.detach()))
    }

    pub fn parents(&self, commit: ObjectId) -> Result<Vec<ObjectId>> {
        let commit = self.find(commit)?;
        Ok(commit.parent_ids().map(|id| id.detach()).collect())
    }

    /// When it was committed, in seconds since the epoch.
    pub fn time(&self, commit: ObjectId) -> Result<i64> {
        Ok(self.find(commit)?.time().context(failed)?.seconds)
    }

    /// The content of the regular file at `path`, if the commit has one.
    pub fn file(&self, commit: ObjectId, path: &[u8]) -> Result<Option<Vec<u8>>> {
        let tree = self.find(commit)?.tree().context(failed)?;
        let entry = tree.lookup_entry(path.split(|&byte| byte == b'/'));
        match entry.context(failed)? {
            Some(entry) if entry.mode().is_blob() => {
                Ok(Some(entry.object().context(failed)?.detach().data))
            }
            _ => Ok(None),
        }
    }

    /// The paths that differ between two commits. `None` stands for a commit with no files.
    pub fn differences(
        &self,
        old: Option<ObjectId>,
        new: Option<ObjectId>,
    ) -> Result<BTreeMap<Bytes, Difference>> {
        let old_tree = self.tree_if_any(old)?;
        let new_tree = self.tree_if_any(new)?;
        let changed = staged::compare_trees(&self.0, old_tree, new_tree)?;

        let differences = changed.into_iter().map(|(path, versions)| {
            let difference = Difference {
                old: versions.committed,
                new: versions.staged,
            };
            (path, difference)
        });
        Ok(differences.collect())
    }

    pub fn message(&self, commit: ObjectId) -> Result<Vec<u8>> {
        let commit = self.find(commit)?;
        Ok(commit.message_raw().context(failed)?.to_vec())
    }

    pub fn describe(&self, id: ObjectId) -> Result<Commit> {
        let commit = self.find(id)?;
        let subject = from_bytes(&commit.message().context(failed)?.summary());
        let author = match commit.author() {
            Ok(author) => from_bytes(author.name),
            // Git lets a commit have an author that cannot be parsed.
            Err(_) => String::new(),
        };

        Ok(Commit {
            id: id.to_string(),
            subject,
            author,
        })
    }

    fn find(&self, commit: ObjectId) -> Result<gix::Commit<'_>> {
        self.0.find_commit(commit).context(failed)
    }

    fn tree_if_any(&self, commit: Option<ObjectId>) -> Result<Option<ObjectId>> {
        match commit {
            Some(commit) => self.tree(commit).map(Some),
            None => Ok(None),
        }
    }
}
