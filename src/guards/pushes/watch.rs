//! The gits of a run whose traces are watched, and how far each has got with its push.
//!
//! One git makes a connection for each push URL, one after the other. On each it names its
//! updates, ends them with a flush, and then hears which of them the remote has accepted.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

use super::destination::{self, Destination};
use super::packet::{self, Packet, RefUpdate};
use crate::core::base::bytes::Bytes;
use crate::core::base::lock;
use crate::core::call::{Caller, Memory};
use crate::processes;

/// Enough for two ids and any name that a file system can hold.
const MAX_LINE: u64 = 64 << 10;
/// With this many gits on the list, those that have ended are taken off.
const TIDY_FROM: usize = 256;

#[derive(Default)]
pub struct PushWatch {
    /// By the id of the process.
    gits: Mutex<HashMap<u32, WatchedGit>>,
}

#[derive(Default)]
struct WatchedGit {
    /// The address that it has asked for, if its connection is over `git://`.
    requested: Option<String>,
    /// Where its connection leads, from its first update until the flush.
    destination: Option<Destination>,
    /// What it has asked of the last remote, by the name of the ref.
    asked: HashMap<Bytes, Push>,
}

/// An update of one ref on one remote.
#[derive(Clone)]
pub struct Push {
    pub remote: String,
    pub update: RefUpdate,
}

/// What one write to a trace says.
pub enum Traced {
    /// The process is not watched, or the line is of no interest.
    Nothing,
    Unreadable,
    /// Git has connected to this `git://` address.
    Connected(String),
    /// Git is about to update a ref in a repository of the jail's own.
    OwnUpdate,
    Update(Push),
    /// It names no more updates on this connection.
    Flush,
    Accepted(Push),
    /// Git traces nothing from here on, so the answers to these will not be seen.
    TraceEnds(Vec<Push>),
}

impl PushWatch {
    pub(super) fn start(&self, git: &Caller<'_>) {
        let mut gits = lock(&self.gits);
        if gits.len() >= TIDY_FROM {
            gits.retain(|&pid, _| processes::exists(pid));
        }
        gits.insert(processes::process_id(git), WatchedGit::default());
    }

    /// Reads the line that `git` is writing from this part of its memory.
    pub(super) fn read(&self, git: &Caller<'_>, memory: &Range<u64>) -> Traced {
        let gits = lock(&self.gits);
        let Some(watched) = gits.get(&processes::process_id(git)) else {
            return Traced::Nothing;
        };
        let mut line = vec![0; (memory.end - memory.start).min(MAX_LINE) as usize];
        if git.read(memory.start, &mut line).is_err() {
            return Traced::Unreadable;
        }

        match packet::parse(&line) {
            None => Traced::Nothing,
            Some(Packet::Request(url)) => Traced::Connected(url),
            Some(Packet::Update(update)) => match watched.destination(git) {
                Destination::Own => Traced::OwnUpdate,
                Destination::Remote(remote) => Traced::Update(Push { remote, update }),
            },
            Some(Packet::Flush) => Traced::Flush,
            Some(Packet::Accepted(name)) => match watched.asked.get(&name) {
                Some(push) => Traced::Accepted(push.clone()),
                None => Traced::Nothing,
            },
            Some(Packet::Pack) => Traced::TraceEnds(watched.asked.values().cloned().collect()),
        }
    }

    /// Keeps what a line has shown, for the later lines of the same git. Each jail of a chain calls
    /// it, so a second call must change nothing.
    pub(super) fn remember(&self, git: &Caller<'_>, traced: &Traced) {
        let mut gits = lock(&self.gits);
        let Some(watched) = gits.get_mut(&processes::process_id(git)) else {
            return;
        };

        match traced {
            Traced::Connected(url) => watched.requested = Some(url.clone()),
            Traced::OwnUpdate => watched.goes_to(Destination::Own),
            Traced::Update(push) => {
                watched.goes_to(Destination::Remote(push.remote.clone()));
                watched.asked.insert(push.update.name.clone(), push.clone());
            }
            Traced::Flush => {
                watched.requested = None;
                watched.destination = None;
            }
            _ => {}
        }
    }
}

impl WatchedGit {
    fn destination(&self, git: &Caller<'_>) -> Destination {
        match &self.destination {
            Some(known) => known.clone(),
            None => destination::of(git, self.requested.as_deref()),
        }
    }

    fn goes_to(&mut self, destination: Destination) {
        if self.destination.is_none() {
            self.asked.clear();
        }
        self.destination = Some(destination);
    }
}
