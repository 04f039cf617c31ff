//! Keeping the cost of looking at every process within a share of one core.
//!
//! Time that was not used is saved up, so that there is some when a jail is over its budget.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

const SHARE_OF_A_CORE: f64 = 0.005;
/// In seconds.
const MOST_SAVED: f64 = 0.25;
/// A look that nothing calls for takes only half of the share.
const ROUTINE_SHARE: f64 = SHARE_OF_A_CORE / 2.0;
const SHORTEST_ROUTINE: Duration = Duration::from_secs(1);

pub(super) struct Allowance {
    /// In seconds of processor time, as of `counted`. It is negative after a long look.
    saved: f64,
    counted: Instant,
    next_routine: Instant,
}

impl Allowance {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            saved: MOST_SAVED,
            counted: now,
            next_routine: now,
        }
    }

    pub fn is_routine_due(&self) -> bool {
        Instant::now() >= self.next_routine
    }

    /// Runs `look` if there is time for it. It returns whether a process had to be ended, and such
    /// a look is free: a jail that keeps breaking its budget must not wear the watch out.
    pub fn spend_on(&mut self, look: impl FnOnce() -> bool) {
        let earned = self.counted.elapsed().as_secs_f64() * SHARE_OF_A_CORE;
        self.saved = MOST_SAVED.min(self.saved + earned);
        self.counted = Instant::now();
        if self.saved < 0.0 {
            return;
        }

        let before = processor_time();
        if look() {
            self.saved = MOST_SAVED;
            return;
        }
        let cost = processor_time().saturating_sub(before);
        self.saved -= cost.as_secs_f64();
        self.next_routine = Instant::now() + cost.div_f64(ROUTINE_SHARE).max(SHORTEST_ROUTINE);
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}
