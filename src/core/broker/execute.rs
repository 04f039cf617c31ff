//! Carrying out a decision. It relies on the caller still waiting, which `road` has just checked.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::facts::Decision;
use super::jail::Case;
use super::refusal::{Level, Objection, Refusal, Why};
use super::shared::Ownership;
use crate::core::base::Ignore;
use crate::core::base::files::memory_file;
use crate::core::call::syscalls::TRACE_DESCRIPTOR;
use crate::core::call::{Action, Call, Op, Outcome, Target, restart};
use crate::core::plan::Access;
use crate::core::sys::process::send_signal;
use crate::core::sys::seccomp::{Listener, Notification};
use crate::core::terms::{Answer, Code};

pub struct Executor<'a> {
    pub case: &'a Case<'a>,
    pub listener: &'a Listener,
    pub trapped: &'a Notification,
}

impl Executor<'_> {
    pub fn execute(&self, decision: Decision) -> Outcome {
        match self.try_to_execute(decision) {
            Ok(outcome) => outcome,
            Err(refusal) => self.refuse(&refusal),
        }
    }

    fn try_to_execute(&self, decision: Decision) -> Result<Outcome, Refusal> {
        let Case {
            jail,
            request,
            caller,
        } = self.case;
        let call = match &request.action {
            Action::File(call) | Action::OpenFile(call) => Some(call),
            _ => None,
        };

        let outcome = match (decision, call) {
            (Decision::Pass | Decision::Unread { error: None, .. }, _) => Outcome::Pass,
            (
                Decision::Fail(errno)
                | Decision::Unread {
                    error: Some(errno), ..
                },
                _,
            ) => Outcome::Failed(errno),
            (Decision::Succeed, _) => Outcome::Done,
            (Decision::AddRestartFlag(address), _) => self.add_restart_flag(address),

            (Decision::Redirect(port), _) => {
                let endpoint = request.endpoint.ok_or(Errno::EINVAL);
                let made = endpoint.and_then(|endpoint| endpoint.perform_at(port, caller));
                made.unwrap_or_else(Outcome::Failed)
            }
            (Decision::Trace, _) => self.give_trace().unwrap_or(Outcome::Pass),
            (Decision::TraceOrKill, _) => self.give_trace_or_kill(),
            (Decision::Disconnect(objection), _) => self.disconnect(objection),
            (Decision::Kill, _) => self.kill(),

            (Decision::Refuse(refusal), _) => return Err(refusal),
            (Decision::Deny(level, end, denial), Some(call)) => {
                return Err(jail.denial(level, &end.of(call).path, denial));
            }
            (Decision::RefuseBind, Some(call)) => {
                return Err(Refusal::new(&call.target.path, Why::ServedBind));
            }

            // Saving the file for undo may have taken a while, so this looks once more.
            (Decision::ServeInGrant | Decision::ServeOnCopy, _) if !self.is_pending() => {
                Outcome::Failed(Errno::ESRCH)
            }
            (Decision::Serve, Some(call)) => call.perform(caller).into(),
            (Decision::ServeInGrant, Some(call)) => self.serve_in_grant(call),
            (Decision::ServeOnCopy, Some(call)) => {
                self.serve_on_copy(call).unwrap_or_else(Outcome::from)
            }
            (Decision::TrackGitLock, Some(call)) => {
                self.note_served_by_git(jail.git.at(&call.target.path).track(call, caller))
            }
            (Decision::AskGit(level), Some(call)) => self.ask_git(level, call)?,
            (Decision::SaveSettings(step), Some(call)) => match &jail.settings_saver {
                Some(saver) => saver.execute(step, call, caller)?,
                None => Outcome::Failed(Errno::EINVAL),
            },

            // `decide` reaches the decisions above only for a call on a file.
            (_, None) => Outcome::Failed(Errno::EINVAL),
        };
        Ok(outcome)
    }

    fn add_restart_flag(&self, address: u64) -> Outcome {
        // Without the flag a later call may fail with EINTR, which opens nothing.
        restart::add_flag(self.case.caller, address).ignore("adding SA_RESTART");
        Outcome::Pass
    }

    fn ask_git(&self, level: Level, call: &Call) -> Result<Outcome, Refusal> {
        let Case { jail, caller, .. } = self.case;
        let is_writable = |path: &Path| {
            jail.chain()
                .any(|jail| !matches!(jail.access(path), Access::Denied(_) | Access::Git))
        };

        // Between two repositories a file has to be copied, so that each judges its own part.
        let repos = &jail.at(level).git;
        let source = repos.holding(&call.target.path);
        let destination = repos.holding(&call.subject().path);
        let git = match (source, destination) {
            (Some(one), Some(other)) if !std::ptr::eq(one, other) => {
                return Ok(Outcome::Failed(Errno::EXDEV));
            }
            (_, Some(git)) | (Some(git), _) => git,
            (None, None) => return Ok(Outcome::Failed(Errno::EINVAL)),
        };

        let outcome = git.handle(call, caller, &is_writable)?;
        Ok(self.note_served_by_git(outcome))
    }

    fn is_pending(&self) -> bool {
        self.listener.is_pending(self.trapped)
    }

    fn note_served_by_git(&self, outcome: Outcome) -> Outcome {
        if let Outcome::Opened(file) = &outcome {
            self.case.jail.made().note_served_by_git(file);
        }
        outcome
    }

    /// Makes a call in a served grant, or in a shared directory.
    fn serve_in_grant(&self, call: &Call) -> Outcome {
        let Case { jail, caller, .. } = self.case;
        for jail in jail.chain() {
            for name in call.changed_names() {
                jail.plan_mut().serve_instead(&name.path);
            }
        }

        let new = call.subject();
        let Some(innermost) = jail.sharing(&new.path).next() else {
            return call.perform(caller).into();
        };
        // The name was free when it was judged. Only an exclusive call proves that it still is.
        let result = match innermost.shared.ownership(&new.path) {
            Ownership::Own => call.perform(caller),
            Ownership::Free | Ownership::Anothers => call.perform_exclusively(caller),
        };

        if result.is_ok() && !matches!(call.op, Op::Unlink | Op::Rmdir) {
            self.claim_shared_entry(new);
            if call.op.is_exchange() {
                self.claim_shared_entry(&call.target);
            }
        }
        result.into()
    }

    fn claim_shared_entry(&self, entry: &Target) {
        for jail in self.case.jail.sharing(&entry.path) {
            // An entry that has gone again needs no claim.
            if let Ok(id) = entry.id() {
                jail.shared.claim(&entry.path, id);
            }
        }
    }

    fn serve_on_copy(&self, call: &Call) -> io::Result<Outcome> {
        // A descriptor's file may have lost its name, and what has that name now was not judged.
        let entry = call.target.look_again()?;
        let mut jails = self.case.jail.chain();
        if !jails.all(|jail| matches!(jail.access(&entry.path), Access::Direct | Access::Served)) {
            return Ok(Outcome::Failed(Errno::ESTALE));
        }

        let copy = entry.unshare(&call.op)?;
        self.claim_shared_entry(&copy);
        Ok(call.op.perform(&copy, None, self.case.caller).into())
    }

    /// Reports a refusal, and returns what the caller is told. Nothing changes, whatever that is.
    fn refuse(&self, refusal: &Refusal) -> Outcome {
        let answer = self.report(refusal);
        let request = self.case.request;
        let Some(call) = request.call() else {
            // A client that is told this waits for its own server, or starts it.
            let finds_no_server = refusal.code() == Code::Port && !request.binds_a_port();
            return Outcome::Failed(if finds_no_server {
                Errno::ECONNREFUSED
            } else {
                Errno::EACCES
            });
        };

        match (answer, &call.op) {
            _ if refusal.code() == Code::Disk => Outcome::Failed(Errno::ENOSPC),
            (Answer::Missing, _) => Outcome::Failed(Errno::ENOENT),
            // A secret is never said to be empty, whatever is said of writes to it.
            _ if refusal.code() == Code::Secret => Outcome::Failed(Errno::EACCES),
            (Answer::Done, Op::Open { .. }) => match memory_file("discarded") {
                Ok(file) => Outcome::Opened(file.into()),
                Err(errno) => Outcome::Failed(errno),
            },
            (Answer::Done, _) => Outcome::Done,
            (Answer::InUse, _) => Outcome::Failed(Errno::EADDRINUSE),
            (Answer::Denied, _) => Outcome::Failed(Errno::EACCES),
        }
    }

    fn report(&self, refusal: &Refusal) -> Answer {
        let Case {
            jail,
            request,
            caller,
        } = self.case;
        let operation = match request.call() {
            _ if refusal.code() == Code::Push => "push",
            Some(call) => call.op.name(),
            None if request.binds_a_port() => "bind",
            None => "connect",
        };
        let answer = jail.report(refusal, operation, Some(caller), Some(request));

        if let Why::Guard(objection) = &refusal.why
            && let Some(notice) = &objection.notice
        {
            caller.tell(notice);
        }
        answer
    }

    /// Ends an open by giving the caller `/dev/null` as the one descriptor whose writes are
    /// trapped.
    fn give_trace(&self) -> io::Result<Outcome> {
        let null = File::options().write(true).open("/dev/null")?;
        self.listener
            .finish_with_fd_as(self.trapped, null.as_fd(), TRACE_DESCRIPTOR)?;
        Ok(Outcome::Answered)
    }

    fn give_trace_or_kill(&self) -> Outcome {
        self.give_trace().unwrap_or_else(|error| {
            let notice = format!(
                "this push cannot be checked ({error}); git needs a limit of 1024 open files"
            );
            self.case.caller.tell(&notice);
            self.kill()
        })
    }

    /// The caller is left running, so that git goes on to name its other refs and each is reported.
    fn disconnect(&self, objection: Box<Objection>) -> Outcome {
        self.report(&objection.into());
        match self
            .replace_connections()
            .ignore("taking a caller's connections")
        {
            Some(()) => Outcome::Pass,
            None => self.kill(),
        }
    }

    /// Replaces each of the caller's pipes and sockets, except its stderr, with a file that cannot
    /// be written.
    fn replace_connections(&self) -> io::Result<()> {
        let sealed = memfd_create(
            "refused",
            MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING,
        )?;
        fcntl(
            &sealed,
            FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_GROW),
        )?;

        for (fd, name) in self.case.caller.descriptors()? {
            // The kernel's name for a pipe or a socket is not an absolute path.
            if fd != libc::STDERR_FILENO && name.is_relative() {
                self.listener.replace_fd(self.trapped, sealed.as_fd(), fd)?;
            }
        }
        Ok(())
    }

    fn kill(&self) -> Outcome {
        if self.is_pending() {
            send_signal(self.trapped.thread, libc::SIGKILL);
        }
        Outcome::Failed(Errno::EACCES)
    }
}
