//! The addresses of host names, from the system's resolver.
//!
//! A lookup can hang, so each runs on a thread of its own and is waited for only up to a timeout.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::core::base::files::read_if_present;
use crate::core::base::text::from_bytes;
use crate::core::base::{Ignore, lock};

/// A name is not looked up again sooner than this.
const FRESH_FOR: Duration = Duration::from_secs(2);
const MAX_NAMES: usize = 4096;

#[derive(Clone, Default)]
pub struct Names {
    shared: Arc<NameCache>,
}

#[derive(Default)]
struct NameCache {
    known: Mutex<KnownNames>,
    lookup_ended: Condvar,
}

type KnownNames = HashMap<String, KnownName>;

#[derive(Default)]
struct KnownName {
    /// All that it has had in this run, since a name with many addresses gives each asker a few.
    addresses: HashSet<IpAddr>,
    /// When its last lookup began.
    asked: Option<Instant>,
    is_pending: bool,
}

impl KnownName {
    fn needs_lookup(&self) -> bool {
        !self.is_pending && self.asked.is_none_or(|asked| asked.elapsed() > FRESH_FOR)
    }

    fn was_asked_within(&self, time: Duration) -> bool {
        self.asked.is_some_and(|asked| asked.elapsed() < time)
    }
}

impl Names {
    /// Whether one of `names` has an address that `is_wanted`. If none is known to, they are all
    /// looked up at once. A lookup that fails or outlasts `timeout` gives no address.
    pub fn any_has(
        &self,
        names: &[&str],
        timeout: Duration,
        is_wanted: impl Fn(&IpAddr) -> bool,
    ) -> bool {
        let has_wanted = |known: &KnownNames| {
            entries_of(names, known).any(|entry| entry.addresses.iter().any(&is_wanted))
        };

        let mut known = lock(&self.shared.known);
        if has_wanted(&known) {
            return true;
        }

        if known.len() > MAX_NAMES {
            known.retain(|_, entry| entry.is_pending);
        }
        let mut has_new_name = false;
        for name in names {
            let entry = known.entry((*name).to_owned()).or_default();
            if entry.needs_lookup() {
                has_new_name |= entry.asked.is_none();
                entry.asked = Some(Instant::now());
                entry.is_pending = self.start_lookup(name).is_some();
            }
        }

        // Where lookups hang, only the first caller waits for the whole timeout.
        let is_awaited = |entry: &KnownName| {
            entry.is_pending && (has_new_name || entry.was_asked_within(timeout))
        };
        let must_wait =
            |known: &mut KnownNames| !has_wanted(known) && entries_of(names, known).any(is_awaited);
        let (known, _) = self
            .shared
            .lookup_ended
            .wait_timeout_while(known, timeout, must_wait)
            .unwrap_or_else(PoisonError::into_inner);
        has_wanted(&known)
    }

    /// Returns `None` if no thread can be started.
    fn start_lookup(&self, name: &str) -> Option<thread::JoinHandle<()>> {
        let cache = Arc::clone(&self.shared);
        let name = name.to_owned();
        thread::Builder::new()
            .spawn(move || cache.look_up(name))
            .ignore("starting a thread")
    }

    /// Whether `address` is known to be one of the machine's name servers. The list is read each
    /// time, since a laptop changes networks.
    pub fn is_server(address: IpAddr) -> bool {
        let read = read_if_present("/etc/resolv.conf".as_ref(), 1 << 20);
        let Some(content) = read.ignore("reading resolv.conf").flatten() else {
            return false;
        };

        let text = from_bytes(&content);
        text.lines().any(|line| name_server(line) == Some(address))
    }
}

impl NameCache {
    fn look_up(&self, name: String) {
        let found = (name.as_str(), 0).to_socket_addrs();
        let found = found.ignore("looking up a host").unwrap_or_default();

        let mut known = lock(&self.known);
        let entry = known.entry(name).or_default();
        for address in found {
            entry.addresses.insert(address.ip().to_canonical());
        }
        entry.is_pending = false;
        self.lookup_ended.notify_all();
    }
}

fn entries_of<'a>(names: &[&str], known: &'a KnownNames) -> impl Iterator<Item = &'a KnownName> {
    names.iter().filter_map(|name| known.get(*name))
}

/// The address on a `nameserver` line of resolv.conf, without its `%interface`.
fn name_server(line: &str) -> Option<IpAddr> {
    let word = line.strip_prefix("nameserver")?.split_whitespace().next()?;
    let address: IpAddr = word.split('%').next()?.parse().ok()?;
    Some(address.to_canonical())
}

/// A cloud's metadata service has a link-local address, and hands out the machine's credentials.
pub fn is_link_local(address: &IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_link_local_in_each_spelling() {
        let is_it = |text: &str| is_link_local(&text.parse().unwrap());

        for address in ["169.254.7.7", "::ffff:169.254.7.7", "fe80::7"] {
            assert!(is_it(address), "{address}");
        }
        for address in ["169.253.7.7", "127.0.0.1", "::1", "2001:db8::7"] {
            assert!(!is_it(address), "{address}");
        }
    }

    #[test]
    fn only_nameserver_lines_name_a_server() {
        let server = |line| name_server(line).map(|address| address.to_string());

        assert_eq!(server("nameserver\t192.0.2.1 # x").unwrap(), "192.0.2.1");
        assert_eq!(server("nameserver fe80::7%eth0").unwrap(), "fe80::7");
        assert_eq!(server("# nameserver 192.0.2.1"), None);
        assert_eq!(server("search example.test"), None);
    }

    #[test]
    fn a_name_has_only_the_addresses_that_its_lookup_gave() {
        // An address resolves to itself, so no name server is asked.
        let names = Names::default();
        let timeout = Duration::from_secs(60);

        assert!(names.any_has(&["127.0.0.1"], timeout, IpAddr::is_loopback));
        assert!(!names.any_has(&["127.0.0.1"], timeout, is_link_local));
        assert!(!names.any_has(&[], timeout, IpAddr::is_loopback));
    }
}
