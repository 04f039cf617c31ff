//! Passing one admitted request on to its server, and the answer back to the client.
//!
//! The request has been judged and the server is connected. Each direction gets a thread.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use super::http::{self, ProxyRequest};
use super::relay::relay;
use super::upstream::Upstream;

pub struct Exchange<'a> {
    pub request: &'a ProxyRequest,
    /// What has already been read from the client after its request's head.
    pub read_ahead: &'a [u8],
    pub client: &'a TcpStream,
    pub server: &'a TcpStream,
    /// The user's proxy, if that is what `server` is connected to.
    pub upstream: Option<&'a Upstream>,
}

impl Exchange<'_> {
    pub fn run(&self) -> io::Result<()> {
        self.client.set_nodelay(true)?;
        self.server.set_nodelay(true)?;

        let mut from_server = BufReader::new(self.server);
        match (&self.request.plain, self.upstream) {
            (Some(plain), upstream) => {
                let for_proxy = upstream.map(|upstream| upstream.authorization.as_str());
                write(self.server, &plain.head(for_proxy))?;
            }
            (None, None) => write(self.client, b"HTTP/1.1 200 Connection established\r\n\r\n")?,
            (None, Some(upstream)) => {
                let answer = self.ask_for_tunnel(upstream, &mut from_server)?;
                // After a refusal, that proxy could take the client's next bytes for a new request.
                if !answer.is_success() {
                    self.server.shutdown(Shutdown::Write)?;
                    return relay(&from_server, self.client);
                }
            }
        }

        thread::scope(|scope| {
            let send = || self.send().inspect_err(|_| self.hang_up());
            thread::Builder::new().spawn_scoped(scope, send)?;
            self.receive(from_server).inspect_err(|_| self.hang_up())
        })
    }

    /// Sends `CONNECT` to the user's proxy. Its answer goes to the client as it is.
    fn ask_for_tunnel(
        &self,
        upstream: &Upstream,
        from_server: &mut BufReader<&TcpStream>,
    ) -> io::Result<http::ResponseHead> {
        let target = self.request.host.and_port(self.request.port);
        let authorization = &upstream.authorization;
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n");
        write(self.server, request.as_bytes())?;

        let head = http::read_head(from_server)?;
        write(self.client, &head)?;
        http::response(&head)
    }

    /// Passes on a plain request's body, or all that the client sends into a tunnel.
    fn send(&self) -> io::Result<()> {
        let mut server = self.server;
        if let Some(plain) = &self.request.plain {
            let mut from_client = BufReader::new(self.read_ahead.chain(self.client));
            return plain.body.copy(&mut from_client, &mut server);
        }

        server.write_all(self.read_ahead)?;
        relay(&BufReader::new(self.client), server)
    }

    fn receive(&self, mut from_server: BufReader<&TcpStream>) -> io::Result<()> {
        if self.request.plain.is_some() {
            self.pass_on_response_heads(&mut from_server)?;
        }
        relay(&from_server, self.client)
    }

    fn pass_on_response_heads(&self, from_server: &mut BufReader<&TcpStream>) -> io::Result<()> {
        loop {
            let response = http::response(&http::read_head(from_server)?)?;
            write(self.client, &response.for_client)?;
            if response.is_final() {
                return Ok(());
            }
        }
    }

    /// Ends both connections, which wakes the other thread. Either may have ended already.
    fn hang_up(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }
}

fn write(mut stream: &TcpStream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes)
}
