//! The only place that runs git. Its settings can name programs, so an unconfined git runs only where no jail has written.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use gix::bstr::ByteSlice;
use nix::unistd::Pid;

use super::wait::{self, LONG_STEP, SHORT_STEP};
use crate::core::base::files::{memory_file, read_at_most};
use crate::core::base::text::from_bytes;
use crate::core::base::{Context, Error, Ignore, Result, debug};
use crate::core::repo::{LOCATION_VARIABLES, Repo};
use crate::core::store::lines::json_line;
use crate::core::sys::process::{in_own_session, pass_descriptor, send_signal, tie_to_parent};
use crate::spec::Spec;

/// Time for git to remove its locks.
const GRACE: Duration = Duration::from_secs(1);

/// A worktree that git has only just added, so that no jail can have written it.
pub struct FreshWorktree(PathBuf);

impl FreshWorktree {
    /// Adds a worktree on `branch` in the empty directory `root`, and writes no file there but `.git`.
    pub fn add(repo: &Repo, root: &Path, branch: &str) -> Result<Self> {
        output(
            git(repo)?
                .args(["worktree", "add", "--quiet", "--no-checkout"])
                .arg(root)
                .arg(branch),
        )?;
        Ok(Self(root.to_owned()))
    }

    /// Writes its files. This is the one unconfined git that ever runs in it.
    pub fn check_out(self) -> Result<()> {
        // Unlike `git reset`, this takes no lock outside the admin dir, which a kill could leave behind.
        let mut git = without_hooks(unconfined(&self.0), &setting_names(unconfined(&self.0))?);
        git.args([
            "read-tree",
            "-u",
            "--reset",
            "--no-recurse-submodules",
            "HEAD",
        ]);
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
        wtjail
            .current_dir(self.root)
            .env("PWD", self.root)
            .args(["--no-drift", "--"])
            .args(command);
        tie_to_parent(wtjail.stdin(Stdio::null()).stdout(std::io::stderr()));
        debug!("running {wtjail:?}");
        let status = wtjail.status().context(|| "cannot start a jail")?;
        if status.success() {
            Ok(())
        } else {
            Err(Error::program(format!("it ended with {status}")))
        }
    }
}

/// Makes the wtjail that `command` starts take `spec`, whole, from a descriptor.
pub fn give_spec(command: &mut Command, spec: &Spec) -> Result<()> {
    let file = holding(&json_line(spec)).context(|| "cannot hand over the jail's spec")?;
    let number = pass_descriptor(command, file.into());
    command.arg(format!("--spec-fd={number}"));
    Ok(())
}

fn unconfined(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(dir)
        .args([
            "-c",
            "core.hooksPath=/dev/null",
            "-c",
            "core.fsmonitor=false",
        ])
        .stdin(Stdio::null());
    for name in LOCATION_VARIABLES {
        git.env_remove(name);
    }
    // Only `git config` heeds this variable, and would then list other settings than the next git acts on.
    git.env_remove("GIT_CONFIG").env("GIT_TERMINAL_PROMPT", "0");
    git
}

/// The names of all the settings that `git` would act on, each ended by a NUL.
fn setting_names(mut git: Command) -> Result<Vec<u8>> {
    output(git.args(["config", "-z", "--name-only", "--list"]))
}

/// Unlike `-c`, this takes a key with `=` in it.
fn set(git: &mut Command, key: &[&[u8]], value: &str) {
    let variable = format!("WTJAIL_VALUE_{}", value.to_uppercase());
    git.arg(OsStr::from_bytes(
        &[b"--config-env=", &*key.concat(), b"=", variable.as_bytes()].concat(),
    ));
    git.env(variable, value);
}

/// `core.hooksPath` does not stop the hooks that git's config defines, so each of those is turned off by its name.
fn without_hooks(mut git: Command, settings: &[u8]) -> Command {
    let hooks = settings
        .split_str("\0")
        .filter(|key| key.starts_with(b"hook."));
    hooks
        .filter_map(|key| key.strip_suffix(b".event"))
        .for_each(|hook| set(&mut git, &[hook, b".enabled"], "false"));
    git
}

/// An unconfined git in the meta-root, for a command that runs no hook in any case.
pub(super) fn in_meta_root(repo: &Repo) -> Command {
    let mut git = unconfined(repo.main_checkout());
    if repo.bare {
        git.arg("--git-dir").arg(&repo.common);
    }
    git
}

/// An unconfined git in the meta-root, without hooks.
pub(super) fn git(repo: &Repo) -> Result<Command> {
    Ok(without_hooks(
        in_meta_root(repo),
        &setting_names(in_meta_root(repo))?,
    ))
}

/// What becomes of filter programs other than git-lfs. Their commands may name a script in the directory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filters {
    Run,
    Skip,
    /// Git fails on a file that needs one.
    Fail,
}

/// Unconfined gits that take a directory as mere files. They have the main checkout's settings and an index that
/// wtjail names, so nothing in a worktree's admin dir is read.
pub(super) struct OverFiles<'a> {
    pub repo: &'a Repo,
    root: &'a Path,
    settings: Vec<u8>,
}

impl<'a> OverFiles<'a> {
    pub fn new(repo: &'a Repo, root: &'a Path) -> Result<Self> {
        Ok(Self {
            repo,
            root,
            settings: setting_names(in_meta_root(repo))?,
        })
    }

    pub fn git(&self, index: &Path, filters: Filters) -> Command {
        let mut git = without_hooks(unconfined(self.root), &self.settings);
        git.arg("--git-dir")
            .arg(&self.repo.common)
            .arg("--work-tree")
            .arg(self.root)
            .env("GIT_INDEX_FILE", index);
        // A split index would leave its larger part in the git directory.
        git.args(["-c", "core.splitIndex=false"]);
        let keys = self
            .settings
            .split_str("\0")
            .filter(|key| key.starts_with(b"filter.") && filters != Filters::Run);
        for (filter, _) in keys
            .filter_map(|key| key.rsplit_once_str("."))
            .filter(|(name, _)| *name != b"filter.lfs")
        {
            for program in [".clean", ".smudge", ".process"] {
                set(&mut git, &[filter, program.as_bytes()], "");
            }
            set(
                &mut git,
                &[filter, b".required"],
                if filters == Filters::Fail {
                    "true"
                } else {
                    "false"
                },
            );
        }
        git
    }
}

/// Gives `git` this to read.
pub(super) fn with_input<'a>(git: &'a mut Command, input: &[u8]) -> Result<&'a mut Command> {
    Ok(git.stdin(holding(input).context(|| "cannot run git")?))
}

fn holding(content: &[u8]) -> std::io::Result<File> {
    let mut file = memory_file("input")?;
    file.write_all(content)
        .and_then(|()| file.rewind())
        .map(|()| file)
}

/// Runs git with its hooks, as the agent that called wtjail would have: in the meta-root, or from inside a jail.
pub(super) fn run_as_caller(dir: &Path, arguments: &[&OsStr]) -> Result<()> {
    let mut git = Command::new("git");
    git.current_dir(dir)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(std::io::stderr());
    let status = finish(
        git.spawn().context(|| "cannot run git")?,
        LONG_STEP,
        Session::Shared,
    )?;
    if status.success() {
        Ok(())
    } else {
        Err(Error::program(format!("git ended with {status}")))
    }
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
    /// The same, and it finishes even if wtjail is killed, so that it leaves no lock behind.
    Detached,
}

/// Runs a git that has little to do, and returns its output without the last newline.
pub(super) fn output(git: &mut Command) -> Result<Vec<u8>> {
    output_within(git, SHORT_STEP, Session::Shared)
}

pub(super) fn output_within(
    git: &mut Command,
    patience: Duration,
    session: Session,
) -> Result<Vec<u8>> {
    let failed = || "cannot run git";
    // Not pipes: an ssh master or a filter's daemon that stays behind would keep them open.
    let (stdout, stderr) = (
        memory_file("stdout").context(failed)?,
        memory_file("stderr").context(failed)?,
    );
    git.stdout(stdout.try_clone().context(failed)?)
        .stderr(stderr.try_clone().context(failed)?);
    if session != Session::Detached {
        tie_to_parent(git);
    }
    if session != Session::Shared {
        in_own_session(git);
    }
    debug!("running git {:?}", git.get_args().collect::<Vec<_>>());
    let child = git
        .spawn()
        .context(failed)
        .map_err(|error| error.remedy("install git 2.36 or later"))?;
    let status = finish(child, patience, session)?;
    let mut file = if status.success() { stdout } else { stderr };
    let mut said = file
        .rewind()
        .and_then(|()| read_at_most(file, 1 << 30))
        .context(|| "cannot read git's output")?;
    if !status.success() {
        return Err(Error::program(format!(
            "git: {}",
            complaint(&said).unwrap_or_else(|| status.to_string())
        )));
    }
    said.pop_if(|last| *last == b'\n');
    Ok(said)
}

/// Waits for git, and ends it when `patience` runs out.
fn finish(mut git: Child, patience: Duration, session: Session) -> Result<ExitStatus> {
    if let Some(status) = wait::until(Instant::now() + patience, || git.try_wait().transpose()) {
        return status.context(|| "cannot wait for git");
    }
    let target = Pid::from_raw(if session == Session::Shared {
        git.id() as i32
    } else {
        -(git.id() as i32)
    });
    send_signal(target, libc::SIGTERM);
    // It is reaped only afterwards, so that its id cannot have gone to another.
    std::thread::sleep(GRACE);
    send_signal(target, libc::SIGKILL);
    wait::until(Instant::now() + GRACE, || {
        git.try_wait().ignore("reaping git")?
    });
    Err(Error::program(format!(
        "git took more than {:.0} s",
        patience.as_secs_f32()
    )))
}

/// The line of git's stderr that says what went wrong.
fn complaint(stderr: &[u8]) -> Option<String> {
    let text = from_bytes(stderr);
    let named = text.lines().find_map(|line| {
        line.strip_prefix("fatal: ")
            .or_else(|| line.strip_prefix("error: "))
    });
    named
        .or_else(|| text.lines().next_back())
        .map(str::to_owned)
}
