//! Where the body of an HTTP request ends.
//!
//! Whatever follows the body would be a second request, which nobody has judged. So a length that
//! two programs could read differently is refused.

use std::io::{self, BufRead, Read, Write};

use httparse::{Header, Status};

/// The limit on a chunk's size line, and on each trailer.
const MAX_LINE: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    Length(u64),
    Chunked,
}

pub fn malformed(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

impl Body {
    pub(super) fn of(headers: &[Header<'_>]) -> io::Result<Self> {
        let lengths = values_of(headers, "content-length");
        let codings = values_of(headers, "transfer-encoding");

        let body = match (&lengths[..], &codings[..]) {
            ([], []) => Some(Self::Length(0)),
            ([length], []) => parse_length(length).map(Self::Length),
            ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") => Some(Self::Chunked),
            _ => None,
        };
        body.ok_or_else(|| malformed("the length of its body is unclear"))
    }

    /// Copies the body and nothing after it.
    pub fn copy(self, from: &mut impl BufRead, to: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Length(length) => copy_exactly(length, from, to),
            Self::Chunked => copy_chunks(from, to),
        }
    }
}

fn values_of<'a>(headers: &[Header<'a>], name: &str) -> Vec<&'a [u8]> {
    headers
        .iter()
        .filter(|header| header.name.eq_ignore_ascii_case(name))
        .map(|header| header.value)
        .collect()
}

/// Only digits are taken, although Rust's own parser allows a sign.
fn parse_length(value: &[u8]) -> Option<u64> {
    if !value.iter().all(u8::is_ascii_digit) {
        return None;
    }
    str::from_utf8(value).ok()?.parse().ok()
}

fn copy_exactly(length: u64, from: &mut impl BufRead, to: &mut impl Write) -> io::Result<()> {
    let copied = io::copy(&mut from.take(length), to)?;
    if copied != length {
        return Err(malformed("the body ends early"));
    }
    Ok(())
}

fn copy_chunks(from: &mut impl BufRead, to: &mut impl Write) -> io::Result<()> {
    loop {
        let size_line = copy_line(from, to)?;
        let Ok(Status::Complete((_, size))) = httparse::parse_chunk_size(&size_line) else {
            return Err(malformed("a chunk has no size"));
        };
        if size == 0 {
            return copy_trailers(from, to);
        }

        // A line break follows the chunk's data.
        copy_exactly(size, from, to)?;
        copy_line(from, to)?;
    }
}

/// Copies up to and including the empty line that ends a chunked body.
fn copy_trailers(from: &mut impl BufRead, to: &mut impl Write) -> io::Result<()> {
    loop {
        let line = copy_line(from, to)?;
        if line.trim_ascii().is_empty() {
            return Ok(());
        }
    }
}

fn copy_line(from: &mut impl BufRead, to: &mut impl Write) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    from.take(MAX_LINE).read_until(b'\n', &mut line)?;
    if !line.ends_with(b"\n") {
        return Err(malformed("the body ends early"));
    }

    to.write_all(&line)?;
    Ok(line)
}
