//! The only place that runs git. Its settings can name programs, so an unconfined git runs only where no jail has written.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::model::text::{from_bytes, json_line};
use crate::model::{Context, Error, Result, debug};
use crate::policy::Spec;
use crate::repo::{LOCATION_VARIABLES, Repo};
use crate::sys::process::{pass_descriptor, tie_to_parent};

/// A worktree that git has only just added, so that no jail can have written it.
pub struct FreshWorktree(PathBuf);

impl FreshWorktree {
    /// Adds a worktree on `branch` in the empty directory `root`, and writes no file there but `.git`.
    pub fn add(repo: &Repo, root: &Path, branch: &str) -> Result<Self> {
        output(git(repo).args(["worktree", "add", "--quiet", "--no-checkout"]).arg(root).arg(branch))?;
        Ok(Self(root.to_owned()))
    }

    /// Writes its files. This is the one unconfined git that ever runs in it.
    pub fn check_out(self) -> Result<()> {
        // Unlike `git reset`, this takes no lock outside the admin dir, which a kill could leave behind.
        output(unconfined(&self.0).args(["read-tree", "-u", "--reset", "--no-recurse-submodules", "HEAD"])).map(drop)
    }
}

/// A worktree that a jail may have written, with its git settings. Whatever runs in it runs in a jail.
pub struct WrittenWorktree<'a> {
    pub root: &'a Path,
    pub spec: &'a Spec,
}

impl WrittenWorktree<'_> {
    /// Runs `command` to its end, with its output on stderr.
    pub fn run(&self, command: &[impl AsRef<OsStr>]) -> Result<()> {
        let mut wtjail = Command::new("/proc/self/exe");
        give_spec(&mut wtjail, self.spec)?;
        wtjail.current_dir(self.root).env("PWD", self.root).args(["--no-drift", "--"]).args(command);
        tie_to_parent(wtjail.stdin(Stdio::null()).stdout(std::io::stderr()), false);
        debug!("running {wtjail:?}");
        let status = wtjail.status().context(|| "cannot start a jail")?;
        if status.success() { Ok(()) } else { Err(Error::program(format!("it ended with {status}"))) }
    }
}

/// Makes the wtjail that `command` starts take `spec`, whole, from a descriptor.
pub fn give_spec(command: &mut Command, spec: &Spec) -> Result<()> {
    let failed = || "cannot hand over the jail's spec";
    let mut file = memory_file("spec").context(failed)?;
    file.write_all(&json_line(spec)).and_then(|()| file.rewind()).context(failed)?;
    let number = pass_descriptor(command, file.into());
    command.arg(format!("--spec-fd={number}"));
    Ok(())
}

pub(super) fn memory_file(name: &str) -> nix::Result<File> {
    nix::sys::memfd::memfd_create(name, nix::sys::memfd::MFdFlags::MFD_CLOEXEC).map(File::from)
}

fn unconfined(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(dir).args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).stdin(Stdio::null());
    for name in LOCATION_VARIABLES {
        git.env_remove(name);
    }
    git.env("GIT_TERMINAL_PROMPT", "0");
    git
}

/// An unconfined git in the meta-root, without hooks.
pub(super) fn git(repo: &Repo) -> Command {
    let mut git = unconfined(repo.meta_root());
    if repo.bare {
        git.arg("--git-dir").arg(&repo.common);
    }
    git
}

/// Runs git with its hooks, as the agent that called wtjail would have: in the meta-root, or from inside a jail.
pub(super) fn run_as_caller(dir: &Path, arguments: &[&OsStr]) -> Result<()> {
    let mut git = Command::new("git");
    git.current_dir(dir).args(arguments).stdin(Stdio::null()).stdout(std::io::stderr());
    let status = git.status().context(|| "cannot run git")?;
    if status.success() { Ok(()) } else { Err(Error::program(format!("git ended with {status}"))) }
}

pub fn version() -> Result<String> {
    output(unconfined(Path::new("/")).arg("--version")).map(|text| from_bytes(&text))
}

/// Runs git to its end, and returns its output without the last newline.
pub(super) fn output(git: &mut Command) -> Result<Vec<u8>> {
    tie_to_parent(git, false);
    debug!("running git {:?}", git.get_args().collect::<Vec<_>>());
    let mut done =
        git.output().context(|| "cannot run git").map_err(|error| error.remedy("install git 2.36 or later"))?;
    if !done.status.success() {
        let complaint = complaint(&done.stderr).unwrap_or_else(|| done.status.to_string());
        return Err(Error::program(format!("git: {complaint}")));
    }
    done.stdout.pop_if(|last| *last == b'\n');
    Ok(done.stdout)
}

/// The line of git's stderr that says what went wrong.
pub(super) fn complaint(stderr: &[u8]) -> Option<String> {
    let text = from_bytes(stderr);
    let named = text.lines().find_map(|line| line.strip_prefix("fatal: ").or_else(|| line.strip_prefix("error: ")));
    named.or_else(|| text.lines().next_back()).map(str::to_owned)
}
