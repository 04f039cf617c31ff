//! Jujutsu workspaces: how they link to their repository, and what they have checked out.
//!
//! The answers come from jj's own files. Running `jj` would snapshot the working copy and read settings that a jail
//! may have written.

use std::fs;
use std::path::{Path, PathBuf};

use gix::ObjectId;

use super::git_file::{read_git_file, read_link_file};
use crate::model::bytes::as_path;
use crate::model::files::{IfPresent, resolve};
use crate::model::text::show;
use crate::model::{Context, Error, Ignore, Result};

/// The directories of `.jj/repo` that every jj command writes.
pub const SHARED_STATE: [&str; 4] = ["index", "op_store", "op_heads", "store/extra"];

/// The main `.jj/repo` of the workspace at `root`, if that is one.
pub fn repo_of(root: &Path) -> Result<Option<PathBuf>> {
    let link = root.join(".jj/repo");
    match fs::metadata(&link).if_present().context(|| format!("cannot read {}", show(&link)))? {
        Some(found) if found.is_dir() => Ok(Some(link)),
        Some(_) => follow(&link).map(Some),
        None => Ok(None),
    }
}

pub fn main_root(repo: &Path) -> &Path {
    repo.ancestors().nth(2).unwrap_or(repo)
}

pub fn git_dir(repo: &Path) -> Result<PathBuf> {
    follow(&repo.join("store/git_target"))
}

fn follow(link: &Path) -> Result<PathBuf> {
    read_link_file(link)?.and_then(|target| fs::canonicalize(target).ok()).ok_or_else(|| {
        Error::repository(format!("the Jujutsu workspace is broken: {} leads nowhere", show(link)))
            .remedy("make it again from the main checkout:  jj workspace add PATH")
    })
}

/// The roots of all workspaces that jj has on record. Versions before 0.38 keep no such record.
pub fn workspace_roots(repo: &Path) -> Result<Vec<PathBuf>> {
    let index = read_git_file(&repo.join("workspace_store/index"))?;
    let roots = fields(&index, 1).filter_map(|workspace| Some(repo.join(as_path(field(workspace, 2)?))));
    Ok(roots.map(|root| resolve(&root).ignore("resolving a workspace's root").unwrap_or(root)).collect())
}

/// The repository as one workspace last saw it.
pub struct View {
    pub working_copy: ObjectId,
    encoded: Vec<u8>,
}

impl View {
    pub fn of(root: &Path, repo: &Path) -> Result<Self> {
        let unknown = || Error::repository(format!("cannot read the Jujutsu state of {}", show(root)));
        let stored = |kind: &str, id: Option<&[u8]>| {
            let name: String = id.ok_or_else(unknown)?.iter().map(|byte| format!("{byte:02x}")).collect();
            read_git_file(&repo.join("op_store").join(kind).join(name))
        };
        let checkout = read_git_file(&root.join(".jj/working_copy/checkout"))?;
        let operation = stored("operations", field(&checkout, 2))?;
        let encoded = stored("views", field(&operation, 1))?;
        let working_copy = named(&encoded, 8, field(&checkout, 3).unwrap_or(b"default"));
        Ok(Self { working_copy: working_copy.and_then(|id| id.try_into().ok()).ok_or_else(unknown)?, encoded })
    }

    pub fn bookmark(&self, name: &[u8]) -> Option<ObjectId> {
        let first_side = field(field(named(&self.encoded, 5, name)?, 3)?, 2)?;
        field(first_side, 1)?.try_into().ok()
    }
}

/// The second field of the entry whose first field is `name`, as in a protobuf map.
fn named<'a>(message: &'a [u8], number: u64, name: &[u8]) -> Option<&'a [u8]> {
    field(fields(message, number).find(|entry| field(entry, 1) == Some(name))?, 2)
}

fn field(message: &[u8], number: u64) -> Option<&[u8]> {
    fields(message, number).next()
}

/// The length-delimited protobuf fields with this number. It ends at the first thing that it cannot read.
pub fn fields(mut message: &[u8], number: u64) -> impl Iterator<Item = &[u8]> {
    fn varint(message: &mut &[u8]) -> Option<u64> {
        let length = message.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
        Some(message.split_off(..length)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
    }
    std::iter::from_fn(move || {
        loop {
            let tag = varint(&mut message)?;
            let length = match tag & 7 {
                0 => varint(&mut message).map(|_| 0)?,
                1 => 8,
                2 => usize::try_from(varint(&mut message)?).ok()?,
                5 => 4,
                _ => return None,
            };
            let value = message.split_off(..length)?;
            if tag & 7 == 2 && tag >> 3 == number {
                return Some(value);
            }
        }
    })
}
