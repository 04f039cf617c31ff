//! The versions that one path has in a commit, the index and the working tree.

use std::collections::BTreeMap;

use gix::ObjectId;
use gix::index::Entry;
use gix::index::entry::{Flags, Mode, Stage};
use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::report::PathState;

/// One version of a file: git's mode for it, and the hash of its content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blob {
    pub mode: u32,
    pub id: ObjectId,
}

impl Blob {
    /// The mode of an entry that is in conflict. No file has it, so such an entry always differs.
    const UNMERGED: u32 = 0;

    /// The record that `git update-index -z --index-info` takes.
    pub fn index_entry(self, path: &[u8]) -> Vec<u8> {
        let mode_and_id = format!("{:o} {}\t", self.mode, self.id);
        [mode_and_id.as_bytes(), path, b"\0"].concat()
    }

    pub fn is_submodule(self) -> bool {
        self.mode == Mode::COMMIT.bits()
    }

    /// Returns `None` for a file that is only meant to be added, as by `git add -N`.
    pub(super) fn staged(entry: &Entry) -> Option<Self> {
        if entry.flags.contains(Flags::INTENT_TO_ADD) {
            return None;
        }

        let mode = match entry.stage() {
            Stage::Unconflicted => entry.mode.bits(),
            _ => Self::UNMERGED,
        };
        Some(Self { mode, id: entry.id })
    }
}

/// The paths that are not the same in the commit, the index and the working tree.
pub type DirtyPaths = BTreeMap<Bytes, Versions>;

#[derive(Clone, Copy, Debug)]
pub struct Versions {
    pub(super) committed: Option<Blob>,
    pub(super) staged: Option<Blob>,
    pub(super) file: Option<Blob>,
}

impl Versions {
    pub fn state(&self) -> PathState {
        match (self.staged, self.file) {
            (Some(staged), _) if staged.mode == Blob::UNMERGED => PathState::Conflicted,
            (staged, file) if staged == file => PathState::Staged,
            (None, _) => PathState::Untracked,
            (_, None) => PathState::Deleted,
            _ => PathState::Modified,
        }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint {
            staged: self.staged,
            file: self.file,
        }
    }
}

/// What a snapshot keeps of a path's content. As text it is two words, each `MODE:ID` or `-`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct Fingerprint {
    staged: Option<Blob>,
    file: Option<Blob>,
}

impl Fingerprint {
    const DAMAGED: &str = "a file's `content` is damaged";

    /// Whether both have the same file in the working tree, whatever is staged.
    pub fn has_same_file(&self, other: &Self) -> bool {
        self.file == other.file
    }
}

impl From<Fingerprint> for String {
    fn from(fingerprint: Fingerprint) -> Self {
        [to_word(fingerprint.staged), to_word(fingerprint.file)].join(" ")
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (staged, file) = text.split_once(' ').ok_or(Self::DAMAGED)?;
        Ok(Self {
            staged: from_word(staged)?,
            file: from_word(file)?,
        })
    }
}

fn to_word(blob: Option<Blob>) -> String {
    match blob {
        Some(blob) => format!("{:o}:{}", blob.mode, blob.id),
        None => "-".into(),
    }
}

fn from_word(word: &str) -> Result<Option<Blob>, &'static str> {
    if word == "-" {
        return Ok(None);
    }

    let (mode, id) = word.split_once(':').ok_or(Fingerprint::DAMAGED)?;
    let mode = u32::from_str_radix(mode, 8).map_err(|_| Fingerprint::DAMAGED)?;
    let id = id.parse().map_err(|_| Fingerprint::DAMAGED)?;
    Ok(Some(Blob { mode, id }))
}
