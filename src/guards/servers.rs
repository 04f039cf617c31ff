//! `closed_sockets` and `servers`: which Unix sockets a jail may reach.
//!
//! A server outside the jail, such as Docker or tmux, would act for it with none of its limits.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::sys::stat::SFlag;

use super::in_force::InForce;
use super::readers::is_reader;
use super::secrets::Secrets;
use super::sockets;
use crate::core::base::bytes::as_path;
use crate::core::base::lock;
use crate::core::broker::{Case, Guard, Jail, Objection, Ownership, Ruling, Wanted};
use crate::core::call::{Address, Call, Op};
use crate::core::terms::Code;
use crate::spec::Policy;

/// Past this, a new socket is not remembered, and so counts as another's.
const MAX_SOCKETS: usize = 100_000;

const CLOSED_SOCKET: &str = "a server there would take work out of this jail, or other people's \
    into it; run the work in the foreground, and start one jail for each task";
const CLOSED_SERVER: &str = "a server outside the jail listens there, and would act with none of \
    its limits; start one of your own, with its socket in $TMPDIR";

/// The paths at which the jails of a run have bound sockets.
#[derive(Default)]
pub struct BoundSockets(Mutex<HashSet<PathBuf>>);

pub struct ServerGuard {
    pub in_force: Arc<InForce>,
    pub secrets: Option<Arc<Secrets>>,
    pub bound: Arc<BoundSockets>,
}

impl Guard for ServerGuard {
    fn check(&self, own: &Jail, case: &Case<'_>) -> Option<Ruling> {
        for address in &case.request.addresses {
            if let Address::Abstract(name) = address
                && self.is_abstract_socket_closed(own, case, name)
            {
                let shown = [b"@", name.as_slice()].concat();
                return Some(Ruling::Refuse(Objection::new(
                    Code::Socket,
                    as_path(&shown),
                    CLOSED_SERVER,
                )));
            }
        }

        let call = case
            .request
            .call()
            .filter(|call| matches!(call.op, Op::Connect | Op::Bind))?;
        self.objection_to_path(own, case, call).map(Ruling::Refuse)
    }

    fn note_allowed(&self, _: &Jail, case: &Case<'_>) {
        if let Some(call) = case.request.call()
            && call.op == Op::Bind
            && !call.target.exists()
        {
            let mut bound = lock(&self.bound.0);
            if bound.len() < MAX_SOCKETS {
                bound.insert(call.target.path.clone());
            }
        }
    }
}

impl ServerGuard {
    fn objection_to_path(
        &self,
        own: &Jail,
        case: &Case<'_>,
        call: &Call,
    ) -> Option<Box<Objection>> {
        let rules = self.in_force.get();
        let policy = &rules.spec.policy;
        let path = call.target.path.as_path();

        if policy.closed_sockets.iter().any(|entry| entry.holds(path)) {
            return Some(Objection::new(Code::Socket, path, CLOSED_SOCKET));
        }
        let reaches_a_server =
            call.op == Op::Connect && policy.servers.is_some() && call.target.is(SFlag::S_IFSOCK);
        if reaches_a_server && !self.may_reach(own, case, policy, path) {
            let mut objection = Objection::new(Code::Socket, path, CLOSED_SERVER);
            objection.wanted = Some(Wanted::Path(path.to_owned()));
            return Some(objection);
        }
        None
    }

    fn is_abstract_socket_closed(&self, own: &Jail, case: &Case<'_>, name: &[u8]) -> bool {
        let rules = self.in_force.get();
        let policy = &rules.spec.policy;
        if policy.servers.is_none() {
            return false;
        }

        // X11 and others also listen under their socket's path as an abstract name. Allowing the
        // path allows that.
        let path = as_path(name);
        if path.is_absolute() && path.exists() && self.may_reach(own, case, policy, path) {
            return false;
        }

        match sockets::abstract_inodes(case.caller, name) {
            Ok(inodes) => {
                !inodes.is_empty() && sockets::holder(case.caller.proc, &inodes).is_none()
            }
            Err(_) => true,
        }
    }

    /// Whether `servers` lets the caller reach the socket at the resolved `path`.
    fn may_reach(&self, own: &Jail, case: &Case<'_>, policy: &Policy, path: &Path) -> bool {
        let listed = policy.servers.iter().flatten();
        let granted = policy.write.iter().filter(|grant| grant.origin.is_users());

        listed.chain(granted).any(|entry| entry.holds(path))
            || self.is_own_socket(own, path)
            || self.is_for_caller(case, path)
    }

    /// Whether the socket lies in a directory of the jail's own, or was bound by this run.
    fn is_own_socket(&self, own: &Jail, path: &Path) -> bool {
        let is_in_own_directory = {
            let plan = own.plan();
            plan.region_of(path).is_some_and(|region| {
                let others = [own.tmpdir.as_deref(), plan.folder.as_deref()];
                plan.is_anchor(region) || others.contains(&Some(region))
            })
        };

        is_in_own_directory
            || own
                .shared_entry(path)
                .is_some_and(|entry| own.shared.ownership(entry) == Ownership::Own)
            || lock(&self.bound.0).contains(path)
    }

    /// Whether the socket lies among secrets that the caller may read, as that of gpg's agent does
    /// for gpg.
    fn is_for_caller(&self, case: &Case<'_>, path: &Path) -> bool {
        let Some(secrets) = &self.secrets else {
            return false;
        };
        let tables = secrets.hiding(path, None, None);
        !tables.is_empty() && tables.iter().all(|table| is_reader(case, &table.readers))
    }
}
