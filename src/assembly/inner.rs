//! The jails that are registered inside the outermost one.
//!
//! A process belongs to an inner jail by its hard `RLIMIT_LOCKS`, which the kernel has not used since 2.4: children
//! inherit it, it survives exec and reparenting, and the inner jail's filter keeps it from being changed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use nix::sys::resource::Resource;
use nix::unistd::Pid;

use super::jail::Jail;
use crate::core::base::{Ignore, lock};
use crate::core::sys::process::limits_of;

/// Tags count down from here, since a hard limit can only be lowered.
const FIRST_TAG: u64 = 0x7774_6a61_696c_0000;

pub struct Jails {
    pub outermost: Arc<Jail>,
    inner: Mutex<HashMap<u64, Arc<Jail>>>,
    issued: AtomicU64,
}

impl Jails {
    pub fn new(outermost: Arc<Jail>) -> Self {
        Self {
            outermost,
            inner: Mutex::default(),
            issued: 0.into(),
        }
    }

    /// The innermost jail of `thread`. `None` when that has ended, or cannot be told.
    pub fn of(&self, thread: Pid) -> Option<Arc<Jail>> {
        let issued = self.issued.load(SeqCst);
        let tag = if issued == 0 {
            0
        } else {
            limits_of(thread, Resource::RLIMIT_LOCKS).ok()?.1
        };
        if (FIRST_TAG - issued..FIRST_TAG).contains(&tag) {
            lock(&self.inner).get(&tag).cloned()
        } else {
            Some(Arc::clone(&self.outermost))
        }
    }

    /// Returns its tag.
    pub fn add(&self, jail: Arc<Jail>) -> u64 {
        let tag = FIRST_TAG - 1 - self.issued.fetch_add(1, SeqCst);
        lock(&self.inner).insert(tag, jail);
        tag
    }

    pub fn remove(&self, tag: u64) {
        lock(&self.inner).remove(&tag);
    }

    /// The outermost jail, and then those inside it that are in the same worktree.
    pub fn in_own_worktree(&self) -> Vec<Arc<Jail>> {
        let root = self.outermost.plan().checkout.root.clone();
        let beside = self
            .inner()
            .into_iter()
            .filter(|jail| jail.plan().checkout.root == root);
        [Arc::clone(&self.outermost)]
            .into_iter()
            .chain(beside)
            .collect()
    }

    pub fn inner(&self) -> Vec<Arc<Jail>> {
        lock(&self.inner).values().cloned().collect()
    }

    pub fn close_inner(&self) {
        for (_, jail) in lock(&self.inner).drain() {
            jail.guard
                .close(None, || ())
                .ignore("closing an inner jail, whose journal stays for the next run");
        }
    }
}
