//! Talking to the broker of the jail that this process is in.

use std::io::BufReader;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;

use super::protocol::{Description, Request, Update, receive, send};
use super::{Inherited, Recorder};
use crate::model::{Context, Result, Violation};
use crate::sys::seccomp::connect_to_broker;

fn open<T: DeserializeOwned>(request: &Request) -> Result<Option<(T, BufReader<UnixStream>)>> {
    let Some(socket) = connect_to_broker().context(|| "cannot reach the enclosing jail's broker")? else {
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

pub fn describe() -> Result<Option<Description>> {
    ask(&Request::Describe)
}

pub fn violations() -> Result<Option<(Vec<Violation>, u64)>> {
    ask(&Request::Violations)
}

pub fn unseen(worktree_root: String) -> Result<Option<Vec<Violation>>> {
    ask(&Request::Unseen(worktree_root))
}

pub fn record(violation: Violation) -> Result<Option<()>> {
    ask(&Request::Record(violation))
}

/// A jail inside another, whose broker serves both.
pub struct Registration {
    /// The broker knows this jail's processes by it.
    pub tag: u64,
    updates: BufReader<UnixStream>,
}

impl Registration {
    pub fn new(jail: Description, inherited: Vec<Inherited>) -> Result<Option<Self>> {
        Ok(open(&Request::Register(jail, inherited))?.map(|(tag, updates)| Self { tag, updates }))
    }

    /// Returns what ends the registration. Until then, `follow` has work to do.
    pub fn closer(&self) -> Result<impl FnOnce() + use<>> {
        let socket = self.updates.get_ref().try_clone().context(|| "cannot talk to the enclosing jail")?;
        Ok(move || drop(socket.shutdown(Shutdown::Write)))
    }

    pub fn follow(mut self, recorder: &Recorder) {
        loop {
            match receive(&mut self.updates) {
                Ok(Update::Refused(violation)) => recorder.record(&violation, false),
                Ok(Update::Closed { notes, lost }) => {
                    notes.into_iter().for_each(|note| recorder.note(note));
                    return recorder.count_lost(lost);
                }
                Err(_) => return recorder.note("the enclosing jail ended first, so violations may be missing".into()),
            }
        }
    }
}
