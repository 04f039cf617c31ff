//! From a notification to its answer.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::execute::Case;
use super::jail::Jail;
use super::pushes::{PushWatch, Waiting};
use super::reach::Reach;
use super::workers;
use crate::channel::control::Control;
use crate::core::base::files::memory_file;
use crate::core::base::{Context, Ignore, Result, debug};
use crate::core::call::address::{Address, addresses};
use crate::core::call::syscalls::{Form, Subject};
use crate::core::call::{Call, Caller, Op, Outcome, Powers, Proc, decode, restart, syscalls};
use crate::core::sys::seccomp::{CONTROL_IOCTL, Listener, Notification};
use crate::core::terms::{Answer, Code, Sight};
use crate::explain::Refusal;
use crate::net::Proxy;
use crate::observers::log::Recorder;
use crate::spec::Widening;

pub struct Broker {
    listener: Arc<Listener>,
    proc: Arc<Proc>,
    reach: Arc<Reach>,
    pushes: PushWatch,
    sight: Sight,
    powers: Powers,
    control: Arc<Control>,
    /// Before ABI 3, Landlock lets any file be truncated.
    sees_truncation: bool,
}

impl Broker {
    /// Answers the calls that arrive on `listener`, on threads of its own, until the process ends.
    pub fn start(
        listener: OwnedFd,
        jail: Arc<Jail>,
        recorder: Arc<Recorder>,
        proxy: Option<Proxy>,
        landlock_abi: u32,
    ) -> Result<Arc<Self>> {
        let (sight, proc) = (
            jail.spec().policy.sight(),
            Arc::new(Proc::open().context(|| "cannot open /proc")?),
        );
        let control = Arc::new(Control::new(jail, recorder));
        let reach = Arc::new(Reach {
            control: Arc::clone(&control),
            proc: Arc::clone(&proc),
            proxy: proxy.map(Arc::new),
        });
        reach
            .proxy
            .iter()
            .try_for_each(|proxy| proxy.start(reach.clone()))
            .context(|| "cannot start the proxy")?;
        let broker = Arc::new(Self {
            listener: Arc::new(Listener::new(listener)),
            powers: Powers::of_broker().context(|| "cannot read this process's capabilities")?,
            pushes: PushWatch::default(),
            sees_truncation: landlock_abi >= 3,
            proc,
            reach,
            sight,
            control,
        });
        let answering = Arc::clone(&broker);
        workers::start(
            Arc::clone(&broker.listener),
            Box::new(move |trapped| answering.answer(trapped)),
        )
        .context(|| "cannot start the broker's threads")?;
        Ok(broker)
    }

    /// Records the violations that show only once the command has ended.
    pub fn review(&self) {
        self.control.review(&self.control.jails.outermost);
    }

    /// Grants more to the jails in this run's worktree. A subagent's get it with their next command.
    pub fn widen(&self, widening: &Widening) -> Result<()> {
        self.control
            .jails
            .in_own_worktree()
            .iter()
            .try_for_each(|jail| jail.widen(widening))
    }

    /// Clears up after the jails inside this one that are still registered.
    pub fn close_inner_jails(&self) {
        self.control.jails.close_inner();
    }

    fn answer(&self, trapped: &Notification) {
        let is_control =
            trapped.number == libc::SYS_ioctl && trapped.args[1] as u32 == CONTROL_IOCTL;
        let (outcome, close_on_exec) = if is_control {
            (self.control.accept(trapped.thread), true)
        } else {
            let judged = self
                .powers
                .as_far_as(trapped.thread, || self.outcome_of(trapped));
            judged.unwrap_or_else(|errno| (Outcome::Failed(errno), false))
        };
        match outcome {
            Outcome::Pass => self.listener.pass(trapped),
            Outcome::Answered => {}
            Outcome::Done => self.listener.finish(trapped, Ok(())),
            Outcome::Opened(file) => {
                if let Err(errno) =
                    self.listener
                        .finish_with_fd(trapped, file.as_fd(), close_on_exec)
                {
                    self.listener.finish(trapped, Err(errno));
                }
            }
            Outcome::Failed(errno) => self.listener.finish(trapped, Err(errno)),
            Outcome::Refused(_) => self.listener.finish(trapped, Err(Errno::EACCES)),
        }
    }

    fn outcome_of(&self, trapped: &Notification) -> (Outcome, bool) {
        let caller = Caller::new(&self.proc, trapped.thread);
        let Some((subject, form)) = syscalls::lookup(trapped.number) else {
            return (Outcome::Failed(Errno::ENOSYS), false);
        };
        if let Some(outcome) = self.apart_from_files(form, trapped, &caller) {
            return (outcome, false);
        }
        let call = match self.read(subject, form, trapped, &caller) {
            Ok(call) => call,
            Err(outcome) => return (outcome, false),
        };
        let close_on_exec = matches!(call.op, Op::Open { flags, .. } | Op::Read { flags } if flags.contains(OFlag::O_CLOEXEC));
        let Some(jail) = self.control.jails.of(trapped.thread) else {
            return (Outcome::Failed(Errno::EACCES), false);
        };
        // A server in one jail would serve the others too, and end with it.
        if call.op == Op::Bind
            && jail.shared_entry(&call.target.path).is_some()
            && jail
                .quiet_for(&call.target.path, call.op.name(), caller.program())
                .is_some_and(|quiet| quiet.answer == Answer::InUse)
        {
            return (Outcome::Failed(Errno::EADDRINUSE), false);
        }
        // The thread's id may have been reused since the notification; act on what was read only if it still waits.
        let is_pending = || self.listener.is_pending(trapped);
        let case = Case {
            jail: &jail,
            call: &call,
            caller: &caller,
            kernel_sees_truncation: self.sees_truncation,
        };
        let saved = jail
            .saves
            .as_ref()
            .and_then(|saves| saves.handle(&call, &caller, is_pending));
        let waiting = Waiting {
            listener: &self.listener,
            trapped,
            caller: &caller,
            jail: &jail,
        };
        let outcome = saved
            .or_else(|| self.pushes.opening(&call, &waiting))
            .unwrap_or_else(|| case.settle(is_pending));
        match outcome {
            Outcome::Refused(refusal) => {
                (self.refuse(&jail, *refusal, &call, &caller), close_on_exec)
            }
            // A file that was only said to be written is not there to be renamed.
            Outcome::Failed(Errno::ENOENT)
                if matches!(call.op, Op::Rename { .. })
                    && jail
                        .quiet_for(&call.target.path, call.op.name(), caller.program())
                        .is_some_and(|quiet| quiet.answer == Answer::Done) =>
            {
                (Outcome::Done, false)
            }
            outcome => (outcome, close_on_exec),
        }
    }

    /// How a call ends for a reason that has nothing to do with a file, if it does.
    fn apart_from_files(
        &self,
        form: Form,
        trapped: &Notification,
        caller: &Caller<'_>,
    ) -> Option<Outcome> {
        if matches!(form, Form::ChildHandler) {
            restart::add_flag(caller, trapped.args[1], || {
                self.listener.is_pending(trapped)
            })
            .ignore("adding SA_RESTART");
            return Some(Outcome::Pass);
        }
        let is_trace = matches!(form, Form::Trace);
        if !(is_trace || form.reaches_out() && self.sight.sends) {
            return None;
        }
        let Some(jail) = self.control.jails.of(trapped.thread) else {
            return Some(Outcome::Failed(Errno::EACCES));
        };
        if is_trace {
            return Some(self.pushes.writing(
                &self.control,
                &Waiting {
                    listener: &self.listener,
                    trapped,
                    caller,
                    jail: &jail,
                },
            ));
        }
        let addresses = match addresses(form, &trapped.args, caller) {
            Ok(addresses) => addresses,
            Err(errno) => return Some(Outcome::Failed(errno)),
        };
        let Some(refusal) = addresses
            .iter()
            .find_map(|address| self.reach.refusal(&jail, address, caller))
        else {
            return (!addresses
                .iter()
                .any(|address| matches!(address, Address::Path(_))))
            .then_some(Outcome::Pass);
        };
        self.control.refuse(&jail, refusal, "connect", Some(caller));
        Some(Outcome::Failed(Errno::EACCES))
    }

    /// The call; or how it ends, if it names no file that can be found or none that needs to be.
    fn read(
        &self,
        subject: Subject,
        form: Form,
        trapped: &Notification,
        caller: &Caller<'_>,
    ) -> Result<Call, Outcome> {
        if matches!(form, Form::OpenHow) && !self.sees_truncation {
            // Its flags are in memory that the caller can change after they were read. Programs fall back to openat.
            return Err(Outcome::Failed(Errno::ENOSYS));
        }
        let named = decode::decode(subject, form, &trapped.args, caller);
        if let Ok(Some(
            call @ Call {
                op: Op::Meta(_), ..
            },
        )) = &named
            && let Some(jail) = self.control.jails.of(trapped.thread)
            && let Some(file) = jail.made().served_by_git.own_file(
                call,
                caller,
                jail.chain().flat_map(|jail| &jail.inherited),
            )
        {
            debug!(
                "{} through a descriptor that is open for writing: Serve",
                call.op.name()
            );
            return Err(if self.listener.is_pending(trapped) {
                call.op.perform(&file, None, caller).into()
            } else {
                Outcome::Failed(Errno::ESRCH)
            });
        }
        let is_decoded = named.is_ok();
        let writes = !matches!(
            named,
            Ok(Some(Call {
                op: Op::Read { .. } | Op::Connect,
                ..
            }))
        );
        let is_unreadable = matches!(named, Err(Errno::EACCES | Errno::EPERM));
        let errno = match named.and_then(|call| call.map(|call| call.resolve(caller)).transpose()) {
            Ok(Some(call)) => return Ok(call),
            Ok(None) => return Err(Outcome::Pass),
            // The kernel would meet the same error, unless it is the broker that has run short.
            Err(errno) if !(writes || self.sight.is_only_guard && is_shortage(errno)) => {
                return Err(Outcome::Pass);
            }
            // Were this passed, another process could make the directory meanwhile, and Landlock would then refuse the
            // call without our recording a violation.
            Err(errno @ (Errno::ENOENT | Errno::ENOTDIR)) if is_decoded => {
                return Err(Outcome::Failed(errno));
            }
            Err(errno) => errno,
        };
        debug!(
            "call {} of thread {} cannot be read: {errno}",
            trapped.number, trapped.thread
        );
        let is_unguarded = self.sight.is_only_guard && (is_unreadable || is_shortage(errno));
        let is_covered = form.is_covered(&trapped.args, self.sees_truncation) && !is_unguarded;
        if is_shortage(errno) {
            self.control.recorder.warn(format!(
                "the broker ran short ({}), so some calls failed or went unreported",
                errno.desc()
            ));
        } else if !is_covered && (is_unreadable || caller.is_hidden()) {
            self.control.recorder.warn(format!(
                "{} made itself unreadable, so its {} were refused",
                caller.program().name,
                if is_unguarded {
                    "calls on files"
                } else {
                    "changes of modes, owners and times"
                }
            ));
        }
        Err(if is_covered {
            Outcome::Pass
        } else {
            Outcome::Failed(errno)
        })
    }

    fn refuse(&self, jail: &Jail, refusal: Refusal, call: &Call, caller: &Caller<'_>) -> Outcome {
        let operation = if refusal.code == Code::Push {
            "push"
        } else {
            call.op.name()
        };
        // A secret is never said to be empty, whatever is said of writes to it.
        let is_secret = refusal.code == Code::Secret;
        match (
            self.control.refuse(jail, refusal, operation, Some(caller)),
            &call.op,
        ) {
            _ if is_secret => Outcome::Failed(Errno::EACCES),
            (Answer::Done, Op::Open { .. }) => memory_file("discarded")
                .map(|file| Some(file.into()))
                .into(),
            (Answer::Done, _) => Outcome::Done,
            (Answer::InUse, _) => Outcome::Failed(Errno::EADDRINUSE),
            (Answer::Denied, _) => Outcome::Failed(Errno::EACCES),
        }
    }
}

fn is_shortage(errno: Errno) -> bool {
    matches!(errno, Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM)
}
