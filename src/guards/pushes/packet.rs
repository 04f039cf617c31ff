//! What a git that pushes is about to send, read from a line of its packet trace.

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::core::base::bytes::Bytes;
use crate::core::base::text::from_bytes;

/// One change to a remote's ref. `None` on either side means that there is no such ref.
#[derive(Clone, Debug, PartialEq)]
pub struct RefUpdate {
    pub name: Bytes,
    pub old: Option<ObjectId>,
    pub new: Option<ObjectId>,
}

#[derive(Debug, PartialEq)]
pub enum Packet {
    /// The first packet over `git://`, which names the remote.
    Request(String),
    Update(RefUpdate),
    /// The end of a list that git sends.
    Flush,
    /// The remote says that it has updated this ref.
    Accepted(Bytes),
    /// Git takes any packet that starts with `PACK` for a pack, and then traces no more.
    Pack,
}

/// Returns `None` for a packet of any other kind.
///
/// A line has a time, `packet:`, the program's name with `>` for a packet that goes out, and then
/// the packet with `\` escapes.
pub fn parse(line: &[u8]) -> Option<Packet> {
    let (_, rest) = line.split_once_str("packet: ")?;
    let (sender, packet) = rest.trim_start().split_once_str(" ")?;
    let packet = packet.trim_end_with(|c| c == '\n');
    if packet == b"PACK ..." {
        return Some(Packet::Pack);
    }
    if !sender.ends_with(b">") {
        return Some(Packet::Accepted(unescape(packet.strip_prefix(b"ok ")?)));
    }
    if packet == b"0000" {
        return Some(Packet::Flush);
    }

    let mut fields = packet.split_str("\\0");
    let command = fields.next()?;
    if let Some(path) = command.strip_prefix(b"git-receive-pack ") {
        let host = fields.next()?.strip_prefix(b"host=")?;
        return Some(Packet::Request(from_bytes(
            &[b"git://", host, path].concat(),
        )));
    }

    let mut words = command.splitn_str(3, " ");
    let old = ObjectId::from_hex(words.next()?).ok()?;
    let new = ObjectId::from_hex(words.next()?).ok()?;
    let name = unescape(words.next()?);
    Some(Packet::Update(RefUpdate {
        name,
        old: unless_null(old),
        new: unless_null(new),
    }))
}

fn unless_null(id: ObjectId) -> Option<ObjectId> {
    (!id.is_null()).then_some(id)
}

/// A byte beyond ASCII is written in octal. Where `char` is signed, git has widened it to 32 bits
/// first.
fn unescape(text: &[u8]) -> Bytes {
    let mut parts = text.split_str("\\");
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let length = if part.starts_with(b"37777777") { 11 } else { 3 };
        let (digits, rest) = part.split_at(part.len().min(length));
        let value = digits
            .to_str()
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

    const ID: &str = "1111111111111111111111111111111111111111";
    const NONE: &str = "0000000000000000000000000000000000000000";

    fn traced(packet: &str) -> Option<Packet> {
        parse(
            format!("10:00:00.000001 pkt-line.c:85           packet:         {packet}\n")
                .as_bytes(),
        )
    }

    fn deletion(name: &str) -> Option<Packet> {
        Some(Packet::Update(RefUpdate {
            name: name.as_bytes().into(),
            old: ID.parse().ok(),
            new: None,
        }))
    }

    #[test]
    fn an_update_or_a_flush_counts_only_if_it_goes_out() {
        assert_eq!(
            traced(&format!(r"push> {ID} {NONE} refs/heads/a\0 report-status")),
            deletion("refs/heads/a")
        );
        assert_eq!(traced(&format!("push< {ID} {NONE} refs/heads/a")), None);
        assert_eq!(traced("push> 0000"), Some(Packet::Flush));
        assert_eq!(traced("push< 0000"), None);
    }

    #[test]
    fn a_name_is_unescaped_whether_char_is_signed_or_not() {
        for escaped in [r"refs/\37777777703\377777776511", r"refs/\303\2511"] {
            assert_eq!(
                traced(&format!("git> {ID} {NONE} {escaped}")),
                deletion("refs/é1")
            );
        }
    }

    #[test]
    fn the_first_packet_over_the_git_protocol_names_the_remote() {
        let request = traced(r"push> git-receive-pack /a.git\0host=h:1\0");
        assert_eq!(request, Some(Packet::Request("git://h:1/a.git".into())));
    }
}
