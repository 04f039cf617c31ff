//! A queue of jobs that threads share, where doing a job can add more.
//!
//! It relies on each thread calling `finish` for every job that it takes.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::core::base::lock;

pub struct JobQueue<T> {
    state: Mutex<QueueState<T>>,
    changed: Condvar,
}

struct QueueState<T> {
    waiting: Vec<T>,
    in_progress: usize,
}

impl<T> JobQueue<T> {
    pub fn starting_with(job: T) -> Self {
        let state = QueueState {
            waiting: vec![job],
            in_progress: 0,
        };
        Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    /// Waits for a job. Returns `None` once there is none, and none in progress that could add one.
    pub fn take(&self) -> Option<T> {
        let must_wait =
            |state: &mut QueueState<T>| state.waiting.is_empty() && state.in_progress > 0;
        let mut state = self
            .changed
            .wait_while(lock(&self.state), must_wait)
            .unwrap_or_else(PoisonError::into_inner);

        let job = state.waiting.pop()?;
        state.in_progress += 1;
        Some(job)
    }

    /// Ends a job, and adds the jobs that it led to.
    pub fn finish(&self, new_jobs: Vec<T>) {
        let mut state = lock(&self.state);
        let may_have_waiters = state.waiting.is_empty();

        state.waiting.extend(new_jobs);
        state.in_progress -= 1;
        if may_have_waiters {
            self.changed.notify_all();
        }
    }
}
