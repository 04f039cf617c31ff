//! Why a landing did not happen. Every step of a landing returns this as its error.

use crate::core::base::Error;

/// How many files a message names.
const MAX_FILES_NAMED: usize = 5;

pub enum NotLanded {
    /// The answer is no, and nothing has changed.
    Refused { why: Error, conflicts: Vec<String> },
    /// A branch has moved meanwhile, so the merge has to be made again.
    Overtaken,
    /// A step failed, and the target may have moved already.
    Failed(Error),
}

impl NotLanded {
    pub(super) fn refused(why: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Refused {
            why: Error::repository(why).remedy(remedy),
            conflicts: Vec::new(),
        }
    }
}

impl From<Error> for NotLanded {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The first few of `files`, for a message.
pub(super) fn some_of(files: &[String]) -> String {
    if files.len() <= MAX_FILES_NAMED {
        return files.join(", ");
    }
    let (named, others) = files.split_at(MAX_FILES_NAMED);
    format!("{} and {} more", named.join(", "), others.len())
}
