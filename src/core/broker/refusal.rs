//! What was refused and why, as data. The words for it are in `explain`, outside the core.

use std::path::{Path, PathBuf};

use nix::errno::Errno;

use crate::core::base::Error;
use crate::core::base::bytes::Bytes;
use crate::core::git::GitRefusal;
use crate::core::plan::Denial;
use crate::core::terms::Code;

/// One of the jails that a process is in, counted from the innermost, which is 0.
pub type Level = usize;

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// A resolved path; or for a connection or a push, the name of the other end.
    pub path: PathBuf,
    pub why: Why,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Why {
    /// The plan of the jail at this level closes the path.
    Denied(Level, Denial),
    /// The path lies where the worktree was moved to during the run. The text says so.
    WorktreeMoved(String),
    /// The worktree or its admin dir would be moved or removed.
    Anchor,
    /// Moving the path would carry along this one, which the jail may not change.
    Island(PathBuf),
    /// A granted path would become a symlink, and the next launch would grant wherever that leads.
    GrantBecomesLink,
    /// A socket would be bound where only the broker can write, and the broker cannot bind one.
    ServedBind,
    /// An agent's new settings did not pass their review, or could not be written.
    SettingsNotSaved(Error),
    Git(Box<GitRefusal>),
    Guard(Box<Objection>),
}

/// A guard's reason for a refusal, in its own words.
#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    pub code: Code,
    pub path: PathBuf,
    pub hint: String,
    pub reference: Option<Bytes>,
    pub host: Option<String>,
    pub wanted: Option<Wanted>,
    /// A line for the caller's stderr, where its own error would not say what happened.
    pub notice: Option<String>,
    /// The worktree that it is about, where `path` does not tell.
    pub worktree: Option<PathBuf>,
}

/// The one grant with which a refused attempt would have worked.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    Path(PathBuf),
    Read(PathBuf),
    Ref(String),
    Host(String),
    Policy(String),
}

/// Something that the user should hear of, and that is no violation.
#[derive(Clone, Debug, PartialEq)]
pub enum Warning {
    /// The broker ran out of descriptors or memory.
    Shortage(Errno),
    /// The named program cannot be read, so its changes of modes, owners and times fail.
    MetadataUnreadable(String),
    /// The named program cannot be read, so under guards all its calls on files fail.
    AllUnreadable(String),
    /// A guard's own words.
    Remark(String),
}

impl Refusal {
    pub fn new(path: &Path, why: Why) -> Self {
        Self {
            path: path.to_owned(),
            why,
        }
    }

    pub fn code(&self) -> Code {
        match &self.why {
            Why::Guard(objection) => objection.code,
            _ => Code::Path,
        }
    }
}

impl Objection {
    pub fn new(code: Code, path: &Path, hint: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            code,
            path: path.to_owned(),
            hint: hint.into(),
            reference: None,
            host: None,
            wanted: None,
            notice: None,
            worktree: None,
        })
    }
}

impl From<Box<Objection>> for Refusal {
    fn from(objection: Box<Objection>) -> Self {
        Self {
            path: objection.path.clone(),
            why: Why::Guard(objection),
        }
    }
}

impl From<Box<GitRefusal>> for Refusal {
    fn from(refusal: Box<GitRefusal>) -> Self {
        Self {
            path: refusal.path.clone(),
            why: Why::Git(refusal),
        }
    }
}
