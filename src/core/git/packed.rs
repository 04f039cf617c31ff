//! Reads `packed-refs`, and finds what a new one changes. A jail wrote the new one, so the parser
//! rejects anything that git might read in another way.

use std::collections::BTreeMap;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::core::base::{Error, Result};

pub struct Packed<'a> {
    refs: BTreeMap<&'a [u8], PackedRef>,
    /// Whether the file promises to say what every tag peels to.
    is_peeled: bool,
}

struct PackedRef {
    id: ObjectId,
    peeled: Option<ObjectId>,
}

impl<'a> Packed<'a> {
    pub fn parse(content: &'a [u8], hash: gix::hash::Kind) -> Result<Self> {
        Self::decode(content, hash).ok_or_else(|| Error::data("it is not a valid packed-refs file"))
    }

    fn decode(content: &'a [u8], hash: gix::hash::Kind) -> Option<Self> {
        let mut lines = content.split_inclusive(|&byte| byte == b'\n').peekable();
        let header = lines
            .next_if(|line| line.starts_with(b"# pack-refs with:"))
            .unwrap_or_default();

        let mut listed = Vec::new();
        while let Some(line) = lines.next() {
            let (hex, name) = line.strip_suffix(b"\n")?.split_once_str(" ")?;
            gix::validate::reference::name(name.as_bstr()).ok()?;
            let id = parse_id(hex, hash)?;
            let peeled = match lines.next_if(|line| line.starts_with(b"^")) {
                Some(line) => Some(parse_id(line[1..].strip_suffix(b"\n")?, hash)?),
                None => None,
            };
            listed.push((name, PackedRef { id, peeled }));
        }

        // Git bisects a file that calls itself sorted, and would miss a ref that is out of place.
        if header.contains_str("sorted") && !listed.is_sorted_by_key(|(name, _)| *name) {
            return None;
        }

        let count = listed.len();
        let refs = BTreeMap::from_iter(listed);
        let has_duplicates = refs.len() != count;
        if has_duplicates {
            return None;
        }
        Some(Self {
            refs,
            is_peeled: header.contains_str("fully-peeled"),
        })
    }

    /// The refs that `after` removes, moves or adds, with their new objects.
    pub fn changes(&self, after: &Self) -> Vec<(&'a [u8], Option<ObjectId>)> {
        let mut changes = Vec::new();
        for &name in self.refs.keys() {
            if !after.refs.contains_key(name) {
                changes.push((name, None));
            }
        }

        for (&name, new) in &after.refs {
            let is_unchanged = match self.refs.get(name) {
                Some(old) => old.id == new.id && (!self.is_peeled || old.peeled == new.peeled),
                None => false,
            };
            if !is_unchanged {
                changes.push((name, Some(new.id)));
            }
        }
        changes
    }
}

fn parse_id(hex: &[u8], hash: gix::hash::Kind) -> Option<ObjectId> {
    ObjectId::from_hex(hex).ok().filter(|id| id.kind() == hash)
}
