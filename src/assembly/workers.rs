//! The broker's threads. One receives, since a second would be woken for every call too. When that one is stuck in a
//! slow call, a watchdog starts another, which leaves again once it is not needed.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::core::base::Ignore;
use crate::core::sys::seccomp::{Listener, Notification};

const PATIENCE: Duration = Duration::from_millis(10);
const MAX_WORKERS: usize = 128;

pub type Answer = Box<dyn Fn(&Notification) + Send + Sync>;

struct Pool {
    listener: Arc<Listener>,
    answer: Answer,
    workers: AtomicUsize,
    /// How many workers are waiting for a call.
    free: AtomicUsize,
    received: AtomicUsize,
    /// The watchdog sleeps while the jail makes no calls.
    asleep: AtomicBool,
    /// It is started by the first call, since many short commands make none.
    watchdog: OnceLock<Option<Thread>>,
}

pub fn start(listener: Arc<Listener>, answer: Answer) -> io::Result<()> {
    let (workers, free, received) = Default::default();
    Arc::new(Pool {
        listener,
        answer,
        workers,
        free,
        received,
        asleep: true.into(),
        watchdog: OnceLock::new(),
    })
    .add_worker()
}

impl Pool {
    fn add_worker(self: &Arc<Self>) -> io::Result<()> {
        let pool = Arc::clone(self);
        self.workers.fetch_add(1, SeqCst);
        let work = move || {
            pool.work();
            pool.workers.fetch_sub(1, SeqCst);
        };
        thread::Builder::new()
            .spawn(work)
            .map(drop)
            .inspect_err(|_| _ = self.workers.fetch_sub(1, SeqCst))
    }

    fn work(self: &Arc<Self>) {
        while self.free.compare_exchange(0, 1, SeqCst, SeqCst).is_ok() {
            let trapped = self.listener.receive();
            self.received.fetch_add(1, SeqCst);
            self.free.store(0, SeqCst);
            match trapped {
                Ok(trapped) => {
                    if self.asleep.load(SeqCst) && self.asleep.swap(false, SeqCst) {
                        self.wake_watchdog();
                    }
                    // A fault in one call must not leave its caller waiting for ever.
                    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                        (self.answer)(&trapped)
                    }))
                    .is_err()
                    {
                        self.listener.finish(&trapped, Err(Errno::EIO));
                    }
                }
                Err(_) if self.is_deserted() => return self.free.store(1, SeqCst),
                // The caller was interrupted before its call was received.
                Err(_) => {}
            }
        }
    }

    fn wake_watchdog(self: &Arc<Self>) {
        let pool = Arc::clone(self);
        let start = || {
            thread::Builder::new()
                .spawn(move || pool.watch())
                .ok()
                .map(|started| started.thread().clone())
        };
        self.watchdog
            .get_or_init(start)
            .iter()
            .for_each(Thread::unpark);
    }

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
            thread::sleep(PATIENCE);
            if self.received.load(SeqCst) != before {
                continue;
            }
            self.asleep.store(true, SeqCst);
            if self.free.load(SeqCst) > 0 {
                thread::park();
            } else if self.workers.load(SeqCst) < MAX_WORKERS {
                self.add_worker()
                    .ignore("starting another of the broker's threads");
            }
            self.asleep.store(false, SeqCst);
        }
    }
}
