//! Reading refs and reflogs, whether they are stored in files or in reftables.
//!
//! No ref is cached, so each answer is what git would see at that moment.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::refs::file::Store;
use gix::refs::{FullNameRef, Target};

use super::git_file::{MAX_ONE_LINE_FILE, modified_at, read_git_file, refuse_special};
pub use super::ref_value::{LogEntry, RefTarget, RefValue, parse_log};
use super::reftable::{Stack, TableCache};
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::files::{is_absent, is_missing, open_regular, read_at_most};
use crate::core::base::text::{from_bytes, show};
use crate::core::base::{Context, Error, Ignore, Result};

/// Git's own limit on chains of symbolic refs.
const MAX_SYMREF_DEPTH: usize = 5;
const LISTING_TRIES: usize = 3;

/// How a repository stores its refs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefStorage {
    Files,
    Tables,
}

/// The refs of one repository.
#[derive(Clone, Debug)]
pub struct Refs {
    common: PathBuf,
    pub hash: gix::hash::Kind,
    /// `None` where refs are kept in files.
    pub tables: Option<Arc<TableCache>>,
}

impl Refs {
    pub fn new(common: &Path, config: &gix::config::File) -> Result<Self> {
        let key = "extensions.objectFormat";
        let hash = match config.string(key).as_ref().map(|value| value.as_bytes()) {
            None | Some(b"sha1") => gix::hash::Kind::Sha1,
            Some(b"sha256") => gix::hash::Kind::Sha256,
            Some(other) => return Err(unknown_format(common, key, other)),
        };

        let key = "extensions.refStorage";
        let tables = match config.string(key).as_ref().map(|value| value.as_bytes()) {
            None | Some(b"files") => None,
            Some(b"reftable") => Some(Arc::new(TableCache::new(hash))),
            Some(other) => return Err(unknown_format(common, key, other)),
        };

        Ok(Self {
            common: common.to_owned(),
            hash,
            tables,
        })
    }

    pub fn storage(&self) -> RefStorage {
        match self.tables {
            Some(_) => RefStorage::Tables,
            None => RefStorage::Files,
        }
    }

    /// The shared ref with exactly this full name.
    pub fn get(&self, name: &[u8]) -> Result<Option<RefValue>> {
        if let Some(stack) = self.stack(&self.common)? {
            return stack.get(name);
        }
        match self.loose(&self.common.join(as_path(name)))? {
            Some(value) => Ok(Some(value)),
            None => self.packed(name),
        }
    }

    pub fn head(&self, git_dir: &Path) -> Result<RefValue> {
        let head = match self.stack(git_dir)? {
            Some(stack) => stack.get(b"HEAD")?,
            None => self.loose(&git_dir.join("HEAD"))?,
        };
        head.ok_or_else(|| Error::data(format!("{} has no HEAD", show(git_dir))))
    }

    /// Whether there is no HEAD at all, as opposed to one that cannot be read.
    pub fn lacks_head(&self, git_dir: &Path) -> bool {
        match self.stack(git_dir) {
            Ok(Some(stack)) => stack.get(b"HEAD") == Ok(None),
            Ok(None) => is_missing(&git_dir.join("HEAD")),
            Err(_) => false,
        }
    }

    /// The object at the end of a chain of symbolic refs, or `None` for an unborn branch.
    pub fn follow(&self, mut target: RefTarget) -> Result<Option<ObjectId>> {
        for _ in 0..=MAX_SYMREF_DEPTH {
            let RefTarget::Symbolic(name) = &target else {
                break;
            };
            match self.get(name)? {
                Some(next) => target = next.target,
                None => break,
            }
        }
        Ok(target.id())
    }

    pub fn id_of(&self, name: &[u8]) -> Result<Option<ObjectId>> {
        self.follow(RefTarget::Symbolic(name.into()))
    }

    pub fn head_id(&self, git_dir: &Path) -> Result<Option<ObjectId>> {
        self.follow(self.head(git_dir)?.target)
    }

    /// The shared refs under `prefix`, which ends in a slash.
    pub fn list(&self, prefix: &[u8]) -> Result<Vec<(Bytes, RefTarget)>> {
        if let Some(stack) = self.stack(&self.common)? {
            return stack.list(prefix);
        }
        // Another git may prune a directory of refs during the walk, and that is no damage.
        for _ in 1..LISTING_TRIES {
            if let Some(refs) = self.list_files(prefix).ignore("listing refs") {
                return Ok(refs);
            }
        }
        self.list_files(prefix)
    }

    /// A shared ref's log, oldest entry first.
    pub fn log(&self, name: &[u8]) -> Result<Vec<LogEntry>> {
        self.log_in(&self.common, name)
    }

    /// The log of a ref that is kept in `git_dir`, such as a checkout's HEAD.
    pub fn log_in(&self, git_dir: &Path, name: &[u8]) -> Result<Vec<LogEntry>> {
        if let Some(stack) = self.stack(git_dir)? {
            return stack.log(name);
        }
        let content = read_git_file(&git_dir.join("logs").join(as_path(name)))?;
        Ok(parse_log(&content))
    }

    /// Whether the branch `old` is gone because it was renamed to `new`, going by the log of `new`.
    pub fn was_renamed(&self, old: &[u8], new: &[u8]) -> Result<bool> {
        if self.get(old)?.is_some() {
            return Ok(false);
        }
        let renaming = [b"Branch: renamed ", old, b" to "].concat();
        let log = self.log(new)?;
        Ok(log.iter().any(|entry| entry.message.starts_with(&renaming)))
    }

    /// The reftables of `git_dir`, or `None` where refs are kept in files.
    fn stack(&self, git_dir: &Path) -> Result<Option<Stack>> {
        match &self.tables {
            Some(tables) => tables.current(&git_dir.join("reftable")).map(Some),
            None => Ok(None),
        }
    }

    fn file_store(&self) -> Result<Store> {
        refuse_special(&self.common.join("packed-refs"))?;
        Ok(Store::at(self.common.clone(), self.hash))
    }

    fn loose(&self, path: &Path) -> Result<Option<RefValue>> {
        let failed = || format!("cannot read {}", show(path));
        let file = match open_regular(path) {
            Err(error) if is_absent(&error) || error.kind() == ErrorKind::IsADirectory => {
                return Ok(None);
            }
            opened => opened.context(failed)?,
        };

        let stamp = Some(modified_at(&file.metadata().context(failed)?));
        let content = read_at_most(file, MAX_ONE_LINE_FILE).context(failed)?;
        match RefTarget::parse(&content, self.hash) {
            Some(target) => Ok(Some(RefValue { target, stamp })),
            None => Err(Error::data(format!("{} is damaged", show(path)))),
        }
    }

    fn packed(&self, name: &[u8]) -> Result<Option<RefValue>> {
        let failed = || "cannot read packed-refs";
        // It is opened each time: a cache that goes by modification time can miss a quick rewrite.
        let Some(packed) = self.file_store()?.open_packed_buffer().context(failed)? else {
            return Ok(None);
        };
        let Ok(wanted) = <&FullNameRef>::try_from(name.as_bstr()) else {
            // No ref can have an invalid name.
            return Ok(None);
        };

        // gix also finds a ref by a short name, so the name is checked again.
        match packed.try_find(wanted).context(failed)? {
            Some(found) if found.name == wanted => Ok(Some(RefValue {
                target: RefTarget::Id(found.target()),
                stamp: None,
            })),
            _ => Ok(None),
        }
    }

    fn list_files(&self, prefix: &[u8]) -> Result<Vec<(Bytes, RefTarget)>> {
        let failed = || format!("cannot list {}", from_bytes(prefix));
        let store = self.file_store()?;
        let packed = store.open_packed_buffer().context(failed)?;
        let prefix = prefix.as_bstr().try_into().context(failed)?;
        let listing = store.iter_prefixed_packed(prefix, packed.as_ref());

        let mut refs = Vec::new();
        for found in listing.context(failed)? {
            let found = found.context(failed)?;
            let target = match found.target {
                Target::Object(id) => RefTarget::Id(id),
                Target::Symbolic(name) => RefTarget::Symbolic(name.as_bstr().as_bytes().into()),
            };
            refs.push((found.name.as_bstr().as_bytes().into(), target));
        }
        Ok(refs)
    }
}

fn unknown_format(common: &Path, key: &str, value: &[u8]) -> Error {
    let common = show(common);
    let value = from_bytes(value);
    let message = format!("{common} has {key} = {value}, which wtjail cannot read");
    Error::data(message).remedy("a newer wtjail may know this format")
}
