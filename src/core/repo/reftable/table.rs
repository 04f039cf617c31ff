//! Decoding one reftable file, in git's format of version 1 or 2.
//!
//! A jail may have written it, so no length in it is trusted. The private functions return `None`
//! for damage.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use gix::{hash, zlib};

use super::block::{BlockReader, each_record, first_key};
use crate::core::base::bytes::Bytes;
use crate::core::base::{Error, Result};
use crate::core::repo::ref_value::{LogEntry, RefTarget, RefValue};

/// The footer repeats the header, then has five offsets and a checksum.
const FOOTER_EXTRA: usize = 5 * 8 + 4;
/// Where the offset of the first log block is among those five.
const LOG_OFFSET_AT: usize = 3 * 8;
/// Where the header has the lowest update index of the table.
const FIRST_UPDATE_AT: usize = 8;

/// A block starts with its type, and then three bytes of length.
const BLOCK_HEADER: usize = 4;
const REF_BLOCK: u8 = b'r';
const LOG_BLOCK: u8 = b'g';

// The types of a record's value.
const DELETION: u64 = 0;
const ONE_ID: u64 = 1;
const ID_AND_PEELED_ID: u64 = 2;
const SYMBOLIC: u64 = 3;
const LOG_ENTRY: u64 = 1;

/// Each ref's value. `None` deletes a ref of an older table.
type TableRefs = BTreeMap<Bytes, Option<RefValue>>;

/// Each ref's log entries, by update index. `None` deletes an entry of an older table.
type TableLogs = BTreeMap<Bytes, BTreeMap<u64, Option<LogEntry>>>;

/// Refs and logs are decoded on first use. A launch needs a few refs of what may be a million.
#[derive(Debug)]
pub struct Table {
    /// Everything before the footer.
    body: Vec<u8>,
    header_length: usize,
    hash: hash::Kind,
    first_update: u64,
    /// Where in `body` each block of refs is.
    ref_blocks: Vec<Range<usize>>,
    log_start: Option<usize>,
    refs: OnceLock<Option<TableRefs>>,
    logs: OnceLock<Option<TableLogs>>,
}

fn damaged() -> Error {
    Error::data("it is not a valid reftable")
}

impl Table {
    /// Opens a table and checks every ref in it. Use this for a table that a jail has written.
    pub fn parse(content: Vec<u8>, hash: hash::Kind) -> Result<Self> {
        let table = Self::open(content, hash)?;
        table.refs()?;
        Ok(table)
    }

    /// Checks only the header and the footer. Damage in a block shows when the block is read.
    pub fn open(content: Vec<u8>, hash: hash::Kind) -> Result<Self> {
        Self::decode(content, hash).ok_or_else(damaged)
    }

    pub fn refs(&self) -> Result<&TableRefs> {
        let refs = self.refs.get_or_init(|| self.decode_refs(&self.ref_blocks));
        refs.as_ref().ok_or_else(damaged)
    }

    /// The refs of the block that would have `name`, or all refs if that is no more work.
    pub fn refs_around(&self, name: &[u8]) -> Result<Cow<'_, TableRefs>> {
        if self.refs.get().is_some() || self.ref_blocks.len() < 2 {
            return self.refs().map(Cow::Borrowed);
        }

        let blocks_up_to_name = self.ref_blocks.partition_point(|block| {
            let first_name = self.body.get(block.clone()).and_then(first_key);
            first_name <= Some(name)
        });
        let index = blocks_up_to_name.saturating_sub(1);
        let refs = self.decode_refs(&self.ref_blocks[index..=index]);
        refs.map(Cow::Owned).ok_or_else(damaged)
    }

    pub fn logs(&self) -> Result<&TableLogs> {
        let logs = self.logs.get_or_init(|| self.decode_logs());
        logs.as_ref().ok_or_else(damaged)
    }

    fn decode(mut body: Vec<u8>, hash: hash::Kind) -> Option<Self> {
        let header_length = match body.get(..5)? {
            b"REFT\x01" if hash == hash::Kind::Sha1 => 24,
            b"REFT\x02" => 28,
            _ => return None,
        };

        let footer_start = body.len().checked_sub(header_length + FOOTER_EXTRA)?;
        let footer = body.split_off(footer_start);
        let (checked, checksum) = footer.split_last_chunk::<4>()?;
        let (repeated_header, offsets) = checked.split_at_checked(header_length)?;
        if !body.starts_with(repeated_header)
            || crc32fast::hash(checked) != u32::from_be_bytes(*checksum)
        {
            return None;
        }

        let first_update = BlockReader(body.get(FIRST_UPDATE_AT..)?).number(8)?;
        let log_start = match BlockReader(offsets.get(LOG_OFFSET_AT..)?).number(8)? {
            // Zero means either that the logs come first, or that there are none.
            0 if body.get(header_length) == Some(&LOG_BLOCK) => Some(header_length),
            0 => None,
            offset => Some(usize::try_from(offset).ok()?),
        };

        let mut table = Self {
            body,
            header_length,
            hash,
            first_update,
            ref_blocks: Vec::new(),
            log_start,
            refs: OnceLock::new(),
            logs: OnceLock::new(),
        };
        table.ref_blocks = table.find_ref_blocks()?;
        Some(table)
    }

    fn find_ref_blocks(&self) -> Option<Vec<Range<usize>>> {
        let mut blocks = Vec::new();
        let mut at = self.header_length;
        while self.body.get(at) == Some(&REF_BLOCK) {
            let start = at + BLOCK_HEADER;
            let end = start + self.block_length(at)?;
            blocks.push(start..end);

            let padding = self.body.get(end..)?.iter().take_while(|&&byte| byte == 0);
            at = end + padding.count();
        }
        Some(blocks)
    }

    /// The length of the block at `at`, without its header.
    fn block_length(&self, at: usize) -> Option<usize> {
        let stored = BlockReader(self.body.get(at + 1..)?).number(3)?;
        let length = usize::try_from(stored).ok()?.checked_sub(BLOCK_HEADER)?;
        if at == self.header_length {
            // The first block's stored length counts the file's header too.
            return length.checked_sub(self.header_length);
        }
        Some(length)
    }

    fn decode_refs(&self, blocks: &[Range<usize>]) -> Option<TableRefs> {
        let mut refs = Vec::new();
        for block in blocks {
            each_record(self.body.get(block.clone())?, |name, value_type, reader| {
                let update = self.first_update.checked_add(reader.varint()?)?;
                let value = match value_type {
                    DELETION => None,
                    _ => Some(RefValue {
                        target: self.read_target(value_type, reader)?,
                        stamp: Some(update as i64),
                    }),
                };
                refs.push((Bytes::from(name), value));
                Some(())
            })?;
        }

        // Git searches by bisection, so it would read a table that is out of order differently.
        if !refs.is_sorted_by(|one, next| one.0 < next.0) {
            return None;
        }
        Some(refs.into_iter().collect())
    }

    fn read_target(&self, value_type: u64, reader: &mut BlockReader<'_>) -> Option<RefTarget> {
        match value_type {
            ONE_ID => Some(RefTarget::Id(reader.id(self.hash)?)),
            ID_AND_PEELED_ID => {
                let id = reader.id(self.hash)?;
                let _peeled = reader.id(self.hash)?;
                Some(RefTarget::Id(id))
            }
            SYMBOLIC => Some(RefTarget::Symbolic(reader.string()?.into())),
            _ => None,
        }
    }

    fn decode_logs(&self) -> Option<TableLogs> {
        let mut logs = TableLogs::new();
        let Some(mut at) = self.log_start else {
            return Some(logs);
        };

        while self.body.get(at) == Some(&LOG_BLOCK) {
            let mut block = vec![0; self.block_length(at)?];
            at += BLOCK_HEADER;
            at += inflate(self.body.get(at..)?, &mut block)?;

            each_record(&block, |key, value_type, reader| {
                // The key is the ref's name, a NUL, and the update index with its bits inverted.
                let (name, inverted_update) = key.split_last_chunk::<8>()?;
                let name = name.strip_suffix(b"\0")?;
                let update = !u64::from_be_bytes(*inverted_update);

                let entry = match value_type {
                    DELETION => None,
                    LOG_ENTRY => Some(self.read_log_entry(reader)?),
                    _ => return None,
                };
                logs.entry(name.into()).or_default().insert(update, entry);
                Some(())
            })?;
        }
        Some(logs)
    }

    fn read_log_entry(&self, reader: &mut BlockReader<'_>) -> Option<LogEntry> {
        let _old_id = reader.id(self.hash)?;
        let id = reader.id(self.hash)?;

        let from_detail = reader.0;
        let _name = reader.string()?;
        let _email = reader.string()?;
        let _time = reader.varint()?;
        let _zone = reader.take(2)?;
        let message = reader.string()?;
        let detail = from_detail.get(..from_detail.len() - reader.0.len())?;

        Some(LogEntry {
            id,
            detail: detail.into(),
            message: message.trim_ascii_end().into(),
        })
    }
}

/// Fills `block` exactly, from the zlib stream that starts `input`. Returns the stream's length.
fn inflate(input: &[u8], block: &mut [u8]) -> Option<usize> {
    let (status, read, written) = zlib::Inflate::default().once(input, block).ok()?;
    (status == zlib::Status::StreamEnd && written == block.len()).then_some(read)
}
