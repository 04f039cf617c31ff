//! What a git that pushes is about to send, read from a line of its packet trace.

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::core::base::bytes::Bytes;
use crate::core::base::text::from_bytes;

/// One change to a remote's ref. `None` is no ref at all.
#[derive(Debug, PartialEq)]
pub struct Update {
    pub name: Bytes,
    pub old: Option<ObjectId>,
    pub new: Option<ObjectId>,
}

#[derive(Debug, PartialEq)]
pub enum Packet {
    /// The first one over `git://`, which names the remote.
    Request(String),
    Update(Update),
}

/// A line has a time, `packet:`, the program's name, `>` for one that goes out, and the packet with `\` escapes.
pub fn parse(line: &[u8]) -> Option<Packet> {
    let (_, rest) = line.split_once_str("packet: ")?;
    let (sender, packet) = rest.trim_start().split_once_str(" ")?;
    if !sender.ends_with(b">") {
        return None;
    }
    let mut fields = packet.trim_end_with(|c| c == '\n').split_str("\\0");
    let first = fields.next()?;
    if let Some(path) = first.strip_prefix(b"git-receive-pack ") {
        return Some(Packet::Request(from_bytes(
            &[b"git://", fields.next()?.strip_prefix(b"host=")?, path].concat(),
        )));
    }
    let mut words = first.splitn_str(3, " ");
    let mut id = || {
        ObjectId::from_hex(words.next()?)
            .ok()
            .map(|id| Some(id).filter(|id| !id.is_null()))
    };
    let (old, new) = (id()?, id()?);
    Some(Packet::Update(Update {
        name: unescape(words.next()?),
        old,
        new,
    }))
}

/// A byte beyond ASCII is in octal, and where `char` is signed it has been widened to 32 bits first.
fn unescape(text: &[u8]) -> Bytes {
    let mut parts = text.split_str("\\");
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let (digits, rest) =
            part.split_at(if part.starts_with(b"37777777") { 11 } else { 3 }.min(part.len()));
        let value = std::str::from_utf8(digits)
            .ok()
            .and_then(|digits| u32::from_str_radix(digits, 8).ok());
        bytes.push(value.map_or(b'\\', |value| value as u8));
        bytes.extend(rest);
    }
    Bytes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_goes_out_counts() {
        let (id, none) = ("1".repeat(40), "0".repeat(40));
        let line = |rest: String| {
            parse(
                format!("10:00:00.000001 pkt-line.c:85           packet:         {rest}\n")
                    .as_bytes(),
            )
        };
        let deletion = |name: &str| {
            Some(Packet::Update(Update {
                name: name.as_bytes().into(),
                old: id.parse().ok(),
                new: None,
            }))
        };
        assert_eq!(
            line(format!(r"push> {id} {none} refs/heads/a\0 report-status")),
            deletion("refs/heads/a")
        );
        assert_eq!(
            line(format!(r"git> {id} {none} refs/\37777777703\377777776511")),
            deletion("refs/é1")
        );
        assert_eq!(
            line(format!(r"git> {id} {none} refs/\303\2511")),
            deletion("refs/é1")
        );
        assert_eq!(
            line(r"push> git-receive-pack /a.git\0host=h:1\0".into()),
            Some(Packet::Request("git://h:1/a.git".into()))
        );
        assert_eq!(line(format!("push< {id} {none} refs/heads/a")), None);
        assert_eq!(line("push> 0000".into()), None);
    }
}
