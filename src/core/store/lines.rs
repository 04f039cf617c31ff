//! JSON lines, the format of everything that is appended to and of the broker's channel.
//!
//! A writer can be killed in the middle of a line. Each format decides what such an unfinished
//! line means.

use std::io::{self, BufRead, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// `value` as one line of JSON.
pub fn json_line(value: &impl Serialize) -> Vec<u8> {
    // Only a map whose keys are neither text nor numbers can fail, and wtjail has none. Readers
    // take an empty line for damage.
    let mut line = serde_json::to_vec(value).unwrap_or_default();
    line.push(b'\n');
    line
}

/// One line, with its line break if it has one.
#[derive(Clone, Copy)]
pub struct JsonLine<'a>(pub &'a [u8]);

impl JsonLine<'_> {
    /// Whether the writer got to the end of it.
    pub fn is_finished(self) -> bool {
        self.0.ends_with(b"\n")
    }

    pub fn parse<T: DeserializeOwned>(self) -> serde_json::Result<T> {
        serde_json::from_slice(self.0)
    }
}

/// The lines of content that is in memory. Only the last can be unfinished.
pub fn json_lines(content: &[u8]) -> impl Iterator<Item = JsonLine<'_>> {
    let mut rest = content;
    std::iter::from_fn(move || {
        let start = rest;
        // Unlike `split_inclusive`, this searches many bytes at a time. A slice has no errors.
        let length = rest.skip_until(b'\n').ok()?;
        (length > 0).then(|| JsonLine(&start[..length]))
    })
}

/// Reads the lines of a file or a socket one at a time.
pub struct LineReader<R> {
    source: R,
    /// A line that is longer than this comes in unfinished parts.
    limit: u64,
    buffer: Vec<u8>,
}

impl<R: BufRead> LineReader<R> {
    pub fn new(source: R, limit: u64) -> Self {
        Self {
            source,
            limit,
            buffer: Vec::new(),
        }
    }

    /// Returns `None` at the end of the source.
    pub fn next_line(&mut self) -> io::Result<Option<JsonLine<'_>>> {
        self.buffer.clear();
        let mut limited = self.source.by_ref().take(self.limit);
        let length = limited.read_until(b'\n', &mut self.buffer)?;

        Ok((length > 0).then_some(JsonLine(&self.buffer)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_was_cut_short_is_unfinished_even_if_it_parses() {
        let lines: Vec<_> = json_lines(b"12\n34").collect();

        assert!(lines[0].is_finished());
        assert!(!lines[1].is_finished());
        assert_eq!(lines[1].parse::<u8>().unwrap(), 34);
    }

    #[test]
    fn a_reader_holds_no_more_than_its_limit() {
        let mut reader = LineReader::new(&b"123456\n"[..], 4);

        assert_eq!(reader.next_line().unwrap().unwrap().0, b"1234");
        assert_eq!(reader.next_line().unwrap().unwrap().0, b"56\n");
        assert!(reader.next_line().unwrap().is_none());
    }
}
