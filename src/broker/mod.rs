//! The broker answers the jail's trapped calls: it passes them to Landlock, makes them itself, or refuses them.
//!
//! The caller can rewrite its arguments and swap any path at any moment. So passing grants nothing, since Landlock
//! looks again; and whatever is served is made from the broker's own copy of the arguments, on a descriptor that was
//! pinned before the path was judged. What a caller says about itself chooses only hints and silence.

pub mod client;
mod control;
mod decide;
mod jail;
pub mod protocol;
mod recorder;
mod workers;

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::OFlag;

pub use jail::{Inherited, Jail};
pub use recorder::Recorder;

use crate::call::syscalls::{self, Form};
use crate::call::{Call, Caller, Op, Outcome, Proc, decode};
use crate::model::bytes::of_path;
use crate::model::{Context, Result};
use crate::policy::Refusal;
use crate::sys::seccomp::{CONTROL_IOCTL, Listener, Notification};
use control::InnerJails;

pub struct Broker {
    listener: Listener,
    proc: Proc,
    jail: Arc<Jail>,
    inner: InnerJails,
    recorder: Arc<Recorder>,
    /// Before ABI 3, Landlock lets any file be truncated.
    sees_truncation: bool,
}

impl Broker {
    /// Answers the calls that arrive on `listener`, on threads of its own, until the process ends.
    pub fn start(listener: OwnedFd, jail: Arc<Jail>, recorder: Arc<Recorder>, landlock_abi: u32) -> Result<Arc<Self>> {
        let broker = Arc::new(Self {
            listener: Listener::new(listener),
            proc: Proc::open().context(|| "cannot open /proc")?,
            jail,
            inner: InnerJails::default(),
            recorder,
            sees_truncation: landlock_abi >= 3,
        });
        workers::start(Arc::clone(&broker)).context(|| "cannot start the broker's threads")?;
        Ok(broker)
    }

    /// Clears up after the jails inside this one that are still registered.
    pub fn close_inner_jails(&self) {
        self.inner.close_all();
    }

    fn answer(self: &Arc<Self>, trapped: &Notification) {
        let (outcome, close_on_exec) =
            match trapped.number == libc::SYS_ioctl && trapped.args[1] as u32 == CONTROL_IOCTL {
                true => (control::accept(self, trapped), true),
                false => self.outcome_of(trapped),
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
        let close_on_exec = matches!(call.op, Op::Open { flags, .. } if flags.contains(OFlag::O_CLOEXEC));
        let Some(jail) = self.inner.jail_of(trapped.thread, &self.jail) else {
            return (Outcome::Failed(Errno::EACCES), false);
        };
        // The thread's id may have been reused since the notification; act on what was read only if it still waits.
        let outcome = decide::decide(&jail, &call, &caller, self.sees_truncation, || self.listener.is_pending(trapped));
        if let Outcome::Refused(refusal) = &outcome {
            self.report(&jail, refusal, &call, &caller);
        }
        (outcome, close_on_exec)
    }

    /// The call, or how it ends if it names no file that can be found.
    fn read(&self, trapped: &Notification, caller: &Caller<'_>) -> Result<Call, Outcome> {
        let (subject, form) = syscalls::lookup(trapped.number).ok_or(Outcome::Failed(Errno::ENOSYS))?;
        if matches!(form, Form::OpenHow) && !self.sees_truncation {
            // Its flags are in memory that the caller can change after they were read. Programs fall back to openat.
            return Err(Outcome::Failed(Errno::ENOSYS));
        }
        let named = decode::decode(subject, form, &trapped.args, caller);
        let is_decoded = named.is_ok();
        let is_unreadable = matches!(named, Err(Errno::EACCES | Errno::EPERM));
        let errno = match named.and_then(|call| call.map(|call| call.resolve(caller)).transpose()) {
            Ok(Some(call)) => return Ok(call),
            Ok(None) => return Err(Outcome::Pass),
            // Were this passed, another process could make the directory meanwhile, and Landlock would refuse unheard.
            Err(errno @ (Errno::ENOENT | Errno::ENOTDIR)) if is_decoded => return Err(Outcome::Failed(errno)),
            Err(errno) => errno,
        };
        let is_covered = form.is_covered(&trapped.args, self.sees_truncation);
        if matches!(errno, Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM) {
            self.recorder
                .note(format!("the broker ran short ({}), so some calls failed or went unreported", errno.desc()));
        } else if !is_covered && (is_unreadable || caller.is_hidden()) {
            self.recorder.note(format!(
                "{} made itself unreadable, so its changes of modes, owners and times were refused",
                caller.program().name
            ));
        }
        Err(if is_covered { Outcome::Pass } else { Outcome::Failed(errno) })
    }

    fn report(&self, jail: &Jail, refusal: &Refusal, call: &Call, caller: &Caller<'_>) {
        let program = caller.program();
        if !jail
            .chain()
            .flat_map(|jail| &jail.policy.quiet)
            .any(|quiet| quiet.covers(of_path(&refusal.path), call.op.name(), program))
        {
            let violation = jail.plan().violation(refusal.clone(), call.op.name(), &program.name);
            jail.tell_launchers(&violation);
            self.recorder.record(&violation, true);
        }
    }
}
