//! The run's processes as a budget sees them.

use std::sync::Arc;

use nix::unistd::Pid;

use crate::core::broker::Jails;
use crate::core::call::{Caller, Proc};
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
}
