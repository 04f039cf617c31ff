//! The jails that one broker answers for: the outermost, and those that are registered inside it.
//!
//! A process belongs to an inner jail by its hard `RLIMIT_LOCKS`, which the kernel has not used
//! since 2.4. Children inherit it, it survives exec and reparenting, and the inner jail's filter
//! keeps it from being changed.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use nix::sys::resource::Resource;
use nix::unistd::Pid;

use super::jail::Jail;
use super::refusal::Objection;
use crate::core::base::{Ignore, lock};
use crate::core::call::Caller;
use crate::core::plan::Plan;
use crate::core::sys::process::{limits_of, send_signal};

const TELLING_TIMEOUT: Duration = Duration::from_millis(5);
/// Tags count down from here, since a hard limit can only be lowered.
const FIRST_TAG: u64 = 0x7774_6a61_696c_0000;

pub struct Jails {
    pub outermost: Arc<Jail>,
    inner: Mutex<HashMap<u64, Arc<Jail>>>,
    /// How many tags have been given out.
    issued: AtomicU64,
}

impl Jails {
    pub fn new(outermost: Jail) -> Self {
        Self {
            outermost: Arc::new(outermost),
            inner: Mutex::default(),
            issued: 0.into(),
        }
    }

    /// The innermost jail of `thread`. Returns `None` if that jail has ended, or cannot be told.
    pub fn of(&self, thread: Pid) -> Option<Arc<Jail>> {
        let issued = self.issued.load(SeqCst);
        if issued > 0 {
            let (_, tag) = limits_of(thread, Resource::RLIMIT_LOCKS).ok()?;
            if (FIRST_TAG - issued..FIRST_TAG).contains(&tag) {
                return lock(&self.inner).get(&tag).cloned();
            }
        }
        Some(Arc::clone(&self.outermost))
    }

    /// Registers `jail` inside `outer`, and returns it with its tag. Each of its calls is then
    /// judged by both, so it can only narrow `outer`.
    pub fn add(&self, mut jail: Jail, outer: Arc<Jail>) -> (Arc<Jail>, u64) {
        let tag = FIRST_TAG - 1 - self.issued.fetch_add(1, SeqCst);
        jail.nesting = Some((outer, tag));

        let jail = Arc::new(jail);
        lock(&self.inner).insert(tag, Arc::clone(&jail));
        (jail, tag)
    }

    /// Ends an inner jail. From now on, the calls of any process that it has left behind fail.
    pub fn remove(&self, tag: u64) {
        lock(&self.inner).remove(&tag);
    }

    /// Reports `objection`, says it on the stderr of `process`, and kills that. An agent asks for
    /// news as soon as its command has ended, so the kill comes last.
    pub fn kill(&self, process: &Caller<'_>, operation: &str, objection: Box<Objection>) {
        let own_jail = self.of(process.thread);
        let jail = own_jail.as_ref().unwrap_or(&self.outermost);
        let notice = format!("{}: {}", objection.code.name(), objection.hint);
        jail.report(&objection.into(), operation, Some(process), None);

        // A write to a full pipe must not hold the kill up.
        if let Some(stderr) = process.stderr() {
            let (sender, done) = mpsc::channel::<()>();
            let tell = move || {
                stderr.tell(&notice);
                drop(sender);
            };
            thread::Builder::new()
                .spawn(tell)
                .ignore("starting a thread");
            let _ = done.recv_timeout(TELLING_TIMEOUT);
        }
        send_signal(process.thread, libc::SIGKILL);
    }

    /// Gives a running jail a wider plan and more refs, at the operator's request. The refs are
    /// those of the repository whose git directory is `common`.
    ///
    /// It is a method of this type because guards and observers are given a `Jail` and never the
    /// `Jails`.
    pub fn widen(&self, jail: &Jail, plan: Plan, common: &Path, refs: &[String]) {
        jail.plan_mut().widen_to(plan);
        if let Some(git) = jail.git.holding(common) {
            git.allow_refs(refs);
        }
    }
}
