//! Standing in for the command: its signals, its stops, its end, and what it leaves behind.
//!
//! It relies on wtjail being the subreaper of the jail, so that no process can leave the tree.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use nix::sys::signalfd::siginfo;
use nix::unistd::Pid;

use super::signals;
use crate::core::confine::signals::Signals;
use crate::core::sys::process::{
    ChildEvent, next_child_event, raise_with_default_action, send_signal, wake_with,
};
use crate::processes;
use crate::report::Exit;
use crate::state::mailbox::LOOK_EVERY;

/// How long the end of a pipeline, or a process substitution, gets to write what it has.
const SETTLE: Duration = Duration::from_millis(50);
/// How long processes get between TERM and KILL.
const GRACE: Duration = Duration::from_secs(2);
/// How long KILL is repeated. A process that is stuck in the kernel may never go.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long wtjail's own last steps get, once it has been told to end or has run out of time.
const LAST_STEPS: Duration = Duration::from_secs(5);
/// How often a stopped command is checked for having been continued.
const STOPPED_POLL: Duration = Duration::from_millis(50);

const ENDING_SIGNALS: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

/// Whoever can steer the jail from outside.
pub trait Operator: Sync {
    /// Deals with the requests since the last call, and returns whether the jail is to stop.
    fn attend(&self) -> bool;
}

/// Why wtjail itself ended the command.
#[derive(Clone, Copy, PartialEq)]
enum CutShort {
    ByTimeout,
    ByOperator,
}

pub struct Supervisor<'a> {
    signals: &'a Signals,
    child: Pid,
    deadline: Option<Instant>,
    operator: Option<&'a dyn Operator>,
    /// How the command ended, once it has.
    exit: Option<Exit>,
    cut_short: Option<CutShort>,
    /// False once the kernel has said that wtjail has no children left.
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
        Self {
            signals,
            child,
            deadline: timeout.map(|timeout| Instant::now() + timeout),
            operator: None,
            exit: None,
            cut_short: None,
            has_children: true,
            waker: None,
            interrupted: false,
            was_terminated: false,
        }
    }

    pub fn steered_by(mut self, operator: &'a dyn Operator) -> Self {
        self.operator = Some(operator);
        self
    }

    /// How the command ended. One that outlasted every KILL counts as killed.
    pub fn exit(&self) -> Exit {
        let mut exit = self.exit.unwrap_or(Exit::signal(libc::SIGKILL));
        exit.timed_out = self.cut_short == Some(CutShort::ByTimeout);
        exit.stopped = self.cut_short == Some(CutShort::ByOperator);
        exit
    }

    /// Waits until the command has ended or `also` can be read. Returns true in the second case.
    pub fn wait_for_command(&mut self, also: Option<BorrowedFd<'_>>) -> bool {
        while self.exit.is_none() && !self.cut_short_if_due() {
            if self.step(self.next_check(), also) {
                return true;
            }
        }
        false
    }

    pub fn has_orphans(&self) -> bool {
        self.has_children && !processes::jailed().is_empty()
    }

    pub fn wait_for_orphans(&mut self) {
        while self.has_orphans() && !self.cut_short_if_due() {
            if self.interrupted {
                self.end_tree();
                return;
            }
            self.step(self.next_check(), None);
        }
    }

    pub fn kill_orphans(&mut self) {
        self.let_orphans_end(SETTLE);
        self.end_tree();
    }

    /// Waits for wtjail's own last steps, which end by closing the other end of `done`.
    /// Returns false if they take too long after a signal, a stop or the timeout.
    pub fn wait_for_last_steps(&mut self, done: BorrowedFd<'_>) -> bool {
        let now = Instant::now();
        let mut until = if self.was_terminated || self.cut_short == Some(CutShort::ByOperator) {
            Some(now + LAST_STEPS)
        } else {
            self.deadline.map(|deadline| deadline.max(now) + LAST_STEPS)
        };

        self.interrupted = false;
        while until.is_none_or(|until| Instant::now() < until) {
            if self.listen(until, Some(done)) {
                return true;
            }
            if self.interrupted {
                self.interrupted = false;
                until = Some(earlier(Instant::now() + GRACE, until));
            }
        }
        false
    }

    /// When the mailbox or the deadline must next be checked.
    fn next_check(&self) -> Option<Instant> {
        match self.operator {
            Some(_) => Some(earlier(Instant::now() + LOOK_EVERY, self.deadline)),
            None => self.deadline,
        }
    }

    fn operator_wants_stop(&self) -> bool {
        self.operator.is_some_and(Operator::attend)
    }

    /// Ends the tree if its time is up or the operator says so. Returns whether that has happened,
    /// now or earlier.
    fn cut_short_if_due(&mut self) -> bool {
        if self.cut_short.is_some() {
            return true;
        }

        if self.deadline.is_some_and(|end| Instant::now() >= end) {
            self.cut_short = Some(CutShort::ByTimeout);
        } else if self.operator_wants_stop() {
            self.cut_short = Some(CutShort::ByOperator);
        } else {
            return false;
        }
        self.end_tree();
        true
    }

    /// Ends every jailed process, first with TERM and then with KILL.
    fn end_tree(&mut self) {
        if self.has_children {
            for pid in processes::jailed() {
                send_signal(pid, libc::SIGTERM);
                // A stopped process acts on TERM only once it runs again.
                send_signal(pid, libc::SIGCONT);
            }
            self.let_orphans_end(GRACE);
        }

        let give_up = Instant::now() + KILL_TIMEOUT;
        while (self.exit.is_none() || self.has_orphans()) && Instant::now() < give_up {
            if self.exit.is_none() {
                send_signal(self.child, libc::SIGKILL);
            }
            for pid in processes::jailed() {
                send_signal(pid, libc::SIGKILL);
            }
            self.let_orphans_end(SETTLE);
        }
    }

    fn let_orphans_end(&mut self, timeout: Duration) {
        let until = Instant::now() + timeout;
        while self.has_orphans() && Instant::now() < until {
            self.step(Some(until), None);
        }
    }

    /// Waits once, then deals with signals and children. Returns whether `also` can be read.
    fn step(&mut self, until: Option<Instant>, also: Option<BorrowedFd<'_>>) -> bool {
        let is_readable = self.listen(until, also);
        self.reap();
        is_readable
    }

    /// Waits once, then deals with signals alone. Returns whether `also` can be read.
    fn listen(&mut self, until: Option<Instant>, also: Option<BorrowedFd<'_>>) -> bool {
        let is_readable = signals::wait(self.signals, until, also);
        while let Ok(Some(signal)) = self.signals.queue.read_signal() {
            self.forward(&signal);
        }
        is_readable
    }

    /// Passes a signal from outside on to the command, unless the command has had it too.
    fn forward(&mut self, signal: &siginfo) {
        let number = signal.ssi_signo as i32;
        let sender = Pid::from_raw(signal.ssi_pid as i32);
        if number == libc::SIGCHLD {
            return;
        }
        if sender == Pid::this() || sender == self.child || Some(sender) == self.waker {
            return;
        }

        self.was_terminated |= number == libc::SIGTERM;
        if self.exit.is_some() {
            self.interrupted |= ENDING_SIGNALS.contains(&number);
        } else if !signals::has_reached(signal, self.child) {
            send_signal(self.child, number);
        }
    }

    /// Collects every child that has ended, and follows the command if it has stopped.
    fn reap(&mut self) {
        let mut stopped_by = None;
        loop {
            let (pid, event) = match next_child_event() {
                Ok(Some(found)) => found,
                Ok(None) => break,
                // The call fails when there is no child to wait for.
                Err(_) => {
                    self.has_children = false;
                    break;
                }
            };
            if pid != self.child || self.exit.is_some() {
                continue;
            }

            stopped_by = None;
            match event {
                ChildEvent::Exited(code) => self.exit = Some(Exit::code(code)),
                ChildEvent::Killed(signal) => self.exit = Some(Exit::signal(signal)),
                ChildEvent::Stopped(signal) => stopped_by = Some(signal),
                ChildEvent::Continued => {}
            }
        }

        if let Some(signal) = stopped_by {
            self.stop_with_command(signal);
        }
    }

    /// Stops wtjail with the signal that stopped the command, so that its shell sees the job stop.
    ///
    /// wtjail must not stop any sooner. Without the broker, the command could be stuck in a trapped
    /// call and never stop.
    fn stop_with_command(&mut self, signal: i32) {
        if self.cut_short.is_some() || self.operator_wants_stop() {
            return;
        }
        // Without a helper to wake it, wtjail would sleep on if only the command were continued.
        let Ok(waker) = wake_with(self.child, STOPPED_POLL, self.deadline) else {
            return;
        };

        raise_with_default_action(signal);
        send_signal(waker, libc::SIGKILL);
        self.waker = Some(waker);
    }
}

fn earlier(time: Instant, other: Option<Instant>) -> Instant {
    other.map_or(time, |other| time.min(other))
}
