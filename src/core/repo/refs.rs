//! Reading refs and reflogs. This is the one seam behind which the storage formats differ.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::git_file::{modified_at, read_git_file, refuse_special};
pub use super::ref_value::{LogEntry, RefTarget, RefValue, parse_log};
use super::reftable::{Stack, TableCache};
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::files::{is_absent, open_regular, read_at_most};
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

#[derive(Clone, Debug)]
pub struct Refs {
    common: PathBuf,
    pub hash: gix::hash::Kind,
    /// `None` where refs are kept in files.
    pub tables: Option<Arc<TableCache>>,
}

impl Refs {
    pub fn new(common: &Path, config: &gix::config::File) -> Result<Self> {
        let unknown = |key: &str, value: &[u8]| {
            Error::data(format!(
                "{} has {key} = {}, which wtjail cannot read",
                show(common),
                from_bytes(value)
            ))
            .remedy("a newer wtjail may know this format")
        };
        let hash = match config
            .string("extensions.objectFormat")
            .as_ref()
            .map(|value| value.as_bytes())
        {
            None | Some(b"sha1") => gix::hash::Kind::Sha1,
            Some(b"sha256") => gix::hash::Kind::Sha256,
            Some(other) => return Err(unknown("extensions.objectFormat", other)),
        };
        let tables = match config
            .string("extensions.refStorage")
            .as_ref()
            .map(|value| value.as_bytes())
        {
            None | Some(b"files") => None,
            Some(b"reftable") => Some(Arc::new(TableCache::new(hash))),
            Some(other) => return Err(unknown("extensions.refStorage", other)),
        };
        Ok(Self {
            common: common.to_owned(),
            hash,
            tables,
        })
    }

    pub fn storage(&self) -> RefStorage {
        if self.tables.is_some() {
            RefStorage::Tables
        } else {
            RefStorage::Files
        }
    }

    fn stack(&self, git_dir: &Path) -> Option<Result<Stack>> {
        self.tables
            .as_ref()
            .map(|tables| tables.current(&git_dir.join("reftable")))
    }

    fn files(&self) -> Result<gix::refs::file::Store> {
        refuse_special(&self.common.join("packed-refs"))?;
        Ok(gix::refs::file::Store::at(self.common.clone(), self.hash))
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
        let target = RefTarget::parse(&read_at_most(file, 1 << 20).context(failed)?, self.hash);
        Ok(Some(RefValue {
            target: target.ok_or_else(|| Error::data(format!("{} is damaged", show(path))))?,
            stamp,
        }))
    }

    /// The shared ref with exactly this full name.
    pub fn get(&self, name: &[u8]) -> Result<Option<RefValue>> {
        if let Some(stack) = self.stack(&self.common) {
            return stack?.get(name);
        }
        if let Some(value) = self.loose(&self.common.join(as_path(name)))? {
            return Ok(Some(value));
        }
        // Opened anew each time: a cache that goes by modification time can miss a quick rewrite.
        let failed = || "cannot read packed-refs";
        let Some(packed) = self.files()?.open_packed_buffer().context(failed)? else {
            return Ok(None);
        };
        let Ok(wanted) = <&gix::refs::FullNameRef>::try_from(name.as_bstr()) else {
            return Ok(None);
        };
        let found = packed
            .try_find(wanted)
            .context(failed)?
            .filter(|found| found.name == wanted);
        Ok(found.map(|found| RefValue {
            target: RefTarget::Id(found.target()),
            stamp: None,
        }))
    }

    pub fn head(&self, git_dir: &Path) -> Result<RefValue> {
        let head = match self.stack(git_dir) {
            Some(stack) => stack?.get(b"HEAD")?,
            None => self.loose(&git_dir.join("HEAD"))?,
        };
        head.ok_or_else(|| Error::data(format!("{} has no HEAD", show(git_dir))))
    }

    /// Whether there is no HEAD at all, as opposed to one that cannot be read.
    pub fn lacks_head(&self, git_dir: &Path) -> bool {
        match self.stack(git_dir) {
            Some(stack) => stack.is_ok_and(|stack| stack.get(b"HEAD") == Ok(None)),
            None => git_dir
                .join("HEAD")
                .symlink_metadata()
                .is_err_and(|error| is_absent(&error)),
        }
    }

    /// The object at the end of a chain of symbolic refs; `None` for an unborn branch.
    pub fn follow(&self, mut target: RefTarget) -> Result<Option<ObjectId>> {
        for _ in 0..=MAX_SYMREF_DEPTH {
            let RefTarget::Symbolic(name) = &target else {
                break;
            };
            let Some(next) = self.get(name)? else { break };
            target = next.target;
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
        if let Some(stack) = self.stack(&self.common) {
            return stack?.list(prefix);
        }
        // Another git may prune a directory of refs during the walk, and that is no damage.
        for _ in 1..LISTING_TRIES {
            if let Some(refs) = self.list_files(prefix).ignore("listing refs") {
                return Ok(refs);
            }
        }
        self.list_files(prefix)
    }

    fn list_files(&self, prefix: &[u8]) -> Result<Vec<(Bytes, RefTarget)>> {
        let failed = || format!("cannot list {}", from_bytes(prefix));
        let store = self.files()?;
        let packed = store.open_packed_buffer().context(failed)?;
        let prefix = prefix.as_bstr().try_into().context(failed)?;
        let entry = |found: gix::refs::Reference| {
            let target = match found.target {
                gix::refs::Target::Object(id) => RefTarget::Id(id),
                gix::refs::Target::Symbolic(name) => {
                    RefTarget::Symbolic(name.as_bstr().as_bytes().into())
                }
            };
            (found.name.as_bstr().as_bytes().into(), target)
        };
        store
            .iter_prefixed_packed(prefix, packed.as_ref())
            .context(failed)?
            .map(|found| found.map(entry).context(failed))
            .collect()
    }

    /// Whether the branch `old` is gone because it is now called `new`, going by the log that went with it.
    pub fn was_renamed(&self, old: &[u8], new: &[u8]) -> Result<bool> {
        if self.get(old)?.is_some() {
            return Ok(false);
        }
        let renaming = [b"Branch: renamed ", old, b" to "].concat();
        Ok(self
            .log(new)?
            .iter()
            .any(|entry| entry.message.starts_with(&renaming)))
    }

    /// A shared ref's log, oldest entry first.
    pub fn log(&self, name: &[u8]) -> Result<Vec<LogEntry>> {
        if let Some(stack) = self.stack(&self.common) {
            return stack?.log(name);
        }
        Ok(parse_log(&read_git_file(
            &self.common.join("logs").join(as_path(name)),
        )?))
    }
}
