//! One checkpoint as it is stored. Lines are only appended, each after its content, so a kill leaves the rest whole.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::store::lines::json_line;
use crate::core::terms::RunId;
use crate::report::Time;

pub const VERSION: u32 = 1;

#[derive(Clone, Deserialize, Serialize)]
pub struct Header {
    pub version: u32,
    pub id: String,
    pub time: Time,
    pub run: Option<RunId>,
    /// The command that took the files.
    pub cause: String,
    pub purpose: Purpose,
    pub root: Bytes,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// A command destroyed these.
    Loss,
    /// An undo replaced these, so only `--to` brings them back.
    Undo,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    File(Entry),
    /// These paths have been put back.
    Undone(Vec<Bytes>),
}

impl Line {
    /// It starts with a line break of its own, since a kill or a full disk may have cut the one before it short.
    pub fn to_bytes(&self) -> Vec<u8> {
        [b"\n", json_line(self).trim_ascii_end()].concat()
    }
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Entry {
    /// From the worktree's root.
    pub path: Bytes,
    pub mode: u32,
    pub content: Content,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// A blob of the store's own.
    Stored(String),
    /// An object that a commit holds. The size is that of the file, which git may have converted.
    Committed {
        id: String,
        size: u64,
    },
    Symlink(Bytes),
    Directory,
}

pub struct Checkpoint {
    pub header: Header,
    pub entries: Vec<Entry>,
    pub undone: HashSet<Bytes>,
}

impl Checkpoint {
    /// `None` if it is damaged, or of another version. A line that was cut short is left out.
    pub fn parse(content: &[u8]) -> Option<Self> {
        let mut lines = content.split(|&byte| byte == b'\n');
        let header = serde_json::from_slice(lines.next()?)
            .ok()
            .filter(|header: &Header| header.version == VERSION)?;
        let mut checkpoint = Self {
            header,
            entries: Vec::new(),
            undone: HashSet::new(),
        };
        for line in lines.filter_map(|line| serde_json::from_slice(line).ok()) {
            match line {
                Line::File(entry) => checkpoint.entries.push(entry),
                Line::Undone(paths) => checkpoint.undone.extend(paths),
            }
        }
        Some(checkpoint)
    }

    /// Its files and symlinks.
    pub fn files(&self) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .filter(|entry| entry.content != Content::Directory)
    }

    pub fn is_undone(&self) -> bool {
        self.files().all(|entry| self.undone.contains(&entry.path))
    }
}
