//! The files that go with one that a policy names: its lock, its temporaries, and SQLite's side
//! files. They get the same access as that file.

use std::path::{Path, PathBuf};

use crate::core::base::bytes::{Bytes, as_path, of_path};
use crate::core::base::glob;

/// Globs over what follows the file's name.
const SUFFIXES: [&str; 7] = [
    ".lock", ".tmp", ".tmp.*", ".tmp-*", "-journal", "-wal", "-shm",
];

/// Globs over the names of the companions of the file `name`.
pub(super) fn companion_globs(name: &[u8]) -> Vec<Bytes> {
    let stem = glob::escape(name);
    SUFFIXES
        .iter()
        .map(|suffix| Bytes([&stem, suffix.as_bytes()].concat()))
        .collect()
}

/// The file whose grant would bring `path` along as a companion.
pub fn file_of_companion(path: &Path) -> Option<PathBuf> {
    let name = of_path(path.file_name()?.as_ref());
    let stem_length = (1..name.len()).find(|&length| is_suffix(&name[length..]))?;

    let file = path.with_file_name(as_path(&name[..stem_length]));
    if file.is_dir() { None } else { Some(file) }
}

fn is_suffix(text: &[u8]) -> bool {
    SUFFIXES
        .iter()
        .any(|suffix| glob::matches_name(suffix.as_bytes(), text))
}
