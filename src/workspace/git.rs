//! The only place that runs git.
//!
//! Git's settings can name programs, so an unconfined git must never read settings that a jail
//! may have written. Each type and function here stands for one way of making sure of that.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use gix::bstr::ByteSlice;
use nix::unistd::Pid;

use super::wait::{LONG_STEP, SHORT_STEP};
use crate::client::give_spec;
use crate::core::base::files::{digest, memory_file, memory_file_holding, read_at_most};
use crate::core::base::text::from_bytes;
use crate::core::base::{Context, Error, Ignore, Result, debug};
use crate::core::repo::{LOCATION_VARIABLES, Repo};
use crate::core::store::lock::poll_until;
use crate::core::sys::process::{in_own_session, send_signal, tie_to_parent};
use crate::report::RunKind;
use crate::spec::Spec;
use crate::supervise::TIMED_OUT;

/// The time that a git gets to remove its locks, between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
const MAX_OUTPUT: u64 = 1 << 30;

/// The arguments that write all files of a new worktree. Unlike `git reset`, this takes no lock
/// outside the admin dir, which a kill could leave behind.
pub(super) const CHECK_OUT: [&str; 5] = [
    "read-tree",
    "-u",
    "--reset",
    "--no-recurse-submodules",
    "HEAD",
];

/// A worktree that git has only just added, so that no jail can have written it.
pub(super) struct FreshWorktree(PathBuf);

impl FreshWorktree {
    /// Adds a worktree on `branch` in the empty directory `root`, and writes only `.git` there.
    pub fn add(repo: &Repo, root: &Path, branch: &str) -> Result<Self> {
        let mut add = git(repo)?;
        add.args(["worktree", "add", "--quiet", "--no-checkout"]);
        add.arg(root).arg(branch);
        output(&mut add)?;
        Ok(Self(root.to_owned()))
    }

    /// Writes its files. This is the only unconfined git that ever runs in it.
    pub fn check_out(self) -> Result<()> {
        let settings = setting_names(unconfined(&self.0))?;
        let mut git = without_hooks(unconfined(&self.0), &settings);
        output_within(git.args(CHECK_OUT), LONG_STEP, GitSession::Shared)?;
        Ok(())
    }
}

/// A worktree whose files and git settings a jail may have written. Commands run there jailed.
pub(super) struct WrittenWorktree<'a> {
    pub root: &'a Path,
    pub spec: &'a Spec,
    /// What the log is to say that its commands are for.
    pub kind: RunKind,
}

impl WrittenWorktree<'_> {
    /// Runs `command` to its end, with its output on stderr.
    pub fn run(&self, command: &[impl AsRef<OsStr>]) -> Result<()> {
        self.run_with(&[], command)
    }

    /// As `run`, with further options for wtjail.
    pub fn run_with(&self, options: &[&OsStr], command: &[impl AsRef<OsStr>]) -> Result<()> {
        let mut wtjail = Command::new("/proc/self/exe");
        give_spec(&mut wtjail, self.spec)?;
        wtjail.args(["--run-kind", self.kind.name()]).args(options);
        wtjail.args(["--no-drift", "--"]).args(command);
        wtjail.current_dir(self.root).env("PWD", self.root);
        wtjail.stdin(Stdio::null()).stdout(io::stderr());
        tie_to_parent(&mut wtjail);

        debug!("running {wtjail:?}");
        let status = wtjail.status().context(|| "cannot start a jail")?;
        if status.code() == Some(TIMED_OUT) {
            return Err(Error::program(format!(
                "it timed out or was stopped, with {status}"
            )));
        }
        if !status.success() {
            return Err(Error::program(format!("it ended with {status}")));
        }
        Ok(())
    }
}

/// A git that runs in `dir` outside any jail, without hook files, a file monitor or prompts.
fn unconfined(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(dir).stdin(Stdio::null());
    git.args(["-c", "core.hooksPath=/dev/null"]);
    git.args(["-c", "core.fsmonitor=false"]);

    for name in LOCATION_VARIABLES {
        git.env_remove(name);
    }
    // Only `git config` heeds this variable. It would then list other settings than the ones that
    // the next git acts on.
    git.env_remove("GIT_CONFIG");
    git.env("GIT_TERMINAL_PROMPT", "0");
    git
}

/// The names of all the settings that `git` would act on, each ended by a NUL.
fn setting_names(mut git: Command) -> Result<Vec<u8>> {
    output(git.args(["config", "-z", "--name-only", "--list"]))
}

/// Overrides the setting `section.key`. Unlike `-c`, this works for a section with `=` in its name.
fn set(git: &mut Command, section: &[u8], key: &str, value: &str) {
    let variable = format!("WTJAIL_VALUE_{}", digest(value.as_bytes()));
    let assignment = format!(".{key}={variable}");
    let option = [b"--config-env=", section, assignment.as_bytes()].concat();
    git.arg(OsStr::from_bytes(&option));
    git.env(variable, value);
}

/// Turns off by name each hook that git's config defines, since `core.hooksPath` stops only files.
fn without_hooks(mut git: Command, settings: &[u8]) -> Command {
    for name in settings.split_str("\0") {
        if name.starts_with(b"hook.")
            && let Some(hook) = name.strip_suffix(b".event")
        {
            set(&mut git, hook, "enabled", "false");
        }
    }
    git
}

/// An unconfined git in the main checkout, for a command that never runs a hook.
pub(super) fn in_main_checkout(repo: &Repo) -> Command {
    let mut git = unconfined(repo.main_checkout());
    if repo.bare {
        git.arg("--git-dir").arg(&repo.common);
    }
    git
}

/// As `in_main_checkout`, but in `dir`, which wtjail has made to stand in for that checkout.
pub(super) fn in_work_tree(repo: &Repo, dir: &Path) -> Command {
    let mut git = unconfined(dir);
    git.arg("--git-dir").arg(&repo.common);
    git.arg("--work-tree").arg(dir);
    git
}

/// As `in_main_checkout`, with git's merge of text in place of each merge driver.
pub(super) fn merging_as_text(repo: &Repo) -> Result<Command> {
    let mut git = in_main_checkout(repo);
    for name in setting_names(in_main_checkout(repo))?.split_str("\0") {
        if name.starts_with(b"merge.")
            && let Some(driver) = name.strip_suffix(b".driver")
        {
            set(&mut git, driver, "driver", "git merge-file -q %A %O %B");
        }
    }
    Ok(git)
}

/// An unconfined git in the main checkout, with all hooks turned off.
pub(super) fn git(repo: &Repo) -> Result<Command> {
    let settings = setting_names(in_main_checkout(repo))?;
    Ok(without_hooks(in_main_checkout(repo), &settings))
}

/// What becomes of filters other than git-lfs. Their commands may name a script in the worktree.
#[derive(Clone, Copy)]
pub(super) enum Filters {
    Run,
    Skip,
    /// Git fails on a file that needs one.
    Fail,
}

/// Makes unconfined gits that take a directory as mere files.
///
/// They have the main checkout's settings and an index that wtjail names, so they read nothing in
/// a worktree's admin dir.
pub(super) struct OverFiles<'a> {
    pub repo: &'a Repo,
    root: &'a Path,
    settings: Vec<u8>,
}

impl<'a> OverFiles<'a> {
    pub fn new(repo: &'a Repo, root: &'a Path) -> Result<Self> {
        let settings = setting_names(in_main_checkout(repo))?;
        Ok(Self {
            repo,
            root,
            settings,
        })
    }

    pub fn git(&self, index: &Path, filters: Filters) -> Command {
        let mut git = without_hooks(unconfined(self.root), &self.settings);
        git.arg("--git-dir").arg(&self.repo.common);
        git.arg("--work-tree").arg(self.root);
        git.env("GIT_INDEX_FILE", index);
        // A split index would leave its larger part in the git directory.
        git.args(["-c", "core.splitIndex=false"]);

        let required = match filters {
            Filters::Run => return git,
            Filters::Skip => "false",
            Filters::Fail => "true",
        };
        for name in self.settings.split_str("\0") {
            if name.starts_with(b"filter.")
                && let Some((filter, _key)) = name.rsplit_once_str(".")
                && filter != b"filter.lfs"
            {
                for program in ["clean", "smudge", "process"] {
                    set(&mut git, filter, program, "");
                }
                set(&mut git, filter, "required", required);
            }
        }
        git
    }
}

/// Gives `git` this to read on its stdin.
pub(super) fn set_input(git: &mut Command, input: &[u8]) -> Result<()> {
    git.stdin(memory_file_holding(input).context(|| "cannot run git")?);
    Ok(())
}

/// Runs git with its hooks, as the agent that called wtjail would have.
///
/// Call it only for the main checkout, or from inside a jail.
pub(super) fn run_as_caller(dir: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<()> {
    let mut git = Command::new("git");
    git.current_dir(dir).args(arguments);
    git.stdin(Stdio::null()).stdout(io::stderr());

    let child = git.spawn().context(|| "cannot run git")?;
    let status = finish(child, LONG_STEP, GitSession::Shared)?;
    if !status.success() {
        return Err(Error::program(format!("git ended with {status}")));
    }
    Ok(())
}

pub fn version() -> Result<String> {
    let text = output(unconfined(Path::new("/")).arg("--version"))?;
    Ok(from_bytes(&text))
}

/// The first two numbers of git's version.
pub(super) fn version_number() -> Result<(u32, u32)> {
    let text = version()?;
    let mut numbers = text.split([' ', '.']).filter_map(|part| part.parse().ok());
    let number = numbers.next().zip(numbers.next());
    number.ok_or_else(|| Error::program(format!("cannot read git's version in `{text}`")))
}

/// Whether a git keeps wtjail's terminal and process group.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GitSession {
    /// It keeps both, and dies with wtjail.
    Shared,
    /// It has a session of its own, so it cannot ask questions and can be ended together with its
    /// children. It dies with wtjail.
    Own,
    /// It has a session of its own and finishes even if wtjail is killed, so it leaves no lock.
    Detached,
}

/// Runs a git that has little to do, and returns its output without the last newline.
pub(super) fn output(git: &mut Command) -> Result<Vec<u8>> {
    output_within(git, SHORT_STEP, GitSession::Shared)
}

/// Runs git for at most `timeout`, and returns its output without the last newline.
pub(super) fn output_within(
    git: &mut Command,
    timeout: Duration,
    session: GitSession,
) -> Result<Vec<u8>> {
    let failed = || "cannot run git";
    // These are not pipes, because an ssh master or a filter's daemon would keep a pipe open.
    let stdout = memory_file("stdout").context(failed)?;
    let stderr = memory_file("stderr").context(failed)?;
    git.stdout(stdout.try_clone().context(failed)?);
    git.stderr(stderr.try_clone().context(failed)?);

    if session != GitSession::Detached {
        tie_to_parent(git);
    }
    if session != GitSession::Shared {
        in_own_session(git);
    }

    debug!("running git {:?}", git.get_args().collect::<Vec<_>>());
    let child = git
        .spawn()
        .context(failed)
        .map_err(|error| error.remedy("install git 2.36 or later"))?;
    let status = finish(child, timeout, session)?;

    if !status.success() {
        let reason = complaint(&read_back(stderr)?).unwrap_or_else(|| status.to_string());
        return Err(Error::program(format!("git: {reason}")));
    }
    let mut printed = read_back(stdout)?;
    printed.pop_if(|last| *last == b'\n');
    Ok(printed)
}

fn read_back(mut file: File) -> Result<Vec<u8>> {
    let failed = || "cannot read git's output";
    file.rewind().context(failed)?;
    read_at_most(file, MAX_OUTPUT).context(failed)
}

/// Waits for git, and ends it after `timeout`.
fn finish(mut git: Child, timeout: Duration, session: GitSession) -> Result<ExitStatus> {
    if let Some(status) = wait_for(&mut git, timeout).context(|| "cannot wait for git")? {
        return Ok(status);
    }

    let pid = git.id() as i32;
    let target = match session {
        GitSession::Shared => Pid::from_raw(pid),
        // A negative id names the whole process group.
        GitSession::Own | GitSession::Detached => Pid::from_raw(-pid),
    };
    // Git is reaped only after both signals, so its id cannot have gone to another process.
    send_signal(target, libc::SIGTERM);
    std::thread::sleep(GRACE);
    send_signal(target, libc::SIGKILL);
    wait_for(&mut git, GRACE).ignore("reaping git");

    let seconds = timeout.as_secs_f32();
    Err(Error::program(format!("git took more than {seconds:.0} s")))
}

/// Returns `None` if the child is still running after `timeout`.
fn wait_for(child: &mut Child, timeout: Duration) -> io::Result<Option<ExitStatus>> {
    let deadline = Instant::now() + timeout;
    let ended = poll_until(deadline, || child.try_wait().transpose());
    ended.transpose()
}

/// The line of git's stderr that says what went wrong.
fn complaint(stderr: &[u8]) -> Option<String> {
    let text = from_bytes(stderr);
    for line in text.lines() {
        for prefix in ["fatal: ", "error: "] {
            if let Some(reason) = line.strip_prefix(prefix) {
                return Some(reason.to_owned());
            }
        }
    }
    text.lines().next_back().map(str::to_owned)
}
