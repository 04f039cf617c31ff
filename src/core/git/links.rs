//! The files that tie a worktree to its repository, such as its `.git` file.
//!
//! They lie in directories that Landlock grants, so only the broker protects them. As a second
//! defence they are read at the launch, and put back at the end if they have changed.

use std::io;
use std::path::{Path, PathBuf};

use crate::core::base::files::{is_absent, read_if_present, remove_tree, write_atomically};
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::repo::Checkout;
use crate::core::sys::fs::FileId;

const MAX_LINK: u64 = 1 << 20;

pub struct WorktreeLinks {
    /// Each file, with its content at the launch.
    files: Vec<(PathBuf, Vec<u8>)>,
    /// The inode of the worktree's root, by which it is known after a move.
    root_inode: Option<u64>,
}

/// A worktree that `git worktree move` has moved since the launch.
pub struct MovedWorktree {
    pub root: PathBuf,
    /// What to tell the user.
    pub note: String,
}

impl WorktreeLinks {
    pub fn read(checkout: &Checkout) -> Result<Self> {
        let mut links = Self::without_files(checkout);
        for link in checkout.links() {
            if link.is_dir() {
                continue;
            }
            let content = read_if_present(&link, MAX_LINK)
                .context(|| format!("cannot read {}", show(&link)))?;
            if let Some(content) = content {
                links.files.push((link, content));
            }
        }
        Ok(links)
    }

    /// Notices a move of the worktree, but puts nothing back.
    pub fn without_files(checkout: &Checkout) -> Self {
        // Without the inode, a move merely goes unexplained.
        let root_inode = FileId::of(&checkout.root).ok().map(|id| id.inode);
        Self {
            files: Vec::new(),
            root_inode,
        }
    }

    pub fn moved(&self, checkout: &Checkout) -> Option<MovedWorktree> {
        // The path that git has recorded counts only if it leads to the same directory.
        let root = checkout.moved_to()?;
        if FileId::of(&root).ok()?.inode != self.root_inode? {
            return None;
        }

        let note = format!(
            "the worktree was moved from {} to {} during the run, and the jail cannot follow it; \
             move it back, or start wtjail again there",
            show(&checkout.root),
            show(&root)
        );
        Some(MovedWorktree { root, note })
    }

    /// Puts back each file that was changed, and returns a note about each.
    pub fn put_back(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (link, content) in &self.files {
            // A worktree that was moved or removed from outside stays that way.
            if is_intact(link, content) || !self.directories_remain() {
                continue;
            }

            let result = match restore(link, content) {
                Ok(()) => "was put back".to_owned(),
                Err(error) => format!("cannot be put back: {error}"),
            };
            notes.push(format!("{} was changed, and {result}", show(link)));
        }
        notes
    }

    /// Whether every link's directory is still where it was, and not behind a symlink.
    fn directories_remain(&self) -> bool {
        let mut dirs = self.files.iter().filter_map(|(link, _)| link.parent());
        dirs.all(|dir| match dir.canonicalize() {
            Ok(real) => real == dir,
            Err(error) => !is_absent(&error),
        })
    }
}

fn is_intact(link: &Path, content: &[u8]) -> bool {
    if link.is_symlink() {
        return false;
    }
    match read_if_present(link, MAX_LINK) {
        Ok(now) => now.as_deref() == Some(content),
        // Running out of descriptors or memory says nothing about the file.
        Err(error) => matches!(
            error.raw_os_error(),
            Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)
        ),
    }
}

fn restore(link: &Path, content: &[u8]) -> io::Result<()> {
    // Only a directory has to go first, so a failure never leaves the worktree without the file.
    if link.is_dir() {
        remove_tree(link)?;
    }
    write_atomically(link, 0o644, content)
}
