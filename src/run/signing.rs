//! gpg's agent holds keys for all of a user's processes, so it has to be started outside any jail.

use std::process::{Command, Stdio};

use crate::core::base::{Ignore, debug};
use crate::core::repo::Repo;
use crate::env::directory_or;
use crate::wording::warn;

/// Starts it, if git is set to sign with gpg. It does nothing when the agent is running.
pub fn start_agent(repo: &Repo, quiet: bool) {
    let has_keys = directory_or("GNUPGHOME", ".gnupg")
        .is_some_and(|home| home.join("private-keys-v1.d").exists());
    if !has_keys || !signs_with_gpg(repo) {
        return;
    }
    debug!("starting gpg's agent");
    let mut gpgconf = Command::new("gpgconf");
    gpgconf
        .args(["--launch", "gpg-agent"])
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    if !gpgconf
        .status()
        .ignore("running gpgconf")
        .is_some_and(|status| status.success())
        && !quiet
    {
        warn(
            "git signs with gpg, whose agent cannot start in the jail and did not start outside:  gpgconf --launch gpg-agent",
        );
    }
}

fn signs_with_gpg(repo: &Repo) -> bool {
    let Some(opened) = repo.open().ignore("reading git's settings") else {
        return false;
    };
    let config = opened.config_snapshot();
    let signs = config.string("user.signingKey").is_some()
        || ["commit.gpgSign", "tag.gpgSign"]
            .iter()
            .any(|key| config.boolean(*key) == Some(true));
    signs
        && config
            .string("gpg.format")
            .is_none_or(|format| format != "ssh")
}
