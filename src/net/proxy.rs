//! An HTTP proxy on loopback, for programs that honour the proxy variables. It never opens TLS.
//!
//! Each client has threads of its own, so one that is slow or malformed holds up no other.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};

use super::http::{self, Request};
use super::names::{Names, is_link_local};
use super::relay::pour;
use super::upstream::Upstreams;
use crate::core::base::{Context, Ignore, Result};
use crate::spec::host::Host;

const HEAD_WITHIN: Duration = Duration::from_secs(30);
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// Behind another proxy, a name often cannot be looked up here at all.
const LOOKUP_WITHIN: Duration = Duration::from_secs(1);
const LOOPBACK: &str = "localhost,127.0.0.1,::1";

#[derive(Clone, Copy, PartialEq)]
pub enum HostDenial {
    Unlisted,
    LinkLocal,
    UsersProxy,
}

/// Whoever decides. A client is known by its address.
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

/// How a request ends without being passed on.
struct Failure(&'static str, String);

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
        let pairs = [
            ("http_proxy", &*url),
            ("https_proxy", &url),
            ("all_proxy", &url),
            ("no_proxy", LOOPBACK),
        ];
        let both = pairs.into_iter().flat_map(|(name, value)| {
            [name.into(), name.to_uppercase()].map(|name| (name, value.to_owned()))
        });
        both.chain([("NODE_USE_ENV_PROXY".into(), "1".into())])
            .collect()
    }

    pub fn is_users_proxy(&self, host: &Host, port: u16) -> bool {
        host.is_loopback() && self.upstreams.listens_on(port)
    }

    /// Serves until the process ends.
    pub fn start(self: &Arc<Self>, gate: Arc<dyn Gate>) -> io::Result<()> {
        // A client takes up to six descriptors, and the broker must never run out of them.
        let most = (getrlimit(Resource::RLIMIT_NOFILE)?.0 / 8).min(8192) as usize;
        let (proxy, clients) = (Arc::clone(self), Arc::new(()));
        let accept = move || {
            loop {
                let accepted = (Arc::strong_count(&clients) <= most)
                    .then(|| proxy.listener.accept().ignore("accepting a client"));
                let Some((client, address)) = accepted.flatten() else {
                    thread::sleep(Duration::from_millis(10));
                    continue;
                };
                let (proxy, gate, counted) =
                    (Arc::clone(&proxy), Arc::clone(&gate), Arc::clone(&clients));
                let serve = move || {
                    proxy
                        .serve(&client, address, &*gate)
                        .ignore("serving a client");
                    drop(counted);
                };
                thread::Builder::new()
                    .spawn(serve)
                    .ignore("starting a thread");
            }
        };
        thread::Builder::new().spawn(accept).map(drop)
    }

    fn serve(
        &self,
        mut client: &TcpStream,
        address: SocketAddr,
        gate: &dyn Gate,
    ) -> io::Result<()> {
        let mut early = BufReader::new(Hurried(client, Instant::now() + HEAD_WITHIN));
        let request = http::read_head(&mut early).and_then(|head| Request::parse(&head));
        let opened = request
            .map_err(|error| Failure("400 Bad Request", error.to_string()))
            .and_then(|request| {
                let deny = |denial| {
                    Failure(
                        "403 Forbidden",
                        gate.refuse(address, &request.host, request.port, denial),
                    )
                };
                if self.is_users_proxy(&request.host, request.port) {
                    return Err(deny(HostDenial::UsersProxy));
                } else if !gate.admits(address, &request.host, request.port) {
                    return Err(deny(HostDenial::Unlisted));
                }
                let unreachable = |error| {
                    Failure(
                        "502 Bad Gateway",
                        format!("cannot reach {}: {error}", request.host),
                    )
                };
                let server = self
                    .connect(&request)
                    .map_err(unreachable)?
                    .ok_or_else(|| deny(HostDenial::LinkLocal))?;
                Ok((request, server))
            });
        client.set_read_timeout(None)?;
        match opened {
            Ok((request, server)) => self.pass_on(&request, early.buffer(), client, &server),
            Err(Failure(status, why)) => {
                let text = format!("wtjail: {why}\n");
                client.write_all(
                    format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{text}", text.len())
                        .as_bytes(),
                )?;
                // Closing with some of the request unread would reset the connection, and lose the answer.
                client.shutdown(Shutdown::Write)?;
                io::copy(
                    &mut Hurried(client, Instant::now() + LOOKUP_WITHIN),
                    &mut io::sink(),
                )
                .map(drop)
            }
        }
    }

    /// `None` if the name leads to a link-local address.
    fn connect(&self, Request { host, port, plain }: &Request) -> io::Result<Option<TcpStream>> {
        let addresses = |host: &Host, port| {
            Ok::<Vec<_>, io::Error>((host.to_string(), port).to_socket_addrs()?.collect())
        };
        let addresses = match (self.upstreams.towards(host, plain.is_none()), host) {
            (Some(_), Host::Name(name))
                if self.names.any_has(&[name], LOOKUP_WITHIN, is_link_local) =>
            {
                return Ok(None);
            }
            (Some(upstream), _) => addresses(&upstream.host, upstream.port)?,
            // The addresses that are looked at are the ones that are used.
            (None, _) => match addresses(host, *port)? {
                found
                    if matches!(host, Host::Name(_))
                        && found.iter().any(|found| is_link_local(&found.ip())) =>
                {
                    return Ok(None);
                }
                found => found,
            },
        };
        let mut outcome = Err(io::Error::other("it has no address"));
        for address in addresses {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_WITHIN));
        }
        outcome.map(Some)
    }

    /// `early` is what the client has sent after its request's head.
    fn pass_on(
        &self,
        request: &Request,
        early: &[u8],
        mut client: &TcpStream,
        mut server: &TcpStream,
    ) -> io::Result<()> {
        [client, server]
            .iter()
            .try_for_each(|stream| stream.set_nodelay(true))?;
        let upstream = self
            .upstreams
            .towards(&request.host, request.plain.is_none())
            .map(|upstream| upstream.authorization.as_str());
        match (&request.plain, upstream) {
            (Some(plain), _) => server.write_all(&plain.head(upstream))?,
            // That proxy's answer goes to the client as it is.
            (None, Some(lines)) => {
                let target = request.host.and_port(request.port);
                server.write_all(
                    format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{lines}\r\n")
                        .as_bytes(),
                )?;
            }
            (None, None) => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?,
        }
        let mut answer = BufReader::new(server);
        if request.plain.is_none() && upstream.is_some() {
            let head = http::read_head(&mut answer)?;
            client.write_all(&head)?;
            // After a refusal, that proxy could take what the client sends next for another request.
            if http::response(&head)?.0 / 100 != 2 {
                return server
                    .shutdown(Shutdown::Write)
                    .and_then(|()| pour(&answer, client));
            }
        }
        let end_both = |_: &io::Error| {
            [client, server]
                .iter()
                .for_each(|stream| drop(stream.shutdown(Shutdown::Both)))
        };
        let send = || match &request.plain {
            Some(plain) => plain
                .body
                .copy(&mut BufReader::new(early.chain(client)), &mut { server }),
            None => { server }
                .write_all(early)
                .and_then(|()| pour(&BufReader::new(client), server)),
        };
        let mut receive = || {
            while request.plain.is_some() {
                let (status, head) = http::response(&http::read_head(&mut answer)?)?;
                { client }.write_all(&head)?;
                if status >= 200 {
                    break;
                }
            }
            pour(&answer, client)
        };
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || send().inspect_err(end_both))?;
            receive().inspect_err(end_both)
        })
    }
}

/// A connection that must have said what it wants by a deadline, however it spreads its bytes.
struct Hurried<'a>(&'a TcpStream, Instant);

impl Read for Hurried<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A timeout of zero is refused, which ends it too.
        self.0
            .set_read_timeout(Some(self.1.saturating_duration_since(Instant::now())))?;
        self.0.read(buffer)
    }
}
