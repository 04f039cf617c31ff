//! The records of one reftable block, and the numbers and strings that they are made of.
//!
//! Every function returns `None` for damage, and none reads beyond the bytes that it was given.

use gix::{ObjectId, hash};

const MAX_KEY: usize = 8 << 10;

/// Calls `on_record` with each key of a block, the type of its value, and a reader that is at the
/// value. `on_record` must read the whole value.
pub fn each_record(
    block: &[u8],
    mut on_record: impl FnMut(&[u8], u64, &mut BlockReader<'_>) -> Option<()>,
) -> Option<()> {
    // A block ends with its restart offsets, of three bytes each, and then their count.
    let (rest, restart_count) = block.split_last_chunk::<2>()?;
    let restarts_length = 3 * usize::from(u16::from_be_bytes(*restart_count));
    let records_length = rest.len().checked_sub(restarts_length)?;

    let mut reader = BlockReader(rest.get(..records_length)?);
    let mut key = Vec::new();
    while !reader.0.is_empty() {
        // A key is stored as how much it shares with the key before it, and then the rest.
        let shared = usize::try_from(reader.varint()?).ok()?;
        let length_and_type = reader.varint()?;
        let suffix = reader.take(length_and_type >> 3)?;
        if shared > key.len() || shared + suffix.len() > MAX_KEY {
            return None;
        }

        key.truncate(shared);
        key.extend_from_slice(suffix);
        on_record(&key, length_and_type & 7, &mut reader)?;
    }
    Some(())
}

/// The first key of a block. It is stored whole, since there is no earlier key to share with.
pub fn first_key(block: &[u8]) -> Option<&[u8]> {
    let mut reader = BlockReader(block);
    let _shared = reader.varint()?;
    let length_and_type = reader.varint()?;
    reader.take(length_and_type >> 3)
}

/// The bytes that are left to read.
pub struct BlockReader<'a>(pub &'a [u8]);

impl<'a> BlockReader<'a> {
    pub fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        let count = usize::try_from(count).ok()?;
        self.0.split_off(..count)
    }

    /// A big-endian number of `width` bytes.
    pub fn number(&mut self, width: u64) -> Option<u64> {
        let mut number = 0;
        for &byte in self.take(width)? {
            number = (number << 8) | u64::from(byte);
        }
        Some(number)
    }

    /// A number in git's own variable-length encoding, which adds one for each further byte.
    pub fn varint(&mut self) -> Option<u64> {
        let mut byte = self.number(1)?;
        let mut value = byte & 0x7f;
        while byte & 0x80 != 0 {
            byte = self.number(1)?;
            value = value.checked_add(1)?.checked_mul(0x80)? | (byte & 0x7f);
        }
        Some(value)
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.varint()?;
        self.take(length)
    }

    pub fn id(&mut self, hash: hash::Kind) -> Option<ObjectId> {
        let bytes = self.take(hash.len_in_bytes() as u64)?;
        ObjectId::try_from(bytes).ok()
    }
}
