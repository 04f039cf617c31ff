//! The heads of HTTP/1 messages, as far as a proxy needs them. `httparse` does the parsing.
//!
//! A request's head is written anew from its parts, so the server sees the host that was judged.

use std::io::{self, BufRead, Read};

use httparse::{EMPTY_HEADER, Header};

use super::body::{Body, malformed};
use crate::spec::host::{Host, authority_of};

const MAX_HEAD: u64 = 64 << 10;
const MAX_HEADERS: usize = 256;
const SCHEME: &str = "http://";
const DEFAULT_PORT: u16 = 80;

/// These headers are about one connection, and are not passed on.
const HOP_BY_HOP: [&str; 4] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
];
/// The proxy takes one request on a connection, so that each is judged.
const CLOSING_LINES: &[u8] = b"Connection: close\r\n\r\n";

#[derive(Debug, PartialEq)]
pub struct ProxyRequest {
    pub host: Host,
    pub port: u16,
    /// It is `None` for `CONNECT`.
    pub plain: Option<PlainRequest>,
}

/// A request for an `http://` URL.
#[derive(Debug, PartialEq)]
pub struct PlainRequest {
    method: String,
    authority: String,
    path: String,
    minor_version: u8,
    /// The header lines that are passed on.
    headers: Vec<u8>,
    pub body: Body,
}

/// Reads up to the first empty line, and no further.
pub fn read_head(source: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut source = source.take(MAX_HEAD);
    let mut head = Vec::new();

    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        let can_go_on = match source.fill_buf()?.first() {
            None => false,
            // A client that speaks something else, such as TLS, would never send an empty line.
            Some(first) if head.is_empty() => first.is_ascii_alphabetic(),
            Some(_) => true,
        };
        if !can_go_on {
            let why = "this is no whole HTTP message, or its head is too long";
            return Err(malformed(why));
        }
        source.read_until(b'\n', &mut head)?;
    }
    Ok(head)
}

impl ProxyRequest {
    pub fn parse(head: &[u8]) -> io::Result<Self> {
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let status = request.parse(head).map_err(malformed)?;

        match (request.method, request.path) {
            (Some("CONNECT"), Some(target)) if status.is_complete() => Self::tunnel_to(target),
            (Some(method), Some(url)) if status.is_complete() => Self::plain(method, url, &request),
            _ => Err(malformed("it ends early")),
        }
    }

    fn tunnel_to(target: &str) -> io::Result<Self> {
        let (host, port) = Host::with_port(target).map_err(malformed)?;
        Ok(Self {
            host,
            port: port.ok_or_else(|| malformed("CONNECT needs a port"))?,
            plain: None,
        })
    }

    fn plain(method: &str, url: &str, request: &httparse::Request<'_, '_>) -> io::Result<Self> {
        let Some(path) = path_of(url) else {
            let why = "this is a proxy, which takes CONNECT or a whole http:// URL";
            return Err(malformed(why));
        };
        let (_user, authority) = authority_of(url);
        let (host, port) = Host::with_port(authority).map_err(malformed)?;

        // A server that has many names must not be asked for another than the one that was judged.
        let headers = request.headers.iter();
        let without_host = headers.filter(|header| !header.name.eq_ignore_ascii_case("host"));

        let plain = PlainRequest {
            method: method.into(),
            authority: authority.into(),
            path,
            minor_version: request.version.unwrap_or(1),
            headers: lines_to_pass_on(without_host),
            body: Body::of(request.headers)?,
        };
        Ok(Self {
            host,
            port: port.unwrap_or(DEFAULT_PORT),
            plain: Some(plain),
        })
    }
}

/// All that follows the authority, starting with a slash. `None` if `url` is no `http://` URL.
fn path_of(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_at_checked(SCHEME.len())?;
    if !scheme.eq_ignore_ascii_case(SCHEME) {
        return None;
    }

    let start = rest.find(['/', '?', '#']).unwrap_or(rest.len());
    let path = &rest[start..];
    if path.starts_with('/') {
        Some(path.into())
    } else {
        Some(format!("/{path}"))
    }
}

impl PlainRequest {
    /// The head to send on. If it goes to another proxy, `for_proxy` has the header lines to add.
    pub fn head(&self, for_proxy: Option<&str>) -> Vec<u8> {
        let authority = &self.authority;
        let target = match for_proxy {
            Some(_) => format!("{SCHEME}{authority}{}", self.path),
            None => self.path.clone(),
        };

        let mut start = format!("{} {target} HTTP/1.{}\r\n", self.method, self.minor_version);
        start += &format!("Host: {authority}\r\n");
        start += for_proxy.unwrap_or("");
        [start.as_bytes(), &self.headers, CLOSING_LINES].concat()
    }
}

pub struct ResponseHead {
    pub status: u16,
    /// The head to pass on. In a final response it says that the connection then ends.
    pub for_client: Vec<u8>,
}

impl ResponseHead {
    /// Whether no other response follows, as one does after `100 Continue`.
    pub fn is_final(&self) -> bool {
        self.status >= 200
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

pub fn response(head: &[u8]) -> io::Result<ResponseHead> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Response::new(&mut headers);
    parsed.parse(head).map_err(malformed)?;
    let Some(status) = parsed.code else {
        return Err(malformed("the answer has no status"));
    };

    let mut lines = head.split_inclusive(|&byte| byte == b'\n');
    let status_line = lines.next().unwrap_or(head);
    let mut response = ResponseHead {
        status,
        for_client: [status_line, &lines_to_pass_on(parsed.headers.iter())].concat(),
    };

    if response.is_final() {
        response.for_client.extend(CLOSING_LINES);
    } else {
        response.for_client.extend(b"\r\n");
    }
    Ok(response)
}

fn lines_to_pass_on<'a>(headers: impl Iterator<Item = &'a Header<'a>>) -> Vec<u8> {
    let mut lines = Vec::new();
    for header in headers {
        // httparse leaves unnamed headers in a head that it could not finish.
        if !header.name.is_empty() && !is_hop_by_hop(header) {
            lines.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    lines
}

fn is_hop_by_hop(header: &Header<'_>) -> bool {
    let mut names = HOP_BY_HOP.iter();
    names.any(|name| header.name.eq_ignore_ascii_case(name))
}
