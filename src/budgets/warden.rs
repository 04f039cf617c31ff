//! The run's processes as a budget sees them, and ending one so that the agent is told why.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::agents;
use crate::core::base::Ignore;
use crate::core::broker::{Jails, Objection};
use crate::core::call::{Caller, Proc};
use crate::core::store::lock::poll_until;
use crate::core::sys::process::send_signal;
use crate::processes;

pub struct Warden {
    pub proc: Arc<Proc>,
    pub jails: Arc<Jails>,
    /// The process of the run's command.
    pub command: Pid,
}

impl Warden {
    pub(super) fn processes(&self) -> Vec<Caller<'_>> {
        let jailed = processes::jailed().into_iter();
        jailed.map(|pid| Caller::new(&self.proc, pid)).collect()
    }

    /// Reports `objection`, kills the process, and says why on what was its stderr.
    pub(super) fn end(&self, process: &Caller<'_>, operation: &str, objection: Box<Objection>) {
        let own_jail = self.jails.of(process.thread);
        let jail = own_jail.as_ref().unwrap_or(&self.jails.outermost);
        let notice = format!("{}: {}", objection.code.name(), objection.hint);

        // The agent asks for news as soon as its command has ended, so the kill comes last.
        let stderr = process.stderr();
        jail.report(&objection.into(), operation, Some(process), None);
        let telling = stderr.and_then(|stderr| {
            let tell = move || stderr.tell(&notice);
            thread::Builder::new()
                .spawn(tell)
                .ignore("starting a thread")
        });
        wait_briefly_for(telling);
        send_signal(process.thread, libc::SIGKILL);
    }
}

/// A write to a full pipe would hold the watch up.
fn wait_briefly_for(telling: Option<thread::JoinHandle<()>>) {
    let deadline = Instant::now() + Duration::from_millis(5);
    let is_done = || telling.as_ref().is_none_or(thread::JoinHandle::is_finished);
    poll_until(deadline, || is_done().then_some(()));
}

pub(super) fn is_agent(process: &Caller<'_>) -> bool {
    let mut profiles = agents::PROFILES.iter();
    profiles.any(|profile| process.identity().is(profile.command))
}
