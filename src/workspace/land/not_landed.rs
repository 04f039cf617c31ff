//! Why a landing did not happen. Every step of a landing returns this as its error.

use serde::Serialize;

use crate::core::base::Error;

/// How many files a message names.
const MAX_FILES_NAMED: usize = 5;

pub enum NotLanded {
    /// The answer is no, and nothing has changed.
    Refused {
        code: LandingCode,
        why: Error,
        conflicts: Vec<String>,
    },
    /// A branch has moved meanwhile, so the merge has to be made again.
    Overtaken,
    /// A step failed, and the target may have moved already.
    Failed(Error),
}

/// The kind of a refusal, for scripts.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LandingCode {
    Conflict,
    CheckFailed,
    NothingToLand,
    Uncommitted,
    Running,
    /// Anything else that stands in the way.
    Blocked,
}

impl LandingCode {
    pub(super) fn because(self, why: impl Into<String>, remedy: impl Into<String>) -> NotLanded {
        self.with(Error::repository(why).remedy(remedy))
    }

    pub(super) fn with(self, why: Error) -> NotLanded {
        NotLanded::Refused {
            code: self,
            why,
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
