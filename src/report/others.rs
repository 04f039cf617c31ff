//! The further repositories of a run that has a worktree in several.

use serde::{Deserialize, Serialize};

use super::drift::Drift;
use super::outcome::Changes;

/// One further repository. The fields are those that a [`Report`](crate::Report) has for the first.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OtherRepository {
    /// The worktree that the command could write.
    pub worktree_root: String,
    /// The main checkout.
    pub meta_root: String,
    /// Whether the main checkout changed. `None` if that was not looked at, or is unknown.
    pub meta_root_state_drift: Option<bool>,
    /// How the main checkout changed.
    pub drift: Option<Drift>,
    /// How the worktree differed from its base at the end.
    pub changes: Option<Changes>,
}

impl OtherRepository {
    /// One of which nothing is known yet but where it is.
    pub(crate) fn at(worktree_root: String, meta_root: String) -> Self {
        Self {
            worktree_root,
            meta_root,
            meta_root_state_drift: None,
            drift: None,
            changes: None,
        }
    }

    pub(crate) fn set_drift(&mut self, drift: Option<Drift>) {
        self.meta_root_state_drift = drift.as_ref().map(Drift::happened);
        self.drift = drift;
    }
}
