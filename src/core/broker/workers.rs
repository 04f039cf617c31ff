//! The broker's threads.
//!
//! Usually one waits for calls, since the kernel would wake a second for every call too. A watchdog
//! starts another when that one is stuck in a slow call, and more for as long as calls queue.

use std::io;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::core::base::Ignore;
use crate::core::sys::seccomp::{Listener, Notification};

/// A worker that has taken this long over one call counts as stuck.
const STUCK_AFTER: Duration = Duration::from_millis(10);
const MAX_WORKERS: usize = 128;
/// The kernel hands out calls under one lock, so more than these would only wait for it.
const MAX_SIDE_BY_SIDE: usize = 8;
/// A worker is added when so many looks in a row have found a queue, and one goes after so many
/// that have found none.
const LOOKS_TO_GROW: u32 = 3;
const LOOKS_TO_SHRINK: u32 = 10;

pub type Handler = Box<dyn Fn(&Notification) + Send + Sync>;

struct Pool {
    listener: Arc<Listener>,
    handler: Handler,
    workers: AtomicUsize,
    /// How many workers are waiting for the next call, and how many may.
    waiting: AtomicUsize,
    wanted: AtomicUsize,
    /// How many calls have been received.
    received: AtomicUsize,
    /// The watchdog sleeps while the jail makes no calls.
    is_watchdog_asleep: AtomicBool,
    /// The first call starts the watchdog, since many short commands make none.
    watchdog: OnceLock<Option<Thread>>,
}

pub fn start(listener: Arc<Listener>, handler: Handler) -> io::Result<()> {
    let pool = Arc::new(Pool {
        listener,
        handler,
        workers: 0.into(),
        waiting: 0.into(),
        wanted: 1.into(),
        received: 0.into(),
        is_watchdog_asleep: true.into(),
        watchdog: OnceLock::new(),
    });
    pool.add_worker()
}

impl Pool {
    fn add_worker(self: &Arc<Self>) -> io::Result<()> {
        let pool = Arc::clone(self);
        self.workers.fetch_add(1, SeqCst);
        let started = thread::Builder::new().spawn(move || {
            pool.work();
            pool.workers.fetch_sub(1, SeqCst);
        });

        if started.is_err() {
            self.workers.fetch_sub(1, SeqCst);
        }
        started.map(drop)
    }

    /// Answers calls until enough others are waiting for the next one, or the jail has no process
    /// left.
    fn work(self: &Arc<Self>) {
        let join = |waiting| (waiting < self.wanted.load(SeqCst)).then_some(waiting + 1);
        while self.waiting.fetch_update(SeqCst, SeqCst, join).is_ok() {
            let received = self.listener.receive();
            self.received.fetch_add(1, SeqCst);
            // A worker that counts as waiting keeps the watchdog from starting another.
            if received.is_err() && self.listener_has(PollFlags::POLLHUP) {
                return;
            }
            self.waiting.fetch_sub(1, SeqCst);

            // After an error, the caller was interrupted before its call was received.
            if let Ok(trapped) = received {
                self.answer(&trapped);
            }
        }
    }

    fn answer(self: &Arc<Self>, trapped: &Notification) {
        if self.is_watchdog_asleep.load(SeqCst) && self.is_watchdog_asleep.swap(false, SeqCst) {
            self.wake_watchdog();
        }
        // A fault in one call must not leave its caller waiting for ever.
        if catch_unwind(AssertUnwindSafe(|| (self.handler)(trapped))).is_err() {
            self.listener.finish(trapped, Err(Errno::EIO));
        }
    }

    fn wake_watchdog(self: &Arc<Self>) {
        let watchdog = self.watchdog.get_or_init(|| {
            let pool = Arc::clone(self);
            let started = thread::Builder::new().spawn(move || pool.watch());
            // Without a watchdog, a slow call only delays the others.
            Some(
                started
                    .ignore("starting the broker's watchdog")?
                    .thread()
                    .clone(),
            )
        });
        if let Some(watchdog) = watchdog {
            watchdog.unpark();
        }
    }

    /// `POLLIN` is a call that no worker has taken, and `POLLHUP` that the last process with the
    /// filter has ended.
    fn listener_has(&self, event: PollFlags) -> bool {
        let mut listener = [PollFd::new(self.listener.as_fd(), PollFlags::POLLIN)];
        poll(&mut listener, PollTimeout::ZERO).is_ok()
            && listener[0]
                .revents()
                .is_some_and(|events| events.contains(event))
    }

    fn watch(self: Arc<Self>) {
        let mut demand = Demand::default();
        loop {
            let before = self.received.load(SeqCst);
            thread::sleep(STUCK_AFTER);
            if self.received.load(SeqCst) != before {
                let cores = || thread::available_parallelism().map_or(1, usize::from);
                let wanted = 1 + demand.extra_workers(self.listener_has(PollFlags::POLLIN), cores);
                if self.wanted.swap(wanted, SeqCst) < wanted {
                    self.add_worker()
                        .ignore("starting another of the broker's threads");
                }
                continue;
            }

            // No call has come in: either the jail is idle, or every worker is stuck.
            self.is_watchdog_asleep.store(true, SeqCst);
            if self.waiting.load(SeqCst) > 0 {
                demand = Demand::default();
                self.wanted.store(1, SeqCst);
                thread::park();
            } else if self.workers.load(SeqCst) < MAX_WORKERS {
                self.add_worker()
                    .ignore("starting another of the broker's threads");
            }
            self.is_watchdog_asleep.store(false, SeqCst);
        }
    }
}

/// What the watchdog has seen of the queue.
#[derive(Default)]
struct Demand {
    extra: usize,
    has_queue: bool,
    /// How many looks in a row have found it so.
    looks: u32,
}

impl Demand {
    /// Takes one more look into account.
    fn extra_workers(&mut self, has_queue: bool, cores: impl Fn() -> usize) -> usize {
        if has_queue != self.has_queue {
            (self.has_queue, self.looks) = (has_queue, 0);
        }
        self.looks += 1;

        if has_queue && self.looks == LOOKS_TO_GROW {
            self.extra = (self.extra + 1).min(cores().min(MAX_SIDE_BY_SIDE) - 1);
            self.looks = 0;
        } else if self.looks == LOOKS_TO_SHRINK {
            self.extra = self.extra.saturating_sub(1);
            self.looks = 0;
        }
        self.extra
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_come_with_a_lasting_queue_and_go_without() {
        let mut demand = Demand::default();
        let mut after = |looks: &[bool], times| {
            let all = looks.repeat(times).into_iter();
            all.map(|has_queue| demand.extra_workers(has_queue, || 4))
                .last()
        };

        assert_eq!(after(&[true, true, false], 50), Some(0));
        assert_eq!(after(&[true], 50), Some(3));
        assert_eq!(after(&[false], 10), Some(2));
        assert_eq!(after(&[false], 50), Some(0));
    }
}
