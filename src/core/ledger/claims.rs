//! The lines of a ledger, and the claims that they add up to.
//!
//! A launch has no use for the thousands of lines of other worktrees, so lines are sorted by
//! worktree as they are read, and parsed only when they are asked for. That relies on the order in
//! which the fields of `LedgerLine` and `ClaimKey` are written.

use std::collections::HashMap;
use std::io::{self, BufRead};

use gix::bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::repo::WorktreeId;
use crate::core::store::lines::{JsonLine, LineReader, json_line, json_lines};
use crate::core::store::{Record, Unreadable};

const BEFORE_WORKTREE: &[u8] = br#"{"key":{"by":"#;
const AFTER_WORKTREE: &[u8] = br#","kind":"#;
const MAX_LINE: u64 = 64 << 10;
/// A long run parses all lines this often, which saves memory: later ones mostly replace earlier.
const PARSE_EVERY: usize = 1024;

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ClaimKind {
    Ref,
    Stash,
    Remote,
    Worktree,
    Rerere,
    /// An entry of a shared directory, such as `/tmp`.
    Temporary,
}

/// Which worktree claims which thing.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct ClaimKey {
    pub by: WorktreeId,
    pub kind: ClaimKind,
    pub name: Bytes,
}

impl ClaimKey {
    pub(super) fn is_on(&self, kind: ClaimKind, name: &[u8]) -> bool {
        self.kind == kind && *self.name == *name
    }
}

/// What a thing looked like when a jail last wrote it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Proof {
    pub value: Bytes,
    pub stamp: Option<i64>,
}

impl Proof {
    /// The proof for a thing that is known by when it was made.
    pub fn made_at(born: i64) -> Self {
        Self {
            value: Bytes::default(),
            stamp: Some(born),
        }
    }

    /// Stamps count only if both sides have one, because a ref loses its stamp when it is packed.
    pub(super) fn agrees_with(&self, now: &Self) -> bool {
        let stamps_agree = match (self.stamp, now.stamp) {
            (Some(written), Some(found)) => written == found,
            _ => true,
        };
        self.value == now.value && stamps_agree
    }
}

#[derive(Deserialize, Serialize)]
struct LedgerHeader {
    version: u32,
}

impl Record for LedgerHeader {
    const VERSION: u32 = 1;
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LedgerLine {
    pub key: ClaimKey,
    /// `None` gives the thing up.
    pub proof: Option<Proof>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Health {
    #[default]
    Sound,
    Damaged,
    /// A newer wtjail wrote the ledger, in this version of the format.
    Newer(u32),
}

impl Health {
    fn of_header(line: JsonLine<'_>) -> Self {
        match LedgerHeader::parse(line.0) {
            Ok(_) if line.is_finished() => Self::Sound,
            Err(Unreadable::OtherVersion(version)) if version > LedgerHeader::VERSION => {
                Self::Newer(version)
            }
            _ => Self::Damaged,
        }
    }
}

#[derive(Default)]
pub struct Claims {
    /// The last two proofs of each claim, newest first. A proof is written just before its change,
    /// which a kill may then prevent.
    pub(super) proofs: HashMap<ClaimKey, Vec<Proof>>,
    /// The lines that have not been parsed yet, by their `worktree_prefix`.
    unparsed: HashMap<Vec<u8>, Vec<u8>>,
    pub(super) health: Health,
    /// How many lines have been read, with the header.
    pub(super) lines: usize,
}

impl Claims {
    pub(super) fn damaged() -> Self {
        Self {
            health: Health::Damaged,
            ..Self::default()
        }
    }

    /// Takes in the next lines of the file, and returns how many bytes they had.
    pub fn read(&mut self, source: impl BufRead) -> io::Result<u64> {
        let lines_before = self.lines;
        let mut reader = LineReader::new(source, MAX_LINE);
        let mut length = 0;

        while let Some(line) = reader.next_line()? {
            length += line.0.len() as u64;
            self.lines += 1;
            if self.lines == 1 {
                self.health = Health::of_header(line);
            } else if !matches!(self.health, Health::Newer(_)) {
                self.defer(line);
            }
        }

        if lines_before > 0 && lines_before / PARSE_EVERY != self.lines / PARSE_EVERY {
            self.parse_all();
        }
        Ok(length)
    }

    /// Keeps `line` for later. One that has an unusual form is parsed now, after all before it.
    fn defer(&mut self, line: JsonLine<'_>) {
        let Some(prefix) = worktree_prefix(line.0) else {
            self.parse_all();
            self.parse(line);
            return;
        };
        // The entry API would allocate a key for every line.
        if let Some(lines) = self.unparsed.get_mut(prefix) {
            lines.extend_from_slice(line.0);
        } else {
            self.unparsed.insert(prefix.to_vec(), line.0.to_vec());
        }
    }

    /// Brings the claims of `worktree` into `proofs`.
    pub(super) fn parse_those_of(&mut self, worktree: &WorktreeId) {
        let prefix = [BEFORE_WORKTREE, json_line(worktree).trim_ascii_end()].concat();
        if let Some(lines) = self.unparsed.remove(&prefix) {
            self.parse_lines(&lines);
        }
    }

    pub fn parse_all(&mut self) {
        // One worktree is taken out at a time, so that a damaged line voids the others' too.
        loop {
            let Some((_, lines)) = self.unparsed.extract_if(|_, _| true).next() else {
                return;
            };
            self.parse_lines(&lines);
        }
    }

    fn parse_lines(&mut self, lines: &[u8]) {
        for line in json_lines(lines) {
            self.parse(line);
        }
    }

    fn parse(&mut self, line: JsonLine<'_>) {
        match line.parse() {
            Ok(parsed) if line.is_finished() => self.apply(parsed),
            // The lost line may have given up anything that came before it.
            _ => {
                self.health = Health::Damaged;
                self.proofs.clear();
                self.unparsed.clear();
            }
        }
    }

    pub(super) fn apply(&mut self, line: LedgerLine) {
        let Some(proof) = line.proof else {
            self.proofs.remove(&line.key);
            return;
        };
        let proofs = self.proofs.entry(line.key).or_default();
        proofs.insert(0, proof);
        proofs.truncate(2);
    }

    /// The content of a ledger file that has just these claims.
    pub(super) fn encode(&mut self) -> Vec<u8> {
        self.parse_all();

        let version = LedgerHeader::VERSION;
        let mut content = json_line(&LedgerHeader { version });
        for (key, proofs) in &self.proofs {
            for proof in proofs.iter().rev() {
                content.extend(json_line(&LedgerLine {
                    key: key.clone(),
                    proof: Some(proof.clone()),
                }));
            }
        }
        content
    }
}

/// The start of `line`, up to the end of its worktree's id, if it looks as wtjail writes it.
fn worktree_prefix(line: &[u8]) -> Option<&[u8]> {
    if !line.starts_with(BEFORE_WORKTREE) || !line.ends_with(b"}\n") {
        return None;
    }
    let end = line.find(AFTER_WORKTREE)?;
    Some(&line[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_worktrees_lines_do_not_pile_up_in_a_long_run() {
        let key = ClaimKey {
            by: WorktreeId::MAIN,
            kind: ClaimKind::Ref,
            name: Bytes::default(),
        };
        let line = json_line(&LedgerLine {
            key: key.clone(),
            proof: Some(Proof::default()),
        });
        let mut claims = Claims::default();
        claims.read(&b"{\"version\":1}\n"[..]).unwrap();
        claims.read(line.as_slice()).unwrap();
        assert!(claims.proofs.is_empty(), "the line is parsed lazily");

        for _ in 0..5 * PARSE_EVERY {
            claims.read(line.as_slice()).unwrap();
            let unparsed: usize = claims.unparsed.values().map(Vec::len).sum();
            assert!(unparsed <= PARSE_EVERY * line.len());
        }
        assert_eq!(claims.proofs[&key].len(), 2);
    }
}
