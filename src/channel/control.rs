//! Requests from inside the jail.

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex};
use std::thread;

use nix::errno::Errno;
use nix::unistd::Pid;

use super::protocol::{Attempt, InnerJail, JailInfo, Request, Update, receive, send};
use crate::assembly::cause;
use crate::assembly::checkpoints::Checkpoints;
use crate::assembly::inner::Jails;
use crate::assembly::jail::{Jail, Nesting};
use crate::assembly::shared::SharedEntries;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result, debug, lock};
use crate::core::call::{Caller, Outcome, Program};
use crate::core::git::{Culprit, GitGuard};
use crate::core::repo::Checkout;
use crate::core::terms::{Answer, RunId};
use crate::explain::Refusal;
use crate::observers::log::{Audience, Recorder};
use crate::state::ports;
use crate::undo::{Undo, Undone};

const MAX_CONNECTIONS: usize = 512;
const MAX_QUEUED_UPDATES: usize = 1024;

pub struct Control {
    pub jails: Jails,
    pub recorder: Arc<Recorder>,
    connections: AtomicUsize,
    /// What git discarded in inner jails that have ended, by worktree, until the agent there has been told.
    discarded: Mutex<HashMap<String, Vec<String>>>,
}

impl Control {
    pub fn new(outermost: Arc<Jail>, recorder: Arc<Recorder>) -> Self {
        Self {
            jails: Jails::new(outermost),
            recorder,
            connections: 0.into(),
            discarded: Mutex::default(),
        }
    }

    /// Answers the control call of `thread` with one end of a socket pair, and serves the other on a thread.
    pub fn accept(self: &Arc<Self>, thread: Pid) -> Outcome {
        let Some(jail) = self.jails.of(thread) else {
            return Outcome::Failed(Errno::EACCES);
        };
        let pair = UnixStream::pair()
            .ok()
            .filter(|_| self.connections.load(SeqCst) < MAX_CONNECTIONS);
        let Some((ours, theirs)) = pair else {
            return Outcome::Failed(Errno::EAGAIN);
        };
        let control = Arc::clone(self);
        let converse = move || {
            control.connections.fetch_add(1, SeqCst);
            control
                .converse(jail, &ours)
                .ignore("answering a jailed process");
            control.connections.fetch_sub(1, SeqCst);
        };
        thread::Builder::new()
            .spawn(converse)
            .map_or(Outcome::Failed(Errno::EAGAIN), |_| {
                Outcome::Opened(theirs.into())
            })
    }

    /// Records an attempt for the outermost jail, and tells the launchers of the others.
    pub fn record(&self, jail: &Jail, attempt: Attempt, audience: Audience) {
        jail.tell_launchers(&attempt);
        self.recorder
            .refused(&attempt.violation, attempt.caller, audience);
    }

    /// Reports a refusal unless a policy keeps it quiet, and returns what the caller is to be told.
    pub fn refuse(
        &self,
        jail: &Jail,
        refusal: Refusal,
        operation: &str,
        caller: Option<&Caller<'_>>,
    ) -> Answer {
        let unknown = Program::default();
        if let Some(quiet) = jail.quiet_for(
            &refusal.path,
            operation,
            caller.map_or(&unknown, Caller::program),
        ) {
            debug!("the refusal is not reported, because of {}", quiet.origin);
            return quiet.answer;
        }
        let process = caller.map(Caller::process);
        let violation = jail.plan().violation(
            refusal,
            operation,
            process.as_ref().map_or("", |process| &process.program),
        );
        self.record(
            jail,
            Attempt {
                violation,
                caller: process,
            },
            caller.map_or(Audience::UserAndAgent, cause::audience),
        );
        Answer::Denied
    }

    fn converse(&self, jail: Arc<Jail>, socket: &UnixStream) -> Result<()> {
        let root = jail.plan().checkout.root.clone();
        match receive(&mut BufReader::new(socket))? {
            Request::Describe => {
                let (spec, tmpdir) = (jail.spec().clone(), jail.tmpdir.as_deref().map(Into::into));
                answer(
                    socket,
                    JailInfo {
                        root: root.as_path().into(),
                        spec,
                        tmpdir,
                        run: Some(self.recorder.run.clone()),
                    },
                )
            }
            Request::Violations => {
                let (mut listed, dropped) = self.recorder.violations();
                listed.retain(|violation| {
                    jail.nesting.is_none() || violation.worktree_root == show(&root)
                });
                answer(socket, (listed, dropped))
            }
            Request::Unseen(root) => answer(socket, self.recorder.take_unseen(&root, None)),
            Request::UnseenBy(root, agent) => {
                answer(socket, self.recorder.take_unseen(&root, Some(agent)))
            }
            Request::Discarded(asked) => {
                let mut news = lock(&self.discarded).remove(&asked).unwrap_or_default();
                news.extend(
                    jail.checkpoints
                        .iter()
                        .filter(|_| asked == show(&root))
                        .flat_map(Checkpoints::take_news),
                );
                answer(socket, news)
            }
            Request::Port(asked) => send(socket, &self.port(&jail, asked.as_path())),
            Request::Undo(undo) => send(socket, &self.undo(&jail, &undo)),
            Request::Record(violation) => {
                self.record(
                    &jail,
                    Attempt {
                        violation: *violation,
                        caller: None,
                    },
                    Audience::User,
                );
                answer(socket, ())
            }
            Request::Join(inner) => self
                .host(jail, *inner, socket)
                .or_else(|error| send(socket, &Err::<(), _>(error))),
        }
    }

    /// A jail cannot write the register of ports, so the broker does, for a worktree in which it could start a jail.
    fn port(&self, jail: &Jail, root: &Path) -> Result<u16> {
        let checkout = checkout_within(jail, root)?;
        let common = self.jails.outermost.plan().checkout.repo.common.clone();
        Ok(ports::assign(&common, &checkout.root))
    }

    /// A jail cannot write the store, so the broker does this for it, within what it may write.
    fn undo(&self, jail: &Jail, undo: &Undo) -> Result<Undone> {
        let off =
            || Error::usage("this jail has no checkpoints").remedy("run wtjail undo outside it");
        let may_write = |path: &Path| jail.chain().all(|jail| jail.plan().is_writable(path));
        jail.checkpoints
            .as_ref()
            .ok_or_else(off)?
            .undo(undo, &may_write)
    }

    /// Records the writes of `jail` that its git rules could judge only by their result.
    pub fn review(&self, jail: &Jail) {
        for (refusal, Culprit { operation, program }) in jail.guard.review() {
            let violation = jail.plan().violation(refusal, operation, &program.name);
            self.record(
                jail,
                Attempt {
                    violation,
                    caller: None,
                },
                Audience::UserAndAgent,
            );
        }
    }

    /// Keeps an inner jail registered for as long as its launcher keeps the connection.
    fn host(&self, outer: Arc<Jail>, inner: InnerJail, socket: &UnixStream) -> Result<()> {
        let mut jail = admit(&outer, inner, &self.recorder.run)?;
        let (launcher, updates) = sync_channel(MAX_QUEUED_UPDATES);
        jail.nesting = Some(Nesting {
            outer,
            launcher: launcher.clone(),
            lost: 0.into(),
        });
        let jail = Arc::new(jail);
        let tag = self.jails.add(Arc::clone(&jail));
        thread::scope(|scope| {
            let forward = move || {
                for update in updates {
                    if send(socket, &update).is_err() || matches!(update, Update::Closed { .. }) {
                        break;
                    }
                }
            };
            if thread::Builder::new().spawn_scoped(scope, forward).is_ok()
                && answer(socket, tag).is_ok()
            {
                { socket }
                    .read(&mut [0])
                    .ignore("waiting for an inner jail to end");
            }
            self.jails.remove(tag);
            self.review(&jail);
            let news = jail.checkpoints.iter().flat_map(Checkpoints::take_news);
            lock(&self.discarded)
                .entry(show(&jail.plan().checkout.root))
                .or_default()
                .extend(news);
            let mut notes = jail.close_checkpoints();
            notes.iter().for_each(|note| self.recorder.warn(note));
            notes.extend(jail.guard.verify());
            notes.extend(
                jail.guard
                    .close(None, || ())
                    .err()
                    .map(|error| error.message),
            );
            let lost = jail
                .nesting
                .as_ref()
                .map_or(0, |nesting| nesting.lost.load(SeqCst));
            launcher
                .send(Update::Closed { notes, lost })
                .ignore("telling an inner jail's launcher");
        });
        Ok(())
    }
}

fn answer(socket: &UnixStream, value: impl serde::Serialize) -> Result<()> {
    send(socket, &Ok::<_, Error>(value))
}

fn admit(
    outer: &Jail,
    InnerJail {
        info,
        announcement,
        inherited,
    }: InnerJail,
    run: &RunId,
) -> Result<Jail> {
    let checkout = checkout_within(outer, info.root.as_path())?;
    let guard = Arc::new(GitGuard::enter(
        &checkout,
        &info.spec,
        &announcement,
        None,
        Some(&outer.guard),
    )?);
    let (tmpdir, mut spec, outermost) = (info.tmpdir(), info.spec, outer.outermost());
    // An inner jail must not prune what the outer one keeps.
    spec.checkpoints = spec.checkpoints.and(outermost.spec().checkpoints);
    let mut jail = Jail::new(&checkout, spec, tmpdir, Arc::clone(&guard)).inspect_err(|_| {
        _ = guard
            .close(None, || ())
            .ignore("closing a jail that never started")
    })?;
    jail.inherited = inherited;
    let around = outermost.plan().checkout.clone();
    jail.steer_through(&around.root);
    if checkout.repo.common == around.repo.common {
        jail.start_checkpoints(run);
    } else {
        // That repository is the outer jail's to write, so the broker keeps nothing in it.
        jail.shared = SharedEntries::for_one_run();
    }
    Ok(jail)
}

fn checkout_within(outer: &Jail, named: &Path) -> Result<Checkout> {
    let root = named
        .canonicalize()
        .context(|| format!("cannot find {}", show(named)))?;
    let checkout = crate::discover::checkout_at(&root)?
        .ok_or_else(|| Error::usage(format!("{} is not a worktree", show(named))))?;
    if !outer.chain().all(|jail| jail.plan().is_writable(&root)) {
        return Err(Error::usage(format!(
            "{} is outside the jail that this command is already in",
            show(&root)
        ))
        .remedy("a jail inside a jail can only narrow it; start this one from outside"));
    }
    Ok(checkout)
}
