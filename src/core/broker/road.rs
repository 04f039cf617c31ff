//! The one road that a trapped call takes: decode, resolve, guards, decide, observe, execute.
//!
//! The first four steps only read. The last two run only if the caller is still waiting, because a
//! thread's id can be reused, and what was read might then be another process's.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use nix::errno::Errno;

use super::decide::decide;
use super::execute::Executor;
use super::facts::Decision;
use super::fast_lane;
use super::jail::{Case, Jail};
use super::jails::Jails;
use super::live_facts::LiveFacts;
use super::workers;
use crate::core::base::{Context, Result, debug, diagnostics};
use crate::core::call::{
    Action, Caller, CallerPath, Capabilities, Coverage, Outcome, Proc, Request,
};
use crate::core::sys::seccomp::{CONTROL_IOCTL, Listener, Notification};

/// Takes the broker's end of a connection that a process in this jail asked for, and serves it on
/// another thread.
pub type Channel = Box<dyn Fn(&Jail, UnixStream) -> Result<(), Errno> + Send + Sync>;

pub struct Broker {
    listener: Arc<Listener>,
    jails: Arc<Jails>,
    channel: Channel,
    coverage: Coverage,
    proc: Arc<Proc>,
    capabilities: Capabilities,
}

struct Reply {
    outcome: Outcome,
    /// Whether a descriptor that the caller is given closes when it runs another program.
    close_on_exec: bool,
}

impl From<Outcome> for Reply {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            close_on_exec: false,
        }
    }
}

impl Broker {
    /// Answers the calls that arrive on `listener`, on threads of its own, until the process ends.
    pub fn start(
        listener: OwnedFd,
        jails: Arc<Jails>,
        channel: Channel,
        coverage: Coverage,
        proc: Arc<Proc>,
    ) -> Result<()> {
        let listener = Arc::new(Listener::new(listener));
        let capabilities =
            Capabilities::of_broker().context(|| "cannot read this process's capabilities")?;
        let broker = Self {
            listener: Arc::clone(&listener),
            jails,
            channel,
            coverage,
            proc,
            capabilities,
        };

        workers::start(listener, Box::new(move |trapped| broker.answer(trapped)))
            .context(|| "cannot start the broker's threads")
    }

    fn answer(&self, trapped: &Notification) {
        let wants_channel =
            trapped.number == libc::SYS_ioctl && trapped.args[1] as u32 == CONTROL_IOCTL;
        let reply = if wants_channel {
            self.open_channel(trapped)
        } else {
            self.handle(trapped)
        };
        self.send(
            trapped,
            reply.unwrap_or_else(|errno| Outcome::Failed(errno).into()),
        );
    }

    fn handle(&self, trapped: &Notification) -> Result<Reply, Errno> {
        let caller = Caller::new(&self.proc, trapped.thread);
        let own_jail = self.jails.of(trapped.thread);
        let own_jail = own_jail.as_deref();

        // 1. Decode: copy the call's arguments out of the caller.
        let named = Request::decode(trapped, &caller, self.coverage);

        // Most calls are plainly harmless, and end here.
        let is_harmless = own_jail.is_some_and(|jail| fast_lane::passes(&named, &caller, jail));
        if is_harmless && !cfg!(debug_assertions) && !diagnostics::is_on() {
            return Ok(Outcome::Pass.into());
        }
        self.capabilities.limited_to(trapped.thread, || {
            self.judge(trapped, named, &caller, own_jail, is_harmless)
        })
    }

    fn judge(
        &self,
        trapped: &Notification,
        named: Request<CallerPath>,
        caller: &Caller<'_>,
        own_jail: Option<&Jail>,
        is_harmless: bool,
    ) -> Reply {
        // What an inner jail has left behind is read as the outermost's, and `decide` then fails
        // it.
        let jail = own_jail.unwrap_or(&self.jails.outermost);

        // 2. Resolve: find the files that they name, and pin them.
        let request = resolve(named, caller, own_jail);
        let case = Case {
            jail,
            request: &request,
            caller,
        };

        // 3. Guards: each may refuse the call or narrow it.
        let ruling = case.ask_guards();

        // 4. Decide: a pure function of the request, the ruling and facts about the jail.
        let facts = LiveFacts {
            case: &case,
            coverage: self.coverage,
            jail_has_ended: own_jail.is_none(),
        };
        let decision = decide(&request.action, ruling, &facts);
        debug!(
            "{request} by {}: {decision:?}",
            caller.identity().claim.name
        );
        if is_harmless {
            fast_lane::check(&decision);
        }

        // Passing a call that changes nothing leaves nothing to record or do.
        if decision == Decision::Pass && request.changes_nothing() {
            return Outcome::Pass.into();
        }
        if !self.listener.is_pending(trapped) {
            return Outcome::Failed(Errno::ESRCH).into();
        }

        // 5. Observe: record what is about to happen.
        if let Err(error) = case.observe(&decision) {
            return Outcome::from(error).into();
        }

        // 6. Execute: carry out the decision.
        let executor = Executor {
            case: &case,
            listener: &self.listener,
            trapped,
        };
        Reply {
            outcome: executor.execute(decision),
            close_on_exec: request.asks_for_close_on_exec(),
        }
    }

    /// Answers the control ioctl, which no kernel knows, with one end of a socket pair.
    fn open_channel(&self, trapped: &Notification) -> Result<Reply, Errno> {
        let jail = self.jails.of(trapped.thread).ok_or(Errno::EACCES)?;
        if !self.listener.is_pending(trapped) {
            return Err(Errno::ESRCH);
        }

        let (ours, theirs) = UnixStream::pair().map_err(|_| Errno::EAGAIN)?;
        (self.channel)(&jail, ours)?;
        Ok(Reply {
            outcome: Outcome::Opened(theirs.into()),
            close_on_exec: true,
        })
    }

    fn send(&self, trapped: &Notification, reply: Reply) {
        let listener = &self.listener;
        match reply.outcome {
            Outcome::Pass => listener.pass(trapped),
            Outcome::Answered => {}
            Outcome::Done => listener.finish(trapped, Ok(())),
            Outcome::Failed(errno) => listener.finish(trapped, Err(errno)),
            Outcome::Opened(file) => {
                if let Err(errno) =
                    listener.finish_with_fd(trapped, file.as_fd(), reply.close_on_exec)
                {
                    listener.finish(trapped, Err(errno));
                }
            }
        }
    }
}

/// Finds a request's files. One that the jail has open for writing is taken from its descriptor,
/// with no lookup.
fn resolve(named: Request<CallerPath>, caller: &Caller<'_>, jail: Option<&Jail>) -> Request {
    let opened = match (&named.action, jail) {
        (Action::File(call), Some(jail)) => jail.file_opened_for_writing(call, caller),
        _ => None,
    };
    named.resolve(caller, opened)
}
