//! What a new `packed-refs` changes.

use std::collections::BTreeMap;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::core::base::{Error, Result};

/// Each ref's object, and what that peels to where the file can be trusted to say.
pub struct Packed<'a> {
    refs: BTreeMap<&'a [u8], (ObjectId, Option<ObjectId>)>,
    is_peeled: bool,
}

impl<'a> Packed<'a> {
    pub fn parse(content: &'a [u8], hash: gix::hash::Kind) -> Result<Self> {
        Self::decode(content, hash).ok_or_else(|| Error::data("it is not a valid packed-refs file"))
    }

    fn decode(content: &'a [u8], hash: gix::hash::Kind) -> Option<Self> {
        let id = |hex| ObjectId::from_hex(hex).ok().filter(|id| id.kind() == hash);
        let mut lines = content.split_inclusive(|&byte| byte == b'\n').peekable();
        let header = lines
            .next_if(|line| line.starts_with(b"# pack-refs with:"))
            .unwrap_or_default();
        let mut refs = Vec::new();
        while let Some(line) = lines.next() {
            let (hex, name) = line.strip_suffix(b"\n")?.split_once_str(" ")?;
            let peeled = match lines.next_if(|line| line.starts_with(b"^")) {
                Some(line) => Some(id(line[1..].strip_suffix(b"\n")?)?),
                None => None,
            };
            gix::validate::reference::name(name.as_bstr()).ok()?;
            refs.push((name, (id(hex)?, peeled)));
        }
        // Git bisects a file that calls itself sorted, and would miss a ref that is out of place.
        let (count, is_in_order) = (
            refs.len(),
            !header.contains_str("sorted") || refs.is_sorted_by_key(|(name, _)| *name),
        );
        let refs: BTreeMap<_, _> = refs.into_iter().collect();
        (is_in_order && refs.len() == count).then(|| Self {
            refs,
            is_peeled: header.contains_str("fully-peeled"),
        })
    }

    /// The refs that `after` removes, moves or adds, with their new objects.
    pub fn changes(&self, after: &Self) -> Vec<(&'a [u8], Option<ObjectId>)> {
        let removed = self
            .refs
            .keys()
            .filter(|name| !after.refs.contains_key(*name))
            .map(|name| (*name, None));
        let differs = |name: &[u8], new: &(ObjectId, Option<ObjectId>)| {
            self.refs
                .get(name)
                .is_none_or(|old| old.0 != new.0 || (self.is_peeled && old.1 != new.1))
        };
        removed
            .chain(
                after
                    .refs
                    .iter()
                    .filter(|(name, new)| differs(name, new))
                    .map(|(name, new)| (*name, Some(new.0))),
            )
            .collect()
    }
}
