//! Fetching origin before a workspace is made. It never asks a question, and never takes long.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use nix::unistd::Pid;

use super::git::{complaint, git, memory_file};
use crate::model::{Context, Error, Ignore, Result};
use crate::repo::{Repo, read_config};
use crate::state::StateDir;
use crate::sys::process::{send_signal, tie_to_parent};

const PATIENCE: Duration = Duration::from_secs(15);
/// Time for git to remove its locks.
const GRACE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(5);

pub fn origin(repo: &Repo) -> Result<()> {
    if read_config(&repo.common.join("config"))?.string("remote.origin.url").is_none() {
        return Err(Error::program("there is no remote named origin"));
    }
    let (asked, deadline) = (SystemTime::now(), Instant::now() + PATIENCE);
    let slow = || Error::program(format!("the fetch of origin took more than {} s", PATIENCE.as_secs()));
    // Two fetches would fail on each other's locks. The time of this directory is when the last good one began.
    let state = StateDir::of(&repo.common);
    let turn = state.open_dir("locks/fetch").context(|| "cannot take a turn to fetch")?;
    wait_until(deadline, || turn.try_lock().ok()).ok_or_else(slow)?;
    let stamp = state.path("locks/fetch/began");
    if fs::metadata(&stamp)
        .and_then(|found| found.modified())
        .is_ok_and(|began| asked < began && began <= SystemTime::now())
    {
        return Ok(());
    }
    let (began, failed) = (SystemTime::now(), || "cannot run git fetch");
    // Not a pipe: an ssh master that stays behind would keep it open.
    let mut log = memory_file("git-fetch").context(failed)?;
    let mut fetch = git(repo);
    fetch.args(["fetch", "--quiet", "--no-auto-gc", "--no-write-fetch-head", "--no-recurse-submodules", "origin"]);
    fetch.envs([("GIT_ASKPASS", ""), ("SSH_ASKPASS_REQUIRE", "never"), ("GCM_INTERACTIVE", "never")]);
    tie_to_parent(fetch.stdout(Stdio::null()).stderr(log.try_clone().context(failed)?), true);
    let mut child = fetch.spawn().context(failed)?;
    let Some(status) = wait_until(deadline, || child.try_wait().transpose()) else {
        let group = Pid::from_raw(-(child.id() as i32));
        send_signal(group, libc::SIGTERM);
        // It is reaped only afterwards, so that its group's id cannot have gone to another.
        sleep(GRACE);
        send_signal(group, libc::SIGKILL);
        child.wait().ignore("reaping git");
        return Err(slow());
    };
    if status.context(failed)?.success() {
        File::create(&stamp).and_then(|file| file.set_modified(began)).ignore("noting the fetch's time");
        return Ok(());
    }
    let mut said = Vec::new();
    log.rewind().and_then(|()| log.take(1 << 16).read_to_end(&mut said)).ignore("reading git's complaint");
    Err(Error::program(format!("cannot fetch origin: {}", complaint(&said).unwrap_or_default())))
}

fn wait_until<T>(deadline: Instant, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    loop {
        match attempt() {
            None if Instant::now() < deadline => sleep(POLL),
            result => return result,
        }
    }
}
