//! The working tree against the index: one directory at a time, with one pass over each.
//!
//! Like git, it takes a file to be unchanged if its times, size and inode are the index's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gix::index::entry::{Flags, Mode};
use gix::index::{Entry, State};
use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag};
use nix::sys::stat::{FileStat, fstatat};

use super::content::{ContentReader, SubmoduleId, Untracked};
use super::deep;
use super::ignores::{Ignores, PathKind};
use super::index::{children, is_as_indexed};
use super::versions::Blob;
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::{Checkout, Repo};
use crate::discover::checkout_at;

/// A workspace's name gets this prefix before it is deleted, so that a kill never leaves half of a
/// workspace under its own name.
pub const DOOMED: &str = ".wtjail-removing-";

/// How closely a working tree is looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Scrutiny {
    /// As by `git status`, which skips what it may not read and what the index tells it to.
    AsGit,
    /// Only ignored files, and the worktrees that git has on record, are skipped.
    Complete,
}

/// A path whose file is not what the index has for it.
pub struct Unstaged {
    pub path: Bytes,
    pub staged: Option<Blob>,
    pub file: Option<Blob>,
}

/// What to compare, and how.
#[derive(Clone, Copy)]
pub struct TreeWalk<'a> {
    pub checkout: &'a Checkout,
    pub index: &'a State,
    pub scrutiny: Scrutiny,
    pub untracked: Untracked<'a>,
    pub submodule_id: SubmoduleId<'a>,
}

/// A directory that has yet to be read.
pub struct PendingDir<'a> {
    /// Its path from the root. It ends in a slash, unless it is the root.
    prefix: Vec<u8>,
    /// The index's entries below it.
    entries: &'a [Entry],
}

impl<'a> PendingDir<'a> {
    pub fn root(index: &'a State) -> Self {
        Self {
            prefix: Vec::new(),
            entries: index.entries(),
        }
    }
}

/// The roots of the repository's worktrees. They are read only at the first untracked directory,
/// since `wtjail list` walks every worktree.
pub type WorktreeRoots = OnceLock<Result<HashSet<PathBuf>>>;

/// The state of one thread.
pub struct Walker<'a: 'thread, 'thread> {
    walk: TreeWalk<'a>,
    repo: &'thread gix::Repository,
    worktrees: &'thread WorktreeRoots,
    reader: ContentReader<'thread>,
    /// They are read at the first untracked path, and many checkouts have none.
    ignores: Option<Ignores<'thread>>,
    /// The directories in the one that is being read.
    subdirs: Vec<PendingDir<'a>>,
    found: Vec<Unstaged>,
}

/// A directory that is being read.
struct OpenDir {
    dir: Dir,
    path: PathBuf,
    /// Whether what may not be read is skipped. Git does so where it tracks nothing.
    skips_closed: bool,
}

/// The names in one directory that the index accounts for.
#[derive(Default)]
struct TrackedNames<'a> {
    /// They are sorted, as the index is.
    files: Vec<&'a [u8]>,
    dirs: HashSet<&'a [u8]>,
}

impl<'a, 'thread> Walker<'a, 'thread> {
    pub fn new(
        walk: TreeWalk<'a>,
        repo: &'thread gix::Repository,
        worktrees: &'thread WorktreeRoots,
    ) -> Result<Self> {
        let root = &walk.checkout.root;
        Ok(Self {
            walk,
            repo,
            worktrees,
            reader: ContentReader::new(root, repo, walk.index, walk.untracked, walk.submodule_id)?,
            ignores: None,
            subdirs: Vec::new(),
            found: Vec::new(),
        })
    }

    /// The directories that `read` has come across, and that must be read too.
    pub fn take_subdirs(&mut self) -> Vec<PendingDir<'a>> {
        std::mem::take(&mut self.subdirs)
    }

    pub fn into_found(self) -> Vec<Unstaged> {
        self.found
    }

    pub fn read(&mut self, pending: &PendingDir<'a>) -> Result<()> {
        let Some(mut dir) = self.open(pending)? else {
            return Ok(());
        };
        let tracked = self.compare_tracked(&dir, pending)?;

        for name in self.other_names(&mut dir, &pending.prefix, &tracked)? {
            let Some(stat) = dir.stat(&name)? else {
                continue;
            };
            // Some file systems do not say in a listing which entries are directories.
            let is_tracked_dir = is_directory(&stat) && tracked.dirs.contains(&name[..]);
            if !is_tracked_dir {
                self.note_untracked([&pending.prefix[..], &name].concat(), &stat)?;
            }
        }
        Ok(())
    }

    /// Returns `None` for a directory that is skipped, or is gone along with its files.
    fn open(&mut self, pending: &PendingDir<'a>) -> Result<Option<OpenDir>> {
        let relative = pending.prefix.strip_suffix(b"/").unwrap_or_default();
        let path = self.walk.checkout.root.join(as_path(relative));
        let skips_closed = pending.entries.is_empty() && self.walk.scrutiny == Scrutiny::AsGit;

        match deep::open(&path, OFlag::O_DIRECTORY).and_then(Dir::from_fd) {
            Ok(dir) => Ok(Some(OpenDir {
                dir,
                path,
                skips_closed,
            })),
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) if !pending.prefix.is_empty() => {
                for entry in pending.entries {
                    self.note_missing(entry);
                }
                Ok(None)
            }
            Err(Errno::EACCES) if skips_closed => Ok(None),
            Err(errno) => Err(errno).context(|| cannot_read(&path)),
        }
    }

    /// Compares the files that the index has in `dir`, and queues the directories that it has.
    fn compare_tracked(
        &mut self,
        dir: &OpenDir,
        pending: &PendingDir<'a>,
    ) -> Result<TrackedNames<'a>> {
        let mut tracked = TrackedNames::default();

        for child in children(self.walk.index, pending.entries, pending.prefix.len()) {
            if matches!(child.name, b".." | b".") {
                let root = show(&self.walk.checkout.root);
                return Err(Error::repository(format!("the index of {root} is damaged")));
            }
            if child.is_dir {
                tracked.dirs.insert(child.name);
                self.subdirs.push(PendingDir {
                    prefix: [&pending.prefix[..], child.name, b"/"].concat(),
                    entries: child.entries,
                });
                continue;
            }
            // A sparse index names a directory that is not checked out with a slash at the end.
            if child.name.is_empty() {
                continue;
            }

            let entry = &child.entries[0];
            match dir.stat(child.name)? {
                Some(stat) if !is_directory(&stat) || entry.mode.is_submodule() => {
                    tracked.files.push(child.name);
                    self.compare_file(entry, &stat)?;
                }
                _ => self.note_missing(entry),
            }
        }
        Ok(tracked)
    }

    /// The names in `dir` that are neither tracked nor git's own.
    fn other_names(
        &self,
        dir: &mut OpenDir,
        prefix: &[u8],
        tracked: &TrackedNames<'_>,
    ) -> Result<Vec<Vec<u8>>> {
        let mut others = Vec::new();
        for entry in dir.dir.iter() {
            let entry = entry.context(|| cannot_read(&dir.path))?;
            let name = entry.file_name().to_bytes();

            let is_known = self.is_metadata(prefix, name)
                || (entry.file_type() == Some(Type::Directory) && tracked.dirs.contains(name))
                || tracked.files.binary_search(&name).is_ok();
            if !is_known {
                others.push(name.to_vec());
            }
        }
        Ok(others)
    }

    fn is_metadata(&self, prefix: &[u8], name: &[u8]) -> bool {
        let is_at_root = prefix.is_empty();
        match (name, self.walk.scrutiny) {
            (b"." | b"..", _) | (b".git", Scrutiny::AsGit) => true,
            (b".git", Scrutiny::Complete) | (b".jj", Scrutiny::AsGit) => is_at_root,
            // A `.jj` that holds a repository of its own would be lost with the worktree.
            (b".jj", Scrutiny::Complete) => {
                is_at_root && !self.walk.checkout.root.join(".jj/repo").is_dir()
            }
            _ => false,
        }
    }

    fn note_missing(&mut self, entry: &Entry) {
        let may_be_missing = Flags::SKIP_WORKTREE | Flags::ASSUME_VALID | Flags::INTENT_TO_ADD;
        if entry.flags.intersects(may_be_missing) {
            return;
        }
        self.found.push(Unstaged {
            path: Bytes(entry.path(self.walk.index).to_vec()),
            staged: Blob::staged(entry),
            file: None,
        });
    }

    fn compare_file(&mut self, entry: &Entry, stat: &FileStat) -> Result<()> {
        if entry.flags.contains(Flags::ASSUME_VALID) && self.walk.scrutiny == Scrutiny::AsGit {
            return Ok(());
        }

        // A submodule's directory keeps its times when something deeper in it changes.
        let staged = Blob::staged(entry);
        if let Some(staged) = staged
            && entry.mode != Mode::COMMIT
            && is_as_indexed(self.walk.index, entry, stat)
            && self.reader.mode(stat, Some(entry)) == Some(staged.mode)
        {
            return Ok(());
        }

        // A file that is only meant to be added is read as an untracked one.
        let staged_entry = staged.is_some().then_some(entry);
        let path = entry.path(self.walk.index);
        let file = self.reader.blob(path, stat, staged_entry)?;
        if file != staged {
            let path = Bytes(path.to_vec());
            self.found.push(Unstaged { path, staged, file });
        }
        Ok(())
    }

    /// Records an untracked file or repository, or queues an untracked directory.
    fn note_untracked(&mut self, mut path: Vec<u8>, stat: &FileStat) -> Result<()> {
        if self.is_ignored(&path, stat)? {
            return Ok(());
        }

        if is_directory(stat) {
            let absolute = self.walk.checkout.root.join(as_path(&path));
            if self.is_worktree_or_git_dir(&absolute)? {
                return Ok(());
            }

            // Like git, it takes another repository as one untracked thing and does not look in.
            path.push(b'/');
            if !self.is_other_repository(&absolute) {
                self.subdirs.push(PendingDir {
                    prefix: path,
                    entries: &[],
                });
                return Ok(());
            }
        }

        if let Some(file) = self.reader.blob(&path, stat, None)? {
            self.found.push(Unstaged {
                path: Bytes(path),
                staged: None,
                file: Some(file),
            });
        }
        Ok(())
    }

    fn is_ignored(&mut self, path: &[u8], stat: &FileStat) -> Result<bool> {
        let TreeWalk {
            checkout, index, ..
        } = self.walk;
        let ignores = match &mut self.ignores {
            Some(ignores) => ignores,
            unread => unread.insert(Ignores::as_git(&checkout.root, self.repo, index)?),
        };

        let kind = if is_directory(stat) {
            PathKind::Directory
        } else {
            PathKind::File
        };
        ignores.covers(path, kind)
    }

    /// Whether the untracked directory `dir` is a worktree of this repository, or its git dir.
    fn is_worktree_or_git_dir(&self, dir: &Path) -> Result<bool> {
        let repo = &self.walk.checkout.repo;
        let on_record = self.worktrees.get_or_init(|| worktree_roots(repo));
        if on_record.as_ref().map_err(Error::clone)?.contains(dir) {
            return Ok(true);
        }
        if self.walk.scrutiny == Scrutiny::Complete {
            return Ok(false);
        }

        let name = dir.file_name().unwrap_or_default();
        let is_doomed = name.as_encoded_bytes().starts_with(DOOMED.as_bytes());
        Ok(is_doomed || repo.has_worktree_at(dir) || dir == repo.common)
    }

    /// A repository that cannot be opened is taken for a directory, so its files are all listed.
    fn is_other_repository(&self, dir: &Path) -> bool {
        let name = dir.file_name().unwrap_or_default();
        let is_store =
            self.walk.scrutiny == Scrutiny::Complete && (name == ".git" || name == ".jj");
        is_store || matches!(checkout_at(dir), Ok(Some(_)))
    }
}

impl OpenDir {
    /// Returns `None` if `name` is gone or is skipped.
    fn stat(&self, name: &[u8]) -> Result<Option<FileStat>> {
        match fstatat(&self.dir, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(stat)),
            Err(Errno::ENOENT) => Ok(None),
            Err(Errno::EACCES) if self.skips_closed => Ok(None),
            Err(errno) => Err(errno).context(|| cannot_read(&self.path)),
        }
    }
}

fn worktree_roots(repo: &Repo) -> Result<HashSet<PathBuf>> {
    let worktrees = repo.worktrees()?.into_iter();
    Ok(worktrees.map(|worktree| worktree.root).collect())
}

fn is_directory(stat: &FileStat) -> bool {
    stat.st_mode & libc::S_IFMT == libc::S_IFDIR
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", show(path))
}
