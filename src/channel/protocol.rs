//! What a process in a jail and its broker say to each other: lines of JSON, with one request on
//! each connection.
//!
//! A broker goes on running after an upgrade, so the names of variants and fields must stay as they
//! are.

use std::io::{BufRead, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::agents::cause::AgentTag;
use crate::core::base::bytes::Bytes;
use crate::core::base::{Context, Result};
use crate::core::broker::Inherited;
use crate::core::git::Announcement;
use crate::core::store::lines::{JsonLine, LineReader, json_line};
use crate::core::terms::RunId;
use crate::report::Violation;
use crate::spec::Spec;
use crate::undo::UndoRequest;

const MAX_MESSAGE: u64 = 16 << 20;

pub(super) const CANNOT_TALK: &str = "cannot talk to the enclosing jail";
pub(super) const OTHER_VERSION: &str = "the enclosing jail is of another version of wtjail";

/// A jail, in enough detail to work out its plan again.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct JailInfo {
    pub root: Bytes,
    pub spec: Spec,
    pub tmpdir: Option<Bytes>,
    /// The run that the jail is part of. A broker of wtjail 0.1 gives none.
    pub run: Option<RunId>,
    /// The variables that the run's command did not get.
    #[serde(default)]
    pub removed_variables: Vec<String>,
}

impl JailInfo {
    /// The roots of its worktrees, one for each repository.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        let first = self.root.as_path();
        [first].into_iter().chain(self.spec.span.beside(first))
    }

    pub fn tmpdir(&self) -> Option<PathBuf> {
        self.tmpdir.as_ref().map(|dir| dir.as_path().to_owned())
    }
}

/// A jail that is about to start inside another.
#[derive(Deserialize, Serialize)]
pub struct InnerJail {
    pub info: JailInfo,
    pub announcement: Announcement,
    pub inherited: Vec<Inherited>,
}

#[derive(Deserialize, Serialize)]
pub enum ChannelRequest {
    /// Asks for the `JailInfo` of the caller's jail.
    Describe,
    /// Asks for the violations of the caller's jail, and how many more were dropped.
    Violations,
    /// Asks for the violations in this worktree that no agent has been shown.
    Unseen(String),
    /// Asks for the unseen violations, without those that another agent is known to have caused.
    UnseenBy(String, AgentTag),
    /// Asks what commands have discarded in this worktree since this was last asked.
    Discarded(String),
    /// Asks for the first port of the worktree with this root.
    Port(Bytes),
    /// Puts a checkpoint back, in the worktree of the caller's jail.
    Undo(UndoRequest),
    /// Records a write that the hook denied before it reached the kernel.
    Record(Box<Violation>),
    /// Registers a jail. The answer is its tag, and updates follow until the caller stops sending.
    Join(Box<InnerJail>),
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> Result<()> {
    socket
        .write_all(&json_line(message))
        .context(|| CANNOT_TALK)
}

pub fn receive<T: DeserializeOwned>(source: &mut impl BufRead) -> Result<T> {
    let mut lines = LineReader::new(source, MAX_MESSAGE);
    let line = lines.next_line().context(|| CANNOT_TALK)?;

    // A broker that does not know a request hangs up without an answer.
    line.unwrap_or(JsonLine(b""))
        .parse()
        .context(|| OTHER_VERSION)
}
