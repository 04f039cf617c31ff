//! All that one trapped call asks for, from the first two steps of the road: decode and resolve.
//!
//! Neither step fails. What could not be read is a request too, and `decide` says what becomes of
//! it.

use std::fmt;
use std::ops::Range;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::address::{Address, addresses};
use super::caller::Caller;
use super::decode::{CallerPath, decode};
use super::endpoint::Endpoint;
use super::op::{Call, Op};
use super::syscalls::{self, Form};
use super::target::Target;
use crate::core::base::text::show;
use crate::core::sys::seccomp::Notification;
use crate::core::terms::Sight;

/// What the filter traps and what Landlock judges. It is fixed for the life of a broker.
#[derive(Clone, Copy)]
pub struct Coverage {
    pub sight: Sight,
    /// Before ABI 3, Landlock lets any file be truncated.
    pub kernel_sees_truncation: bool,
}

/// `P` is how files are named: as the caller did, or resolved and pinned.
pub struct Request<P = Target> {
    pub action: Action<P>,
    /// What it connects or sends to. They are read only if a policy limits servers or hosts.
    pub addresses: Vec<Address>,
    /// It is set for a `bind` or a `connect` to an address of the internet.
    pub endpoint: Option<Endpoint>,
    is_covered_by_landlock: bool,
}

pub enum Action<P = Target> {
    /// Nothing that is judged, such as binding a network socket.
    Nothing,
    File(Call<P>),
    /// A change of metadata on a file that the jail itself opened for writing. Its path is not
    /// known.
    OpenFile(Call<P>),
    /// It connects or sends, to no socket that has a path.
    Send,
    /// It writes this part of its memory to the descriptor on which a git traces its packets.
    Trace(Range<u64>),
    /// It sets the handler of SIGCHLD, from the `struct sigaction` at this address.
    ChildHandler(u64),
    /// It can be neither judged nor passed, and fails with this error.
    Unsupported(Errno),
    Unread(Failure),
}

/// Why a call could not be read.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub errno: Errno,
    pub stage: Stage,
    /// Whether Landlock judges such a call, whatever its arguments are.
    pub is_covered_by_landlock: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Decoding,
    /// Finding a file that it only reads, or connects to.
    ResolvingRead,
    ResolvingChange,
}

impl Request<CallerPath> {
    pub(in crate::core) fn decode(
        trapped: &Notification,
        caller: &Caller<'_>,
        coverage: Coverage,
    ) -> Self {
        let args = &trapped.args;
        let mut request = Self {
            action: Action::Nothing,
            addresses: Vec::new(),
            endpoint: None,
            is_covered_by_landlock: false,
        };
        let Some((subject, form)) = syscalls::lookup(trapped.number) else {
            request.action = Action::Unsupported(Errno::ENOSYS);
            return request;
        };
        request.is_covered_by_landlock = if coverage.kernel_sees_truncation {
            !form.changes_metadata()
        } else {
            form.is_always_covered(args)
        };

        if form.reaches_out() && coverage.sight.sends {
            match addresses(form, args, caller) {
                Ok(found) => request.addresses = found,
                Err(errno) => {
                    request.action = Action::Unsupported(errno);
                    return request;
                }
            }
            if !request
                .addresses
                .iter()
                .any(|address| matches!(address, Address::Path(_)))
            {
                request.endpoint = endpoint(form, args, &request.addresses);
                request.action = Action::Send;
                return request;
            }
        }

        request.action = match form {
            Form::ChildHandler => Action::ChildHandler(args[1]),
            Form::Trace => Action::Trace(args[1]..args[1].saturating_add(args[2])),
            // Its flags are in memory, where the caller can add `O_TRUNC` after they were read.
            // Programs fall back to `openat`.
            Form::OpenHow if !coverage.kernel_sees_truncation => Action::Unsupported(Errno::ENOSYS),
            _ => match decode(subject, form, args, caller) {
                Ok(Some(call)) => Action::File(call),
                Ok(None) => {
                    // An address that cannot be read is left to the kernel.
                    let found = addresses(form, args, caller);
                    request.endpoint = found.ok().and_then(|found| endpoint(form, args, &found));
                    Action::Nothing
                }
                Err(errno) => Action::Unread(Failure {
                    errno,
                    stage: Stage::Decoding,
                    is_covered_by_landlock: request.is_covered_by_landlock,
                }),
            },
        };
        request
    }

    /// `opened` is the call's file, if the jail is known to have opened it for writing.
    pub(in crate::core) fn resolve(self, caller: &Caller<'_>, opened: Option<Target>) -> Request {
        let is_covered_by_landlock = self.is_covered_by_landlock;
        let action = match (self.action, opened) {
            (Action::File(call), Some(target)) => Action::OpenFile(Call {
                target,
                op: call.op,
                destination: None,
            }),
            (Action::File(call) | Action::OpenFile(call), _) => {
                let stage = if call.op.only_looks() {
                    Stage::ResolvingRead
                } else {
                    Stage::ResolvingChange
                };
                match call.resolve(caller) {
                    Ok(call) => Action::File(call),
                    Err(errno) => Action::Unread(Failure {
                        errno,
                        stage,
                        is_covered_by_landlock,
                    }),
                }
            }
            (Action::Nothing, _) => Action::Nothing,
            (Action::Send, _) => Action::Send,
            (Action::Trace(memory), _) => Action::Trace(memory),
            (Action::ChildHandler(address), _) => Action::ChildHandler(address),
            (Action::Unsupported(errno), _) => Action::Unsupported(errno),
            (Action::Unread(failure), _) => Action::Unread(failure),
        };
        Request {
            action,
            addresses: self.addresses,
            endpoint: self.endpoint,
            is_covered_by_landlock,
        }
    }
}

fn endpoint(form: Form, args: &[u64; 6], addresses: &[Address]) -> Option<Endpoint> {
    let (Form::Bind | Form::Connect, [Address::Internet(address)]) = (form, addresses) else {
        return None;
    };
    Some(Endpoint {
        socket: args[0] as i32,
        address: *address,
        is_bind: matches!(form, Form::Bind),
    })
}

impl Request {
    /// The call, if it is on a file whose path is known.
    pub fn call(&self) -> Option<&Call> {
        match &self.action {
            Action::File(call) => Some(call),
            _ => None,
        }
    }

    pub fn binds_a_port(&self) -> bool {
        self.endpoint.is_some_and(|endpoint| endpoint.is_bind)
    }

    /// Whether it neither changes a file nor announces a push.
    pub fn changes_nothing(&self) -> bool {
        match &self.action {
            Action::File(call) => call.op.only_looks(),
            Action::OpenFile(_) | Action::Trace(_) => false,
            _ => true,
        }
    }

    pub(in crate::core) fn asks_for_close_on_exec(&self) -> bool {
        match self.call().map(|call| &call.op) {
            Some(Op::Open { flags, .. } | Op::Read { flags }) => flags.contains(OFlag::O_CLOEXEC),
            _ => false,
        }
    }
}

/// A few words for `WTJAIL_LOG=debug`.
impl fmt::Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.action {
            Action::File(call) => write!(out, "{} {}", call.op.name(), show(&call.target.path)),
            Action::OpenFile(call) => {
                write!(out, "{} on a file that is open for writing", call.op.name())
            }
            Action::Unread(failure) => {
                write!(out, "a call that cannot be read ({})", failure.errno)
            }
            _ => write!(
                out,
                "a call on no file, with the addresses {:?}",
                self.addresses
            ),
        }
    }
}
