//! The operator's end of `allow` and `stop`.
//!
//! It finds the running jails in their journals, and reaches each one through its mailbox.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::unistd::{Pid, geteuid};

use super::running_check::RunningCheck;
use super::wait::SHORT_STEP;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::ledger::MailboxAddress;
use crate::core::ledger::journal::JournalHeader;
use crate::core::ledger::runs::Journals;
use crate::core::repo::Repo;
use crate::core::store::StateDir;
use crate::core::store::lock::poll_until;
use crate::core::sys::process::send_signal;
use crate::observers::log::LogDir;
use crate::spec::Widening;
use crate::state::mailbox::Mailbox;

/// A launcher answers within a tenth of a second, unless it is suspended or is still starting.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// What came of asking one jail to widen itself.
#[derive(PartialEq)]
enum Delivery {
    Widened,
    /// The jail ended before it answered.
    JailEnded,
}

/// Widens the jails that are running at `root`, and returns how many there were.
pub fn allow(repo: &Repo, root: &Path, widening: &Widening) -> Result<usize> {
    let jails = running_in(repo, root)?;
    // An inner jail is widened by the broker around it, if both are in the same worktree.
    let outer: Vec<_> = jails.iter().filter(|jail| !is_inner(jail)).collect();
    if outer.is_empty() && !jails.is_empty() {
        let root = show(root);
        let message =
            format!("the jail in {root} is inside another, and can have no more than that one");
        return Err(Error::usage(message).remedy("name the worktree of the jail around it"));
    }

    let mut widened = 0;
    for jail in outer {
        if widen(repo, jail, widening)? == Delivery::Widened {
            widened += 1;
        }
    }
    clear_mailboxes(repo);
    Ok(widened)
}

fn widen(repo: &Repo, jail: &JournalHeader, widening: &Widening) -> Result<Delivery> {
    let Some(mailbox) = mailbox_of(repo, jail)? else {
        return Err(Error::usage(format!(
            "the jail of process {} is of an older wtjail, and cannot be widened",
            jail.pid
        )));
    };
    let sent = mailbox.send(widening).context(|| cannot_reach(jail))?;

    let delivery = poll_until(Instant::now() + ANSWER_TIMEOUT, || match sent.answer() {
        Some(Ok(())) => Some(Ok(Delivery::Widened)),
        Some(Err(error)) => Some(Err(error)),
        None if may_be_running(repo, jail) => None,
        None => Some(Ok(Delivery::JailEnded)),
    });
    delivery.unwrap_or_else(|| {
        let message = format!("{}: it does not answer", cannot_reach(jail));
        Err(Error::repository(message).remedy("if it is suspended, resume it"))
    })
}

/// Ends the jails that are running at `root`, and the check of its landing. It waits for their
/// reports, and returns their number.
pub fn stop(repo: &Repo, root: &Path) -> Result<usize> {
    let checks = stop_check(repo, root)?;
    Ok(checks + stop_jails(repo, running_in(repo, root)?)?)
}

/// Returns 1 if a check was running, and otherwise 0.
fn stop_check(repo: &Repo, root: &Path) -> Result<usize> {
    let Some(check) = RunningCheck::find(repo)?.filter(|check| check.landed.as_path() == root)
    else {
        return Ok(0);
    };
    check.ask_to_stop(repo)?;

    // It may be between two jails. One that starts after its end is for `pre_remove`, and is left.
    let step = || -> Result<bool> {
        let jails = running_in(repo, check.copy.as_path())?;
        if RunningCheck::find(repo)?.as_ref() != Some(&check) {
            return Ok(true);
        }
        stop_jails(repo, jails).map(|_| false)
    };
    let ended = poll_until(Instant::now() + SHORT_STEP, || match step() {
        Ok(false) => None,
        outcome => Some(outcome),
    });
    ended.unwrap_or_else(|| Err(Error::repository("the check has not ended")))?;
    Ok(1)
}

fn stop_jails(repo: &Repo, jails: Vec<JournalHeader>) -> Result<usize> {
    let log = LogDir::of(&repo.common);
    let mut requests = Vec::new();
    for jail in &jails {
        match mailbox_of(repo, jail)? {
            Some(mailbox) => requests.push(mailbox.ask_to_stop().context(|| cannot_reach(jail))?),
            // An older launcher passes this on to its command, and then ends the other processes.
            None => signal(repo, jail, libc::SIGTERM),
        }
        if is_suspended(jail) {
            signal(repo, jail, libc::SIGCONT);
        }
    }

    let deadline = Instant::now() + SHORT_STEP;
    for jail in &jails {
        let ended = poll_until(deadline, || has_reported(repo, &log, jail).then_some(()));
        if ended.is_none() {
            return Err(Error::repository(format!(
                "the jail of process {} has not ended after {} s",
                jail.pid,
                SHORT_STEP.as_secs()
            )));
        }
    }
    drop(requests);
    clear_mailboxes(repo);
    Ok(jails.len())
}

/// The jails that are running at `root`. It fails if there may be one, and none is known.
fn running_in(repo: &Repo, root: &Path) -> Result<Vec<JournalHeader>> {
    let jails = Journals::read(&StateDir::of(&repo.common))?;
    let found: Vec<_> = jails.running_in(root).cloned().collect();
    if found.is_empty()
        && let Some(doubt) = jails.doubt()
    {
        let doubt = doubt.clone();
        return Err(doubt.at("it cannot be told whether a jail is running"));
    }
    Ok(found)
}

fn may_be_running(repo: &Repo, jail: &JournalHeader) -> bool {
    match running_in(repo, jail.root.as_path()) {
        Ok(running) => running.contains(jail),
        Err(_) => true,
    }
}

/// Whether the jail has ended, and its launcher has finished writing the log.
fn has_reported(repo: &Repo, log: &LogDir, jail: &JournalHeader) -> bool {
    if may_be_running(repo, jail) {
        return false;
    }
    match &jail.address {
        Some(address) if !address.is_inner => !log.is_being_written(&address.run),
        _ => true,
    }
}

fn is_inner(jail: &JournalHeader) -> bool {
    jail.address
        .as_ref()
        .is_some_and(|address| address.is_inner)
}

fn is_suspended(jail: &JournalHeader) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", jail.pid));
    status.is_ok_and(|status| status.contains("\nState:\tT"))
}

/// Returns `None` for a jail of wtjail 0.1, which has no mailbox.
fn mailbox_of(repo: &Repo, jail: &JournalHeader) -> Result<Option<Mailbox>> {
    let Some(address) = &jail.address else {
        return Ok(None);
    };
    if address.user != geteuid().as_raw() {
        let message = format!(
            "the jail of process {} is run by the user with id {}",
            jail.pid, address.user
        );
        return Err(Error::usage(message).remedy("run this as that user"));
    }
    Ok(Mailbox::at(&repo.common, address))
}

fn cannot_reach(jail: &JournalHeader) -> String {
    format!("cannot reach the jail of process {}", jail.pid)
}

/// Signals the jail's launcher.
///
/// The id in the journal may be from another pid namespace. So the process is signalled only if it
/// is seen to hold a journal open.
fn signal(repo: &Repo, jail: &JournalHeader, signal: i32) {
    let Ok(pid) = jail.pid.try_into() else {
        return;
    };
    let Ok(descriptors) = fs::read_dir(format!("/proc/{pid}/fd")) else {
        return;
    };

    let journals = StateDir::of(&repo.common).path("runs");
    for descriptor in descriptors.flatten() {
        if let Ok(file) = descriptor.path().read_link()
            && file.parent() == Some(&journals)
        {
            send_signal(Pid::from_raw(pid), signal);
            return;
        }
    }
}

/// Removes the mailboxes of jails that have ended.
fn clear_mailboxes(repo: &Repo) {
    Mailbox::remove_ended(&repo.common, || addresses_in_use(repo));
}

/// Returns `None` if it cannot be told which jails are running. All mailboxes then stay.
fn addresses_in_use(repo: &Repo) -> Option<Vec<MailboxAddress>> {
    let jails = Journals::read(&StateDir::of(&repo.common)).ok()?;
    if jails.doubt().is_some() {
        return None;
    }
    let running = jails.running.into_iter();
    Some(running.filter_map(|jail| jail.run.address).collect())
}
