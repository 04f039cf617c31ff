//! Fetching origin before a workspace is made. It never asks a question, and never takes long.
//!
//! Several wtjails that ask at once share one fetch, through a lock in the state directory.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::git::{GitSession, git, output_within};
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::{Repo, read_config};
use crate::core::store::StateDir;
use crate::core::store::lock::{LockMode, lock_within};

/// It covers both the wait for another fetch and the fetch itself.
const TIMEOUT: Duration = Duration::from_secs(15);

pub(super) fn origin(repo: &Repo) -> Result<()> {
    let config = read_config(&repo.common.join("config"))?;
    if config.string("remote.origin.url").is_none() {
        if has_remote(&config) {
            return Err(Error::program("there is no remote named origin"));
        }
        return Ok(());
    }

    let asked = SystemTime::now();
    let deadline = Instant::now() + TIMEOUT;
    let state = StateDir::of(&repo.common);
    let _exclusive = lock(&state)?;

    // The time of this file is when the last successful fetch began.
    let stamp = state.path("locks/fetch/began");
    if has_fetched_since(&stamp, asked) {
        return Ok(());
    }

    let began = SystemTime::now();
    fetch(repo, deadline)?;
    File::create(&stamp)
        .and_then(|file| file.set_modified(began))
        .ignore("noting the fetch's time");
    Ok(())
}

fn has_remote(config: &gix::config::File) -> bool {
    let Some(mut remotes) = config.sections_by_name("remote") else {
        return false;
    };
    remotes.any(|remote| remote.value("url").is_some())
}

/// Two fetches at once would fail on each other's ref locks.
fn lock(state: &StateDir) -> Result<File> {
    let failed = || "cannot take a turn to fetch";
    let dir = state.open_dir("locks/fetch").context(failed)?;
    if !lock_within(&dir, LockMode::Exclusive, TIMEOUT).context(failed)? {
        let seconds = TIMEOUT.as_secs();
        return Err(Error::program(format!(
            "the fetch of origin took more than {seconds} s"
        )));
    }
    Ok(dir)
}

/// A stamp that is missing, unreadable or in the future only costs one more fetch.
fn has_fetched_since(stamp: &Path, asked: SystemTime) -> bool {
    match fs::metadata(stamp).and_then(|found| found.modified()) {
        Ok(began) => asked < began && began <= SystemTime::now(),
        Err(_) => false,
    }
}

fn fetch(repo: &Repo, deadline: Instant) -> Result<()> {
    let mut fetch = git(repo)?;
    fetch.args(["fetch", "--quiet", "--no-auto-gc", "--no-write-fetch-head"]);
    fetch.args(["--no-recurse-submodules", "origin"]);
    fetch.envs([
        ("GIT_ASKPASS", ""),
        ("SSH_ASKPASS_REQUIRE", "never"),
        ("GCM_INTERACTIVE", "never"),
    ]);

    let timeout = deadline.saturating_duration_since(Instant::now());
    output_within(&mut fetch, timeout, GitSession::Own)
        .map_err(|error| error.at("cannot fetch origin"))?;
    Ok(())
}
