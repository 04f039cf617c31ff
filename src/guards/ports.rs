//! `ports = "own"`: a server on a fixed TCP port is put on one of its worktree's own, where the
//! jail's clients find it. A server that runs from another checkout is closed.
//!
//! It goes by the caller's innermost jail, so a subagent's worktree has its own servers.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use nix::unistd::Pid;

use super::listeners::{is_listened_on, listener_at, on_loopback};
use super::sockets;
use crate::core::base::bytes::as_path;
use crate::core::base::files::resolve;
use crate::core::base::lock;
use crate::core::base::text::show;
use crate::core::broker::{Case, Guard, Jail, Objection, Ruling};
use crate::core::call::{Caller, Endpoint};
use crate::core::plan::Access;
use crate::core::store::StateDir;
use crate::core::terms::Code;
use crate::processes;
use crate::state::servers::ServerPlaces;

/// The kernel picks from these unless it is told otherwise, so a server there stays where it is.
const EPHEMERAL: RangeInclusive<u16> = 32_768..=60_999;
const MAX_REMEMBERED: usize = 10_000;
const USE_OWN: &str = "listen on $WTJAIL_PORT, or one of the nine ports after it";

/// What a run has learnt about servers, by the root of the worktree that asked.
#[derive(Default)]
pub struct KnownServers {
    /// The ports that its jails have asked to listen on.
    asked: Mutex<HashSet<(PathBuf, u16)>>,
    /// For a listening socket's inode, the checkout that it runs from.
    origins: Mutex<HashMap<(PathBuf, String), Option<PathBuf>>>,
}

pub struct PortGuard {
    known: Arc<KnownServers>,
    /// The git directory of the run's first repository, which has the places of all its servers.
    common: PathBuf,
    state: StateDir,
}

/// One call, with the worktree that it is made for.
struct PortCase<'a> {
    known: &'a KnownServers,
    case: &'a Case<'a>,
    root: &'a Path,
    places: ServerPlaces<'a>,
    endpoint: Endpoint,
}

impl PortGuard {
    pub fn new(known: Arc<KnownServers>, common: &Path) -> Self {
        Self {
            known,
            common: common.to_owned(),
            state: StateDir::of(common),
        }
    }
}

impl Guard for PortGuard {
    fn check(&self, _: &Jail, case: &Case<'_>) -> Option<Ruling> {
        let endpoint = case.request.endpoint?;
        let root = &case.jail.git.first.checkout().root;
        let port_case = PortCase {
            known: &self.known,
            case,
            root,
            places: ServerPlaces::of(&self.common, &self.state, root),
            endpoint,
        };
        if endpoint.is_bind {
            port_case.bind()
        } else {
            port_case.connect()
        }
    }
}

impl PortCase<'_> {
    /// This sets a place aside before the caller is known to be waiting. If it is not, a port that
    /// was the worktree's anyway stays unused.
    fn bind(&self) -> Option<Ruling> {
        let port = self.endpoint.address.port();
        // A test suite may start thousands of servers, and none of them has to be looked for.
        let name = self.case.caller.name_of(self.endpoint.socket).ok();
        if let Some(inode) = name.as_deref().and_then(sockets::inode_in) {
            self.remember(inode, Some(self.root.to_owned()));
        }
        if port == 0 || EPHEMERAL.contains(&port) || self.places.owns(port) {
            return None;
        }
        match self.endpoint.is_stream(self.case.caller) {
            Ok(true) => {}
            Ok(false) | Err(Errno::EBADF | Errno::ENOTSOCK) => return None,
            Err(errno) => {
                return self.refuse(format!(
                    "wtjail cannot move a server to another port here ({}), as in a container \
                     without CAP_SYS_PTRACE; {USE_OWN}",
                    errno.desc()
                ));
            }
        }

        // If the jail's own server is there, the kernel says whether a second may join it.
        let is_own = |inode| {
            self.checkout_of(inode)
                .is_some_and(|root| self.is_own(&root))
        };
        let can_stay = |at| on_loopback(at).all(is_own);
        match self.places.assign(port, can_stay) {
            Ok(at) => {
                lock(&self.known.asked).insert((self.root.to_owned(), port));
                Some(Ruling::Redirect(at))
            }
            Err(error) => self.refuse(format!("no port can be set aside: {error}; {USE_OWN}")),
        }
    }

    fn connect(&self) -> Option<Ruling> {
        let asked = self.endpoint.address;
        let place = self.place_of_own_server();
        let reached = SocketAddr::new(asked.ip(), place.unwrap_or(asked.port()));
        let listener = listener_at(reached);
        if (place.is_none() && listener.is_none()) || !is_local(asked.ip()) {
            return None;
        }

        let origin = listener.and_then(|inode| self.checkout_of(inode));
        match origin.filter(|root| !self.is_own(root)) {
            None => place.map(Ruling::Redirect),
            Some(_) if self.endpoint.is_stream(self.case.caller) == Ok(false) => None,
            Some(other) => self.refuse(format!(
                "the server there runs from another checkout, {}; start this worktree's own on \
                 the same port. One that is meant for all has to run from outside the checkouts",
                show(other)
            )),
        }
    }

    /// Once this run has had a server on a port, it stays with that through a restart. One of
    /// another run in the worktree counts while it listens.
    fn place_of_own_server(&self) -> Option<u16> {
        let asked = self.endpoint.address;
        let at = self.places.place_of(asked.port())?;
        if lock(&self.known.asked).contains(&(self.root.to_owned(), asked.port())) {
            return Some(at);
        }
        let is_up = listener_at((asked.ip(), at).into()).is_some() || is_listened_on(at);
        (is_up && self.places.owns(at)).then_some(at)
    }

    /// Finding the process that has a socket takes milliseconds, so each is looked for once.
    fn checkout_of(&self, inode: String) -> Option<PathBuf> {
        let key = (self.root.to_owned(), inode);
        if let Some(known) = lock(&self.known.origins).get(&key) {
            return known.clone();
        }

        let jail = self.case.jail;
        let inodes = [key.1.clone()];
        // wtjail's own proxy runs from wherever wtjail was started.
        let mut others = processes::all();
        others.retain(|process| *process != Pid::this());
        let found = sockets::holders(self.case.caller.proc, others, &inodes)
            .flat_map(|holder| places_of(&holder))
            .find_map(|place| checkout_holding(jail, &place));

        self.remember(key.1, found.clone());
        found
    }

    fn is_own(&self, root: &Path) -> bool {
        self.case.jail.git.checkouts().any(|own| own.root == root)
    }

    fn remember(&self, inode: String, checkout: Option<PathBuf>) {
        let mut origins = lock(&self.known.origins);
        if origins.len() >= MAX_REMEMBERED {
            origins.clear();
        }
        origins.insert((self.root.to_owned(), inode), checkout);
    }

    fn refuse(&self, hint: String) -> Option<Ruling> {
        let address = self.endpoint.address.to_string();
        Some(Ruling::Refuse(Objection::new(
            Code::Port,
            address.as_ref(),
            hint,
        )))
    }
}

/// The paths that tell where a process runs from, the most telling first.
fn places_of(process: &Caller<'_>) -> Vec<PathBuf> {
    let mut places = Vec::new();
    let jail = processes::variable(process, "WTJAIL_WORKTREE");
    places.extend(jail.map(|root| as_path(&root).to_owned()));
    places.extend(process.name_of(libc::AT_FDCWD).ok());
    places.extend(process.identity().executable.clone());

    let arguments = processes::arguments(process);
    let absolute = arguments.iter().filter(|word| word.starts_with('/'));
    places.extend(absolute.filter_map(|word| resolve(word.as_ref()).ok()));
    places
}

/// The root of the checkout that holds `path`, which may be the jail's own.
fn checkout_holding(jail: &Jail, path: &Path) -> Option<PathBuf> {
    // This tells the plan of a worktree that was made after the launch.
    let access = jail.plan().classify(path);
    if let Access::Denied(denial) = access {
        jail.denial(0, path, denial);
    }
    jail.plan().checkout_around(path).map(Path::to_owned)
}

/// Only an address of this machine can be bound.
fn is_local(ip: IpAddr) -> bool {
    ip.is_loopback() || ip.is_unspecified() || UdpSocket::bind((ip, 0)).is_ok()
}
