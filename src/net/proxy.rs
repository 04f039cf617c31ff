//! An HTTP proxy on loopback, for programs that honour the proxy variables. It never opens TLS.
//!
//! It takes one request on each connection, and asks a `Gate` whether to pass it on. Each client
//! has threads of its own, so one that is slow or malformed holds up no other.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};

use super::connect::connect_to_any;
use super::forward::Exchange;
use super::http::{self, ProxyRequest};
use super::names::{Names, is_link_local};
use super::upstream::{Upstream, Upstreams};
use crate::core::base::{Context, Ignore, Result};
use crate::spec::host::Host;

const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// Behind another proxy, a name often cannot be looked up here at all.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the rest of a rejected request is read and thrown away.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause when there are too many clients, or accepting one has failed.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);
const MAX_CLIENTS: u64 = 8192;
const LOOPBACK_HOSTS: &str = "localhost,127.0.0.1,::1";

/// Why a host may not be reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostDenial {
    Unlisted,
    /// It is a name that leads to a link-local address.
    LinkLocal,
    /// It is the user's own proxy, which would reach any host for the jail.
    UsersProxy,
}

/// Decides which hosts a client may reach. A client is known by its address.
pub trait Gate: Send + Sync {
    fn admits(&self, client: SocketAddr, host: &Host, port: u16) -> bool;
    /// Reports a refusal, and returns what the client is told.
    fn refuse(&self, client: SocketAddr, host: &Host, port: u16, denial: HostDenial) -> String;
}

pub struct Proxy {
    listener: TcpListener,
    pub port: u16,
    upstreams: Upstreams,
    pub names: Names,
}

/// The answer to a request that is not passed on.
struct ErrorResponse {
    status: &'static str,
    why: String,
}

/// Why no connection was made for a request.
enum NoConnection {
    Denied(HostDenial),
    Unreachable(io::Error),
}

impl From<io::Error> for NoConnection {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

impl Proxy {
    /// It starts no thread, so the process can still fork.
    pub fn bind() -> Result<Self> {
        let failed = || "cannot start the proxy for the list of hosts, on loopback";
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context(failed)?;
        let port = listener.local_addr().context(failed)?.port();

        Ok(Self {
            listener,
            port,
            upstreams: Upstreams::of_user()?,
            names: Names::default(),
        })
    }

    /// The variables that send a jail's programs here.
    pub fn variables(&self) -> Vec<(String, String)> {
        let url = format!("http://127.0.0.1:{}", self.port);
        let settings = [
            ("http_proxy", url.as_str()),
            ("https_proxy", &url),
            ("all_proxy", &url),
            ("no_proxy", LOOPBACK_HOSTS),
        ];

        let mut variables = Vec::new();
        for (name, value) in settings {
            variables.push((name.to_owned(), value.to_owned()));
            variables.push((name.to_uppercase(), value.to_owned()));
        }
        variables.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
        variables
    }

    pub fn is_users_proxy(&self, host: &Host, port: u16) -> bool {
        host.is_loopback() && self.upstreams.listens_on(port)
    }

    /// Serves clients on other threads, until the process ends.
    pub fn start(self: &Arc<Self>, gate: Arc<dyn Gate>) -> io::Result<()> {
        // A client takes up to six descriptors, and the broker must never run out of them.
        let (descriptor_limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let max_clients = (descriptor_limit / 8).min(MAX_CLIENTS) as usize;

        let proxy = Arc::clone(self);
        thread::Builder::new().spawn(move || proxy.accept_clients(&gate, max_clients))?;
        Ok(())
    }

    fn accept_clients(self: Arc<Self>, gate: &Arc<dyn Gate>, max_clients: usize) {
        // Each client's thread holds a clone, so the count of references is one more than theirs.
        let clients = Arc::new(());
        loop {
            if Arc::strong_count(&clients) > max_clients {
                thread::sleep(ACCEPT_PAUSE);
                continue;
            }
            let Some((client, address)) = self.listener.accept().ignore("accepting a client")
            else {
                thread::sleep(ACCEPT_PAUSE);
                continue;
            };

            let proxy = Arc::clone(&self);
            let gate = Arc::clone(gate);
            let counted = Arc::clone(&clients);
            let spawned = thread::Builder::new().spawn(move || {
                let served = proxy.serve(&client, address, &*gate);
                served.ignore("serving a client");
                drop(counted);
            });
            spawned.ignore("starting a thread");
        }
    }

    fn serve(&self, client: &TcpStream, address: SocketAddr, gate: &dyn Gate) -> io::Result<()> {
        let mut from_client = BufReader::new(DeadlineReader::new(client, HEAD_TIMEOUT));
        let request = match read_request(&mut from_client) {
            Ok(request) => request,
            Err(error) => return ErrorResponse::bad_request(&error).send(client),
        };

        let server = match self.connect_if_admitted(&request, address, gate) {
            Ok(server) => server,
            Err(NoConnection::Denied(denial)) => {
                let why = gate.refuse(address, &request.host, request.port, denial);
                return ErrorResponse::forbidden(why).send(client);
            }
            Err(NoConnection::Unreachable(error)) => {
                return ErrorResponse::bad_gateway(&request.host, &error).send(client);
            }
        };

        client.set_read_timeout(None)?;
        let exchange = Exchange {
            request: &request,
            read_ahead: from_client.buffer(),
            client,
            server: &server,
            upstream: self.upstreams.for_request(&request),
        };
        exchange.run()
    }

    fn connect_if_admitted(
        &self,
        request: &ProxyRequest,
        client: SocketAddr,
        gate: &dyn Gate,
    ) -> Result<TcpStream, NoConnection> {
        let ProxyRequest { host, port, .. } = request;
        if self.is_users_proxy(host, *port) {
            return Err(NoConnection::Denied(HostDenial::UsersProxy));
        }
        if !gate.admits(client, host, *port) {
            return Err(NoConnection::Denied(HostDenial::Unlisted));
        }

        let addresses = match self.upstreams.for_request(request) {
            Some(upstream) => self.addresses_of_upstream(upstream, host)?,
            None => {
                // The addresses that are checked are the ones that are used.
                let addresses = resolve(host, *port)?;
                refuse_link_local(host, &addresses)?;
                addresses
            }
        };
        Ok(connect_to_any(&addresses)?)
    }

    /// The user's proxy makes a lookup of its own, so this check of `host` can only be a best
    /// effort.
    fn addresses_of_upstream(
        &self,
        upstream: &Upstream,
        host: &Host,
    ) -> Result<Vec<SocketAddr>, NoConnection> {
        if let Host::Name(name) = host
            && self.names.any_has(&[name], LOOKUP_TIMEOUT, is_link_local)
        {
            return Err(NoConnection::Denied(HostDenial::LinkLocal));
        }
        Ok(resolve(&upstream.host, upstream.port)?)
    }
}

fn read_request(from_client: &mut impl BufRead) -> io::Result<ProxyRequest> {
    let head = http::read_head(from_client)?;
    ProxyRequest::parse(&head)
}

fn resolve(host: &Host, port: u16) -> io::Result<Vec<SocketAddr>> {
    Ok((host.to_string(), port).to_socket_addrs()?.collect())
}

/// Refuses a name that leads to a link-local address. An address that was admitted as such is
/// meant.
fn refuse_link_local(host: &Host, addresses: &[SocketAddr]) -> Result<(), NoConnection> {
    let is_name = matches!(host, Host::Name(_));
    if is_name && addresses.iter().any(|address| is_link_local(&address.ip())) {
        return Err(NoConnection::Denied(HostDenial::LinkLocal));
    }
    Ok(())
}

impl ErrorResponse {
    fn bad_request(error: &io::Error) -> Self {
        Self {
            status: "400 Bad Request",
            why: error.to_string(),
        }
    }

    fn forbidden(why: String) -> Self {
        Self {
            status: "403 Forbidden",
            why,
        }
    }

    fn bad_gateway(host: &Host, error: &io::Error) -> Self {
        Self {
            status: "502 Bad Gateway",
            why: format!("cannot reach {host}: {error}"),
        }
    }

    fn send(&self, mut client: &TcpStream) -> io::Result<()> {
        let body = format!("wtjail: {}\n", self.why);
        let response = format!(
            "HTTP/1.1 {}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
            self.status,
            body.len()
        );
        client.write_all(response.as_bytes())?;

        // Closing with some of the request unread would reset the connection, and lose the answer.
        client.shutdown(Shutdown::Write)?;
        let mut rest = DeadlineReader::new(client, DRAIN_TIMEOUT);
        io::copy(&mut rest, &mut io::sink())?;
        Ok(())
    }
}

/// Reads from a connection until a deadline, however the sender spreads its bytes.
struct DeadlineReader<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
}

impl<'a> DeadlineReader<'a> {
    fn new(stream: &'a TcpStream, timeout: Duration) -> Self {
        let deadline = Instant::now() + timeout;
        Self { stream, deadline }
    }
}

impl Read for DeadlineReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Once the deadline has passed the timeout is zero, and setting that is an error.
        let left = self.deadline.saturating_duration_since(Instant::now());
        self.stream.set_read_timeout(Some(left))?;
        self.stream.read(buffer)
    }
}

#[cfg(test)]
#[path = "proxy_tests.rs"]
mod tests;
