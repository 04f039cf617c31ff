//! What the broker tells the launcher of an inner jail, which makes a report of its own.
//!
//! The broker never waits for a launcher, so what a slow one cannot take is counted and dropped.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use serde::{Deserialize, Serialize};

use crate::core::base::Ignore;
use crate::report::{Process, Violation};

const MAX_QUEUED: usize = 1024;

/// One refused attempt.
#[derive(Clone, Deserialize, Serialize)]
pub struct Attempt {
    #[serde(flatten)]
    pub violation: Violation,
    #[serde(default)]
    pub caller: Option<Process>,
}

#[derive(Deserialize, Serialize)]
pub enum LauncherUpdate {
    Refused(Box<Attempt>),
    /// The last update. `lost` counts the attempts that were dropped.
    Closed {
        notes: Vec<String>,
        lost: u64,
    },
}

pub struct LauncherQueue {
    sender: SyncSender<LauncherUpdate>,
    lost: AtomicU64,
}

impl LauncherQueue {
    pub fn new() -> (Self, Receiver<LauncherUpdate>) {
        let (sender, receiver) = sync_channel(MAX_QUEUED);
        (
            Self {
                sender,
                lost: 0.into(),
            },
            receiver,
        )
    }

    pub fn offer(&self, attempt: &Attempt) {
        let update = LauncherUpdate::Refused(Box::new(attempt.clone()));
        if self.sender.try_send(update).is_err() {
            self.lost.fetch_add(1, SeqCst);
        }
    }

    /// Sends the last update, and waits for room to do so.
    pub fn close(&self, notes: Vec<String>) {
        let lost = self.lost.load(SeqCst);
        self.sender
            .send(LauncherUpdate::Closed { notes, lost })
            .ignore("telling an inner jail's launcher");
    }
}
