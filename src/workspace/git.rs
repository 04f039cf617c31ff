//! The programs that workspaces need: git, unconfined but without hooks, and anything else in a jail.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::model::text::from_bytes;
use crate::model::{Context, Error, Result};
use crate::repo::{LOCATION_VARIABLES, Repo};
use crate::sys::process::tie_to_parent;

/// An unconfined git. Never point it at a worktree that a jail has written, whose config could name programs.
pub fn git_in(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(dir).args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).stdin(Stdio::null());
    for name in LOCATION_VARIABLES {
        git.env_remove(name);
    }
    git.env("GIT_TERMINAL_PROMPT", "0");
    git
}

pub fn git(repo: &Repo) -> Command {
    let mut git = git_in(repo.meta_root());
    if repo.bare {
        git.arg("--git-dir").arg(&repo.common);
    }
    git
}

/// Runs git to its end, and returns its output without the last newline.
pub fn output(git: &mut Command) -> Result<Vec<u8>> {
    tie_to_parent(git, false);
    let mut done =
        git.output().context(|| "cannot run git").map_err(|error| error.remedy("install git 2.36 or later"))?;
    if !done.status.success() {
        return Err(Error::program(format!(
            "git: {}",
            complaint(&done.stderr).unwrap_or_else(|| done.status.to_string())
        )));
    }
    done.stdout.pop_if(|last| *last == b'\n');
    Ok(done.stdout)
}

/// The line of git's stderr that says what went wrong.
pub fn complaint(stderr: &[u8]) -> Option<String> {
    let text = from_bytes(stderr);
    let named = text.lines().find_map(|line| line.strip_prefix("fatal: ").or_else(|| line.strip_prefix("error: ")));
    named.or_else(|| text.lines().next_back()).map(str::to_owned)
}

/// Runs a command in a jail of `root`, with its output on stderr.
pub fn jailed(root: &Path, policy: &[OsString], command: &[&str]) -> Result<()> {
    let mut wtjail = Command::new("/proc/self/exe");
    wtjail.current_dir(root).env("PWD", root).arg("--no-drift").args(policy).arg("--").args(command);
    tie_to_parent(wtjail.stdin(Stdio::null()).stdout(std::io::stderr()), false);
    let status = wtjail.status().context(|| "cannot start a jail")?;
    if status.success() { Ok(()) } else { Err(Error::program(format!("it ended with {status}"))) }
}
