//! Seeing what a jail pushes, whatever was typed and whichever transport carries it.
//!
//! Git writes each packet to its trace before it sends it. A jail's trace is `/dev/null`. When a git that may push
//! opens that, it is given one descriptor whose writes are trapped, so it waits while each ref is judged. To refuse,
//! the broker takes its connections away, and git fails on its next write with nothing sent.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Mutex;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::Pid;

use super::jail::Jail;
use crate::channel::control::Control;
use crate::core::base::bytes::of_path;
use crate::core::base::{Ignore, lock};
use crate::core::call::decode::Memory;
use crate::core::call::syscalls::TRACE_DESCRIPTOR;
use crate::core::call::{Call, Caller, Op, Outcome, Program};
use crate::core::git::packet;
use crate::core::git::packet::{Packet, Update};
use crate::core::sys::process::send_signal;
use crate::core::sys::seccomp::{Listener, Notification};
use crate::core::terms::Code;
use crate::explain::Refusal;
use crate::processes;
use crate::spec::{Pushes, Wanted};

/// The variable, and the value that a jail gets.
pub const TRACE: (&str, &str) = ("GIT_TRACE_PACKET", "/dev/null");
/// Enough for two ids and any name that a file system can hold.
const LONGEST_LINE: u64 = 64 << 10;
/// Any other subcommand is watched, since git may take a misspelling for `push`.
const NEVER_PUSH: [&str; 8] = [
    "fetch",
    "pull",
    "clone",
    "ls-remote",
    "remote",
    "fetch-pack",
    "upload-pack",
    "receive-pack",
];

#[derive(Default)]
pub struct PushWatch {
    /// Where each watched git pushes to, once that is known.
    remotes: Mutex<HashMap<Pid, Option<Remote>>>,
}

#[derive(Clone)]
enum Remote {
    /// A path, whose files the other rules guard.
    Local,
    Network(String),
}

/// A call that is waiting for its answer.
pub struct Waiting<'a> {
    pub listener: &'a Listener,
    pub trapped: &'a Notification,
    pub caller: &'a Caller<'a>,
    pub jail: &'a Jail,
}

impl Waiting<'_> {
    fn is_limited(&self) -> bool {
        self.jail
            .chain()
            .any(|jail| jail.spec().policy.push == Pushes::Own)
    }
}

fn subcommand(program: &Program) -> Option<&str> {
    if program.name == "git" {
        Some(&program.subcommand)
    } else {
        program.name.strip_prefix("git-")
    }
}

impl PushWatch {
    /// `None` leaves the call to the usual rules.
    pub fn opening(&self, call: &Call, waiting: &Waiting<'_>) -> Option<Outcome> {
        let Op::Open { flags, .. } = call.op else {
            return None;
        };
        if of_path(&call.target.path) != TRACE.1.as_bytes() {
            return None;
        }
        // Every git opens it in this way when it starts.
        if flags.contains(OFlag::O_RDWR) && waiting.is_limited() {
            return unwatchable(waiting.caller).map(Outcome::from);
        }
        let may_push = |word: &str| !NEVER_PUSH.contains(&word) && !word.starts_with("remote-");
        (flags.contains(OFlag::O_APPEND)
            && subcommand(waiting.caller.program()).is_some_and(may_push))
        .then(|| self.watch(waiting))
    }

    fn watch(&self, waiting: &Waiting<'_>) -> Outcome {
        const TIDY_FROM: usize = 256;
        let mut remotes = lock(&self.remotes);
        if remotes.len() >= TIDY_FROM {
            remotes.retain(|pid, _| Path::new("/proc").join(pid.to_string()).exists());
        }
        remotes.insert(process_of(waiting.caller), None);
        let give = |null: File| {
            Ok(waiting.listener.finish_with_fd_as(
                waiting.trapped,
                null.as_fd(),
                TRACE_DESCRIPTOR,
            )?)
        };
        match File::options().write(true).open(TRACE.1).and_then(give) {
            Ok(()) => Outcome::Answered,
            // Git would go on without its trace.
            Err(error) if waiting.is_limited() => {
                waiting.caller.tell(&format!(
                    "this push cannot be checked ({error}); git needs a limit of 1024 open files"
                ));
                end(waiting)
            }
            Err(_) => Outcome::Pass,
        }
    }

    /// Judges one line of a trace. The write itself always goes on, to `/dev/null` or to whatever else has that number.
    pub fn writing(&self, control: &Control, waiting: &Waiting<'_>) -> Outcome {
        let (
            Waiting {
                caller, trapped, ..
            },
            process,
        ) = (waiting, process_of(waiting.caller));
        let Some(known) = lock(&self.remotes).get(&process).cloned() else {
            return Outcome::Pass;
        };
        let mut line = vec![0; trapped.args[2].min(LONGEST_LINE) as usize];
        if caller.read(trapped.args[1], &mut line).is_err() {
            return if waiting.is_limited() {
                end(waiting)
            } else {
                Outcome::Pass
            };
        }
        let (remote, update) = match packet::parse(&line) {
            Some(Packet::Request(url)) => (Remote::Network(url), None),
            Some(Packet::Update(update)) => {
                (known.unwrap_or_else(|| remote_of(caller)), Some(update))
            }
            None => return Outcome::Pass,
        };
        lock(&self.remotes).insert(process, Some(remote.clone()));
        match (remote, update) {
            (Remote::Network(remote), Some(update)) if waiting.listener.is_pending(trapped) => {
                judge(control, waiting, &remote, &update)
            }
            _ => Outcome::Pass,
        }
    }
}

fn process_of(caller: &Caller<'_>) -> Pid {
    Pid::from_raw(caller.process_id().cast_signed())
}

/// Why a git that is starting to push could not be watched, if it could not.
fn unwatchable(caller: &Caller<'_>) -> Option<Refusal> {
    let hint = match subcommand(caller.program())? {
        "push" | "send-pack" if caller.variable(TRACE.0).as_deref() != Some(TRACE.1.as_bytes()) => {
            format!(
                "a push is checked through {}={}, which this git was not given; leave that variable as it is",
                TRACE.0, TRACE.1
            )
        }
        "http-push" => "a push over WebDAV cannot be checked; ask the user to make it".to_owned(),
        _ => return None,
    };
    caller.tell(&hint);
    Some(Refusal {
        code: Code::Push,
        ..Refusal::new("a remote".as_ref(), hint)
    })
}

/// Over HTTP the address is an argument of `git send-pack`. Otherwise git has a child that is its connection.
fn remote_of(git: &Caller<'_>) -> Remote {
    let arguments = git.arguments();
    if arguments.iter().any(|word| word == "--stateless-rpc") {
        let url = arguments
            .iter()
            .find_map(|word| word.split_once("://").filter(|_| !word.starts_with('-')));
        let (scheme, rest) = url.unwrap_or_default();
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        return Remote::Network(format!(
            "{scheme}://{}/{path}",
            authority.rsplit('@').next().unwrap_or_default()
        ));
    }
    let children = processes::family()
        .remove(&process_of(git).as_raw())
        .unwrap_or_default();
    let mut lines = children
        .into_iter()
        .map(|child| git.other(Pid::from_raw(child)).arguments());
    let of_child = |line: Vec<String>| match line.as_slice() {
        [program, ..] if program.ends_with("git-receive-pack") => Some(Remote::Local),
        [_, option, script, ..] if option == "-c" && script.starts_with("git-receive-pack '") => {
            Some(Remote::Local)
        }
        [.., host, command] => Some(Remote::Network(format!(
            "{host}:{}",
            command.split_once(" '")?.1.trim_end_matches('\'')
        ))),
        _ => None,
    };
    lines
        .find_map(of_child)
        .unwrap_or_else(|| Remote::Network("a remote".into()))
}

fn judge(control: &Control, waiting: &Waiting<'_>, remote: &str, update: &Update) -> Outcome {
    let (jail, name) = (waiting.jail, &update.name);
    let objection = |jail: &Jail| jail.guard.objection_to_push(remote, update);
    let Some(why) = jail
        .chain()
        .filter(|jail| jail.spec().policy.push == Pushes::Own)
        .find_map(objection)
    else {
        if let Some(why) = objection(jail).filter(|_| !waiting.is_limited()) {
            control.recorder.warn(format!(
                "the jail pushed to {name}, which {why}; --policy guarded refuses such a push"
            ));
        }
        jail.chain()
            .for_each(|jail| jail.guard.note_push(remote, update));
        return Outcome::Pass;
    };
    let hint = format!(
        "{name} {why}, so nothing was pushed; push this worktree's own branch (git push origin HEAD) or a new one"
    );
    let wanted = Some(Wanted::Ref(name.to_string()));
    let refusal = Refusal {
        code: Code::Push,
        reference: Some(name.clone()),
        wanted,
        ..Refusal::new(remote.as_ref(), &hint)
    };
    control.refuse(jail, refusal, "push", Some(waiting.caller));
    waiting
        .caller
        .tell(&format!("{}: {hint}", Code::Push.name()));
    disconnect(waiting)
        .ignore("taking a git's connections")
        .map_or_else(|| end(waiting), |()| Outcome::Pass)
}

/// Git goes on to name its other refs, so each that would be refused is reported.
fn disconnect(
    Waiting {
        listener,
        trapped,
        caller,
        ..
    }: &Waiting<'_>,
) -> std::io::Result<()> {
    let sealed = memfd_create(
        "refused",
        MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING,
    )?;
    fcntl(
        &sealed,
        FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_GROW),
    )?;
    // The name of a pipe or a socket is no path.
    let mut connections = caller
        .descriptors()?
        .into_iter()
        .filter(|(fd, name)| *fd != libc::STDERR_FILENO && name.is_relative());
    Ok(connections.try_for_each(|(fd, _)| listener.replace_fd(trapped, sealed.as_fd(), fd))?)
}

fn end(waiting: &Waiting<'_>) -> Outcome {
    if waiting.listener.is_pending(waiting.trapped) {
        send_signal(waiting.trapped.thread, libc::SIGKILL);
    }
    Outcome::Failed(Errno::EACCES)
}
