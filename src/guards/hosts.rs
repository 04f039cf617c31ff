//! `hosts`: which addresses a jail may connect or send to directly. The proxy judges names.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::in_force::InForce;
use crate::core::broker::{Case, Guard, Jail, Objection, Ruling, Wanted};
use crate::core::call::Address;
use crate::core::terms::Code;
use crate::net::{HostDenial, Names, Proxy, is_link_local};
use crate::spec::host::{Host, HostRule};

/// How long the listed names may take to look up, when a program connects to an address that none
/// of them is known to have.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const DNS_PORT: u16 = 53;

pub struct HostGuard {
    pub in_force: Arc<InForce>,
    /// The run's proxy, which knows the addresses of names.
    pub proxy: Option<Arc<Proxy>>,
}

impl Guard for HostGuard {
    fn check(&self, _: &Jail, case: &Case<'_>) -> Option<Ruling> {
        for address in &case.request.addresses {
            let Address::Internet(address) = address else {
                continue;
            };
            let rules = self.in_force.get();
            if let Some(denial) = self.denial(rules.hosts.as_ref()?, *address) {
                let host = Host::Address(address.ip());
                return Some(Ruling::Refuse(host_objection(
                    &host,
                    address.port(),
                    denial,
                )));
            }
        }
        None
    }
}

impl HostGuard {
    fn denial(&self, rules: &[HostRule], address: SocketAddr) -> Option<HostDenial> {
        let ip = address.ip();
        let port = address.port();
        let host = Host::Address(ip);

        if self
            .proxy
            .as_ref()
            .is_some_and(|proxy| proxy.is_users_proxy(&host, port))
        {
            return Some(HostDenial::UsersProxy);
        }
        let is_open = host.is_loopback()
            || rules.iter().any(|rule| rule.admits(&host, port))
            || (port == DNS_PORT && Names::is_server(ip));
        if is_open {
            return None;
        }
        if is_link_local(&ip) {
            return Some(HostDenial::LinkLocal);
        }

        let names = exact_names(rules, port);
        match &self.proxy {
            Some(proxy)
                if proxy
                    .names
                    .any_has(&names, LOOKUP_TIMEOUT, |known| *known == ip) =>
            {
                None
            }
            _ => Some(HostDenial::Unlisted),
        }
    }
}

/// The listed names, without wildcards, that may be reached on `port`.
fn exact_names(rules: &[HostRule], port: u16) -> Vec<&str> {
    let mut names = Vec::new();
    for rule in rules {
        // A resolver tries each address that it has found, with port 0, to put them in order.
        if let Host::Name(name) = &rule.host
            && !rule.is_wild
            && (port == 0 || rule.admits_port(port))
        {
            names.push(name.as_str());
        }
    }
    names
}

/// The objection to reaching `host`, directly or through the proxy.
pub fn host_objection(host: &Host, port: u16, denial: HostDenial) -> Box<Objection> {
    let hint = match (denial, host) {
        (HostDenial::LinkLocal, _) => {
            "that is a link-local address, as a cloud's metadata service has; no name in the list \
             opens one"
        }
        (HostDenial::UsersProxy, _) => {
            "that is the user's own proxy; use the one in $https_proxy, which goes on to it"
        }
        (HostDenial::Unlisted, Host::Name(_)) => {
            "this host is not in the jail's list; do without it"
        }
        (HostDenial::Unlisted, Host::Address(_)) => {
            "no host in the jail's list has this address and port; use the proxy in $https_proxy"
        }
    };

    let mut objection = Objection::new(Code::Network, host.and_port(port).as_ref(), hint);
    objection.host = Some(host.to_string());
    if denial == HostDenial::Unlisted {
        objection.wanted = Some(Wanted::Host(host.to_string()));
    }
    objection
}
