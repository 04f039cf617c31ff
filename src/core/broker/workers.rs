//! The broker's threads.
//!
//! Only one waits for calls, since the kernel would wake a second for every call too. When that one
//! is stuck in a slow call, a watchdog starts another, which ends again once it is not needed.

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

pub type Handler = Box<dyn Fn(&Notification) + Send + Sync>;

struct Pool {
    listener: Arc<Listener>,
    handler: Handler,
    workers: AtomicUsize,
    /// Whether a worker is waiting for the next call.
    is_attended: AtomicBool,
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
        is_attended: false.into(),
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

    /// Answers calls until another worker is waiting for the next one, or the jail has no process
    /// left.
    fn work(self: &Arc<Self>) {
        while !self.is_attended.swap(true, SeqCst) {
            let received = self.listener.receive();
            self.received.fetch_add(1, SeqCst);
            self.is_attended.store(false, SeqCst);

            match received {
                Ok(trapped) => self.answer(&trapped),
                Err(_) if self.is_deserted() => {
                    // This keeps the watchdog from starting another worker.
                    self.is_attended.store(true, SeqCst);
                    return;
                }
                // The caller was interrupted before its call was received.
                Err(_) => {}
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

    /// Whether the last process that has the filter has ended.
    fn is_deserted(&self) -> bool {
        let mut listener = [PollFd::new(self.listener.as_fd(), PollFlags::POLLIN)];
        poll(&mut listener, PollTimeout::ZERO).is_ok()
            && listener[0]
                .revents()
                .is_some_and(|events| events.contains(PollFlags::POLLHUP))
    }

    fn watch(self: Arc<Self>) {
        loop {
            let before = self.received.load(SeqCst);
            thread::sleep(STUCK_AFTER);
            if self.received.load(SeqCst) != before {
                continue;
            }

            // No call has come in: either the jail is idle, or every worker is stuck.
            self.is_watchdog_asleep.store(true, SeqCst);
            if self.is_attended.load(SeqCst) {
                thread::park();
            } else if self.workers.load(SeqCst) < MAX_WORKERS {
                self.add_worker()
                    .ignore("starting another of the broker's threads");
            }
            self.is_watchdog_asleep.store(false, SeqCst);
        }
    }
}
