//! Which hosts and abstract sockets a jail may reach, directly or through its proxy.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::guarded::{closed_server, is_closed_server};
use super::jail::Jail;
use super::sockets;
use crate::channel::control::Control;
use crate::core::base::bytes::as_path;
use crate::core::call::address::Address;
use crate::core::call::{Caller, Proc};
use crate::core::terms::Code;
use crate::explain::Refusal;
use crate::net::{Gate, HostDenial, Names, Proxy, is_link_local};
use crate::spec::Wanted;
use crate::spec::host::{Host, HostRule};

/// For the listed names to be looked up, when a program connects to an address that none of them is known to have.
const LOOKUP_WITHIN: Duration = Duration::from_secs(2);
const DNS_PORT: u16 = 53;

pub struct Reach {
    pub control: Arc<Control>,
    pub proc: Arc<Proc>,
    /// Only a run with a list of hosts has one.
    pub proxy: Option<Arc<Proxy>>,
}

impl Reach {
    /// A socket with a path is judged as a file is.
    pub fn refusal(&self, jail: &Jail, address: &Address, caller: &Caller<'_>) -> Option<Refusal> {
        match address {
            Address::Path(_) => None,
            Address::Abstract(name) => self
                .is_closed(jail, name, caller)
                .then(|| closed_server(as_path(&[b"@", &name[..]].concat()))),
            Address::Internet(address) => {
                let denial = jail
                    .chain()
                    .find_map(|jail| self.denial(&jail.hosts()?, *address))?;
                Some(refusal(
                    &Host::Address(address.ip()),
                    address.port(),
                    denial,
                ))
            }
        }
    }

    /// X11 and others listen under their socket's path too, and allowing the path allows that.
    fn is_closed(&self, jail: &Jail, name: &[u8], caller: &Caller<'_>) -> bool {
        let is_outside =
            |inodes: Vec<_>| !inodes.is_empty() && sockets::holder(&self.proc, &inodes).is_none();
        jail.chain()
            .any(|jail| jail.spec().policy.servers.is_some())
            && (!as_path(name).exists()
                || !name.starts_with(b"/")
                || is_closed_server(jail, as_path(name), caller))
            && sockets::abstract_inodes(caller, name).map_or(true, is_outside)
    }

    fn denial(&self, rules: &[HostRule], address: SocketAddr) -> Option<HostDenial> {
        let (ip, port, host) = (address.ip(), address.port(), Host::Address(address.ip()));
        if self
            .proxy
            .as_ref()
            .is_some_and(|proxy| proxy.is_users_proxy(&host, port))
        {
            return Some(HostDenial::UsersProxy);
        }
        if host.is_loopback()
            || rules.iter().any(|rule| rule.admits(&host, port))
            || (port == DNS_PORT && Names::is_server(ip))
        {
            return None;
        }
        if is_link_local(&ip) {
            return Some(HostDenial::LinkLocal);
        }
        // A resolver tries each address that it has found, with no port, to put them in order.
        let exact = rules
            .iter()
            .filter(|rule| !rule.is_wild && (port == 0 || rule.admits_port(port)));
        let names: Vec<_> = exact
            .filter_map(|rule| {
                if let Host::Name(name) = &rule.host {
                    Some(name.as_str())
                } else {
                    None
                }
            })
            .collect();
        let is_listed = self.proxy.as_ref().is_some_and(|proxy| {
            proxy
                .names
                .any_has(&names, LOOKUP_WITHIN, |known| *known == ip)
        });
        (!is_listed).then_some(HostDenial::Unlisted)
    }

    fn client(&self, address: SocketAddr) -> Option<Caller<'_>> {
        sockets::holder(
            &self.proc,
            &sockets::tcp_inodes(address, self.proxy.as_ref()?.port),
        )
    }
}

impl Gate for Reach {
    fn admits(&self, client: SocketAddr, host: &Host, port: u16) -> bool {
        let lists_it = |jail: &Jail| {
            jail.hosts()
                .is_none_or(|rules| rules.iter().any(|rule| rule.admits(host, port)))
        };
        let jails = &self.control.jails;
        // It matters whose a client is only if a jail inside this one has a shorter list.
        let own_jail_does = || {
            self.client(client)
                .and_then(|caller| jails.of(caller.thread))
                .is_some_and(|jail| jail.chain().all(lists_it))
        };
        host.is_loopback()
            || (lists_it(&jails.outermost)
                && (jails.inner().iter().all(|jail| lists_it(jail)) || own_jail_does()))
    }

    fn refuse(&self, client: SocketAddr, host: &Host, port: u16, denial: HostDenial) -> String {
        let (caller, jails) = (self.client(client), &self.control.jails);
        let jail = caller
            .as_ref()
            .and_then(|caller| jails.of(caller.thread))
            .unwrap_or_else(|| Arc::clone(&jails.outermost));
        let refusal = refusal(host, port, denial);
        let [what, hint] = jail
            .plan()
            .violation(refusal.clone(), "connect", "")
            .lines();
        self.control
            .refuse(&jail, refusal, "connect", caller.as_ref());
        format!("{what}; {hint}")
    }
}

fn refusal(host: &Host, port: u16, denial: HostDenial) -> Refusal {
    let hint = match (denial, host) {
        (HostDenial::LinkLocal, _) => {
            "that is a link-local address, as a cloud's metadata service has; no name in the list opens one"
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
    let wanted = (denial == HostDenial::Unlisted).then(|| Wanted::Host(host.to_string()));
    Refusal {
        code: Code::Network,
        host: Some(host.to_string()),
        wanted,
        ..Refusal::new(host.and_port(port).as_ref(), hint)
    }
}
