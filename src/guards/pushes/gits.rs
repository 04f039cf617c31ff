//! Which processes are gits that may push, going by how they were started.

use std::path::PathBuf;

use crate::core::base::bytes::as_path;
use crate::core::call::{Caller, Claim};
use crate::processes;

/// The variable that turns git's packet trace on.
pub const TRACE_VARIABLE: &str = "GIT_TRACE_PACKET";
/// The value that a jail gets for it.
pub const TRACE_FILE: &str = "/dev/null";

/// These use the network and never push. Any other subcommand may, since git can take a
/// misspelling for `push`.
const NEVER_PUSH: [&str; 11] = [
    "fetch",
    "pull",
    "clone",
    "ls-remote",
    "remote",
    "archive",
    "daemon",
    "imap-send",
    "fetch-pack",
    "upload-pack",
    "receive-pack",
];
const PUSH: [&str; 3] = ["push", "send-pack", "http-push"];

/// The subcommand of `git SUBCOMMAND` or of `git-SUBCOMMAND`.
pub fn subcommand(claim: &Claim) -> Option<&str> {
    if claim.name == "git" {
        Some(&claim.subcommand)
    } else {
        claim.name.strip_prefix("git-")
    }
}

/// Whether it says that it pushes. Behind a wrapper, git can have a name such as `realgit`.
pub fn pushes(claim: &Claim) -> bool {
    match claim.name.strip_prefix("git-") {
        Some(dashed) => PUSH.contains(&dashed),
        None => claim.name.contains("git") && PUSH.contains(&claim.subcommand.as_str()),
    }
}

pub fn may_push(claim: &Claim) -> bool {
    let word = claim.subcommand.as_str();
    let never_pushes = NEVER_PUSH.contains(&word) || word.starts_with("remote-");
    pushes(claim) || (claim.name == "git" && !never_pushes)
}

pub fn has_trace(git: &Caller<'_>) -> bool {
    processes::variable(git, TRACE_VARIABLE).as_deref() == Some(TRACE_FILE.as_bytes())
}

/// A path in the repository that a running git works on.
pub fn repository_of(git: &Caller<'_>) -> Option<PathBuf> {
    let here = git.name_of(libc::AT_FDCWD).ok()?;
    let words = processes::arguments(git);
    let after_option = words.iter().skip_while(|word| *word != "--git-dir").nth(1);
    let in_option = words
        .iter()
        .find_map(|word| word.strip_prefix("--git-dir="));

    let option = in_option.or(after_option.map(String::as_str));
    match option
        .map(Vec::from)
        .or_else(|| processes::variable(git, "GIT_DIR"))
    {
        Some(git_dir) => here.join(as_path(&git_dir)).canonicalize().ok(),
        None => Some(here),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_is_known_under_other_names_and_with_a_misspelt_subcommand() {
        let may = |line: &str| {
            may_push(&Claim::from_command_line(
                line.replace(' ', "\0").as_bytes(),
            ))
        };

        for line in [
            "git psuh",
            "git.real -C fetch push",
            ".git-wrapped push",
            "realgit -c a=b push",
            "git-send-pack host:a",
        ] {
            assert!(may(line), "{line}");
        }
        for line in [
            "git fetch",
            "git-lfs push",
            "docker push",
            "gitleaks detect",
        ] {
            assert!(!may(line), "{line}");
        }
    }
}
