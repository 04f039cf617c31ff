//! The git rules of one jail: one set for each repository that it has a worktree of.

use std::path::Path;
use std::sync::Arc;

use super::rules::GitRules;
use crate::core::base::Result;
use crate::core::repo::Checkout;

#[derive(Clone)]
pub struct JoinedRepos {
    /// The rules of the worktree that the run is named after.
    pub first: Arc<GitRules>,
    pub further: Vec<Arc<GitRules>>,
}

impl JoinedRepos {
    pub fn all(&self) -> impl Iterator<Item = &GitRules> {
        [&self.first]
            .into_iter()
            .chain(&self.further)
            .map(|git| &**git)
    }

    pub fn checkouts(&self) -> impl Iterator<Item = &Checkout> {
        self.all().map(GitRules::checkout)
    }

    /// The rules of the innermost git directory that holds `path`, if one does.
    pub fn holding(&self, path: &Path) -> Option<&GitRules> {
        let common_of = |git: &&GitRules| git.checkout().repo.common.as_os_str().len();
        self.all()
            .filter(|git| path.starts_with(&git.checkout().repo.common))
            .max_by_key(common_of)
    }

    /// The rules for `path`. Outside every git directory, any of them gives the same answer.
    pub fn at(&self, path: &Path) -> &GitRules {
        if self.further.is_empty() {
            return &self.first;
        }
        self.holding(path).unwrap_or(&self.first)
    }

    /// Closes each of them, and returns the first error. `also` runs while the first one's journal
    /// still says what is left.
    pub fn close(&self, tmpdir: Option<&Path>, also: impl FnOnce()) -> Result<()> {
        let mut result = Ok(());
        for git in &self.further {
            result = result.and(git.close(tmpdir, || ()));
        }
        self.first.close(tmpdir, also).and(result)
    }
}
