//! As much of HTTP/1 as a proxy needs: where a request goes, and where it ends.

use std::io::{self, BufRead, Read, Write};

use crate::spec::host::{Host, authority_of};

const MAX_HEAD: u64 = 64 << 10;
const MAX_HEADERS: usize = 256;
/// These are about one hop. The proxy takes one request on a connection, so that each is judged.
const OF_ONE_HOP: [&str; 4] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
];

#[derive(Debug, PartialEq)]
pub struct Request {
    pub host: Host,
    pub port: u16,
    /// `None` for `CONNECT`.
    pub plain: Option<Plain>,
}

/// A request for an `http://` URL.
#[derive(Debug, PartialEq)]
pub struct Plain {
    method: String,
    authority: String,
    path: String,
    minor_version: u8,
    headers: Vec<u8>,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    Length(u64),
    Chunked,
}

fn malformed(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

/// Reads up to the first empty line, and no further.
pub fn read_head(source: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut source, mut head) = (source.take(MAX_HEAD), Vec::new());
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        // A client that speaks something else, such as TLS, would send no empty line.
        if source
            .fill_buf()?
            .first()
            .is_none_or(|first| head.is_empty() && !first.is_ascii_alphabetic())
        {
            return Err(malformed(
                "this is no whole HTTP message, or its head is too long",
            ));
        }
        source.read_until(b'\n', &mut head)?;
    }
    Ok(head)
}

fn pass_on(headers: &[httparse::Header<'_>], also_without: &str) -> Vec<u8> {
    let is_kept = |header: &&httparse::Header<'_>| {
        !OF_ONE_HOP
            .iter()
            .chain([&also_without])
            .any(|name| header.name.eq_ignore_ascii_case(name))
    };
    headers
        .iter()
        .filter(is_kept)
        .flat_map(|header| [header.name.as_bytes(), b": ", header.value, b"\r\n"].concat())
        .collect()
}

impl Request {
    pub fn parse(head: &[u8]) -> io::Result<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let is_complete = request.parse(head).map_err(malformed)?.is_complete();
        let (method, target) = request
            .method
            .zip(request.path)
            .filter(|_| is_complete)
            .ok_or_else(|| malformed("it ends early"))?;
        if method == "CONNECT" {
            let (host, port) = Host::with_port(target).map_err(malformed)?;
            return Ok(Self {
                host,
                port: port.ok_or_else(|| malformed("CONNECT needs a port"))?,
                plain: None,
            });
        }
        let (scheme, rest) = target.split_at_checked("http://".len()).unwrap_or_default();
        if !scheme.eq_ignore_ascii_case("http://") {
            return Err(malformed(
                "this is a proxy, which takes CONNECT or a whole http:// URL",
            ));
        }
        let (authority, path) = (
            authority_of(target).1,
            &rest[rest.find(['/', '?', '#']).unwrap_or(rest.len())..],
        );
        let (host, port) = Host::with_port(authority).map_err(malformed)?;
        let plain = Plain {
            method: method.into(),
            authority: authority.into(),
            path: if path.starts_with('/') {
                path.into()
            } else {
                format!("/{path}")
            },
            minor_version: request.version.unwrap_or(1),
            // A server that has many names must not be asked for another than the one that was judged.
            headers: pass_on(request.headers, "host"),
            body: Body::of(request.headers)?,
        };
        Ok(Self {
            host,
            port: port.unwrap_or(80),
            plain: Some(plain),
        })
    }
}

impl Plain {
    /// `for_proxy` has the further header lines, if the request goes to another proxy.
    pub fn head(&self, for_proxy: Option<&str>) -> Vec<u8> {
        let Self {
            method,
            authority,
            path,
            minor_version,
            ..
        } = self;
        let target = if for_proxy.is_some() {
            format!("http://{authority}{path}")
        } else {
            path.clone()
        };
        let start = format!(
            "{method} {target} HTTP/1.{minor_version}\r\nHost: {authority}\r\n{}",
            for_proxy.unwrap_or_default()
        );
        [
            start.as_bytes(),
            &self.headers,
            b"Connection: close\r\n\r\n",
        ]
        .concat()
    }
}

impl Body {
    fn of(headers: &[httparse::Header<'_>]) -> io::Result<Self> {
        let values = |name| {
            headers
                .iter()
                .filter(move |header| header.name.eq_ignore_ascii_case(name))
                .map(|header| header.value)
        };
        let number = |value: &[u8]| {
            std::str::from_utf8(value)
                .ok()
                .filter(|_| value.iter().all(u8::is_ascii_digit))?
                .parse()
                .ok()
        };
        let unclear = || malformed("the length of its body is unclear");
        match (
            values("content-length").collect::<Vec<_>>().as_slice(),
            values("transfer-encoding").collect::<Vec<_>>().as_slice(),
        ) {
            ([], []) => Ok(Self::Length(0)),
            ([length], []) => number(length).map(Self::Length).ok_or_else(unclear),
            ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") => Ok(Self::Chunked),
            _ => Err(unclear()),
        }
    }

    /// Copies the body and nothing after it.
    pub fn copy(self, from: &mut impl BufRead, to: &mut impl Write) -> io::Result<()> {
        let Self::Length(length) = self else {
            return copy_chunks(from, to);
        };
        if io::copy(&mut from.take(length), to)? == length {
            Ok(())
        } else {
            Err(malformed("the body ends early"))
        }
    }
}

fn copy_chunks(from: &mut impl BufRead, to: &mut impl Write) -> io::Result<()> {
    loop {
        let Ok(httparse::Status::Complete((_, size))) =
            httparse::parse_chunk_size(&copy_line(from, to)?)
        else {
            return Err(malformed("a chunk has no size"));
        };
        if size == 0 {
            while !copy_line(from, to)?.trim_ascii().is_empty() {}
            return Ok(());
        }
        Body::Length(size).copy(from, to)?;
        copy_line(from, to)?;
    }
}

fn copy_line(from: &mut impl BufRead, to: &mut impl Write) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    from.take(MAX_HEAD).read_until(b'\n', &mut line)?;
    if line.ends_with(b"\n") {
        to.write_all(&line).map(|()| line)
    } else {
        Err(malformed("the body ends early"))
    }
}

/// A response's status, and its head with the word that the connection ends after it.
pub fn response(head: &[u8]) -> io::Result<(u16, Vec<u8>)> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(head).map_err(malformed)?;
    let status = response
        .code
        .ok_or_else(|| malformed("the answer has no status"))?;
    let first_line = head
        .split_inclusive(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    let closing: &[u8] = if status < 200 {
        b"\r\n"
    } else {
        b"Connection: close\r\n\r\n"
    };
    Ok((
        status,
        [first_line, &pass_on(response.headers, ""), closing].concat(),
    ))
}
