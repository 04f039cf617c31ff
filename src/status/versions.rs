//! The versions that one path has in a commit, the index and the working tree.

use gix::ObjectId;
use gix::index::Entry;
use gix::index::entry::{Flags, Stage};
use serde::{Deserialize, Serialize};

use crate::report::PathState;

/// One version of a file: git's mode for it, and the hash of its content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blob {
    pub mode: u32,
    pub id: ObjectId,
}

impl Blob {
    /// The mode of an entry that is in conflict. It equals that of no file.
    const UNMERGED: u32 = 0;

    /// As `git update-index -z --index-info` takes it.
    pub fn index_entry(self, path: &[u8]) -> Vec<u8> {
        [
            format!("{:o} {}\t", self.mode, self.id).as_bytes(),
            path,
            b"\0",
        ]
        .concat()
    }

    pub fn is_submodule(self) -> bool {
        self.mode == gix::index::entry::Mode::COMMIT.bits()
    }

    /// `None` for a file that is only meant to be added.
    pub(crate) fn staged(entry: &Entry) -> Option<Self> {
        let mode = if entry.stage() == Stage::Unconflicted {
            entry.mode.bits()
        } else {
            Self::UNMERGED
        };
        (!entry.flags.contains(Flags::INTENT_TO_ADD)).then_some(Self { mode, id: entry.id })
    }
}

/// A path that is not the same in the commit, the index and the working tree.
#[derive(Clone, Copy, Debug)]
pub struct Versions {
    pub(crate) committed: Option<Blob>,
    pub(crate) staged: Option<Blob>,
    pub(crate) file: Option<Blob>,
}

impl Versions {
    pub(crate) fn state(&self) -> PathState {
        match (self.staged, self.file) {
            (Some(staged), _) if staged.mode == Blob::UNMERGED => PathState::Conflicted,
            (staged, file) if staged == file => PathState::Staged,
            (None, _) => PathState::Untracked,
            (_, None) => PathState::Deleted,
            _ => PathState::Modified,
        }
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        Fingerprint {
            staged: self.staged,
            file: self.file,
        }
    }
}

/// What a snapshot keeps of a path's content. As text, each of the two is `MODE:ID` or `-`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct Fingerprint {
    staged: Option<Blob>,
    pub(crate) file: Option<Blob>,
}

impl From<Fingerprint> for String {
    fn from(Fingerprint { staged, file }: Fingerprint) -> Self {
        [staged, file]
            .map(|blob| blob.map_or("-".into(), |blob| format!("{:o}:{}", blob.mode, blob.id)))
            .join(" ")
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let side = |text: &str| match text.split_once(':') {
            Some((mode, id)) => Some(Some(Blob {
                mode: u32::from_str_radix(mode, 8).ok()?,
                id: id.parse().ok()?,
            })),
            None => (text == "-").then_some(None),
        };
        let parsed = text.split_once(' ').and_then(|(staged, file)| {
            Some(Self {
                staged: side(staged)?,
                file: side(file)?,
            })
        });
        parsed.ok_or("a file's `content` is damaged")
    }
}

/// What the index has directly in one directory: a name, its entries, and whether those lie below it.
pub(crate) fn children<'a>(
    index: &'a gix::index::State,
    mut entries: &'a [Entry],
    prefix: usize,
) -> impl Iterator<Item = (&'a [u8], &'a [Entry], bool)> {
    std::iter::from_fn(move || {
        let path: &[u8] = entries.first()?.path(index);
        let rest = path.get(prefix..).unwrap_or_default();
        let slash = rest.iter().position(|&byte| byte == b'/');
        let count = match slash {
            Some(slash) => entries
                .partition_point(|entry| entry.path(index).starts_with(&path[..=prefix + slash])),
            None => entries
                .iter()
                .take_while(|entry| entry.path(index) == path)
                .count(),
        };
        Some((
            &rest[..slash.unwrap_or(rest.len())],
            entries.split_off(..count.max(1))?,
            slash.is_some(),
        ))
    })
}
