//! The mode and the hash that git would give one file of the working tree.
//!
//! No filter program is run. A large untracked file gets a cheaper stand-in for its hash, since it
//! is only ever compared with an earlier state of itself.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::index::entry::Mode;
use gix::index::{Entry, State};
use nix::sys::stat::FileStat;

use super::convert::Converter;
use super::deep;
use super::hashes::Hashes;
use super::versions::Blob;
use crate::core::base::bytes::as_path;
use crate::core::base::files::is_absent;
use crate::core::base::text::show;
use crate::core::base::{Context, Result};

/// An untracked file above this size gets a checksum, which is several times as fast as a hash.
const MAX_HASHED: i64 = 1 << 20;
/// An untracked file above this size is not read. Its size and modification time stand for it.
const MAX_READ: i64 = 256 << 20;
const MAX_LFS_POINTER: u64 = 1024;
const BLOCK_SIZE: usize = 64 << 10;

/// Gives the id that stands for the state of the submodule at a path.
pub type SubmoduleId<'a> = &'a (dyn Fn(&Path, &Entry) -> Result<ObjectId> + Sync);

/// Which untracked files are read.
#[derive(Clone, Copy)]
pub enum Untracked<'a> {
    /// All of them.
    Read,
    /// The ones that the cache does not have.
    Cached(&'a Hashes),
    /// The ones at these paths, where a commit has a file to compare with. Others get a null id.
    ReadWhere(&'a (dyn Fn(&[u8]) -> bool + Sync)),
}

pub struct ContentReader<'a> {
    root: &'a Path,
    repo: &'a gix::Repository,
    untracked: Untracked<'a>,
    submodule_id: SubmoduleId<'a>,
    /// `core.symlinks`.
    has_symlinks: bool,
    /// `core.fileMode`.
    has_executable_bit: bool,
    converter: Converter<'a>,
}

impl<'a> ContentReader<'a> {
    pub fn new(
        root: &'a Path,
        repo: &'a gix::Repository,
        index: &'a State,
        untracked: Untracked<'a>,
        submodule_id: SubmoduleId<'a>,
    ) -> Result<Self> {
        let file_system = repo
            .filesystem_options()
            .context(|| "cannot read git's settings")?;

        Ok(Self {
            root,
            repo,
            untracked,
            submodule_id,
            has_symlinks: file_system.symlink,
            has_executable_bit: file_system.executable_bit,
            converter: Converter::new(root, repo, index),
        })
    }

    /// Git's mode for a file, or `None` for a kind of file that git does not store.
    pub fn mode(&self, stat: &FileStat, entry: Option<&Entry>) -> Option<u32> {
        let mode = match stat.st_mode & libc::S_IFMT {
            libc::S_IFDIR => Mode::COMMIT,
            libc::S_IFLNK => Mode::SYMLINK,
            libc::S_IFREG => self.mode_of_regular_file(stat, entry),
            _ => return None,
        };
        Some(mode.bits())
    }

    /// What the file system cannot tell is taken from the index.
    fn mode_of_regular_file(&self, stat: &FileStat, entry: Option<&Entry>) -> Mode {
        let staged = entry.map(|entry| entry.mode);
        if !self.has_symlinks && staged == Some(Mode::SYMLINK) {
            return Mode::SYMLINK;
        }

        let is_executable = if self.has_executable_bit {
            stat.st_mode & libc::S_IXUSR != 0
        } else {
            staged == Some(Mode::FILE_EXECUTABLE)
        };
        if is_executable {
            Mode::FILE_EXECUTABLE
        } else {
            Mode::FILE
        }
    }

    /// Returns `None` if the file is gone, or is of a kind that git does not store.
    pub fn blob(
        &mut self,
        path: &[u8],
        stat: &FileStat,
        entry: Option<&Entry>,
    ) -> Result<Option<Blob>> {
        let Some(mode) = self.mode(stat, entry) else {
            return Ok(None);
        };

        let read = match (stat.st_mode & libc::S_IFMT, entry) {
            (libc::S_IFDIR, Some(entry)) => Ok((self.submodule_id)(&self.absolute(path), entry)?),
            (libc::S_IFDIR, None) => self.hash(b"repository"),
            (libc::S_IFLNK, _) => self.symlink_id(path),
            (_, Some(entry)) => self.tracked_id(path, entry),
            (_, None) => self.untracked_id(path, stat),
        };
        let id = match read {
            Err(error) if is_absent(&error) => return Ok(None),
            Err(error) if is_closed_or_shrinking(&error) => self.id_from_times(stat),
            other => other,
        };

        let id = id.context(|| format!("cannot read {}", show(self.absolute(path))))?;
        Ok(Some(Blob { mode, id }))
    }

    fn absolute(&self, path: &[u8]) -> PathBuf {
        self.root.join(as_path(path))
    }

    fn symlink_id(&self, path: &[u8]) -> io::Result<ObjectId> {
        self.hash(&deep::read_link(&self.absolute(path))?)
    }

    fn tracked_id(&mut self, path: &[u8], entry: &Entry) -> io::Result<ObjectId> {
        let mut file = deep::open_file(&self.absolute(path))?;

        if let Some(pointer) = lfs_pointer(self.repo, entry.id) {
            if pointer.contains_str(format!("oid sha256:{}", sha256(&file)?)) {
                return Ok(entry.id);
            }
            file.rewind()?;
        }

        let raw = hash_file(self.repo.object_hash(), &file)?;
        if raw == entry.id {
            return Ok(raw);
        }

        file.rewind()?;
        Ok(self.converter.hash(path, file, entry).unwrap_or(raw))
    }

    fn untracked_id(&self, path: &[u8], stat: &FileStat) -> io::Result<ObjectId> {
        if stat.st_size > MAX_READ {
            return self.id_from_times(stat);
        }

        let kind = self.repo.object_hash();
        match self.untracked {
            Untracked::Cached(hashes) => hashes.of(stat, kind, || self.read_untracked(path, stat)),
            Untracked::ReadWhere(is_wanted) if !is_wanted(path) => Ok(kind.null()),
            Untracked::ReadWhere(_) | Untracked::Read => self.read_untracked(path, stat),
        }
    }

    fn read_untracked(&self, path: &[u8], stat: &FileStat) -> io::Result<ObjectId> {
        let file = deep::open_file(&self.absolute(path))?;
        if stat.st_size <= MAX_HASHED {
            return hash_file(self.repo.object_hash(), &file);
        }

        let mut checksum = crc32fast::Hasher::new();
        let length = each_block(file, |block| checksum.update(block))?;
        self.hash(format!("{length} {}", checksum.finalize()).as_bytes())
    }

    /// An id for a file that is not read. It changes when the file's size or time does.
    fn id_from_times(&self, stat: &FileStat) -> io::Result<ObjectId> {
        let text = format!("{} {}.{}", stat.st_size, stat.st_mtime, stat.st_mtime_nsec);
        self.hash(text.as_bytes())
    }

    fn hash(&self, content: &[u8]) -> io::Result<ObjectId> {
        hash_as_blob(self.repo.object_hash(), content)
    }
}

pub fn hash_as_blob(kind: gix::hash::Kind, content: &[u8]) -> io::Result<ObjectId> {
    gix::objs::compute_hash(kind, gix::objs::Kind::Blob, content).map_err(io::Error::other)
}

/// Git's hash of the bytes as they are.
pub fn hash_file(kind: gix::hash::Kind, file: &File) -> io::Result<ObjectId> {
    let length = file.metadata()?.len();
    let mut hasher = gix::hash::hasher(kind);

    hasher.update(format!("blob {length}\0").as_bytes());
    each_block(file.take(length), |block| hasher.update(block))?;
    hasher.try_finalize().map_err(io::Error::other)
}

/// The SHA-256 of all of `source`, in hex.
pub fn sha256(source: impl Read) -> io::Result<String> {
    let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha256);
    each_block(source, |block| hasher.update(block))?;

    let hash = hasher.try_finalize().map_err(io::Error::other)?;
    Ok(hash.to_string())
}

/// The content of the object `id`, if it is a git-lfs pointer. A pointer that cannot be read is not
/// followed, so its file counts as modified.
pub fn lfs_pointer(repo: &gix::Repository, id: ObjectId) -> Option<Vec<u8>> {
    if repo.find_header(id).ok()?.size() > MAX_LFS_POINTER {
        return None;
    }

    let content = repo.find_blob(id).ok()?.take_data();
    let is_pointer = content.starts_with(b"version https://git-lfs");
    is_pointer.then_some(content)
}

fn is_closed_or_shrinking(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::PermissionDenied | io::ErrorKind::UnexpectedEof
    )
}

/// Hands all of `source` to `take`, and returns its length.
fn each_block(source: impl Read, mut take: impl FnMut(&[u8])) -> io::Result<usize> {
    let mut reader = BufReader::with_capacity(BLOCK_SIZE, source);
    let mut total = 0;
    loop {
        let block = reader.fill_buf()?;
        let length = block.len();
        if length == 0 {
            return Ok(total);
        }

        take(block);
        reader.consume(length);
        total += length;
    }
}
