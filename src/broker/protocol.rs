//! What a process in a jail and its broker say to each other: lines of JSON, one request to a connection.

use std::io::{BufRead, Read, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Inherited;
use crate::gitguard::Terms;
use crate::model::bytes::Bytes;
use crate::model::text::json_line;
use crate::model::{Context, Result, Violation};
use crate::policy::Policy;

const MAX_MESSAGE: u64 = 16 << 20;

/// A jail, in enough detail to work out its plan again.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Description {
    pub root: Bytes,
    pub policy: Policy,
    pub terms: Terms,
    pub tmpdir: Option<Bytes>,
}

#[derive(Deserialize, Serialize)]
pub enum Request {
    Describe,
    /// The violations of the caller's jail, and how many were dropped.
    Violations,
    /// Those in this worktree that no agent has been shown.
    Unseen(String),
    /// A write that the hook denied before it reached the kernel.
    Record(Violation),
    /// Starts a jail inside the caller's. The answer is its tag, and updates follow until the caller stops sending.
    Register(Description, Vec<Inherited>),
}

#[derive(Deserialize, Serialize)]
pub enum Update {
    Refused(Box<Violation>),
    Closed { notes: Vec<String>, lost: u64 },
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> Result<()> {
    socket.write_all(&json_line(message)).context(|| "cannot talk to the enclosing jail")
}

pub fn receive<T: DeserializeOwned>(source: &mut impl BufRead) -> Result<T> {
    let mut line = Vec::new();
    source.take(MAX_MESSAGE).read_until(b'\n', &mut line).context(|| "cannot talk to the enclosing jail")?;
    serde_json::from_slice(&line).context(|| "the enclosing jail is of another version of wtjail")
}
