//! What a process in a jail and its broker say to each other: lines of JSON, one request to a connection.

use std::io::{BufRead, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::agents::cause::AgentTag;
use crate::core::base::bytes::Bytes;
use crate::core::base::{Context, Result};
use crate::core::git::Announcement;
use crate::core::store::lines::json_line;
use crate::core::terms::RunId;
use crate::report::{Process, Violation};
use crate::spec::Spec;
use crate::undo::Undo;

const MAX_MESSAGE: u64 = 16 << 20;

/// A jail, in enough detail to work out its plan again.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct JailInfo {
    pub root: Bytes,
    pub spec: Spec,
    pub tmpdir: Option<Bytes>,
    /// The run that it is part of. A broker of wtjail 0.1 has none.
    pub run: Option<RunId>,
}

impl JailInfo {
    pub fn tmpdir(&self) -> Option<PathBuf> {
        self.tmpdir.as_ref().map(|dir| dir.as_path().to_owned())
    }
}

/// A file that the command was given open for writing, such as a log on stdout. It may open that one again.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Inherited {
    pub device: u64,
    pub inode: u64,
}

/// A jail that is about to start inside another.
#[derive(Deserialize, Serialize)]
pub struct InnerJail {
    pub info: JailInfo,
    pub announcement: Announcement,
    pub inherited: Vec<Inherited>,
}

#[derive(Deserialize, Serialize)]
pub enum Request {
    Describe,
    /// The violations of the caller's jail, and how many were dropped.
    Violations,
    /// Those in this worktree that no agent has been shown.
    Unseen(String),
    /// The same, without those that another agent is known to have caused.
    UnseenBy(String, AgentTag),
    /// What git commands have discarded in this worktree since this was last asked.
    Discarded(String),
    /// The first port of the worktree with this root.
    Port(Bytes),
    /// In the worktree of the caller's jail.
    Undo(Undo),
    /// A write that the hook denied before it reached the kernel.
    Record(Box<Violation>),
    /// The answer is the new jail's tag, and updates follow until the caller stops sending.
    Join(Box<InnerJail>),
}

#[derive(Deserialize, Serialize)]
pub enum Update {
    Refused(Box<Attempt>),
    Closed { notes: Vec<String>, lost: u64 },
}

/// One refused attempt.
#[derive(Clone, Deserialize, Serialize)]
pub struct Attempt {
    #[serde(flatten)]
    pub violation: Violation,
    #[serde(default)]
    pub caller: Option<Process>,
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> Result<()> {
    socket
        .write_all(&json_line(message))
        .context(|| "cannot talk to the enclosing jail")
}

pub fn receive<T: DeserializeOwned>(source: &mut impl BufRead) -> Result<T> {
    let mut line = Vec::new();
    source
        .take(MAX_MESSAGE)
        .read_until(b'\n', &mut line)
        .context(|| "cannot talk to the enclosing jail")?;
    serde_json::from_slice(&line).context(|| "the enclosing jail is of another version of wtjail")
}
