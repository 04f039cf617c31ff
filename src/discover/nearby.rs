//! Looking for repositories near the top of a directory, without walking a whole tree.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

/// How many directories are looked at, nearest first.
const MAX_DIRECTORIES: usize = 100;
const MAX_DEPTH: usize = 2;

/// `top`, and then the directories below it. What cannot be listed is passed over.
pub fn directories_near(top: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut pending = VecDeque::from([(top.to_owned(), 0)]);
    while found.len() < MAX_DIRECTORIES
        && let Some((dir, depth)) = pending.pop_front()
    {
        if depth < MAX_DEPTH
            && pending.len() < MAX_DIRECTORIES
            && let Ok(entries) = fs::read_dir(&dir)
        {
            for entry in entries.flatten().take(10 * MAX_DIRECTORIES) {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push_back((entry.path(), depth + 1));
                }
            }
        }
        found.push(dir);
    }
    found
}
