//! Requests from inside the jail, and the jails that are registered inside it.
//!
//! A process belongs to an inner jail by its hard `RLIMIT_LOCKS`, which the kernel has not used since 2.4: children
//! inherit it, it survives exec and reparenting, and the inner jail's filter keeps it from being changed.

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex};
use std::thread;

use nix::errno::Errno;
use nix::unistd::Pid;

use super::Broker;
use super::jail::{Inherited, Jail, Nesting};
use super::protocol::{Description, Request, Update, receive, send};
use crate::call::Outcome;
use crate::gitguard::GitGuard;
use crate::model::text::show;
use crate::model::{Context, Error, Result, lock};
use crate::repo::Checkout;
use crate::sys::process::locks_limit;
use crate::sys::seccomp::Notification;

/// Tags count down from here, since a hard limit can only be lowered.
const FIRST_TAG: u64 = 0x7774_6a61_696c_0000;
const MAX_CONNECTIONS: usize = 512;
const MAX_QUEUED_UPDATES: usize = 1024;

#[derive(Default)]
pub struct InnerJails {
    open: Mutex<HashMap<u64, Arc<Jail>>>,
    issued: AtomicU64,
    connections: AtomicUsize,
}

impl InnerJails {
    /// The innermost jail of `thread`. `None` when that has ended, or cannot be told.
    pub fn jail_of(&self, thread: Pid, outermost: &Arc<Jail>) -> Option<Arc<Jail>> {
        let issued = self.issued.load(SeqCst);
        let tag = if issued == 0 { 0 } else { locks_limit(thread).ok()? };
        match (FIRST_TAG - issued..FIRST_TAG).contains(&tag) {
            true => lock(&self.open).get(&tag).cloned(),
            false => Some(Arc::clone(outermost)),
        }
    }

    pub fn close_all(&self) {
        for (_, jail) in lock(&self.open).drain() {
            let _ = jail.guard.close(None, || ());
        }
    }
}

/// Answers the control call with one end of a socket pair, and serves the other on a thread.
pub fn accept(broker: &Arc<Broker>, trapped: &Notification) -> Outcome {
    let connections = &broker.inner.connections;
    let Some(jail) = broker.inner.jail_of(trapped.thread, &broker.jail) else { return Outcome::Failed(Errno::EACCES) };
    let started =
        UnixStream::pair().ok().filter(|_| connections.load(SeqCst) < MAX_CONNECTIONS).and_then(|(ours, theirs)| {
            let broker = Arc::clone(broker);
            let converse = move || {
                broker.inner.connections.fetch_add(1, SeqCst);
                let _ = converse(&broker, jail, &ours);
                broker.inner.connections.fetch_sub(1, SeqCst);
            };
            thread::Builder::new().spawn(converse).ok().map(|_| theirs)
        });
    started.map_or(Outcome::Failed(Errno::EAGAIN), |theirs| Outcome::Opened(theirs.into()))
}

fn converse(broker: &Broker, jail: Arc<Jail>, socket: &UnixStream) -> Result<()> {
    fn answer(socket: &UnixStream, value: impl serde::Serialize) -> Result<()> {
        send(socket, &Ok::<_, Error>(value))
    }
    let root = jail.plan().checkout.root.clone();
    match receive(&mut BufReader::new(socket))? {
        Request::Describe => {
            let (policy, terms, tmpdir) =
                (jail.policy.clone(), jail.terms.clone(), jail.tmpdir.as_deref().map(Into::into));
            answer(socket, Description { root: root.as_path().into(), policy, terms, tmpdir })
        }
        Request::Violations => {
            let (mut listed, dropped) = broker.recorder.violations();
            listed.retain(|violation| jail.nesting.is_none() || violation.worktree_root == show(&root));
            answer(socket, (listed, dropped))
        }
        Request::Unseen(root) => answer(socket, broker.recorder.take_unseen(&root)),
        Request::Record(violation) => {
            jail.tell_launchers(&violation);
            broker.recorder.record(&violation, false);
            answer(socket, ())
        }
        Request::Register(inner, inherited) => {
            host(broker, jail, inner, inherited, socket).or_else(|error| send(socket, &Err::<(), _>(error)))
        }
    }
}

/// Keeps an inner jail registered for as long as its launcher keeps the connection.
fn host(
    broker: &Broker,
    outer: Arc<Jail>,
    inner: Description,
    inherited: Vec<Inherited>,
    socket: &UnixStream,
) -> Result<()> {
    let root = inner.root.as_path().canonicalize().context(|| format!("cannot find {}", inner.root))?;
    let checkout = Checkout::at(&root)?.ok_or_else(|| Error::usage(format!("{} is not a worktree", inner.root)))?;
    if !outer.chain().all(|jail| jail.plan().is_writable(&root)) {
        return Err(Error::usage(format!("{} is outside the jail that this command is already in", show(&root)))
            .remedy("a jail inside a jail can only narrow it; start this one from outside"));
    }
    let guard = GitGuard::enter(&checkout, &inner.terms, None, Some(&outer.guard))?;
    let tmpdir = inner.tmpdir.map(|tmpdir| tmpdir.as_path().to_owned());
    let (launcher, updates) = sync_channel(MAX_QUEUED_UPDATES);
    let mut jail = Jail::new(&checkout, inner.policy, inner.terms, tmpdir, guard)?;
    jail.inherited = inherited;
    jail.nesting = Some(Nesting { outer, launcher: launcher.clone(), lost: 0.into() });
    let jail = Arc::new(jail);
    let tag = FIRST_TAG - 1 - broker.inner.issued.fetch_add(1, SeqCst);
    lock(&broker.inner.open).insert(tag, Arc::clone(&jail));
    thread::scope(|scope| {
        let forward = move || {
            for update in updates {
                if send(socket, &update).is_err() || matches!(update, Update::Closed { .. }) {
                    break;
                }
            }
        };
        if thread::Builder::new().spawn_scoped(scope, forward).is_ok() && send(socket, &Ok::<_, Error>(tag)).is_ok() {
            let _ = { socket }.read(&mut [0]);
        }
        lock(&broker.inner.open).remove(&tag);
        let mut notes = jail.guard.verify();
        notes.extend(jail.guard.close(None, || ()).err().map(|error| error.message));
        let _ = launcher
            .send(Update::Closed { notes, lost: jail.nesting.as_ref().map_or(0, |nesting| nesting.lost.load(SeqCst)) });
    });
    Ok(())
}
