//! Talking to the broker of the jail that this process is in.
//!
//! Each question returns `None` outside a jail. The broker may be of an earlier release.

use std::io::BufReader;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::protocol::{
    CANNOT_TALK, ChannelRequest, InnerJail, JailInfo, OTHER_VERSION, receive, send,
};
use super::released;
use crate::agents::cause::AgentTag;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::sys::seccomp::connect_to_broker;
use crate::observers::launchers::LauncherUpdate;
use crate::observers::log::{Audience, Recorder};
use crate::report::{EventKind, Violation};
use crate::undo::{UndoRequest, Undone};

type Connection = BufReader<UnixStream>;

/// Sends `request` on a new connection, and returns the answer with that connection.
fn open<T: DeserializeOwned>(request: &impl Serialize) -> Result<Option<(T, Connection)>> {
    let Some(socket) =
        connect_to_broker().context(|| "cannot reach the enclosing jail's broker")?
    else {
        return Ok(None);
    };
    send(&socket, request)?;

    let mut connection = BufReader::new(socket);
    let answer: Result<T> = receive(&mut connection)?;
    Ok(Some((answer?, connection)))
}

fn ask<T: DeserializeOwned>(request: &ChannelRequest) -> Result<Option<T>> {
    Ok(open(request)?.map(|(answer, _)| answer))
}

/// A broker that fails to answer still shows that there is a jail.
pub fn is_in_jail() -> bool {
    !matches!(connect_to_broker(), Ok(None))
}

pub fn describe() -> Result<Option<JailInfo>> {
    if let Ok(described) = ask(&ChannelRequest::Describe) {
        return Ok(described);
    }

    // A broker of wtjail 0.1 answers in another form.
    match ask::<Value>(&ChannelRequest::Describe)? {
        Some(answer) => released::jail_info(answer)
            .map(Some)
            .context(|| OTHER_VERSION),
        None => Ok(None),
    }
}

pub fn violations() -> Result<Option<(Vec<Violation>, u64)>> {
    ask(&ChannelRequest::Violations)
}

pub fn unseen(worktree_root: String, agent: AgentTag) -> Result<Option<Vec<Violation>>> {
    // A broker of wtjail 0.1 knows only the second request.
    ask(&ChannelRequest::UnseenBy(worktree_root.clone(), agent))
        .or_else(|_| ask(&ChannelRequest::Unseen(worktree_root)))
}

pub fn discarded(worktree_root: String) -> Result<Option<Vec<String>>> {
    ask(&ChannelRequest::Discarded(worktree_root))
}

pub fn port(root: &Path) -> Result<Option<u16>> {
    ask(&ChannelRequest::Port(root.into()))
}

pub fn undo(undo: UndoRequest) -> Result<Option<Undone>> {
    ask(&ChannelRequest::Undo(undo))
}

pub fn record(violation: Violation) -> Result<Option<()>> {
    ask(&ChannelRequest::Record(Box::new(violation)))
}

/// A jail inside another, whose broker serves both. Dropping it takes the jail off that broker's
/// list.
pub struct Registration {
    /// The broker knows this jail's processes by it.
    pub tag: u64,
    socket: UnixStream,
    /// Where the broker's updates arrive, until `follow` hands that to a thread.
    updates: Option<Connection>,
    follower: Option<JoinHandle<()>>,
}

impl Registration {
    pub fn new(jail: InnerJail) -> Result<Self> {
        let opened = match jail.info.run {
            Some(_) => open(&ChannelRequest::Join(Box::new(jail)))?,
            None => open(&released::join_request(&jail).context(|| OTHER_VERSION)?)?,
        };
        let Some((tag, updates)) = opened else {
            return Err(Error::system("the enclosing jail has ended"));
        };

        let socket = updates.get_ref().try_clone().context(|| CANNOT_TALK)?;
        Ok(Self {
            tag,
            socket,
            updates: Some(updates),
            follower: None,
        })
    }

    /// Starts a thread that hands the jail's violations to `recorder`.
    pub fn follow(&mut self, recorder: Arc<Recorder>) -> Result<()> {
        if let Some(updates) = self.updates.take() {
            let follower = thread::Builder::new().spawn(move || record_updates(updates, &recorder));
            self.follower = Some(follower.context(|| "cannot start a thread")?);
        }
        Ok(())
    }
}

fn record_updates(mut updates: Connection, recorder: &Recorder) {
    loop {
        match receive(&mut updates) {
            Ok(LauncherUpdate::Refused(attempt)) => {
                recorder.refused(&attempt.violation, attempt.caller, Audience::User)
            }
            Ok(LauncherUpdate::Closed { notes, lost }) => {
                for note in notes {
                    recorder.warn(note);
                }
                if lost > 0 {
                    recorder.emit(EventKind::Dropped { count: lost });
                }
                return;
            }
            Err(_) => {
                recorder.warn("the enclosing jail ended first, so violations may be missing");
                return;
            }
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.socket
            .shutdown(Shutdown::Write)
            .ignore("leaving the enclosing jail");

        // The broker's last update comes once it has cleared up, so both of these wait for that.
        if let Some(follower) = self.follower.take() {
            follower
                .join()
                .map_err(|_| "it panicked")
                .ignore("following the enclosing jail");
        }
        if let Some(mut updates) = self.updates.take() {
            receive::<LauncherUpdate>(&mut updates).ignore("leaving the enclosing jail");
        }
    }
}
