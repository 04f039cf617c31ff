//! The lines of a ledger, and what they add up to.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use gix::bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::repo::WorktreeId;
use crate::core::store::lines::json_line;

const VERSION: u32 = 1;
const BEFORE_WORKTREE: &[u8] = br#"{"key":{"by":"#;
const AFTER_WORKTREE: &[u8] = br#","kind":"#;
const MAX_LINE: u64 = 64 << 10;
/// Later lines mostly replace earlier ones, so a long run parses them all now and then rather than keep them.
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

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct ClaimKey {
    pub by: WorktreeId,
    pub kind: ClaimKind,
    pub name: Bytes,
}

/// What a thing looked like when a jail last wrote it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Proof {
    pub value: Bytes,
    pub stamp: Option<i64>,
}

impl Proof {
    /// For a thing that is known by when it was made.
    pub fn made_at(born: i64) -> Self {
        Self {
            value: Bytes::default(),
            stamp: Some(born),
        }
    }
}

#[derive(Deserialize, Serialize)]
struct Header {
    version: u32,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Line {
    pub key: ClaimKey,
    /// `None` gives the thing up.
    pub proof: Option<Proof>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Health {
    #[default]
    Sound,
    Damaged,
    Newer(u32),
}

#[derive(Default)]
pub struct Claims {
    /// The last two proofs of each: a claim is written just before its change, which a kill may then prevent.
    pub(super) proofs: HashMap<ClaimKey, Vec<Proof>>,
    /// Lines that have not been parsed, by how they start. A launch has no use for other worktrees' thousands.
    unread: HashMap<Vec<u8>, Vec<u8>>,
    pub(super) health: Health,
    pub(super) lines: usize,
}

impl Claims {
    /// Takes in lines, and returns how many bytes they had.
    pub fn read(&mut self, mut source: impl BufRead) -> io::Result<u64> {
        let (mut line, mut total, before) = (Vec::new(), 0, self.lines);
        while source
            .by_ref()
            .take(MAX_LINE)
            .read_until(b'\n', &mut line)?
            > 0
        {
            total += line.len() as u64;
            self.lines += 1;
            match (self.lines, self.health) {
                (1, _) => {
                    self.health = match serde_json::from_slice(&line) {
                        Ok(Header { version: VERSION }) if line.ends_with(b"\n") => Health::Sound,
                        Ok(Header { version }) if version > VERSION => Health::Newer(version),
                        _ => Health::Damaged,
                    }
                }
                (_, Health::Newer(_)) => {}
                _ => match line
                    .find(AFTER_WORKTREE)
                    .filter(|_| line.starts_with(BEFORE_WORKTREE) && line.ends_with(b"}\n"))
                {
                    Some(end) => self.put_off(&line[..end], &line),
                    None => {
                        self.parse_all();
                        self.parse(&line);
                    }
                },
            }
            line.clear();
        }
        if before > 0 && before / PARSE_EVERY != self.lines / PARSE_EVERY {
            self.parse_all();
        }
        Ok(total)
    }

    fn put_off(&mut self, start: &[u8], line: &[u8]) {
        match self.unread.get_mut(start) {
            Some(lines) => lines.extend_from_slice(line),
            None => drop(self.unread.insert(start.to_vec(), line.to_vec())),
        }
    }

    /// Brings the claims of `worktree` into `proofs`.
    pub(super) fn parse_those_of(&mut self, worktree: &WorktreeId) {
        let start = [
            BEFORE_WORKTREE,
            &serde_json::to_vec(worktree).unwrap_or_default(),
        ]
        .concat();
        self.unread
            .remove(&start)
            .unwrap_or_default()
            .lines_with_terminator()
            .for_each(|line| self.parse(line));
    }

    pub fn parse_all(&mut self) {
        while let Some((_, lines)) = { self.unread.extract_if(|_, _| true).next() } {
            lines
                .lines_with_terminator()
                .for_each(|line| self.parse(line));
        }
    }

    fn parse(&mut self, line: &[u8]) {
        match serde_json::from_slice(line) {
            Ok(record) if line.ends_with(b"\n") => self.apply(record),
            // The lost line may have given up anything that came before it.
            _ => {
                *self = Self {
                    lines: self.lines,
                    ..Self::damaged()
                }
            }
        }
    }

    pub(super) fn damaged() -> Self {
        Self {
            health: Health::Damaged,
            ..Self::default()
        }
    }

    pub(super) fn apply(&mut self, line: Line) {
        let Some(proof) = line.proof else {
            return drop(self.proofs.remove(&line.key));
        };
        let proofs = self.proofs.entry(line.key).or_default();
        proofs.insert(0, proof);
        proofs.truncate(2);
    }

    pub(super) fn encode(&mut self) -> Vec<u8> {
        self.parse_all();
        let mut content = json_line(&Header { version: VERSION });
        for (key, proofs) in &self.proofs {
            for proof in proofs.iter().rev() {
                content.extend(json_line(&Line {
                    key: key.clone(),
                    proof: Some(proof.clone()),
                }));
            }
        }
        content
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_worktrees_lines_do_not_pile_up_in_a_long_run() {
        let key = ClaimKey {
            by: WorktreeId {
                name: Bytes(b"other".into()),
                born: 1,
            },
            kind: ClaimKind::Ref,
            name: Bytes::default(),
        };
        let line = json_line(&Line {
            key: key.clone(),
            proof: Some(Proof::default()),
        });
        let mut claims = Claims::default();
        claims
            .read(&json_line(&Header { version: VERSION })[..])
            .unwrap();
        for _ in 0..5 * PARSE_EVERY {
            claims.read(&line[..]).unwrap();
            assert!(
                claims.unread.values().map(Vec::len).sum::<usize>() <= PARSE_EVERY * line.len()
            );
        }
        assert_eq!(claims.proofs[&key].len(), 2);
    }
}
