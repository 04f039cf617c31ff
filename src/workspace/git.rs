//! The only place that runs git. Its settings can name programs, so an unconfined git runs only where no jail has written.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use gix::bstr::ByteSlice;
use nix::unistd::Pid;

use super::wait::{self, LONG_STEP, SHORT_STEP};
use crate::model::text::{from_bytes, json_line};
use crate::model::{Context, Error, Ignore, Result, debug};
use crate::policy::Spec;
use crate::repo::{LOCATION_VARIABLES, Repo};
use crate::sys::process::{pass_descriptor, send_signal, tie_to_parent};

/// Time for git to remove its locks.
const GRACE: Duration = Duration::from_secs(1);

/// A worktree that git has only just added, so that no jail can have written it.
pub struct FreshWorktree(PathBuf);

impl FreshWorktree {
    /// Adds a worktree on `branch` in the empty directory `root`, and writes no file there but `.git`.
    pub fn add(repo: &Repo, root: &Path, branch: &str) -> Result<Self> {
        output(git(repo)?.args(["worktree", "add", "--quiet", "--no-checkout"]).arg(root).arg(branch))?;
        Ok(Self(root.to_owned()))
    }

    /// Writes its files. This is the one unconfined git that ever runs in it.
    pub fn check_out(self) -> Result<()> {
        // Unlike `git reset`, this takes no lock outside the admin dir, which a kill could leave behind.
        let mut git = without_hooks(|| unconfined(&self.0))?;
        git.args(["read-tree", "-u", "--reset", "--no-recurse-submodules", "HEAD"]);
        output_within(&mut git, LONG_STEP, Session::Shared).map(drop)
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

fn memory_file(name: &str) -> nix::Result<File> {
    nix::sys::memfd::memfd_create(name, nix::sys::memfd::MFdFlags::MFD_CLOEXEC).map(File::from)
}

fn unconfined(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(dir).args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).stdin(Stdio::null());
    for name in LOCATION_VARIABLES {
        git.env_remove(name);
    }
    // Only `git config` heeds this variable, and would then list other settings than the next git acts on.
    git.env_remove("GIT_CONFIG").env("GIT_TERMINAL_PROMPT", "0");
    git
}

/// `core.hooksPath` does not stop the hooks that git's config defines, so each of those is turned off by its name.
fn without_hooks(git: impl Fn() -> Command) -> Result<Command> {
    let keys = output(git().args(["config", "-z", "--name-only", "--list"]))?;
    let mut git = git();
    for hook in
        keys.split_str("\0").filter(|key| key.starts_with(b"hook.")).filter_map(|key| key.strip_suffix(b".event"))
    {
        // Unlike `-c`, this option takes a name with `=` in it.
        git.arg(OsStr::from_bytes(&[b"--config-env=", hook, b".enabled=WTJAIL_HOOK_ENABLED"].concat()));
        git.env("WTJAIL_HOOK_ENABLED", "false");
    }
    Ok(git)
}

/// An unconfined git in the meta-root, without hooks.
pub(super) fn git(repo: &Repo) -> Result<Command> {
    without_hooks(|| {
        let mut git = unconfined(repo.meta_root());
        if repo.bare {
            git.arg("--git-dir").arg(&repo.common);
        }
        git
    })
}

/// Runs git with its hooks, as the agent that called wtjail would have: in the meta-root, or from inside a jail.
pub(super) fn run_as_caller(dir: &Path, arguments: &[&OsStr]) -> Result<()> {
    let mut git = Command::new("git");
    git.current_dir(dir).args(arguments).stdin(Stdio::null()).stdout(std::io::stderr());
    let status = finish(git.spawn().context(|| "cannot run git")?, LONG_STEP, Session::Shared)?;
    if status.success() { Ok(()) } else { Err(Error::program(format!("git ended with {status}"))) }
}

pub fn version() -> Result<String> {
    output(unconfined(Path::new("/")).arg("--version")).map(|text| from_bytes(&text))
}

/// Whether a git keeps wtjail's terminal and process group.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Session {
    Shared,
    /// It cannot ask questions, and all that it starts can be ended with it.
    Own,
}

/// Runs a git that has little to do, and returns its output without the last newline.
pub(super) fn output(git: &mut Command) -> Result<Vec<u8>> {
    output_within(git, SHORT_STEP, Session::Shared)
}

pub(super) fn output_within(git: &mut Command, patience: Duration, session: Session) -> Result<Vec<u8>> {
    let failed = || "cannot run git";
    // Not pipes: an ssh master or a filter's daemon that stays behind would keep them open.
    let (stdout, stderr) = (memory_file("stdout").context(failed)?, memory_file("stderr").context(failed)?);
    git.stdout(stdout.try_clone().context(failed)?).stderr(stderr.try_clone().context(failed)?);
    tie_to_parent(git, session == Session::Own);
    debug!("running git {:?}", git.get_args().collect::<Vec<_>>());
    let child = git.spawn().context(failed).map_err(|error| error.remedy("install git 2.36 or later"))?;
    let status = finish(child, patience, session)?;
    let (mut file, mut said) = (if status.success() { stdout } else { stderr }, Vec::new());
    file.rewind().and_then(|()| file.take(64 << 20).read_to_end(&mut said)).context(failed)?;
    if !status.success() {
        return Err(Error::program(format!("git: {}", complaint(&said).unwrap_or_else(|| status.to_string()))));
    }
    said.pop_if(|last| *last == b'\n');
    Ok(said)
}

/// Waits for git, and ends it when `patience` runs out.
fn finish(mut git: Child, patience: Duration, session: Session) -> Result<ExitStatus> {
    if let Some(status) = wait::until(Instant::now() + patience, || git.try_wait().transpose()) {
        return status.context(|| "cannot wait for git");
    }
    let target = Pid::from_raw(if session == Session::Own { -(git.id() as i32) } else { git.id() as i32 });
    send_signal(target, libc::SIGTERM);
    // It is reaped only afterwards, so that its id cannot have gone to another.
    std::thread::sleep(GRACE);
    send_signal(target, libc::SIGKILL);
    wait::until(Instant::now() + GRACE, || git.try_wait().ignore("reaping git")?);
    Err(Error::program(format!("git took more than {:.0} s", patience.as_secs_f32())))
}

/// The line of git's stderr that says what went wrong.
fn complaint(stderr: &[u8]) -> Option<String> {
    let text = from_bytes(stderr);
    let named = text.lines().find_map(|line| line.strip_prefix("fatal: ").or_else(|| line.strip_prefix("error: ")));
    named.or_else(|| text.lines().next_back()).map(str::to_owned)
}
