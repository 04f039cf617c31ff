//! The files and directories of one user's checkpoints in one repository.
//!
//! They hold whatever a worktree held, secrets included, so only that user can read them.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::statvfs::statvfs;

use super::blobs::Blobs;
use super::manifest::{Checkpoint, CheckpointHeader, ManifestLine};
use crate::core::base::bytes::of_path;
use crate::core::base::files::{IfPresent, digest, entries, open_regular, read_if_present};
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::store::lines::json_line;
use crate::core::store::lock::{LockMode, lock_soon, lock_within};
use crate::core::store::{Creation, open_directory, open_for_appending};
use crate::report::Time;
use crate::spec::Retention;
use crate::state::{PrivateDir, free_bytes};

const MAX_MANIFEST: u64 = 1 << 30;

#[derive(Clone)]
pub struct Store {
    pub(super) dir: PrivateDir,
    pub(super) retention: Retention,
    /// The budget of the run that writes to it.
    keep_free: Option<u64>,
}

#[derive(Default)]
pub struct FoundCheckpoints {
    /// Newest first.
    pub checkpoints: Vec<Checkpoint>,
    /// The files that are damaged, or are from a newer wtjail.
    pub unreadable: Vec<PathBuf>,
}

impl FoundCheckpoints {
    /// A line on each checkpoint that cannot be read whole.
    pub fn damage(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for path in &self.unreadable {
            let path = show(path);
            lines.push(format!(
                "left out: {path} is damaged, or is from a newer wtjail"
            ));
        }
        for checkpoint in &self.checkpoints {
            if checkpoint.damaged_lines > 0 {
                let id = &checkpoint.header.id;
                lines.push(format!("checkpoint {id} is damaged, and may lack files"));
            }
        }
        lines
    }
}

impl Store {
    pub fn of(common: &Path, retention: Retention) -> Self {
        Self {
            dir: PrivateDir::of(common, "checkpoints"),
            retention,
            keep_free: None,
        }
    }

    pub fn leaving_free(self, keep_free: Option<u64>) -> Self {
        Self { keep_free, ..self }
    }

    /// Whether adding `size` would take the disk below the budget.
    pub(super) fn lacks_room_for(&self, size: u64) -> bool {
        let Some(keep_free) = self.keep_free else {
            return false;
        };
        let mut disks = self.dir.path.ancestors().map(statvfs);
        let disk = disks.find_map(std::result::Result::ok);
        disk.is_some_and(|disk| free_bytes(&disk) < keep_free.saturating_add(size))
    }

    pub(super) fn blobs_path(&self) -> PathBuf {
        self.dir.path.join("blobs")
    }

    pub(super) fn worktrees_path(&self) -> PathBuf {
        self.dir.path.join("worktrees")
    }

    /// A worktree is known by its path, so that its checkpoints outlive it and are there when it is
    /// restored.
    fn dir_of(&self, root: &Path) -> PathBuf {
        self.worktrees_path().join(digest(of_path(root)))
    }

    pub(super) fn file_of(&self, header: &CheckpointHeader) -> PathBuf {
        let dir = self.dir_of(header.root.as_path());
        dir.join(&header.id).with_added_extension("jsonl")
    }

    /// Makes the directories that the worktree at `root` needs, and opens the blobs.
    pub fn open(&self, root: &Path) -> io::Result<Blobs> {
        self.dir.make()?;
        for dir in [self.dir_of(root), self.blobs_path()] {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        }
        Blobs::at(&self.blobs_path())
    }

    /// Keeps other undos out of the worktree at `root`, until the result is dropped. There is
    /// nothing to lock if that worktree has no checkpoints.
    pub fn lock_for_undo(&self, root: &Path) -> io::Result<Option<File>> {
        let Some(dir) = open_directory(&self.dir_of(root)).if_present()? else {
            return Ok(None);
        };
        lock_soon(&dir, LockMode::Exclusive)?;
        Ok(Some(dir))
    }

    /// Starts a checkpoint's file with its header and `lines`, and locks it. A failure leaves no
    /// file, so it can be tried again.
    pub(super) fn create(&self, header: &CheckpointHeader, lines: &[u8]) -> io::Result<File> {
        let path = self.file_of(header);
        let mut file = open_for_appending(&path, Creation::Required)?;

        let written = lock_soon(&file, LockMode::Shared)
            .and_then(|()| file.write_all(&json_line(header)))
            .and_then(|()| file.write_all(lines));
        if let Err(error) = written {
            fs::remove_file(path)?;
            return Err(error);
        }
        Ok(file)
    }

    /// Records that the entries which `checkpoint` has now were put back.
    pub fn mark_undone(&self, checkpoint: &Checkpoint) -> io::Result<()> {
        let paths = checkpoint.entries.iter().map(|entry| entry.path.clone());
        self.append(checkpoint, &ManifestLine::Undone(paths.collect()))
    }

    /// Records that an undo of `checkpoint` begins. Pruning then spares it, and a writer that still
    /// has it open starts another.
    pub fn mark_offered(&self, checkpoint: &Checkpoint, time: Time) -> io::Result<()> {
        self.append(checkpoint, &ManifestLine::Offered(time))
    }

    fn append(&self, checkpoint: &Checkpoint, line: &ManifestLine) -> io::Result<()> {
        let mut file = open_for_appending(&self.file_of(&checkpoint.header), Creation::Forbidden)?;
        file.write_all(&line.to_bytes())
    }

    /// The root of the worktree that has the checkpoint with the whole id `id`, if one has it.
    pub fn root_with(&self, id: &str) -> Result<Option<PathBuf>> {
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) || !self.exists()? {
            return Ok(None);
        }

        for worktree in entries(&self.worktrees_path())? {
            let file = worktree.path().join(id).with_added_extension("jsonl");
            let content = read_if_present(&file, MAX_MANIFEST).context(|| self.unreadable())?;
            if let Some(checkpoint) = content.and_then(|content| Checkpoint::parse(&content)) {
                return Ok(Some(checkpoint.header.root.as_path().to_owned()));
            }
        }
        Ok(None)
    }

    fn exists(&self) -> Result<bool> {
        self.dir.exists().context(|| self.unreadable())
    }

    fn unreadable(&self) -> String {
        format!("cannot read the checkpoints in {}", show(&self.dir.path))
    }

    /// The checkpoints of the worktree at `root` that have a file to put back, or had one.
    pub fn list(&self, root: &Path) -> Result<FoundCheckpoints> {
        if !self.exists()? {
            return Ok(FoundCheckpoints::default());
        }

        let mut found = read_directory(&self.dir_of(root)).context(|| self.unreadable())?;
        found.checkpoints.retain(|checkpoint| {
            let has_something = checkpoint.has_files() || checkpoint.damaged_lines > 0;
            checkpoint.header.root.as_path() == root && has_something
        });
        Ok(found)
    }
}

/// Reads all the checkpoints in one worktree's directory.
pub fn read_directory(dir: &Path) -> io::Result<FoundCheckpoints> {
    let mut found = FoundCheckpoints::default();
    let Some(listing) = fs::read_dir(dir).if_present()? else {
        return Ok(found);
    };

    for entry in listing {
        let path = entry?.path();
        let checkpoint = match read_if_present(&path, MAX_MANIFEST) {
            // It has just been pruned.
            Ok(None) => continue,
            // Its writer has yet to write the first line.
            Ok(Some(content)) if content.is_empty() && is_open(&path) => continue,
            Ok(Some(content)) => Checkpoint::parse(&content),
            Err(_) => None,
        };

        match checkpoint {
            Some(checkpoint) if is_file_of(&path, &checkpoint) => {
                found.checkpoints.push(checkpoint)
            }
            _ => found.unreadable.push(path),
        }
    }

    found.checkpoints.sort_by_cached_key(|checkpoint| {
        Reverse((checkpoint.header.time, checkpoint.header.id.clone()))
    });
    Ok(found)
}

/// Whether a writer has the checkpoint's file at `path` open.
pub fn is_open(path: &Path) -> bool {
    let is_free =
        open_regular(path).and_then(|file| lock_within(&file, LockMode::Exclusive, Duration::ZERO));
    is_free.is_ok_and(|is_free| !is_free)
}

/// The id becomes part of a path, so it is believed only if it is the name of its own file.
fn is_file_of(path: &Path, checkpoint: &Checkpoint) -> bool {
    path.file_stem() == Some(OsStr::new(&checkpoint.header.id))
}
