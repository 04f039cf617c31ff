//! Starting the confined child. It waits for a word from its parent, so nothing runs until every
//! layer is in place.
//!
//! It relies on wtjail having one thread when it forks, which `sys::process::fork` checks.

use std::ffi::CString;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use landlock::{RulesetCreated, RulesetStatus};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, chdir, execvpe, getppid};
use seccompiler::BpfProgram;

use super::capabilities;
use super::filter::Role;
use super::signals::Signals;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::call::{Caller, Memory, Proc};
use crate::core::store::lines::json_line;
use crate::core::sys::process::{exit_now, fork, send_signal};
use crate::core::sys::seccomp::{
    install_filter, install_filter_with_listener, receive_with_fd, send_with_fd,
};
use crate::core::sys::startup;

const FALLBACK: &str =
    "or run with --landlock-only, which protects less; `wtjail doctor` has the details";
/// The child's exit code when it could not be confined, or was never released.
const NOT_STARTED: i32 = 125;

/// It is at the same address in the child, where the parent reads it to prove that it can.
static PROBE: [u8; 6] = *b"wtjail";

pub struct Confinement {
    pub ruleset: RulesetCreated,
    pub filter: BpfProgram,
    pub role: Role,
    pub limits: Vec<(Resource, u64)>,
}

/// The command that the child runs.
#[derive(Default)]
pub struct Invocation {
    /// The file to run. `None` looks the first argument up on PATH.
    pub program: Option<CString>,
    pub arguments: Vec<CString>,
    pub environment: Vec<CString>,
    /// `None` stays where wtjail is.
    pub directory: Option<PathBuf>,
}

/// A confined process that has yet to run the command. Dropping it ends it.
pub struct Child {
    pub pid: Pid,
    pub listener: Option<OwnedFd>,
    socket: UnixStream,
}

pub fn spawn(confinement: Confinement, command: &Invocation, signals: &Signals) -> Result<Child> {
    let (ours, theirs) = UnixStream::pair().context(|| "cannot make a socket pair")?;
    let parent = Pid::this();
    let ForkResult::Parent { child: pid } = fork().context(|| "cannot fork")? else {
        drop(ours);
        become_command(confinement, command, signals, parent, theirs)
    };
    drop(theirs);

    // The child sends the result of confining itself, with its listener.
    let mut message = [0; 4096];
    let (length, listener) = receive_with_fd(&ours, &mut message)
        .context(|| "cannot take the seccomp listener from the child")?;
    let confined: Result<()> = serde_json::from_slice(&message[..length])
        .context(|| "the child died while it was being confined")?;
    confined?;

    Ok(Child {
        pid,
        listener,
        socket: ours,
    })
}

impl Child {
    /// The broker can do nothing for a process whose arguments it cannot read.
    pub fn prove_readable(&self) -> Result<()> {
        let with_remedy = |error: Error, remedy: &str| error.remedy(remedy).remedy(FALLBACK);
        let proc = Proc::open()
            .context(|| "cannot open /proc")
            .map_err(|error| with_remedy(error, "mount it"))?;
        if std::fs::read_link("/proc/self").is_ok_and(|own| show(own) != Pid::this().to_string()) {
            let error = Error::unsupported("/proc belongs to another PID namespace");
            return Err(with_remedy(error, "mount a new one"));
        }

        let mut copy = [0; PROBE.len()];
        let read = Caller::new(&proc, self.pid).read(PROBE.as_ptr() as u64, &mut copy);
        let yama = "if Yama forbids it:  sysctl kernel.yama.ptrace_scope=1";
        read.context(|| "the broker cannot read its child's memory")
            .map_err(|error| with_remedy(error, yama))
    }

    /// Lets it run the command. The error is that of `exec`, after which it exits as a shell would.
    pub fn release(mut self) -> Result<(), Errno> {
        // A successful `exec` closes the child's end, so there is an answer only after a failure.
        let mut errno = [0; 4];
        match self
            .socket
            .write_all(&[1])
            .and_then(|()| self.socket.read_exact(&mut errno))
        {
            Ok(()) => Err(Errno::from_raw(i32::from_ne_bytes(errno))),
            Err(_) => Ok(()),
        }
    }

    pub fn abandon(self) {
        send_signal(self.pid, libc::SIGKILL);
        waitpid(self.pid, None).ignore("waiting for a child that was killed");
    }
}

fn become_command(
    mut confinement: Confinement,
    command: &Invocation,
    signals: &Signals,
    parent: Pid,
    mut socket: UnixStream,
) -> ! {
    let limits = std::mem::take(&mut confinement.limits);
    let confined = confine(confinement, command, parent);

    // Tell the parent how that went, and wait for its word.
    let listener = match &confined {
        Ok(Some(listener)) => Some(listener.as_fd()),
        _ => None,
    };
    let message = json_line(&confined.as_ref().map(drop));
    if send_with_fd(&socket, &message, listener).is_err()
        || confined.is_err()
        || socket.read_exact(&mut [0]).is_err()
    {
        exit_now(NOT_STARTED);
    }
    let Some(program) = command.program.as_ref().or(command.arguments.first()) else {
        exit_now(NOT_STARTED);
    };

    signals.restore();
    startup::restore();
    // The limits come last, since a low one could fail the steps above.
    let Err(errno) = lower_limits(&limits)
        .and_then(|()| execvpe(program, &command.arguments, &command.environment));

    let _ = socket.write_all(&(errno as i32).to_ne_bytes());
    exit_now(if errno == Errno::ENOENT { 127 } else { 126 })
}

fn lower_limits(limits: &[(Resource, u64)]) -> Result<(), Errno> {
    for &(resource, limit) in limits {
        let (soft, hard) = getrlimit(resource)?;
        setrlimit(resource, limit.min(soft), limit.min(hard))?;
    }
    Ok(())
}

/// Confines this process. Returns the listener, if it is to have a broker of its own.
fn confine(confinement: Confinement, command: &Invocation, parent: Pid) -> Result<Option<OwnedFd>> {
    if let Some(directory) = &command.directory {
        chdir(directory).context(|| format!("cannot enter {}", show(directory)))?;
    }
    capabilities::drop_for_command()?;

    // A change of credentials clears this setting, so it comes after that.
    prctl::set_pdeathsig(Signal::SIGKILL).context(|| "cannot tie the command to wtjail")?;
    if getppid() != parent {
        exit_now(NOT_STARTED);
    }

    if let Role::Inner(tag) = confinement.role {
        let tagged = setrlimit(Resource::RLIMIT_LOCKS, tag, tag)
            .context(|| "cannot join the enclosing jail");
        tagged.map_err(|error| {
            error
                .remedy("a jail inside another can hold no third; start this one further out")
                .remedy("or else the hard limit on file locks is not unlimited:  ulimit -Hx")
        })?;
    }

    let status = confinement
        .ruleset
        .restrict_self()
        .context(|| "cannot apply the Landlock ruleset")?;
    if status.ruleset != RulesetStatus::FullyEnforced || !status.no_new_privs {
        return Err(Error::unsupported(
            "the kernel enforced only part of the Landlock ruleset",
        ));
    }

    if confinement.role != Role::Outermost {
        install_filter(&confinement.filter).context(|| "cannot install the seccomp filter")?;
        return Ok(None);
    }
    install_filter_with_listener(&confinement.filter)
        .map(Some)
        .map_err(no_listener)
}

fn no_listener(errno: Errno) -> Error {
    let remedy = if errno == Errno::EBUSY {
        "something else already listens to this process, as WSL2's mirrored networking and some \
         container runtimes do; turn that off in .wslconfig, or run outside the container"
    } else {
        "use Linux 5.19 or later with CONFIG_SECCOMP_FILTER, under a container profile that \
         allows seccomp()"
    };
    Error::unsupported(format!("cannot get a seccomp listener: {}", errno.desc()))
        .remedy(remedy)
        .remedy(FALLBACK)
}
