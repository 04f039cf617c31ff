//! Talking to the broker of the jail that this process is in.

use std::io::BufReader;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::protocol::{InnerJail, JailInfo, Request, Update, receive, send};
use super::released;
use crate::agents::cause::AgentTag;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::sys::seccomp::connect_to_broker;
use crate::observers::log::{Audience, Recorder};
use crate::report::{EventKind, Violation};
use crate::undo::{Undo, Undone};

const OTHER_VERSION: &str = "the enclosing jail is of another version of wtjail";

fn open<T: DeserializeOwned>(
    request: &impl Serialize,
) -> Result<Option<(T, BufReader<UnixStream>)>> {
    let Some(socket) =
        connect_to_broker().context(|| "cannot reach the enclosing jail's broker")?
    else {
        return Ok(None);
    };
    send(&socket, request)?;
    let mut reader = BufReader::new(socket);
    Ok(Some((receive::<Result<T>>(&mut reader)??, reader)))
}

/// Each of these is `None` outside a jail.
fn ask<T: DeserializeOwned>(request: &Request) -> Result<Option<T>> {
    Ok(open(request)?.map(|(answer, _)| answer))
}

pub fn is_in_jail() -> bool {
    !matches!(connect_to_broker(), Ok(None))
}

pub fn describe() -> Result<Option<JailInfo>> {
    let of_older_broker = |_| {
        ask::<Value>(&Request::Describe)?
            .map(released::jail_info)
            .transpose()
            .context(|| OTHER_VERSION)
    };
    ask(&Request::Describe).or_else(of_older_broker)
}

pub fn violations() -> Result<Option<(Vec<Violation>, u64)>> {
    ask(&Request::Violations)
}

pub fn unseen(worktree_root: String, agent: AgentTag) -> Result<Option<Vec<Violation>>> {
    // An older broker knows only the second.
    ask(&Request::UnseenBy(worktree_root.clone(), agent))
        .or_else(|_| ask(&Request::Unseen(worktree_root)))
}

pub fn discarded(worktree_root: String) -> Result<Option<Vec<String>>> {
    ask(&Request::Discarded(worktree_root))
}

pub fn port(root: &Path) -> Result<Option<u16>> {
    ask(&Request::Port(root.into()))
}

pub fn undo(undo: Undo) -> Result<Option<Undone>> {
    ask(&Request::Undo(undo))
}

pub fn record(violation: Violation) -> Result<Option<()>> {
    ask(&Request::Record(Box::new(violation)))
}

/// A jail inside another, whose broker serves both. Dropping it takes the jail off that broker's list.
pub struct Registration {
    /// The broker knows this jail's processes by it.
    pub tag: u64,
    socket: UnixStream,
    updates: Option<BufReader<UnixStream>>,
    follower: Option<JoinHandle<()>>,
}

impl Registration {
    pub fn new(jail: InnerJail) -> Result<Self> {
        let opened = match jail.info.run {
            Some(_) => open(&Request::Join(Box::new(jail)))?,
            None => open(&released::join_request(&jail).context(|| OTHER_VERSION)?)?,
        };
        let (tag, updates) = opened.ok_or_else(|| Error::system("the enclosing jail has ended"))?;
        let socket = updates
            .get_ref()
            .try_clone()
            .context(|| "cannot talk to the enclosing jail")?;
        Ok(Self {
            tag,
            socket,
            updates: Some(updates),
            follower: None,
        })
    }

    /// Starts a thread that hands the jail's violations to `recorder`.
    pub fn follow(&mut self, recorder: Arc<Recorder>) -> Result<()> {
        let Some(mut updates) = self.updates.take() else {
            return Ok(());
        };
        let follow = move || {
            loop {
                match receive(&mut updates) {
                    Ok(Update::Refused(attempt)) => {
                        recorder.refused(&attempt.violation, attempt.caller, Audience::User)
                    }
                    Ok(Update::Closed { notes, lost }) => {
                        notes.into_iter().for_each(|note| recorder.warn(note));
                        if lost > 0 {
                            recorder.emit(EventKind::Dropped { count: lost });
                        }
                        return;
                    }
                    Err(_) => {
                        return recorder
                            .warn("the enclosing jail ended first, so violations may be missing");
                    }
                }
            }
        };
        self.follower = Some(
            std::thread::Builder::new()
                .spawn(follow)
                .context(|| "cannot start a thread")?,
        );
        Ok(())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.socket
            .shutdown(Shutdown::Write)
            .ignore("leaving the enclosing jail");
        // The broker's last word comes when it has cleared up.
        match (self.follower.take(), self.updates.take()) {
            (Some(follower), _) => drop(follower.join()),
            (_, Some(mut updates)) => {
                drop(receive::<Update>(&mut updates).ignore("leaving the enclosing jail"))
            }
            _ => {}
        }
    }
}
