//! Decoding one reftable file. A jail may have written it, so no length in it is trusted.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use gix::ObjectId;

use crate::core::base::bytes::Bytes;
use crate::core::base::{Error, Result};
use crate::core::repo::ref_value::{LogEntry, RefTarget, RefValue};

/// The footer repeats the header, then has five offsets and a checksum.
const FOOTER_EXTRA: usize = 5 * 8 + 4;
const BLOCK_HEADER: usize = 4;
const REF_BLOCK: u8 = b'r';
const LOG_BLOCK: u8 = b'g';
const MAX_KEY: usize = 8 << 10;

/// Each ref's log entries by update index. `None` deletes an entry of an older table.
type Logs = BTreeMap<Bytes, BTreeMap<u64, Option<LogEntry>>>;

/// `None` deletes a ref of an older table.
type Refs = BTreeMap<Bytes, Option<RefValue>>;

#[derive(Debug)]
pub struct Table {
    /// Where in `body` each block of refs is. A launch needs a few refs of what may be a million.
    blocks: Vec<Range<usize>>,
    refs: OnceLock<Option<Refs>>,
    first_update: u64,
    /// Everything before the footer.
    body: Vec<u8>,
    header: usize,
    hash: gix::hash::Kind,
    log_start: Option<usize>,
    /// Logs are compressed and seldom needed, so they are decoded on first use.
    logs: OnceLock<Option<Logs>>,
}

fn damaged() -> Error {
    Error::data("it is not a valid reftable")
}

impl Table {
    /// Checks every ref in it, as one that a jail has written needs.
    pub fn parse(content: Vec<u8>, hash: gix::hash::Kind) -> Result<Self> {
        let table = Self::open(content, hash)?;
        table.refs()?;
        Ok(table)
    }

    /// Checks only its frame. Damage within shows when that part is read.
    pub fn open(content: Vec<u8>, hash: gix::hash::Kind) -> Result<Self> {
        Self::decode(content, hash).ok_or_else(damaged)
    }

    pub fn refs(&self) -> Result<&Refs> {
        self.refs
            .get_or_init(|| self.decode_refs(&self.blocks))
            .as_ref()
            .ok_or_else(damaged)
    }

    /// The part of `refs` that would have `name`.
    pub fn refs_around(&self, name: &[u8]) -> Result<Cow<'_, Refs>> {
        if self.refs.get().is_some() || self.blocks.len() < 2 {
            return self.refs().map(Cow::Borrowed);
        }
        // A block's first record shares nothing with an earlier one.
        let first_name = |block: &Range<usize>| {
            let mut reader = Reader(self.body.get(block.clone())?);
            let (_shared, length_and_kind) = (reader.varint()?, reader.varint()?);
            reader.take(length_and_kind >> 3)
        };
        let after = self
            .blocks
            .partition_point(|block| first_name(block) <= Some(name))
            .max(1);
        self.decode_refs(&self.blocks[after - 1..after])
            .map(Cow::Owned)
            .ok_or_else(damaged)
    }

    pub fn logs(&self) -> Result<&Logs> {
        self.logs
            .get_or_init(|| self.decode_logs())
            .as_ref()
            .ok_or_else(damaged)
    }

    fn decode(mut body: Vec<u8>, hash: gix::hash::Kind) -> Option<Self> {
        let header = match body.get(..5)? {
            b"REFT\x01" if hash == gix::hash::Kind::Sha1 => 24,
            b"REFT\x02" => 28,
            _ => return None,
        };
        let footer = body.split_off(body.len().checked_sub(header + FOOTER_EXTRA)?);
        let (covered, checksum) = footer.split_last_chunk::<4>()?;
        if covered.get(..header)? != body.get(..header)?
            || crc32fast::hash(covered) != u32::from_be_bytes(*checksum)
        {
            return None;
        }
        let first_update = Reader(body.get(8..)?).number(8)?;
        let log_start = match Reader(covered.get(header + 24..)?).number(8)? {
            0 => (body.get(header) == Some(&LOG_BLOCK)).then_some(header),
            offset => Some(usize::try_from(offset).ok()?),
        };
        let (refs, logs) = Default::default();
        let mut table = Self {
            blocks: Vec::new(),
            refs,
            first_update,
            body,
            header,
            hash,
            log_start,
            logs,
        };
        let mut at = header;
        while table.body.get(at) == Some(&REF_BLOCK) {
            let block = at + BLOCK_HEADER..at + BLOCK_HEADER + table.block_length(at)?;
            at = block.end
                + table
                    .body
                    .get(block.end..)?
                    .iter()
                    .take_while(|&&padding| padding == 0)
                    .count();
            table.blocks.push(block);
        }
        Some(table)
    }

    /// How long the block at `at` is after its header. The first block's stored length counts the file's header too.
    fn block_length(&self, at: usize) -> Option<usize> {
        let counted = BLOCK_HEADER + if at == self.header { self.header } else { 0 };
        usize::try_from(Reader(self.body.get(at + 1..)?).number(3)?)
            .ok()?
            .checked_sub(counted)
    }

    fn decode_refs(&self, blocks: &[Range<usize>]) -> Option<Refs> {
        let mut refs = Vec::new();
        for block in blocks {
            each_record(self.body.get(block.clone())?, |name, kind, reader| {
                let stamp = Some(self.first_update.checked_add(reader.varint()?)? as i64);
                let target = match kind {
                    0 => None,
                    1 => Some(RefTarget::Id(reader.id(self.hash)?)),
                    2 => {
                        let (id, _peeled) = (reader.id(self.hash)?, reader.id(self.hash)?);
                        Some(RefTarget::Id(id))
                    }
                    3 => Some(RefTarget::Symbolic(reader.string()?.into())),
                    _ => return None,
                };
                refs.push((
                    Bytes::from(name),
                    target.map(|target| RefValue { target, stamp }),
                ));
                Some(())
            })?;
        }
        // Git searches by bisection, so it would read a table that is out of order differently.
        refs.is_sorted_by(|one, next| one.0 < next.0)
            .then(|| refs.into_iter().collect())
    }

    fn decode_logs(&self) -> Option<Logs> {
        let mut logs = Logs::new();
        let Some(mut at) = self.log_start else {
            return Some(logs);
        };
        while self.body.get(at) == Some(&LOG_BLOCK) {
            let length = self.block_length(at)?;
            at += BLOCK_HEADER;
            let mut block = vec![0; length];
            let (status, read, written) = gix::zlib::Inflate::default()
                .once(self.body.get(at..)?, &mut block)
                .ok()?;
            if status != gix::zlib::Status::StreamEnd || written != length {
                return None;
            }
            at += read;
            each_record(&block, |key, kind, reader| {
                let (name, reversed_index) = key.split_last_chunk::<8>()?;
                let entry = match kind {
                    0 => None,
                    1 => Some(reader.log_entry(self.hash)?),
                    _ => return None,
                };
                let entries = logs.entry(name.strip_suffix(b"\0")?.into()).or_default();
                entries.insert(!u64::from_be_bytes(*reversed_index), entry);
                Some(())
            })?;
        }
        Some(logs)
    }
}

/// Calls `record` with each key of a block, its kind, and a reader that is at its value.
fn each_record(
    block: &[u8],
    mut record: impl FnMut(&[u8], u64, &mut Reader<'_>) -> Option<()>,
) -> Option<()> {
    let (rest, restarts) = block.split_last_chunk::<2>()?;
    let mut reader = Reader(
        rest.get(
            ..rest
                .len()
                .checked_sub(3 * usize::from(u16::from_be_bytes(*restarts)))?,
        )?,
    );
    let mut key = Vec::new();
    while !reader.0.is_empty() {
        let kept = usize::try_from(reader.varint()?)
            .ok()
            .filter(|&kept| kept <= key.len())?;
        let length_and_kind = reader.varint()?;
        key.truncate(kept);
        key.extend_from_slice(reader.take(length_and_kind >> 3)?);
        if key.len() > MAX_KEY {
            return None;
        }
        record(&key, length_and_kind & 7, &mut reader)?;
    }
    Some(())
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    fn number(&mut self, width: u64) -> Option<u64> {
        Some(
            self.take(width)?
                .iter()
                .fold(0, |number, &byte| number << 8 | u64::from(byte)),
        )
    }

    fn varint(&mut self) -> Option<u64> {
        let mut byte = self.number(1)?;
        let mut value = byte & 0x7f;
        while byte & 0x80 != 0 {
            byte = self.number(1)?;
            value = value.checked_add(1)?.checked_mul(0x80)? | byte & 0x7f;
        }
        Some(value)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.varint()?;
        self.take(length)
    }

    fn id(&mut self, hash: gix::hash::Kind) -> Option<ObjectId> {
        ObjectId::try_from(self.take(hash.len_in_bytes() as u64)?).ok()
    }

    fn log_entry(&mut self, hash: gix::hash::Kind) -> Option<LogEntry> {
        let (_old, id) = (self.id(hash)?, self.id(hash)?);
        let start = self.0;
        let (_name, _email, _time, _zone, message) = (
            self.string()?,
            self.string()?,
            self.varint()?,
            self.take(2)?,
            self.string()?,
        );
        Some(LogEntry {
            id,
            message: message.trim_ascii_end().into(),
            detail: start.get(..start.len() - self.0.len())?.into(),
        })
    }
}
