//! Gits that may push and write no trace, as under `env -i` or tox.
//!
//! Their refs cannot be judged. They may still push to a path or to a server of the jail's own, so
//! they are stopped only where they would reach another server.

use std::collections::HashMap;
use std::sync::Mutex;

use nix::sys::stat::SFlag;

use super::destination::{self, Destination};
use super::gits::{self, TRACE_FILE, TRACE_VARIABLE};
use crate::core::base::lock;
use crate::core::broker::{Case, Objection};
use crate::core::call::{Address, Caller, Op};
use crate::core::terms::Code;
use crate::guards::in_force::InForce;
use crate::guards::sockets;
use crate::processes::{self, ProcessKey};

/// A resolver connects to port 0 to put addresses in order, and to port 53 to ask for them.
const RESOLVERS_PORTS: [u16; 2] = [0, 53];
/// How many processes may stand between a git and the one that connects for it.
const MAX_WRAPPERS: usize = 8;

pub struct UntracedGits {
    /// Whether the broker reads the addresses that the jail connects to.
    sees_connections: bool,
    gits: Mutex<HashMap<ProcessKey, Untraced>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Untraced {
    Pushing,
    /// Its subcommand is another, which may be a misspelling.
    MaybePushing,
    /// It has sent a packet that starts with `PACK`, after which git traces nothing.
    FellSilent,
}

impl UntracedGits {
    pub fn new(sees_connections: bool) -> Self {
        let gits = Mutex::default();
        Self {
            sees_connections,
            gits,
        }
    }

    /// Over HTTP the connection is another process's, so such a push is stopped as it starts.
    pub(super) fn objection_to_start(&self, git: &Caller<'_>) -> Option<Box<Objection>> {
        let claim = &git.identity().claim;
        let is_webdav = gits::subcommand(claim) == Some("http-push");
        if !gits::pushes(claim) || (gits::has_trace(git) && !is_webdav) {
            return None;
        }

        match destination::over_http(git) {
            Some(Destination::Own) => None,
            _ if is_webdav => Some(objection(
                "a push over WebDAV cannot be checked; ask the user to make it".into(),
            )),
            None if self.sees_connections => None,
            _ => Some(Untraced::Pushing.objection()),
        }
    }

    pub(super) fn note_start(&self, git: &Caller<'_>) {
        let claim = &git.identity().claim;
        if !gits::may_push(claim) || gits::has_trace(git) {
            return;
        }
        if gits::pushes(claim) {
            self.note(git, Untraced::Pushing);
        } else {
            self.note(git, Untraced::MaybePushing);
        }
    }

    pub(super) fn note_end_of_trace(&self, git: &Caller<'_>) {
        self.note(git, Untraced::FellSilent);
    }

    fn note(&self, git: &Caller<'_>, untraced: Untraced) {
        let mut gits = lock(&self.gits);
        gits.retain(|git, _| processes::exists(git.id));
        gits.insert(ProcessKey::of(git), untraced);
    }

    pub(super) fn objection_to_connection(
        &self,
        case: &Case<'_>,
        in_force: &InForce,
    ) -> Option<Box<Objection>> {
        if case.request.addresses.is_empty() {
            return None;
        }
        let untraced = self.git_behind(case.caller)?;

        let is_anothers = |address: &Address| match address {
            Address::Internet(address) => {
                !RESOLVERS_PORTS.contains(&address.port())
                    && !sockets::is_jails_server(case.caller, *address)
            }
            Address::Path(_) => may_be_ssh_master(case, in_force),
            Address::Abstract(_) => false,
        };
        let mut addresses = case.request.addresses.iter();
        addresses.any(is_anothers).then(|| untraced.objection())
    }

    /// The untraced git whose push `caller` may be carrying, if there is one.
    fn git_behind(&self, caller: &Caller<'_>) -> Option<Untraced> {
        let gits = {
            let mut gits = lock(&self.gits);
            gits.retain(|git, _| processes::exists(git.id));
            gits.clone()
        };
        if gits.is_empty() {
            return None;
        }

        let mut process = Caller::new(caller.proc, caller.thread);
        let mut is_transport = false;
        for depth in 0..=MAX_WRAPPERS {
            if let Some(&untraced) = gits.get(&ProcessKey::of(&process)) {
                // The hooks of a commit use the network as they like.
                let is_push = untraced != Untraced::MaybePushing || depth == 0 || is_transport;
                return is_push.then_some(untraced);
            }
            // Any other git connects for a purpose of its own.
            if gits::subcommand(&process.identity().claim).is_some() {
                return None;
            }

            let arguments = processes::arguments(&process);
            is_transport |= arguments.iter().any(|word| word.contains("receive-pack"));
            process = processes::lineage(&process)?.parent;
        }
        None
    }
}

/// Through a master, ssh would reach a server without a connection of its own.
fn may_be_ssh_master(case: &Case<'_>, in_force: &InForce) -> bool {
    let Some(call) = case.request.call() else {
        return false;
    };
    let rules = in_force.get();
    let mut listed = rules.spec.policy.servers.iter().flatten();

    call.op == Op::Connect
        && call.target.is(SFlag::S_IFSOCK)
        && case.caller.identity().is("ssh")
        && !listed.any(|server| server.holds(&call.target.path))
}

impl Untraced {
    fn objection(self) -> Box<Objection> {
        objection(match self {
            Self::FellSilent => "after a push option that starts with PACK, git does not show \
                what it sends to a further URL; push to each URL by itself"
                .into(),
            Self::Pushing | Self::MaybePushing => format!(
                "a push to a server outside the jail is checked through \
                 {TRACE_VARIABLE}={TRACE_FILE}, which this git was not given; run it with that"
            ),
        })
    }
}

fn objection(hint: String) -> Box<Objection> {
    let mut objection = Objection::new(Code::Push, "a remote".as_ref(), &hint);
    objection.notice = Some(format!("{}: {hint}", Code::Push.name()));
    objection
}
