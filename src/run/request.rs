//! What one launch is asked to do, as `cli` hands it over. Its options are already checked.

use std::ffi::OsString;
use std::path::PathBuf;

use super::outputs::Outputs;
use super::tmpdir::Tmpdir;
use crate::core::repo::Checkout;
use crate::core::terms::RunId;
use crate::report::{Drift, RunKind};
use crate::shims::Behind;
use crate::spec::Spec;

/// The spec says what the jail may do. The rest is about this launch alone, and is not handed on to
/// other jails.
pub struct Launch {
    pub command: Vec<OsString>,
    /// What the command's program really is, if its name leads to a shim.
    pub behind_shim: Option<Behind>,
    pub checkout: Checkout,
    /// The worktrees of other repositories that the spec's span has.
    pub further: Vec<Checkout>,
    pub spec: Spec,
    /// Where the command starts; `None` is where wtjail is.
    pub directory: Option<PathBuf>,
    /// The globs of `--touches`.
    pub touches: Vec<String>,
    pub tmpdir: Tmpdir,
    /// Inside another jail, that one's run is used instead.
    pub run: RunId,
    pub kind: RunKind,
    pub orphans: Orphans,
    pub drift: DriftCheck,
    pub fails_on_violation: bool,
    pub outputs: Outputs,
    pub quiet: bool,
    /// The options with which the user would start this jail again. `None` if no user started it.
    pub resuming_options: Option<Vec<String>>,
    /// What the user should be told with the summary.
    pub warnings: Vec<String>,
}

/// What becomes of processes that outlive the command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Orphans {
    Kill,
    Wait,
    Keep,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DriftCheck {
    Skip,
    Report,
    /// Report it, and fail a command that succeeded.
    Fail,
    /// Report it, and fail a command that succeeded unless new commits are all that happened.
    FailIfUnexplained,
}

impl DriftCheck {
    /// Whether `drift` makes the run fail. Drift that is unknown, which is `None`, counts as drift.
    pub(super) fn fails(self, drift: Option<&Drift>) -> bool {
        match self {
            Self::Skip | Self::Report => false,
            Self::Fail => drift.is_none_or(Drift::happened),
            Self::FailIfUnexplained => {
                drift.is_none_or(|drift| drift.happened() && !drift.only_commits)
            }
        }
    }
}

impl Launch {
    pub fn new(command: Vec<OsString>, checkout: Checkout, spec: Spec) -> Self {
        Self {
            command,
            behind_shim: None,
            checkout,
            further: Vec::new(),
            spec,
            directory: None,
            touches: Vec::new(),
            tmpdir: Tmpdir::Private,
            run: RunId::random(),
            kind: RunKind::Command,
            orphans: Orphans::Kill,
            drift: DriftCheck::Report,
            fails_on_violation: false,
            outputs: Outputs::default(),
            quiet: false,
            resuming_options: None,
            warnings: Vec::new(),
        }
    }

    pub(super) fn checkouts(&self) -> impl Iterator<Item = &Checkout> {
        [&self.checkout].into_iter().chain(&self.further)
    }
}
