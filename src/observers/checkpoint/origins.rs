//! Where the files of a run came from. It tells a program's scratch files from work, and work that
//! was there before the run from what the run made.
//!
//! Paths are absolute, since a run's jails share it. What it has forgotten is no scratch file, and
//! so is saved.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::command::{Harm, Taker};
use super::names::NAMES;
use crate::core::base::bytes::of_path;
use crate::core::sys::fs::FileId;
use crate::processes::ProcessKey;

const MAX_KNOWN: usize = 20_000;

enum FileOrigin {
    Made {
        process: ProcessKey,
        /// Whether it was made as `mkstemp` and `mkdtemp` do it.
        is_private: bool,
    },
    Moved {
        process: ProcessKey,
        from: PathBuf,
        is_earlier: bool,
    },
    /// It took the place of earlier work, as an editor's new version does.
    Earlier,
}

pub struct Origins {
    /// In nanoseconds since the epoch.
    started: i64,
    known: HashMap<PathBuf, FileOrigin>,
    /// The hash that each file had when it was saved on its way to this path.
    saved_on_the_way: HashMap<PathBuf, String>,
}

impl Default for Origins {
    fn default() -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        Self {
            started: now.map_or(i64::MAX, |now| now.as_nanos() as i64),
            known: HashMap::new(),
            saved_on_the_way: HashMap::new(),
        }
    }
}

impl Origins {
    pub fn note_made(&mut self, path: &Path, process: ProcessKey, is_private: bool) {
        let origin = FileOrigin::Made {
            process,
            is_private,
        };
        self.note(path, origin);
    }

    pub fn note_moved(&mut self, from: &Path, to: &Path, process: ProcessKey, is_earlier: bool) {
        let origin = FileOrigin::Moved {
            process,
            from: from.to_owned(),
            is_earlier,
        };
        self.known.remove(from);
        self.note(to, origin);
    }

    /// Notes that whatever has the name `path` next is a new version of earlier work.
    pub fn note_edited(&mut self, path: &Path) {
        self.note(path, FileOrigin::Earlier);
    }

    fn note(&mut self, path: &Path, origin: FileOrigin) {
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        if !matches!(self.known.get(path), Some(FileOrigin::Earlier)) {
            self.known.insert(path.to_owned(), origin);
        }
    }

    pub fn note_saved_on_the_way(&mut self, to: PathBuf, hash: String) {
        if self.saved_on_the_way.len() >= MAX_KNOWN {
            self.saved_on_the_way.clear();
        }
        self.saved_on_the_way.insert(to, hash);
    }

    pub fn hash_saved_on_the_way(&self, path: &Path) -> Option<String> {
        self.saved_on_the_way.get(path).cloned()
    }

    /// Whether what is at `path` was there before the run, or may have been.
    pub fn is_earlier(&self, path: &Path) -> bool {
        match self.known.get(path).or_else(|| self.before_move(path)) {
            Some(FileOrigin::Made { .. }) => false,
            Some(FileOrigin::Moved { is_earlier, .. }) => *is_earlier,
            Some(FileOrigin::Earlier) => true,
            // A time of birth lags behind the clock, so it can only err towards earlier.
            None => {
                let born = FileId::of(path).ok().and_then(|id| id.born);
                born.is_none_or(|born| born < self.started)
            }
        }
    }

    /// What is known of `path` under the name that it had before its directory was moved.
    fn before_move(&self, path: &Path) -> Option<&FileOrigin> {
        path.ancestors().find_map(|dir| match self.known.get(dir)? {
            FileOrigin::Moved { from, .. } => {
                self.known.get(&from.join(path.strip_prefix(dir).ok()?))
            }
            FileOrigin::Made { .. } | FileOrigin::Earlier => None,
        })
    }

    pub fn was_made_by(&self, path: &Path, by: ProcessKey) -> bool {
        matches!(self.known.get(path), Some(FileOrigin::Made { process, .. }) if *process == by)
    }

    /// Where `path` was, if the process `by` has moved it there.
    pub fn moved_from(&self, path: &Path, by: ProcessKey) -> Option<&Path> {
        match self.known.get(path) {
            Some(FileOrigin::Moved { process, from, .. }) if *process == by => Some(from),
            _ => None,
        }
    }

    /// Whether `path` is a scratch file of the process `by`, which is about to do it `harm`.
    pub fn is_scratch(&self, path: &Path, by: ProcessKey, taker: Taker, harm: Harm) -> bool {
        if !matches!(self.known.get(path), Some(FileOrigin::Made { .. })) {
            return false;
        }
        if self.was_made_by(path, by) && (taker == Taker::Git || NAMES.is_scratch(of_path(path))) {
            return true;
        }

        let is_its_private = |path: &Path| match self.known.get(path) {
            Some(&FileOrigin::Made {
                process,
                is_private,
            }) => process == by && is_private,
            _ => false,
        };
        harm == Harm::Removes && path.ancestors().any(is_its_private)
    }
}
