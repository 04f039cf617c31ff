//! What Jujutsu has on record: its workspaces, and what each has checked out.
//!
//! It reads jj's protobuf files directly, and so relies on their field numbers staying as they are.

use std::path::{Path, PathBuf};

use gix::ObjectId;

use crate::core::base::bytes::as_path;
use crate::core::base::files::resolve;
use crate::core::base::text::show;
use crate::core::base::{Error, Ignore, Result};
use crate::core::repo::read_git_file;

// The numbers of fields, each named for its message and then for itself.
const INDEX_WORKSPACES: u64 = 1;
const WORKSPACE_PATH: u64 = 2;
const CHECKOUT_OPERATION: u64 = 2;
const CHECKOUT_WORKSPACE_NAME: u64 = 3;
const OPERATION_VIEW: u64 = 1;
const VIEW_BOOKMARKS: u64 = 5;
const VIEW_WORKING_COPIES: u64 = 8;
const TARGET_CONFLICT: u64 = 3;
const CONFLICT_ADDS: u64 = 2;
const TERM_COMMIT: u64 = 1;
const ENTRY_KEY: u64 = 1;
const ENTRY_VALUE: u64 = 2;

// Protobuf's wire types.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// The roots of all workspaces that jj has on record. Versions before 0.38 keep no such record.
pub fn workspace_roots(repo: &Path) -> Result<Vec<PathBuf>> {
    let index = read_git_file(&repo.join("workspace_store/index"))?;

    let mut roots = Vec::new();
    for workspace in fields(&index, INDEX_WORKSPACES) {
        let Some(path) = field(workspace, WORKSPACE_PATH) else {
            continue;
        };
        // A root that cannot be resolved is listed as it is recorded.
        let root = repo.join(as_path(path));
        let resolved = resolve(&root).ignore("resolving a workspace's root");
        roots.push(resolved.unwrap_or(root));
    }
    Ok(roots)
}

/// The repository as one workspace last saw it.
pub struct View {
    pub working_copy: ObjectId,
    encoded: Vec<u8>,
}

impl View {
    pub fn of(root: &Path, repo: &Path) -> Result<Self> {
        let unreadable =
            || Error::repository(format!("cannot read the Jujutsu state of {}", show(root)));

        let checkout = read_git_file(&root.join(".jj/working_copy/checkout"))?;
        let operation_id = field(&checkout, CHECKOUT_OPERATION).ok_or_else(unreadable)?;
        let operation = read_stored(repo, "operations", operation_id)?;
        let view_id = field(&operation, OPERATION_VIEW).ok_or_else(unreadable)?;
        let encoded = read_stored(repo, "views", view_id)?;

        let name = field(&checkout, CHECKOUT_WORKSPACE_NAME).unwrap_or(b"default");
        let commit = map_value(&encoded, VIEW_WORKING_COPIES, name).ok_or_else(unreadable)?;
        let working_copy = ObjectId::try_from(commit).map_err(|_| unreadable())?;
        Ok(Self {
            working_copy,
            encoded,
        })
    }

    /// The commit that a bookmark points to. For one in conflict, this is its first side.
    pub fn bookmark(&self, name: &[u8]) -> Option<ObjectId> {
        // Every target is stored as a conflict, usually with just one side.
        let target = map_value(&self.encoded, VIEW_BOOKMARKS, name)?;
        let conflict = field(target, TARGET_CONFLICT)?;
        let first_side = field(conflict, CONFLICT_ADDS)?;
        ObjectId::try_from(field(first_side, TERM_COMMIT)?).ok()
    }
}

/// Reads the operation or the view with this id. `kind` is its directory in the operation store.
fn read_stored(repo: &Path, kind: &str, id: &[u8]) -> Result<Vec<u8>> {
    let name: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    read_git_file(&repo.join("op_store").join(kind).join(name))
}

/// The value for `key` in the protobuf map that is field `number` of `message`.
fn map_value<'a>(message: &'a [u8], number: u64, key: &[u8]) -> Option<&'a [u8]> {
    let entry = fields(message, number).find(|entry| field(entry, ENTRY_KEY) == Some(key))?;
    field(entry, ENTRY_VALUE)
}

fn field(mut message: &[u8], number: u64) -> Option<&[u8]> {
    next_field(&mut message, number)
}

/// The length-delimited protobuf fields with this number, up to the first that cannot be read.
pub fn fields(mut message: &[u8], number: u64) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || next_field(&mut message, number))
}

/// Advances `message` past the next length-delimited field with this number, and returns its value.
fn next_field<'a>(message: &mut &'a [u8], number: u64) -> Option<&'a [u8]> {
    loop {
        let tag = varint(message)?;
        let wire_type = tag & 7;
        let length = match wire_type {
            VARINT => {
                varint(message)?;
                continue;
            }
            FIXED_64 => 8,
            LENGTH_DELIMITED => usize::try_from(varint(message)?).ok()?,
            FIXED_32 => 4,
            _ => return None,
        };

        let value = message.split_off(..length)?;
        if wire_type == LENGTH_DELIMITED && tag >> 3 == number {
            return Some(value);
        }
    }
}

/// Takes a number off the start of `message`: seven bits to a byte, the lowest first.
fn varint(message: &mut &[u8]) -> Option<u64> {
    let last = message.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    let bytes = message.split_off(..last + 1)?;

    let mut value = 0;
    for byte in bytes.iter().rev() {
        value = (value << 7) | u64::from(byte & 0x7f);
    }
    Some(value)
}
