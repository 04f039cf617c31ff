//! Standing in for the command: its signals, its stops, its end, and what it leaves behind.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signalfd::siginfo;
use nix::unistd::{Pid, getpgid, getpgrp, getsid};

use crate::core::confine::signals::Signals;
use crate::core::sys::process::{
    ChildEvent, next_child_event, raise_with_default_action, send_signal, wake_with,
};
use crate::processes;
use crate::report::Exit;
use crate::state::mailbox::LOOK_EVERY;

/// Time for the end of a pipeline, or a process substitution, to write what it has.
const SETTLE: Duration = Duration::from_millis(50);
/// From TERM to KILL.
const GRACE: Duration = Duration::from_secs(2);
/// For wtjail's own last steps, once it has been told to end or has run out of time.
const LAST_STEPS: Duration = Duration::from_secs(5);
const ENDING: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
const STOPPED_POLL: Duration = Duration::from_millis(50);

/// Whoever can steer the jail from outside.
pub trait Operator: Sync {
    /// Deals with what has been asked for since the last call, and returns whether the jail is to stop.
    fn attend(&self) -> bool;
}

pub struct Supervisor<'a> {
    signals: &'a Signals,
    child: Pid,
    exit: Option<Exit>,
    deadline: Option<Instant>,
    timed_out: bool,
    operator: Option<&'a dyn Operator>,
    stopped: bool,
    has_children: bool,
    /// The helper that last continued this process.
    waker: Option<Pid>,
    /// Whether somebody asked wtjail to end after the command had.
    interrupted: bool,
    /// Whether wtjail got TERM at any time.
    was_terminated: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(signals: &'a Signals, child: Pid, timeout: Option<Duration>) -> Self {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        Self {
            signals,
            child,
            exit: None,
            deadline,
            timed_out: false,
            operator: None,
            stopped: false,
            has_children: true,
            waker: None,
            interrupted: false,
            was_terminated: false,
        }
    }

    pub fn steered_by(self, operator: &'a dyn Operator) -> Self {
        Self {
            operator: Some(operator),
            ..self
        }
    }

    pub fn exit(&self) -> Exit {
        Exit {
            timed_out: self.timed_out,
            stopped: self.stopped,
            ..self.exit.unwrap_or(Exit::signal(libc::SIGKILL))
        }
    }

    /// Waits until the command has ended, or `also` can be read, and returns whether it was the latter.
    pub fn wait_for_command(&mut self, also: Option<BorrowedFd<'_>>) -> bool {
        while self.exit.is_none() && !self.expire() {
            if self.step(self.next_look(), also) {
                return true;
            }
        }
        false
    }

    pub fn has_orphans(&self) -> bool {
        self.has_children && !processes::jailed().is_empty()
    }

    pub fn wait_for_orphans(&mut self) {
        while self.has_orphans() && !self.expire() {
            if self.interrupted {
                return self.end_tree();
            }
            self.step(self.next_look(), None);
        }
    }

    pub fn kill_orphans(&mut self) {
        self.linger(SETTLE);
        self.end_tree();
    }

    /// Waits for wtjail's own last steps, which end by closing the other end of `done`.
    /// Returns false if a signal or the timeout has run out of patience with them.
    pub fn wait_for_last_steps(&mut self, done: BorrowedFd<'_>) -> bool {
        let now = Instant::now();
        let mut until = (self.was_terminated || self.stopped)
            .then_some(now)
            .or(self.deadline)
            .map(|end| end.max(now) + LAST_STEPS);
        self.interrupted = false;
        while until.is_none_or(|until| Instant::now() < until) {
            let left = until.map(|until| until.saturating_duration_since(Instant::now()));
            if self.listen(left, Some(done)) {
                return true;
            }
            if std::mem::take(&mut self.interrupted) {
                until = until.into_iter().chain([Instant::now() + GRACE]).min();
            }
        }
        false
    }

    fn next_look(&self) -> Option<Instant> {
        self.operator
            .map(|_| Instant::now() + LOOK_EVERY)
            .into_iter()
            .chain(self.deadline)
            .min()
    }

    /// Ends the tree if its time is up or the operator says so, and returns whether that has happened.
    fn expire(&mut self) -> bool {
        if !self.exit().was_cut_short() {
            self.timed_out = self
                .deadline
                .is_some_and(|deadline| Instant::now() >= deadline);
            self.stopped = !self.timed_out && self.operator.is_some_and(Operator::attend);
            if self.exit().was_cut_short() {
                self.end_tree();
            }
        }
        self.exit().was_cut_short()
    }

    fn end_tree(&mut self) {
        let signal_all = |signals: &[i32]| {
            processes::jailed()
                .into_iter()
                .for_each(|pid| signals.iter().for_each(|&signal| send_signal(pid, signal)))
        };
        if self.has_children {
            signal_all(&[libc::SIGTERM, libc::SIGCONT]);
            self.linger(GRACE);
        }
        // A process that is stuck in the kernel may never go.
        let give_up = Instant::now() + 5 * GRACE;
        while (self.exit.is_none() || self.has_orphans()) && Instant::now() < give_up {
            if self.exit.is_none() {
                send_signal(self.child, libc::SIGKILL);
            }
            signal_all(&[libc::SIGKILL]);
            self.linger(SETTLE);
        }
    }

    fn linger(&mut self, longest: Duration) {
        let until = Instant::now() + longest;
        while self.has_orphans() && Instant::now() < until {
            self.step(Some(until), None);
        }
    }

    /// Waits for something to happen, and deals with it. Returns whether `also` can be read.
    fn step(&mut self, until: Option<Instant>, also: Option<BorrowedFd<'_>>) -> bool {
        let is_readable = self.listen(
            until.map(|until| until.saturating_duration_since(Instant::now())),
            also,
        );
        self.reap();
        is_readable
    }

    /// Waits for signals, and deals with them. Returns whether `also` can be read.
    fn listen(&mut self, longest: Option<Duration>, also: Option<BorrowedFd<'_>>) -> bool {
        let left = longest.map(|longest| longest + Duration::from_millis(1));
        let timeout = left.map_or(PollTimeout::NONE, |left| {
            left.try_into().unwrap_or(PollTimeout::MAX)
        });
        let mut watched: Vec<_> = also
            .into_iter()
            .chain([self.signals.queue.as_fd()])
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let _ = poll(&mut watched, timeout);
        while let Ok(Some(signal)) = self.signals.queue.read_signal() {
            self.forward(&signal);
        }
        also.is_some() && watched[0].any() == Some(true)
    }

    fn forward(&mut self, signal: &siginfo) {
        let (number, sender) = (
            signal.ssi_signo as i32,
            Pid::from_raw(signal.ssi_pid as i32),
        );
        if number == libc::SIGCHLD
            || [Some(Pid::this()), Some(self.child), self.waker].contains(&Some(sender))
        {
            return;
        }
        self.was_terminated |= number == libc::SIGTERM;
        if self.exit.is_some() {
            self.interrupted |= ENDING.contains(&number);
            return;
        }
        // The terminal signals the whole group. A hang-up goes to the session's leader alone, and an alarm to its owner.
        let is_to_leader =
            [libc::SIGHUP, libc::SIGCONT].contains(&number) && getsid(None) == Ok(Pid::this());
        let is_to_group =
            signal.ssi_code == libc::SI_KERNEL && !is_to_leader && number != libc::SIGALRM;
        if !(is_to_group && getpgid(Some(self.child)) == Ok(getpgrp())) {
            send_signal(self.child, number);
        }
    }

    fn reap(&mut self) {
        let mut stopped_by = None;
        loop {
            match next_child_event() {
                Ok(Some((pid, event))) if pid == self.child && self.exit.is_none() => {
                    (self.exit, stopped_by) = match event {
                        ChildEvent::Exited(code) => (Some(Exit::code(code)), None),
                        ChildEvent::Killed(signal) => (Some(Exit::signal(signal)), None),
                        ChildEvent::Stopped(signal) => (None, Some(signal)),
                        ChildEvent::Continued => (None, None),
                    }
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(_) => {
                    self.has_children = false;
                    break;
                }
            }
        }
        // Only now: had the broker stopped first, the child could be stuck in a trapped call and never stop.
        if let Some(signal) = stopped_by.filter(|_| {
            !self.exit().was_cut_short() && !self.operator.is_some_and(Operator::attend)
        }) && let Ok(waker) = wake_with(self.child, STOPPED_POLL, self.deadline)
        {
            raise_with_default_action(signal);
            send_signal(waker, libc::SIGKILL);
            self.waker = Some(waker);
        }
    }
}
