//! The broker's threads. One receives, since a second would be woken for every call too. When that one is stuck in a
//! slow call, a watchdog starts another, which leaves again once it is not needed.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::Broker;

const PATIENCE: Duration = Duration::from_millis(10);
const MAX_WORKERS: usize = 128;

struct Pool {
    broker: Arc<Broker>,
    workers: AtomicUsize,
    /// How many workers are waiting for a call.
    free: AtomicUsize,
    received: AtomicUsize,
    /// The watchdog sleeps while the jail makes no calls.
    asleep: AtomicBool,
}

pub fn start(broker: Arc<Broker>) -> io::Result<()> {
    let pool = Arc::new(Pool { broker, workers: 0.into(), free: 0.into(), received: 0.into(), asleep: false.into() });
    let watched = Arc::clone(&pool);
    let watchdog = thread::Builder::new().spawn(move || watched.watch())?;
    pool.add_worker(watchdog.thread().clone())
}

impl Pool {
    fn add_worker(self: &Arc<Self>, watchdog: Thread) -> io::Result<()> {
        let pool = Arc::clone(self);
        self.workers.fetch_add(1, SeqCst);
        let work = move || {
            pool.work(&watchdog);
            pool.workers.fetch_sub(1, SeqCst);
        };
        thread::Builder::new().spawn(work).map(drop).inspect_err(|_| _ = self.workers.fetch_sub(1, SeqCst))
    }

    fn work(&self, watchdog: &Thread) {
        while self.free.compare_exchange(0, 1, SeqCst, SeqCst).is_ok() {
            let trapped = self.broker.listener.receive();
            self.received.fetch_add(1, SeqCst);
            self.free.store(0, SeqCst);
            match trapped {
                Ok(trapped) => {
                    if self.asleep.load(SeqCst) && self.asleep.swap(false, SeqCst) {
                        watchdog.unpark();
                    }
                    // A fault in one call must not leave its caller waiting for ever.
                    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.broker.answer(&trapped))).is_err()
                    {
                        self.broker.listener.finish(&trapped, Err(Errno::EIO));
                    }
                }
                Err(_) if self.is_deserted() => return self.free.store(1, SeqCst),
                // The caller was interrupted before its call was received.
                Err(_) => {}
            }
        }
    }

    fn is_deserted(&self) -> bool {
        let mut listener = [PollFd::new(self.broker.listener.as_fd(), PollFlags::POLLIN)];
        poll(&mut listener, PollTimeout::ZERO).is_ok()
            && listener[0].revents().is_some_and(|events| events.contains(PollFlags::POLLHUP))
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
                let _ = self.add_worker(thread::current());
            }
            self.asleep.store(false, SeqCst);
        }
    }
}
