//! What a ref and its log hold, in either storage format.

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::core::base::bytes::Bytes;

#[derive(Clone, Debug, PartialEq)]
pub enum RefTarget {
    Id(ObjectId),
    Symbolic(Bytes),
}

impl RefTarget {
    /// Reads the content of a loose ref. Returns `None` if it is damaged.
    pub fn parse(content: &[u8], hash: gix::hash::Kind) -> Option<Self> {
        let content = content.trim_ascii_end();
        if let Some(name) = content.strip_prefix(b"ref:") {
            return Some(Self::Symbolic(name.trim_ascii().into()));
        }
        match ObjectId::from_hex(content) {
            Ok(id) if id.kind() == hash => Some(Self::Id(id)),
            _ => None,
        }
    }

    pub fn id(&self) -> Option<ObjectId> {
        match self {
            Self::Id(id) => Some(*id),
            Self::Symbolic(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RefValue {
    pub target: RefTarget,
    /// Changes whenever the ref is written, even with the same target. A packed ref has none.
    pub stamp: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogEntry {
    /// What the ref pointed to afterwards.
    pub id: ObjectId,
    /// The committer, the time and the message, as they are stored.
    pub detail: Bytes,
    pub message: Bytes,
}

/// Reads a reflog file, oldest entry first. Like git, it skips lines that are damaged.
pub fn parse_log(content: &[u8]) -> Vec<LogEntry> {
    content.lines().filter_map(parse_log_line).collect()
}

/// A line is `OLD NEW COMMITTER TIME`, and then a tab and the message if there is one.
fn parse_log_line(line: &[u8]) -> Option<LogEntry> {
    let mut fields = line.splitn(3, |&byte| byte == b' ');
    let _old_id = fields.next()?;
    let id = ObjectId::from_hex(fields.next()?).ok()?;
    let detail = fields.next()?.trim_ascii_end();

    let message = match detail.split_once_str("\t") {
        Some((_, message)) => message.into(),
        None => Bytes::default(),
    };
    Some(LogEntry {
        id,
        detail: detail.into(),
        message,
    })
}
