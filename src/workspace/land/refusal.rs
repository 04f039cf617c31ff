//! Why a landing did not happen.

use crate::core::base::Error;

pub enum Refusal {
    /// The answer is no, and nothing has changed.
    No {
        why: Error,
        conflicts: Vec<String>,
    },
    /// A branch has moved meanwhile, so the merge has to be made again.
    Overtaken,
    Failed(Error),
}

impl Refusal {
    pub(super) fn no(why: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::No {
            why: Error::repository(why).remedy(remedy),
            conflicts: Vec::new(),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The first few of `files`, for a message.
pub(super) fn some_of(files: &[String]) -> String {
    const MOST: usize = 5;
    let more = (files.len() > MOST).then(|| format!(" and {} more", files.len() - MOST));
    files[..files.len().min(MOST)].join(", ") + &more.unwrap_or_default()
}
