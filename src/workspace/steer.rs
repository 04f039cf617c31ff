//! The operator's end of `allow` and `stop`.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::unistd::{Pid, geteuid};

use super::wait::{self, SHORT_STEP};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::ledger::MailboxAddress;
use crate::core::ledger::journal::JournalHeader;
use crate::core::ledger::runs::Journals;
use crate::core::repo::Repo;
use crate::core::store::StateDir;
use crate::core::sys::process::send_signal;
use crate::observers::log::LogDir;
use crate::spec::Widening;
use crate::state::mailbox::Mailbox;

/// A launcher answers within a tenth of a second, unless it is stopped or has yet to start its command.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// Widens the jails that are running at `root`, and returns how many there were.
pub fn allow(repo: &Repo, root: &Path, widening: &Widening) -> Result<usize> {
    let jails = running_in(repo, root)?;
    // The broker around an inner jail widens it, if they are in one worktree.
    let outer: Vec<_> = jails
        .iter()
        .filter(|jail| {
            !jail
                .address
                .as_ref()
                .is_some_and(|address| address.is_inner)
        })
        .collect();
    if outer.is_empty() && !jails.is_empty() {
        return Err(Error::usage(format!(
            "the jail in {} is inside another, and can have no more than that one",
            show(root)
        ))
        .remedy("name the worktree of the jail around it"));
    }
    let mut widened = 0;
    for jail in outer {
        let older = || {
            Error::usage(format!(
                "the jail of process {} is of an older wtjail, and cannot be widened",
                jail.pid
            ))
        };
        let sent = mailbox_of(repo, jail)?
            .ok_or_else(older)?
            .send(widening)
            .context(|| unreachable(jail))?;
        let answer = || {
            sent.answer()
                .map(|answer| answer.map(|()| 1))
                .or_else(|| (!is_running(repo, jail)).then_some(Ok(0)))
        };
        let silent = || {
            Error::repository(unreachable(jail) + ": it does not answer")
                .remedy("if it is suspended, resume it")
        };
        widened += wait::until(Instant::now() + ANSWER_WITHIN, answer).ok_or_else(silent)??;
    }
    clear_mailboxes(repo);
    Ok(widened)
}

/// Ends the jails that are running at `root`, waits for their reports, and returns how many there were.
pub fn stop(repo: &Repo, root: &Path) -> Result<usize> {
    let (jails, log) = (running_in(repo, root)?, LogDir::of(&repo.common));
    for jail in &jails {
        match mailbox_of(repo, jail)? {
            Some(mailbox) => mailbox.ask_to_stop().context(|| unreachable(jail))?,
            // An older launcher passes this on to its command, and ends the rest of the tree after it.
            None => signal(repo, jail, libc::SIGTERM),
        }
        if is_suspended(jail) {
            signal(repo, jail, libc::SIGCONT);
        }
    }
    let deadline = Instant::now() + SHORT_STEP;
    for jail in &jails {
        let is_reporting = || {
            jail.address
                .as_ref()
                .is_some_and(|address| !address.is_inner && log.is_being_written(&address.run))
        };
        let stuck = || {
            Error::repository(format!(
                "the jail of process {} has not ended after {} s",
                jail.pid,
                SHORT_STEP.as_secs()
            ))
        };
        wait::until(deadline, || {
            (!is_running(repo, jail) && !is_reporting()).then_some(())
        })
        .ok_or_else(stuck)?;
    }
    clear_mailboxes(repo);
    Ok(jails.len())
}

fn running_in(repo: &Repo, root: &Path) -> Result<Vec<JournalHeader>> {
    let jails = Journals::read(&StateDir::of(&repo.common))?;
    let found: Vec<_> = jails.running_in(root).cloned().collect();
    match jails.doubt() {
        Some(doubt) if found.is_empty() => Err(doubt
            .clone()
            .at("it cannot be told whether a jail is running")),
        _ => Ok(found),
    }
}

fn is_running(repo: &Repo, jail: &JournalHeader) -> bool {
    running_in(repo, jail.root.as_path()).map_or(true, |now| now.contains(jail))
}

/// `None` for a jail of wtjail 0.1.
fn mailbox_of(repo: &Repo, jail: &JournalHeader) -> Result<Option<Mailbox>> {
    match &jail.address {
        Some(MailboxAddress { user, .. }) if *user != geteuid().as_raw() => {
            Err(Error::usage(format!(
                "the jail of process {} is run by the user with id {user}",
                jail.pid
            ))
            .remedy("run this as that user"))
        }
        address => Ok(address
            .as_ref()
            .and_then(|address| Mailbox::at(&repo.common, address))),
    }
}

fn unreachable(jail: &JournalHeader) -> String {
    format!("cannot reach the jail of process {}", jail.pid)
}

fn is_suspended(jail: &JournalHeader) -> bool {
    fs::read_to_string(format!("/proc/{}/status", jail.pid))
        .is_ok_and(|status| status.contains("\nState:\tT"))
}

/// The journal's process id may be of another namespace. So only a process that holds a journal open is signalled.
fn signal(repo: &Repo, jail: &JournalHeader, signal: i32) {
    let journals = StateDir::of(&repo.common).path("runs");
    let mut open = fs::read_dir(format!("/proc/{}/fd", jail.pid))
        .into_iter()
        .flatten()
        .flatten()
        .flat_map(|fd| fd.path().read_link());
    if let Some(pid) = jail
        .pid
        .try_into()
        .ok()
        .filter(|_| open.any(|file| file.parent() == Some(&journals)))
    {
        send_signal(Pid::from_raw(pid), signal);
    }
}

fn clear_mailboxes(repo: &Repo) {
    Mailbox::clear_away(&repo.common, || {
        let jails = Journals::read(&StateDir::of(&repo.common))
            .ok()
            .filter(|jails| jails.doubt().is_none())?;
        Some(
            jails
                .running
                .into_iter()
                .filter_map(|jail| jail.run.address)
                .collect(),
        )
    });
}
