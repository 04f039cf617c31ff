//! Starting the confined child. It waits for a word from its parent, so nothing runs until every
//! layer is in place.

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
use nix::unistd::{ForkResult, Pid, chdir, execvpe, getppid};
use seccompiler::BpfProgram;

use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::call::Memory;
use crate::core::call::{Caller, Proc};
use crate::core::confine::capabilities;
use crate::core::confine::filter::Role;
use crate::core::confine::signals::Signals;
use crate::core::sys::process::{exit_now, fork, send_signal};
use crate::core::sys::seccomp::{
    install_filter, install_filter_with_listener, receive_with_fd, send_with_fd,
};

const FALLBACK: &str =
    "or run with --landlock-only, which protects less; `wtjail doctor` has the details";

/// At the same address in the child, where the parent reads it to prove that it can.
static PROBE: [u8; 6] = *b"wtjail";

pub struct Confinement {
    pub ruleset: RulesetCreated,
    pub filter: BpfProgram,
    pub role: Role,
    pub limits: Vec<(Resource, u64)>,
}

#[derive(Default)]
pub struct Invocation {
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
    let mut message = [0; 4096];
    let (length, listener) = receive_with_fd(&ours, &mut message)
        .context(|| "cannot take the seccomp listener from the child")?;
    let confined: Result<()> = serde_json::from_slice(&message[..length])
        .context(|| "the child died while it was being confined")?;
    confined.map(|()| Child {
        pid,
        listener,
        socket: ours,
    })
}

impl Child {
    /// The broker can do nothing for a process whose arguments it cannot read.
    pub fn prove_readable(&self) -> Result<()> {
        let proc = Proc::open()
            .context(|| "cannot open /proc")
            .map_err(|error| error.remedy("mount it").remedy(FALLBACK))?;
        let (caller, mut copy) = (Caller::new(&proc, self.pid), [0; PROBE.len()]);
        if std::fs::read_link("/proc/self").is_ok_and(|own| show(own) != Pid::this().to_string()) {
            return Err(Error::unsupported("/proc belongs to another PID namespace")
                .remedy("mount a new one")
                .remedy(FALLBACK));
        }
        caller
            .read(PROBE.as_ptr() as u64, &mut copy)
            .context(|| "the broker cannot read its child's memory")
            .map_err(|error| {
                error
                    .remedy("if Yama forbids it:  sysctl kernel.yama.ptrace_scope=1")
                    .remedy(FALLBACK)
            })
    }

    /// Lets it run the command. The error is that of `exec`, after which it exits as a shell would.
    pub fn release(mut self) -> Result<(), Errno> {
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
        let _ = nix::sys::wait::waitpid(self.pid, None);
    }
}

fn become_command(
    confinement: Confinement,
    command: &Invocation,
    signals: &Signals,
    parent: Pid,
    mut socket: UnixStream,
) -> ! {
    let limits = confinement.limits.clone();
    let confined = confine(confinement, command, parent);
    let listener = confined
        .as_ref()
        .ok()
        .and_then(Option::as_ref)
        .map(AsFd::as_fd);
    let message = serde_json::to_vec(&confined.as_ref().map(drop)).unwrap_or_default();
    let is_released = send_with_fd(&socket, &message, listener).is_ok()
        && confined.is_ok()
        && socket.read_exact(&mut [0]).is_ok();
    let Some(program) = command.arguments.first().filter(|_| is_released) else {
        exit_now(125)
    };
    signals.restore();
    crate::core::sys::startup::restore();
    // These come last, as a low one could fail the steps above.
    let limited = limits.into_iter().try_for_each(|(resource, limit)| {
        let (soft, hard) = getrlimit(resource)?;
        setrlimit(resource, limit.min(soft), limit.min(hard))
    });
    let Err(errno) =
        limited.and_then(|()| execvpe(program, &command.arguments, &command.environment));
    let _ = socket.write_all(&(errno as i32).to_ne_bytes());
    exit_now(if errno == Errno::ENOENT { 127 } else { 126 })
}

fn confine(confinement: Confinement, command: &Invocation, parent: Pid) -> Result<Option<OwnedFd>> {
    if let Some(directory) = &command.directory {
        chdir(directory).context(|| format!("cannot enter {}", show(directory)))?;
    }
    capabilities::drop_for_command()?;
    // A change of credentials clears this, so it comes after.
    prctl::set_pdeathsig(Signal::SIGKILL).context(|| "cannot tie the command to wtjail")?;
    if getppid() != parent {
        exit_now(125);
    }
    if let Role::Inner(tag) = confinement.role {
        setrlimit(Resource::RLIMIT_LOCKS, tag, tag)
            .context(|| "cannot join the enclosing jail")
            .map_err(|error| {
                error.remedy("the hard limit on file locks must be unlimited:  ulimit -Hx")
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
        return install_filter(&confinement.filter)
            .map(|()| None)
            .context(|| "cannot install the seccomp filter");
    }
    install_filter_with_listener(&confinement.filter).map(Some).map_err(|errno| {
        let remedy = match errno {
            Errno::EBUSY => {
                "something else already listens to this process, as WSL2 and some container runtimes do; run outside it"
            }
            _ => "use Linux 5.19 or later with CONFIG_SECCOMP_FILTER, under a container profile that allows seccomp()",
        };
        Error::unsupported(format!("cannot get a seccomp listener: {}", errno.desc())).remedy(remedy).remedy(FALLBACK)
    })
}
