//! Starting gpg's agent before a run. It holds keys for all of a user's processes, so it must not
//! start in a jail.

use std::process::{Command, Stdio};

use super::request::Launch;
use crate::core::base::{Ignore, debug};
use crate::core::repo::Repo;
use crate::env::directory_or;
use crate::wording::warn;

/// Starts the agent, if git is set to sign with gpg. It does nothing when the agent is running.
pub fn start_agent(launch: &Launch) {
    let has_keys = directory_or("GNUPGHOME", ".gnupg")
        .is_some_and(|home| home.join("private-keys-v1.d").exists());
    if !has_keys || !launch.checkouts().any(|own| signs_with_gpg(&own.repo)) {
        return;
    }

    debug!("starting gpg's agent");
    let status = Command::new("gpgconf")
        .args(["--launch", "gpg-agent"])
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();

    let has_started = status
        .ignore("running gpgconf")
        .is_some_and(|status| status.success());
    if !has_started && !launch.quiet {
        warn(
            "git signs with gpg, whose agent cannot start in the jail and did not start outside:  \
             gpgconf --launch gpg-agent",
        );
    }
}

fn signs_with_gpg(repo: &Repo) -> bool {
    // If the agent is needed after all, its refusal in the jail has a hint that says how to start
    // it.
    let Some(opened) = repo.open().ignore("reading git's settings") else {
        return false;
    };
    let config = opened.config_snapshot();

    let signs = config.string("user.signingKey").is_some()
        || config.boolean("commit.gpgSign") == Some(true)
        || config.boolean("tag.gpgSign") == Some(true);
    signs
        && config
            .string("gpg.format")
            .is_none_or(|format| format != "ssh")
}
