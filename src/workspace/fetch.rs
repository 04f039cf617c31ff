//! Fetching origin before a workspace is made. It never asks a question, and never takes long.

use std::fs::{self, File};
use std::time::{Duration, Instant, SystemTime};

use super::git::{Session, git, output_within};
use super::wait;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::{Repo, read_config};
use crate::core::store::StateDir;

const PATIENCE: Duration = Duration::from_secs(15);

pub fn origin(repo: &Repo) -> Result<()> {
    let config = read_config(&repo.common.join("config"))?;
    if config.string("remote.origin.url").is_none() {
        let has_remote = config
            .sections_by_name("remote")
            .into_iter()
            .flatten()
            .any(|remote| remote.value("url").is_some());
        return if has_remote {
            Err(Error::program("there is no remote named origin"))
        } else {
            Ok(())
        };
    }
    let (asked, deadline) = (SystemTime::now(), Instant::now() + PATIENCE);
    let slow = || {
        Error::program(format!(
            "the fetch of origin took more than {} s",
            PATIENCE.as_secs()
        ))
    };
    // Two fetches would fail on each other's locks. The time of this directory is when the last good one began.
    let state = StateDir::of(&repo.common);
    let turn = state
        .open_dir("locks/fetch")
        .context(|| "cannot take a turn to fetch")?;
    wait::until(deadline, || turn.try_lock().ok()).ok_or_else(slow)?;
    let stamp = state.path("locks/fetch/began");
    if fs::metadata(&stamp)
        .and_then(|found| found.modified())
        .is_ok_and(|began| asked < began && began <= SystemTime::now())
    {
        return Ok(());
    }
    let (began, mut fetch) = (SystemTime::now(), git(repo)?);
    fetch.args([
        "fetch",
        "--quiet",
        "--no-auto-gc",
        "--no-write-fetch-head",
        "--no-recurse-submodules",
        "origin",
    ]);
    fetch.envs([
        ("GIT_ASKPASS", ""),
        ("SSH_ASKPASS_REQUIRE", "never"),
        ("GCM_INTERACTIVE", "never"),
    ]);
    output_within(
        &mut fetch,
        deadline.saturating_duration_since(Instant::now()),
        Session::Own,
    )
    .map_err(|error| error.at("cannot fetch origin"))?;
    File::create(&stamp)
        .and_then(|file| file.set_modified(began))
        .ignore("noting the fetch's time");
    Ok(())
}
