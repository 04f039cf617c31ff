//! Which hosts the proxy may reach for a client: those that the client's jail, and every jail
//! around it, lists.

use std::net::SocketAddr;
use std::sync::Arc;

use super::registry::{Registry, RunningJail};
use crate::core::broker::{Jail, Objection, Refusal};
use crate::core::call::{Caller, Claim, Proc};
use crate::core::terms::Code;
use crate::explain::{self, Tried};
use crate::guards::{host_objection, sockets};
use crate::net::{Gate, HostDenial};
use crate::spec::host::Host;

pub struct ProxyGate {
    pub registry: Arc<Registry>,
    pub proc: Arc<Proc>,
    /// The proxy's own port.
    pub port: u16,
}

impl ProxyGate {
    /// The jailed process that connected from `address`. Finding it takes milliseconds.
    fn client(&self, address: SocketAddr) -> Option<Caller<'_>> {
        let inodes = sockets::tcp_inodes(address, self.port);
        sockets::holder(&self.proc, &inodes)
    }

    fn has_own_ports(&self) -> bool {
        let inner = self.registry.inner();
        let mut jails = inner.iter().chain([&self.registry.outermost]);
        jails.any(|jail| jail.equipment.has_own_ports)
    }

    fn jail_of(&self, client: &Caller<'_>) -> Option<Arc<Jail>> {
        self.registry.jails.of(client.thread)
    }
}

impl Gate for ProxyGate {
    fn admits(&self, client: SocketAddr, host: &Host, port: u16) -> bool {
        if host.is_loopback() {
            // The proxy's own connection would reach another checkout's server.
            return !self.has_own_ports();
        }
        if !lists(&self.registry.outermost, host, port) {
            return false;
        }
        // It matters whose the client is only if a jail inside the outermost has a shorter list.
        if self
            .registry
            .inner()
            .iter()
            .all(|jail| lists(jail, host, port))
        {
            return true;
        }

        let Some(jail) = self.client(client).and_then(|client| self.jail_of(&client)) else {
            return false;
        };
        let mut chain = jail.chain().map(|jail| self.registry.find(jail));
        chain.all(|running| running.is_some_and(|running| lists(&running, host, port)))
    }

    fn refuse(&self, client: SocketAddr, host: &Host, port: u16, denial: HostDenial) -> String {
        let client = self.client(client);
        let own_jail = client.as_ref().and_then(|client| self.jail_of(client));
        let jail = own_jail.as_ref().unwrap_or(&self.registry.outermost.jail);

        let refusal = Refusal::from(if host.is_loopback() && denial == HostDenial::Unlisted {
            let hint = "under own-ports the proxy does not go to loopback; connect to localhost \
                        directly, as $no_proxy says";
            Objection::new(Code::Port, host.and_port(port).as_ref(), hint)
        } else {
            host_objection(host, port, denial)
        });
        jail.report(&refusal, "connect", client.as_ref(), None);

        let tried = Tried {
            operation: "connect",
            call: None,
            program: "",
            claim: &Claim::default(),
        };
        let [what, hint] =
            explain::violation(jail, &refusal, &tried, Some(&self.registry.run.name)).lines();
        format!("{what}; {hint}")
    }
}

fn lists(jail: &RunningJail, host: &Host, port: u16) -> bool {
    match &jail.equipment.in_force.get().hosts {
        Some(rules) => rules.iter().any(|rule| rule.admits(host, port)),
        None => true,
    }
}
