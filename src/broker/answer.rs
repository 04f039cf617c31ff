//! From a notification to its answer.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::control::Control;
use super::execute::Case;
use super::jail::Jail;
use super::protocol::Attempt;
use super::{cause, workers};
use crate::call::syscalls::{self, Form};
use crate::call::{Call, Caller, Op, Outcome, Powers, Proc, decode, restart};
use crate::log::Recorder;
use crate::model::bytes::of_path;
use crate::model::files::memory_file;
use crate::model::{Context, Ignore, Result, debug};
use crate::policy::{Answer, Quiet, Refusal, Widening};
use crate::sys::seccomp::{CONTROL_IOCTL, Listener, Notification};

pub struct Broker {
    listener: Arc<Listener>,
    proc: Proc,
    powers: Powers,
    control: Arc<Control>,
    /// Before ABI 3, Landlock lets any file be truncated.
    sees_truncation: bool,
}

impl Broker {
    /// Answers the calls that arrive on `listener`, on threads of its own, until the process ends.
    pub fn start(listener: OwnedFd, jail: Arc<Jail>, recorder: Arc<Recorder>, landlock_abi: u32) -> Result<Arc<Self>> {
        let broker = Arc::new(Self {
            listener: Arc::new(Listener::new(listener)),
            proc: Proc::open().context(|| "cannot open /proc")?,
            powers: Powers::of_broker().context(|| "cannot read this process's capabilities")?,
            control: Arc::new(Control::new(jail, recorder)),
            sees_truncation: landlock_abi >= 3,
        });
        let answering = Arc::clone(&broker);
        workers::start(Arc::clone(&broker.listener), Box::new(move |trapped| answering.answer(trapped)))
            .context(|| "cannot start the broker's threads")?;
        Ok(broker)
    }

    /// Records the violations that show only once the command has ended.
    pub fn review(&self) {
        self.control.review(&self.control.jails.outermost);
    }

    /// Grants more to the jails in this run's worktree. A subagent's get it with their next command.
    pub fn widen(&self, widening: &Widening) -> Result<()> {
        self.control.jails.in_own_worktree().iter().try_for_each(|jail| jail.widen(widening))
    }

    /// Clears up after the jails inside this one that are still registered.
    pub fn close_inner_jails(&self) {
        self.control.jails.close_inner();
    }

    fn answer(&self, trapped: &Notification) {
        let is_control = trapped.number == libc::SYS_ioctl && trapped.args[1] as u32 == CONTROL_IOCTL;
        let (outcome, close_on_exec) = if is_control {
            (self.control.accept(trapped.thread), true)
        } else {
            let judged = self.powers.as_far_as(trapped.thread, || self.outcome_of(trapped));
            judged.unwrap_or_else(|errno| (Outcome::Failed(errno), false))
        };
        match outcome {
            Outcome::Pass => self.listener.pass(trapped),
            Outcome::Done => self.listener.finish(trapped, Ok(())),
            Outcome::Opened(file) => {
                if let Err(errno) = self.listener.finish_with_fd(trapped, file.as_fd(), close_on_exec) {
                    self.listener.finish(trapped, Err(errno));
                }
            }
            Outcome::Failed(errno) => self.listener.finish(trapped, Err(errno)),
            Outcome::Refused(_) => self.listener.finish(trapped, Err(Errno::EACCES)),
        }
    }

    fn outcome_of(&self, trapped: &Notification) -> (Outcome, bool) {
        let caller = Caller::new(&self.proc, trapped.thread);
        let call = match self.read(trapped, &caller) {
            Ok(call) => call,
            Err(outcome) => return (outcome, false),
        };
        let close_on_exec =
            matches!(call.op, Op::Open { flags, .. } | Op::Read { flags } if flags.contains(OFlag::O_CLOEXEC));
        let Some(jail) = self.control.jails.of(trapped.thread) else {
            return (Outcome::Failed(Errno::EACCES), false);
        };
        // A server in one jail would serve the others too, and end with it.
        if call.op == Op::Bind
            && jail.shared_entry(&call.target.path).is_some()
            && quiet_for(&jail, &call.target.path, &call, &caller).is_some_and(|quiet| quiet.answer == Answer::InUse)
        {
            return (Outcome::Failed(Errno::EADDRINUSE), false);
        }
        // The thread's id may have been reused since the notification; act on what was read only if it still waits.
        let is_pending = || self.listener.is_pending(trapped);
        let case = Case { jail: &jail, call: &call, caller: &caller, kernel_sees_truncation: self.sees_truncation };
        let saved = jail.saves.as_ref().and_then(|saves| saves.handle(&call, &caller, is_pending));
        let outcome = saved.unwrap_or_else(|| case.settle(is_pending));
        match outcome {
            Outcome::Refused(refusal) => (self.refuse(&jail, *refusal, &call, &caller), close_on_exec),
            // A file that was only said to be written is not there to be renamed.
            Outcome::Failed(Errno::ENOENT)
                if matches!(call.op, Op::Rename { .. })
                    && quiet_for(&jail, &call.target.path, &call, &caller)
                        .is_some_and(|quiet| quiet.answer == Answer::Done) =>
            {
                (Outcome::Done, false)
            }
            outcome => (outcome, close_on_exec),
        }
    }

    /// The call, or how it ends if it names no file that can be found.
    fn read(&self, trapped: &Notification, caller: &Caller<'_>) -> Result<Call, Outcome> {
        let (subject, form) = syscalls::lookup(trapped.number).ok_or(Outcome::Failed(Errno::ENOSYS))?;
        if matches!(form, Form::ChildHandler) {
            restart::add_flag(caller, trapped.args[1], || self.listener.is_pending(trapped))
                .ignore("adding SA_RESTART");
            return Err(Outcome::Pass);
        }
        if matches!(form, Form::OpenHow) && !self.sees_truncation {
            // Its flags are in memory that the caller can change after they were read. Programs fall back to openat.
            return Err(Outcome::Failed(Errno::ENOSYS));
        }
        let named = decode::decode(subject, form, &trapped.args, caller);
        let is_decoded = named.is_ok();
        let writes = !matches!(named, Ok(Some(Call { op: Op::Read { .. } | Op::Connect, .. })));
        let is_unreadable = matches!(named, Err(Errno::EACCES | Errno::EPERM));
        let errno = match named.and_then(|call| call.map(|call| call.resolve(caller)).transpose()) {
            Ok(Some(call)) => return Ok(call),
            Ok(None) => return Err(Outcome::Pass),
            Err(_) if !writes => return Err(Outcome::Pass),
            // Were this passed, another process could make the directory meanwhile, and Landlock would then refuse the
            // call without our recording a violation.
            Err(errno @ (Errno::ENOENT | Errno::ENOTDIR)) if is_decoded => return Err(Outcome::Failed(errno)),
            Err(errno) => errno,
        };
        debug!("call {} of thread {} cannot be read: {errno}", trapped.number, trapped.thread);
        let is_covered = form.is_covered(&trapped.args, self.sees_truncation);
        if matches!(errno, Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM) {
            self.control
                .recorder
                .warn(format!("the broker ran short ({}), so some calls failed or went unreported", errno.desc()));
        } else if !is_covered && (is_unreadable || caller.is_hidden()) {
            self.control.recorder.warn(format!(
                "{} made itself unreadable, so its changes of modes, owners and times were refused",
                caller.program().name
            ));
        }
        Err(if is_covered { Outcome::Pass } else { Outcome::Failed(errno) })
    }

    /// Reports a refusal unless a policy keeps it quiet, and returns what the caller is told.
    fn refuse(&self, jail: &Jail, refusal: Refusal, call: &Call, caller: &Caller<'_>) -> Outcome {
        let Some(quiet) = quiet_for(jail, &refusal.path, call, caller) else {
            let process = caller.process();
            let violation = jail.plan().violation(refusal, call.op.name(), &process.program);
            self.control.record(jail, Attempt { violation, caller: Some(process) }, cause::audience(caller));
            return Outcome::Failed(Errno::EACCES);
        };
        debug!("the refusal is not reported, because of {}", quiet.origin);
        match (quiet.answer, &call.op) {
            (Answer::Done, Op::Open { .. }) => memory_file("discarded").map(|file| Some(file.into())).into(),
            (Answer::Done, _) => Outcome::Done,
            (Answer::InUse, _) => Outcome::Failed(Errno::EADDRINUSE),
            (Answer::Denied, _) => Outcome::Failed(Errno::EACCES),
        }
    }
}

fn quiet_for<'a>(jail: &'a Jail, path: &Path, call: &Call, caller: &Caller<'_>) -> Option<&'a Quiet> {
    let mut entries = jail.chain().flat_map(|jail| &jail.spec().policy.quiet);
    entries.find(|quiet| quiet.covers(of_path(path), call.op.name(), caller.program()))
}
