//! One checkpoint as it is stored: a header, and then a line for each file and for each undo.
//!
//! Lines are only appended, each after its content is stored, so a kill leaves the rest whole.

use std::collections::HashSet;

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::store::Record;
use crate::core::store::lines::{json_line, json_lines};
use crate::core::terms::RunId;
use crate::report::Time;
use crate::status::CheckoutForm;

#[derive(Clone, Deserialize, Serialize)]
pub struct CheckpointHeader {
    pub version: u32,
    pub id: String,
    pub time: Time,
    pub run: Option<RunId>,
    /// The command that took the files.
    pub cause: String,
    pub purpose: Purpose,
    /// The root of the worktree.
    pub root: Bytes,
}

impl Record for CheckpointHeader {
    const VERSION: u32 = 1;
}

/// Why a checkpoint's files were saved.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// A command destroyed them.
    Loss,
    /// An undo replaced them, so only `--to` brings them back.
    Undo,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ManifestLine {
    File(SavedEntry),
    /// These paths have been put back.
    Undone(Vec<Bytes>),
    /// Somebody was told to use this checkpoint, or began to.
    Offered(Time),
}

impl ManifestLine {
    /// The line break comes first, since a kill or a full disk may have cut the line before short.
    pub fn to_bytes(&self) -> Vec<u8> {
        [b"\n", json_line(self).trim_ascii_end()].concat()
    }
}

/// One file, symlink or directory of a checkpoint.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct SavedEntry {
    /// Its path from the worktree's root.
    pub path: Bytes,
    pub mode: u32,
    pub content: Content,
    /// Whether the file was only opened for writing, and so may never have changed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub opened: bool,
}

impl SavedEntry {
    pub fn new(path: &[u8], mode: u32, content: Content) -> Self {
        Self {
            path: path.into(),
            mode,
            content,
            opened: false,
        }
    }

    pub fn is_directory(&self) -> bool {
        self.content == Content::Directory
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// The name of a blob in the store.
    Stored(String),
    /// An object that a commit holds. The size is the file's, which git may have converted.
    Committed {
        id: String,
        size: u64,
        /// wtjail 0.2 did not record it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        form: Option<CheckoutForm>,
    },
    /// The link's target.
    Symlink(Bytes),
    Directory,
}

impl Content {
    pub fn committed(id: ObjectId, form: CheckoutForm, size: u64) -> Self {
        Self::Committed {
            id: id.to_string(),
            size,
            form: Some(form),
        }
    }

    /// An empty file, which needs no blob.
    pub fn empty() -> Self {
        Self::committed(
            ObjectId::empty_blob(gix::hash::Kind::Sha1),
            CheckoutForm::Exact,
            0,
        )
    }
}

pub struct Checkpoint {
    pub header: CheckpointHeader,
    pub entries: Vec<SavedEntry>,
    /// The paths that have been put back.
    pub undone: HashSet<Bytes>,
    /// When it was last offered.
    pub offered: Option<Time>,
    /// How many of its lines cannot be read.
    pub damaged_lines: usize,
}

impl Checkpoint {
    /// Returns `None` if the header is damaged, or is of another version.
    pub fn parse(content: &[u8]) -> Option<Self> {
        let mut lines = json_lines(content);
        let header = CheckpointHeader::parse(lines.next()?.0).ok()?;

        let mut checkpoint = Self {
            header,
            entries: Vec::new(),
            undone: HashSet::new(),
            offered: None,
            damaged_lines: 0,
        };
        for line in lines {
            match line.parse() {
                Ok(ManifestLine::File(entry)) => checkpoint.entries.push(entry),
                Ok(ManifestLine::Undone(paths)) => checkpoint.undone.extend(paths),
                Ok(ManifestLine::Offered(time)) => checkpoint.offered = Some(time),
                Err(_) if line.0.trim_ascii().is_empty() => {}
                // It must not cost the other files.
                Err(_) => checkpoint.damaged_lines += 1,
            }
        }
        Some(checkpoint)
    }

    /// Its files and symlinks.
    pub fn files(&self) -> impl Iterator<Item = &SavedEntry> {
        self.entries.iter().filter(|entry| !entry.is_directory())
    }

    pub fn has_files(&self) -> bool {
        self.files().next().is_some()
    }

    pub fn is_undone(&self) -> bool {
        self.files().all(|entry| self.undone.contains(&entry.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../../tests/fixtures/v1/checkpoint.jsonl");

    fn file_names(checkpoint: &Checkpoint) -> Vec<String> {
        let files = checkpoint.files();
        files.map(|entry| entry.path.to_string()).collect()
    }

    #[test]
    fn a_checkpoint_is_undone_once_each_of_its_files_is() {
        let partly = Checkpoint::parse(SAMPLE.as_bytes()).unwrap();
        assert_eq!(partly.header.cause, "rm -r b d done link");
        assert_eq!(file_names(&partly), ["b", "d/f", "done", "link"]);
        assert!(!partly.is_undone());

        let content = format!("{SAMPLE}\n{}", r#"{"undone":["b","d/f","link"]}"#);
        assert!(Checkpoint::parse(content.as_bytes()).unwrap().is_undone());
    }

    #[test]
    fn a_line_that_was_cut_short_costs_no_other() {
        let cut = &SAMPLE[..SAMPLE.find("d/f").unwrap()];
        let entry = SavedEntry::new(b"caf\xe9", 0o644, Content::Stored("0".into()));
        let later = ManifestLine::File(entry);

        let checkpoint = Checkpoint::parse(&[cut.as_bytes(), &later.to_bytes()].concat());

        let checkpoint = checkpoint.unwrap();
        assert_eq!(file_names(&checkpoint), ["b", "caf\\xe9"]);
        assert_eq!(checkpoint.damaged_lines, 1);
    }

    #[test]
    fn a_damaged_or_newer_header_is_not_read() {
        let newer = SAMPLE.replace(r#""version":1"#, r#""version":2"#);
        for content in [&newer, &SAMPLE[1..], ""] {
            assert!(Checkpoint::parse(content.as_bytes()).is_none());
        }
    }
}
