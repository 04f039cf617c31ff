//! The addresses of host names. A lookup can take long, so nobody waits for one beyond a limit.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::core::base::files::read_if_present;
use crate::core::base::text::from_bytes;
use crate::core::base::{Ignore, lock};

/// A name is not looked up again sooner than this.
const FRESH_FOR: Duration = Duration::from_secs(2);
const MOST_NAMES: usize = 4096;

#[derive(Default)]
struct Known {
    /// All that it has had in this run: a name with many addresses gives each asker a few.
    addresses: HashSet<IpAddr>,
    asked: Option<Instant>,
    is_pending: bool,
}

#[derive(Clone, Default)]
pub struct Names(Arc<(Mutex<HashMap<String, Known>>, Condvar)>);

impl Names {
    /// Whether one of `names` has an address that `is_wanted`, looking them all up at once if none is known to.
    pub fn any_has(
        &self,
        names: &[&str],
        patience: Duration,
        is_wanted: impl Fn(&IpAddr) -> bool,
    ) -> bool {
        let (all, changed) = &*self.0;
        let has = |all: &HashMap<String, Known>| {
            names
                .iter()
                .filter_map(|name| all.get(*name))
                .any(|known| known.addresses.iter().any(&is_wanted))
        };
        let mut all = lock(all);
        if has(&all) {
            return true;
        }
        if all.len() > MOST_NAMES {
            all.retain(|_, known| known.is_pending);
        }
        let mut is_new = false;
        for name in names {
            let known = all.entry((*name).to_owned()).or_default();
            if !known.is_pending && known.asked.is_none_or(|asked| asked.elapsed() > FRESH_FOR) {
                is_new |= known.asked.is_none();
                (known.asked, known.is_pending) = (Some(Instant::now()), self.look_up(name));
            }
        }
        // Where lookups hang, only the first one is waited for in full.
        let is_awaited = |known: &Known| {
            known.is_pending
                && (is_new || known.asked.is_some_and(|asked| asked.elapsed() < patience))
        };
        let waits = |all: &mut HashMap<String, Known>| {
            !has(all)
                && names
                    .iter()
                    .filter_map(|name| all.get(*name))
                    .any(is_awaited)
        };
        has(&changed
            .wait_timeout_while(all, patience, waits)
            .unwrap_or_else(PoisonError::into_inner)
            .0)
    }

    /// Returns whether it has begun.
    fn look_up(&self, name: &str) -> bool {
        let (names, name) = (self.clone(), name.to_owned());
        let work = move || {
            let found = (name.as_str(), 0)
                .to_socket_addrs()
                .ignore("looking up a host")
                .into_iter()
                .flatten();
            let (all, changed) = &*names.0;
            let mut all = lock(all);
            let known = all.entry(name).or_default();
            known
                .addresses
                .extend(found.map(|address| address.ip().to_canonical()));
            known.is_pending = false;
            changed.notify_all();
        };
        std::thread::Builder::new()
            .spawn(work)
            .ignore("starting a thread")
            .is_some()
    }

    /// Whether the machine asks `address` for names. It is read each time, since a laptop changes networks.
    pub fn is_server(address: IpAddr) -> bool {
        let text = read_if_present("/etc/resolv.conf".as_ref(), 1 << 20)
            .ignore("reading resolv.conf")
            .flatten();
        let is_it = |line: &str| {
            line.strip_prefix("nameserver")?
                .split_whitespace()
                .next()?
                .split('%')
                .next()?
                .parse::<IpAddr>()
                .ok()
        };
        from_bytes(&text.unwrap_or_default())
            .lines()
            .filter_map(is_it)
            .any(|server| server.to_canonical() == address)
    }
}

/// A cloud's metadata service has such an address, and hands out the machine's credentials.
pub fn is_link_local(address: &IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}
