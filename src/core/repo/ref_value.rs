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
    /// Reads the content of a loose ref.
    pub fn parse(content: &[u8], hash: gix::hash::Kind) -> Option<Self> {
        let content = content.trim_ascii_end();
        match content.strip_prefix(b"ref:") {
            Some(name) => Some(Self::Symbolic(name.trim_ascii().into())),
            None => ObjectId::from_hex(content)
                .ok()
                .filter(|id| id.kind() == hash)
                .map(Self::Id),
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
    /// Who, when and why, as stored.
    pub detail: Bytes,
    /// The why alone.
    pub message: Bytes,
}

/// Reads a reflog file, oldest entry first. Lines that git would pass over are passed over.
pub fn parse_log(content: &[u8]) -> Vec<LogEntry> {
    let entry = |line: &[u8]| {
        let mut fields = line.splitn(3, |&byte| byte == b' ').skip(1);
        let (id, detail) = (
            ObjectId::from_hex(fields.next()?).ok()?,
            fields.next()?.trim_ascii_end(),
        );
        Some(LogEntry {
            id,
            detail: detail.into(),
            message: detail.split_once_str("\t").unwrap_or_default().1.into(),
        })
    };
    content.lines().filter_map(entry).collect()
}
