//! What git would make of one file in the working tree, without running any of its filter programs.

use std::cell::LazyCell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::filter::plumbing::Pipeline;
use gix::filter::plumbing::pipeline::convert::ToGitOutcome;
use gix::index::entry::Mode;
use gix::index::{Entry, State};
use gix::worktree::stack::state::attributes;
use nix::sys::stat::FileStat;

use super::deep;
use super::hashes::Hashes;
use super::ignores::Ignores;
use super::versions::Blob;
use crate::core::base::bytes::as_path;
use crate::core::base::files::is_absent;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::{Checkout, refuse_special};

/// An untracked file above this size gets a checksum, which is several times as fast as git's hash.
const HASHED_UP_TO: i64 = 1 << 20;
/// And above this one it is not read at all: its size and modification time stand for it.
const READ_UP_TO: i64 = 256 << 20;
const MAX_LFS_POINTER: u64 = 1024;

/// Gives the id that stands for the state of the submodule at a path.
pub type SubmoduleId<'a> = &'a (dyn Fn(&Path, &Entry) -> Result<ObjectId> + Sync);

/// How the content of an untracked file is learnt.
#[derive(Clone, Copy)]
pub enum Untracked<'a> {
    Read,
    Remembered(&'a Hashes),
    /// It matters only at these paths, where a commit has a file to compare it with.
    ReadOnly(&'a (dyn Fn(&[u8]) -> bool + Sync)),
}

pub struct Reader<'a> {
    pub untracked: Untracked<'a>,
    checkout: &'a Checkout,
    repo: &'a gix::Repository,
    index: &'a State,
    submodule_id: SubmoduleId<'a>,
    has_symlinks: bool,
    has_executable_bit: bool,
    /// Most runs need neither of these.
    ignores: Option<Ignores<'a>>,
    conversions: Option<(Pipeline, gix::worktree::Stack)>,
}

impl<'a> Reader<'a> {
    pub fn new(
        checkout: &'a Checkout,
        repo: &'a gix::Repository,
        index: &'a State,
        submodule_id: SubmoduleId<'a>,
    ) -> Result<Self> {
        let file_system = repo
            .filesystem_options()
            .context(|| "cannot read git's settings")?;
        let (has_symlinks, has_executable_bit) = (file_system.symlink, file_system.executable_bit);
        Ok(Self {
            untracked: Untracked::Read,
            checkout,
            repo,
            index,
            submodule_id,
            has_symlinks,
            has_executable_bit,
            ignores: None,
            conversions: None,
        })
    }

    pub fn is_ignored(&mut self, path: &[u8], is_dir: bool) -> Result<bool> {
        let ignores = match &mut self.ignores {
            Some(ignores) => ignores,
            empty => empty.insert(Ignores::new(&self.checkout.root, self.repo, self.index)?),
        };
        ignores.covers(path, is_dir)
    }

    /// Git's mode for a file; `None` for a kind that git does not store.
    pub fn mode(&self, stat: &FileStat, entry: Option<&Entry>) -> Option<u32> {
        let known = entry.map(|entry| entry.mode);
        let mode = match stat.st_mode & libc::S_IFMT {
            libc::S_IFDIR => Mode::COMMIT,
            libc::S_IFLNK => Mode::SYMLINK,
            libc::S_IFREG if known == Some(Mode::SYMLINK) && !self.has_symlinks => Mode::SYMLINK,
            libc::S_IFREG if !self.has_executable_bit => known
                .filter(|&mode| mode == Mode::FILE_EXECUTABLE)
                .unwrap_or(Mode::FILE),
            libc::S_IFREG if stat.st_mode & 0o100 != 0 => Mode::FILE_EXECUTABLE,
            libc::S_IFREG => Mode::FILE,
            _ => return None,
        };
        Some(mode.bits())
    }

    /// `None` when it is gone, or is nothing that git stores.
    pub fn blob(
        &mut self,
        path: &[u8],
        stat: &FileStat,
        entry: Option<&Entry>,
    ) -> Result<Option<Blob>> {
        let Some(mode) = self.mode(stat, entry) else {
            return Ok(None);
        };
        let root = &self.checkout.root;
        let absolute = LazyCell::new(|| root.join(as_path(path)));
        let by_times = || format!("{} {}.{}", stat.st_size, stat.st_mtime, stat.st_mtime_nsec);
        let id = match (stat.st_mode & libc::S_IFMT, entry) {
            (libc::S_IFDIR, Some(entry)) => Ok((self.submodule_id)(&absolute, entry)?),
            (libc::S_IFDIR, None) => self.hash(b"repository"),
            (libc::S_IFLNK, _) => deep::read_link(&absolute).and_then(|target| self.hash(&target)),
            (_, Some(_)) => {
                deep::open_file(&absolute).and_then(|file| self.file(path, file, entry))
            }
            (_, None) if stat.st_size > READ_UP_TO => self.hash(by_times().as_bytes()),
            (_, None) => {
                let (untracked, kind) = (self.untracked, self.repo.object_hash());
                let mut read = || {
                    let file = deep::open_file(&absolute)?;
                    if stat.st_size > HASHED_UP_TO {
                        self.checksum(file)
                    } else {
                        self.file(path, file, None)
                    }
                };
                match untracked {
                    Untracked::Remembered(hashes) => hashes.of(stat, kind, read),
                    Untracked::ReadOnly(matters) if !matters(path) => Ok(kind.null()),
                    _ => read(),
                }
            }
        };
        let id = match id {
            Err(error) if is_absent(&error) => return Ok(None),
            // It cannot be read, or it shrank meanwhile.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::UnexpectedEof
                ) =>
            {
                self.hash(by_times().as_bytes())
            }
            id => id,
        };
        Ok(Some(Blob {
            mode,
            id: id.context(|| format!("cannot read {}", show(&*absolute)))?,
        }))
    }

    fn hash(&self, content: &[u8]) -> io::Result<ObjectId> {
        gix::objs::compute_hash(self.repo.object_hash(), gix::objs::Kind::Blob, content)
            .map_err(io::Error::other)
    }

    fn checksum(&self, file: File) -> io::Result<ObjectId> {
        let mut sum = crc32fast::Hasher::new();
        let length = each_block(file, |block| sum.update(block))?;
        self.hash(format!("{length} {}", sum.finalize()).as_bytes())
    }

    fn file(&mut self, path: &[u8], mut file: File, entry: Option<&Entry>) -> io::Result<ObjectId> {
        if let Some(entry) = entry
            && let Some(pointer) = self.lfs_pointer(entry)
        {
            let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha256);
            each_block(&file, |block| hasher.update(block))?;
            if pointer.contains_str(format!(
                "oid sha256:{}",
                hasher.try_finalize().map_err(io::Error::other)?
            )) {
                return Ok(entry.id);
            }
            file.rewind()?;
        }
        let length = file.metadata()?.len();
        let mut hasher = gix::hash::hasher(self.repo.object_hash());
        hasher.update(format!("blob {length}\0").as_bytes());
        each_block((&file).take(length), |block| hasher.update(block))?;
        let raw = hasher.try_finalize().map_err(io::Error::other)?;
        match entry {
            Some(entry) if entry.id != raw => {
                file.rewind()?;
                Ok(self.converted(path, file, entry).unwrap_or(raw))
            }
            _ => Ok(raw),
        }
    }

    fn lfs_pointer(&self, entry: &Entry) -> Option<Vec<u8>> {
        self.repo
            .find_header(entry.id)
            .ok()
            .filter(|header| header.size() <= MAX_LFS_POINTER)?;
        Some(self.repo.find_blob(entry.id).ok()?.take_data())
            .filter(|content| content.starts_with(b"version https://git-lfs"))
    }

    /// The hash after git's own conversions, such as of line endings, if any apply.
    fn converted(&mut self, path: &[u8], file: File, entry: &Entry) -> Option<ObjectId> {
        let (repo, root) = (self.repo, &self.checkout.root);
        // gix opens each of these that is there.
        let users = repo
            .config_snapshot()
            .trusted_path("core.attributesFile")
            .ok()
            .flatten();
        let in_tree = as_path(path)
            .ancestors()
            .skip(1)
            .map(|dir| dir.join(".gitattributes"));
        let mut sources = in_tree.chain(users);
        sources
            .try_for_each(|source| refuse_special(&root.join(source)))
            .ignore("reading attributes")?;
        if self.conversions.is_none() {
            let stack = repo
                .attributes_only(self.index, attributes::Source::WorktreeThenIdMapping)
                .ok()?
                .detach();
            let (mut pipeline, stack) = gix::filter::Pipeline::new(repo, stack).ok()?.into_parts();
            pipeline.options_mut().drivers.clear();
            pipeline.options_mut().crlf_roundtrip_check =
                gix::filter::plumbing::pipeline::CrlfRoundTripCheck::Skip;
            self.conversions = Some((pipeline, stack));
        }
        let (pipeline, stack) = self.conversions.as_mut()?;
        let attributes = stack.at_entry(path.as_bstr(), None, &repo.objects).ok()?;
        let mut staged = |buffer: &mut Vec<u8>| {
            Ok(repo
                .find_blob(entry.id)
                .ok()
                .map(|mut blob| *buffer = blob.take_data()))
        };
        match pipeline
            .convert_to_git(
                file,
                as_path(path),
                &mut |_, found| _ = attributes.matching_attributes(found),
                &mut staged,
            )
            .ok()?
        {
            ToGitOutcome::Buffer(content) => {
                gix::objs::compute_hash(repo.object_hash(), gix::objs::Kind::Blob, content).ok()
            }
            _ => None,
        }
    }
}

fn each_block(source: impl Read, mut take: impl FnMut(&[u8])) -> io::Result<usize> {
    let (mut reader, mut total) = (BufReader::with_capacity(64 << 10, source), 0);
    loop {
        let length = reader.fill_buf().inspect(|block| take(block))?.len();
        if length == 0 {
            return Ok(total);
        }
        reader.consume(length);
        total += length;
    }
}
