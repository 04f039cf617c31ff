//! The broker's end of the channel: answering wtjail's own commands when they run inside a jail.
//!
//! Any jailed process can send these requests. Three of them write on its behalf: `Undo`, `Port`
//! and `Join`. Each is first held to what the plans of the caller's jails allow.

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::thread;

use nix::errno::Errno;
use serde::Serialize;

use super::jail::Assembly;
use super::join::join_repositories;
use super::registry::{Registry, RunningJail};
use super::span::check_span;
use crate::channel::protocol::{ChannelRequest, InnerJail, JailInfo, receive, send};
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result, lock};
use crate::core::broker::{Jail, SharedEntries};
use crate::core::git::GitRules;
use crate::core::repo::Checkout;
use crate::discover::checkout_at;
use crate::observers::launchers::{Attempt, LauncherQueue, LauncherUpdate};
use crate::observers::log::Audience;
use crate::report::Violation;
use crate::state::ports;
use crate::undo::{UndoRequest, Undone};

const MAX_CONNECTIONS: usize = 512;

pub struct Control {
    registry: Arc<Registry>,
    connections: AtomicUsize,
    /// What was discarded in inner jails that have ended, by worktree, until the agent there has
    /// been told.
    discarded: Mutex<HashMap<String, Vec<String>>>,
}

impl Control {
    pub fn new(registry: Arc<Registry>) -> Self {
        Self {
            registry,
            connections: 0.into(),
            discarded: Mutex::default(),
        }
    }

    /// Serves one connection from a process in `jail`, on a thread of its own.
    pub fn accept(self: &Arc<Self>, jail: &Jail, socket: UnixStream) -> Result<(), Errno> {
        let jail = self.registry.find(jail).ok_or(Errno::EACCES)?;
        if self.connections.load(SeqCst) >= MAX_CONNECTIONS {
            return Err(Errno::EAGAIN);
        }

        let control = Arc::clone(self);
        let started = thread::Builder::new().spawn(move || {
            control.connections.fetch_add(1, SeqCst);
            control
                .serve(&jail, &socket)
                .ignore("answering a jailed process");
            control.connections.fetch_sub(1, SeqCst);
        });
        started.map(drop).map_err(|_| Errno::EAGAIN)
    }

    fn serve(&self, running: &RunningJail, socket: &UnixStream) -> Result<()> {
        let recorder = &self.registry.run.recorder;
        match receive(&mut BufReader::new(socket))? {
            ChannelRequest::Describe => answer(socket, self.describe(running)),
            ChannelRequest::Violations => answer(socket, self.violations(&running.jail)),
            ChannelRequest::Unseen(root) => answer(
                socket,
                recorder.take_unseen(&roots_with(&running.jail, root), None),
            ),
            ChannelRequest::UnseenBy(root, agent) => {
                let roots = roots_with(&running.jail, root);
                answer(socket, recorder.take_unseen(&roots, Some(agent)))
            }
            ChannelRequest::Discarded(root) => answer(socket, self.take_discarded(running, root)),
            ChannelRequest::Port(root) => send(socket, &self.port(&running.jail, root.as_path())),
            ChannelRequest::Undo(undo) => send(socket, &self.undo(running, &undo)),
            ChannelRequest::Record(violation) => {
                let attempt = Attempt {
                    violation: *violation,
                    caller: None,
                };
                running.equipment.reporter.record(attempt, Audience::User);
                answer(socket, ())
            }
            ChannelRequest::Join(inner) => match self.admit(&running.jail, *inner) {
                Ok(assembly) => {
                    self.host(assembly, running, socket);
                    Ok(())
                }
                Err(error) => send(socket, &Err::<(), _>(error)),
            },
        }
    }

    fn describe(&self, running: &RunningJail) -> JailInfo {
        let recorder = &self.registry.run.recorder;
        JailInfo {
            root: running.jail.plan().checkout.root.as_path().into(),
            spec: running.equipment.in_force.get().spec.clone(),
            tmpdir: running.jail.tmpdir.as_deref().map(Into::into),
            run: Some(recorder.run.clone()),
            removed_variables: recorder.removed_variables().to_vec(),
        }
    }

    /// An inner jail is shown only the violations in its own worktrees.
    fn violations(&self, jail: &Jail) -> (Vec<Violation>, u64) {
        let (mut listed, dropped) = self.registry.run.recorder.violations();
        if jail.tag().is_some() {
            let roots = roots_of(jail);
            listed.retain(|violation| roots.contains(&violation.worktree_root));
        }
        (listed, dropped)
    }

    fn take_discarded(&self, running: &RunningJail, root: String) -> Vec<String> {
        let roots = roots_with(&running.jail, root);
        let mut news = Vec::new();
        for root in &roots {
            news.extend(lock(&self.discarded).remove(root).unwrap_or_default());
        }
        for checkpoints in &running.equipment.checkpoints {
            if roots.contains(&show(&checkpoints.checkout.root)) {
                news.extend(checkpoints.take_news());
            }
        }
        news
    }

    /// A jail cannot write the register of ports. The broker does so for it, for a worktree in
    /// which it could start a jail.
    fn port(&self, jail: &Jail, root: &Path) -> Result<u16> {
        let checkout = checkout_within(jail, root)?;
        let common = jail.outermost().plan().checkout.repo.common.clone();
        Ok(ports::assign(&common, &checkout.root))
    }

    /// A jail cannot write the store of checkpoints. The broker undoes for it, within what it may
    /// write.
    fn undo(&self, running: &RunningJail, undo: &UndoRequest) -> Result<Undone> {
        let first = &running.jail.git.first.checkout().root;
        let root = undo.root.as_ref().map_or(first.as_path(), Bytes::as_path);
        let mut each = running.equipment.checkpoints.iter();
        let Some(checkpoints) = each.find(|checkpoints| checkpoints.checkout.root == root) else {
            return Err(
                Error::usage("this jail has no checkpoints").remedy("run wtjail undo outside it")
            );
        };
        checkpoints.end_all();

        let run = self.registry.run.recorder.run.clone();
        undo.run(
            &checkpoints.store,
            &checkpoints.checkout,
            Some(run),
            &|path| may_write(&running.jail, path),
        )
    }

    /// Puts together the jail that a launcher inside `outer` asks for.
    fn admit(&self, outer: &Jail, inner: InnerJail) -> Result<Assembly> {
        let InnerJail {
            info,
            announcement,
            inherited,
        } = inner;
        let checkout = checkout_within(outer, info.root.as_path())?;
        let mut further = Vec::new();
        for root in info.spec.span.beside(&checkout.root) {
            further.push(checkout_within(outer, root)?);
        }
        check_span(&checkout, &further)?;
        let git = join_repositories(
            &checkout,
            &further,
            &info.spec,
            &announcement,
            None,
            Some(&outer.git),
        )?;

        // An inner jail must not prune what the outermost keeps, so it takes that one's retention.
        let tmpdir = info.tmpdir();
        let mut spec = info.spec;
        spec.checkpoints = spec.checkpoints.and(
            self.registry
                .outermost
                .equipment
                .in_force
                .get()
                .spec
                .checkpoints,
        );

        let mut assembly = match Assembly::new(git.clone(), spec, tmpdir) {
            Ok(assembly) => assembly,
            Err(error) => {
                git.close(None, || ())
                    .ignore("closing a jail that never started");
                return Err(error);
            }
        };
        assembly.jail.inherited = inherited;
        // Another repository is the outer jail's to write, so the broker keeps no ledger in it.
        if !self.registry.is_runs_repository(&checkout.repo) {
            assembly.jail.shared = SharedEntries::for_one_run();
        }
        Ok(assembly)
    }

    /// Keeps an inner jail registered for as long as its launcher keeps the connection open.
    fn host(&self, assembly: Assembly, outer: &RunningJail, mut socket: &UnixStream) {
        let (launcher, updates) = LauncherQueue::new();
        let launcher = Arc::new(launcher);
        let (running, tag) = self.registry.add(assembly, outer, Arc::clone(&launcher));

        thread::scope(|scope| {
            let forwarding =
                thread::Builder::new().spawn_scoped(scope, move || forward(updates, socket));
            if forwarding.is_ok() && answer(socket, tag).is_ok() {
                socket
                    .read(&mut [0])
                    .ignore("waiting for an inner jail to end");
            }

            self.registry.remove(tag);
            launcher.close(self.clear_up_after(&running));
        });
    }

    /// Returns the notes for the inner jail's own report.
    fn clear_up_after(&self, running: &RunningJail) -> Vec<String> {
        let on_refusals = running.review();
        for checkpoints in &running.equipment.checkpoints {
            let news = checkpoints.take_news();
            lock(&self.discarded)
                .entry(show(&checkpoints.checkout.root))
                .or_default()
                .extend(news);
        }

        // What was lost matters to the whole run.
        let mut notes = running.close_checkpoints();
        for note in &notes {
            self.registry.run.recorder.warn(note);
        }

        notes.extend(on_refusals);
        notes.extend(running.jail.git.all().flat_map(GitRules::verify));
        if let Err(error) = running.close_inner() {
            notes.push(error.message);
        }
        notes
    }
}

fn answer(socket: &UnixStream, value: impl Serialize) -> Result<()> {
    send(socket, &Ok::<_, Error>(value))
}

fn forward(updates: Receiver<LauncherUpdate>, socket: &UnixStream) {
    for update in updates {
        if send(socket, &update).is_err() || matches!(update, LauncherUpdate::Closed { .. }) {
            return;
        }
    }
}

/// The roots of the jail's worktrees, as violations give them.
fn roots_of(jail: &Jail) -> Vec<String> {
    jail.git.checkouts().map(|own| show(&own.root)).collect()
}

/// The worktrees of an agent that works in `root`: all of the jail's, unless it has one of its own.
fn roots_with(jail: &Jail, root: String) -> Vec<String> {
    let roots = roots_of(jail);
    if roots.contains(&root) {
        roots
    } else {
        vec![root]
    }
}

fn may_write(jail: &Jail, path: &Path) -> bool {
    jail.chain().all(|jail| jail.plan().is_writable(path))
}

/// The checkout at `named`, if `outer` may write there.
fn checkout_within(outer: &Jail, named: &Path) -> Result<Checkout> {
    let root = named
        .canonicalize()
        .context(|| format!("cannot find {}", show(named)))?;
    let Some(checkout) = checkout_at(&root)? else {
        return Err(Error::usage(format!("{} is not a worktree", show(named))));
    };

    if !may_write(outer, &root) {
        let message = format!(
            "{} is outside the jail that this command is already in",
            show(&root)
        );
        return Err(Error::usage(message)
            .remedy("a jail inside a jail can only narrow it; start this one from outside"));
    }
    Ok(checkout)
}
