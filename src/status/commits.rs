//! Comparing commits with each other.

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
    /// Those that `tip` has and none of `others` does, newest first.
    pub fn only_in(&self, tip: ObjectId, others: &[ObjectId]) -> Result<Vec<ObjectId>> {
        if others.contains(&tip) {
            return Ok(Vec::new());
        }
        let walk = self
            .0
            .rev_walk([tip])
            .with_hidden(others.iter().copied())
            .all()
            .context(failed)?;
        walk.map(|commit| commit.map(|commit| commit.id).context(failed))
            .collect()
    }

    /// Whether `ancestor` is `tip` or is in its history.
    pub fn is_in(&self, ancestor: ObjectId, tip: ObjectId) -> Result<bool> {
        Ok(self.only_in(ancestor, &[tip])?.is_empty())
    }

    /// Where `tip` left the history of `others`.
    pub fn fork(&self, tip: ObjectId, others: &[ObjectId]) -> Result<Option<ObjectId>> {
        Ok(self
            .0
            .merge_bases_many(tip, others)
            .context(failed)?
            .first()
            .map(|id| id.detach()))
    }

    pub fn tree(&self, commit: ObjectId) -> Result<ObjectId> {
        Ok(self
            .0
            .find_commit(commit)
            .context(failed)?
            .tree_id()
            .context(failed)?
            .detach())
    }

    pub fn first_parent(&self, commit: ObjectId) -> Result<Option<ObjectId>> {
        Ok(self
            .0
            .find_commit(commit)
            .context(failed)?
            .parent_ids()
            .next()
            .map(|id| id.detach()))
    }

    /// The paths that differ. `None` is a commit with no files.
    pub fn differences(
        &self,
        old: Option<ObjectId>,
        new: Option<ObjectId>,
    ) -> Result<BTreeMap<Bytes, Difference>> {
        let [old, new] =
            [old, new].map(|commit| commit.map(|commit| self.tree(commit)).transpose());
        let found = staged::compare_trees(&self.0, old?, new?)?.into_iter();
        Ok(found
            .map(|(path, sides)| {
                (
                    path,
                    Difference {
                        old: sides.committed,
                        new: sides.staged,
                    },
                )
            })
            .collect())
    }

    pub fn message(&self, commit: ObjectId) -> Result<Vec<u8>> {
        Ok(self
            .0
            .find_commit(commit)
            .context(failed)?
            .message_raw()
            .context(failed)?
            .to_vec())
    }

    pub fn describe(&self, id: ObjectId) -> Result<Commit> {
        let commit = self.0.find_commit(id).context(failed)?;
        let subject = from_bytes(&commit.message().context(failed)?.summary());
        // Git lets a commit have an author that cannot be parsed.
        let author = commit
            .author()
            .map(|author| from_bytes(author.name))
            .unwrap_or_default();
        Ok(Commit {
            id: id.to_string(),
            subject,
            author,
        })
    }
}
