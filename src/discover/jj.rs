//! What Jujutsu has on record: its workspaces, and what each has checked out.

use std::path::{Path, PathBuf};

use gix::ObjectId;

use crate::core::base::bytes::as_path;
use crate::core::base::files::resolve;
use crate::core::base::text::show;
use crate::core::base::{Error, Ignore, Result};
use crate::core::repo::read_git_file;

/// The roots of all workspaces that jj has on record. Versions before 0.38 keep no such record.
pub fn workspace_roots(repo: &Path) -> Result<Vec<PathBuf>> {
    let index = read_git_file(&repo.join("workspace_store/index"))?;
    let roots =
        fields(&index, 1).filter_map(|workspace| Some(repo.join(as_path(field(workspace, 2)?))));
    Ok(roots
        .map(|root| {
            resolve(&root)
                .ignore("resolving a workspace's root")
                .unwrap_or(root)
        })
        .collect())
}

/// The repository as one workspace last saw it.
pub struct View {
    pub working_copy: ObjectId,
    encoded: Vec<u8>,
}

impl View {
    pub fn of(root: &Path, repo: &Path) -> Result<Self> {
        let unknown =
            || Error::repository(format!("cannot read the Jujutsu state of {}", show(root)));
        let stored = |kind: &str, id: Option<&[u8]>| {
            let name: String = id
                .ok_or_else(unknown)?
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect();
            read_git_file(&repo.join("op_store").join(kind).join(name))
        };
        let checkout = read_git_file(&root.join(".jj/working_copy/checkout"))?;
        let operation = stored("operations", field(&checkout, 2))?;
        let encoded = stored("views", field(&operation, 1))?;
        let working_copy = named(&encoded, 8, field(&checkout, 3).unwrap_or(b"default"));
        Ok(Self {
            working_copy: working_copy
                .and_then(|id| id.try_into().ok())
                .ok_or_else(unknown)?,
            encoded,
        })
    }

    pub fn bookmark(&self, name: &[u8]) -> Option<ObjectId> {
        let first_side = field(field(named(&self.encoded, 5, name)?, 3)?, 2)?;
        field(first_side, 1)?.try_into().ok()
    }
}

/// The second field of the entry whose first field is `name`, as in a protobuf map.
fn named<'a>(message: &'a [u8], number: u64, name: &[u8]) -> Option<&'a [u8]> {
    field(
        fields(message, number).find(|entry| field(entry, 1) == Some(name))?,
        2,
    )
}

fn field(message: &[u8], number: u64) -> Option<&[u8]> {
    fields(message, number).next()
}

/// The length-delimited protobuf fields with this number. It ends at the first thing that it cannot read.
pub fn fields(mut message: &[u8], number: u64) -> impl Iterator<Item = &[u8]> {
    fn varint(message: &mut &[u8]) -> Option<u64> {
        let length = message.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
        Some(
            message
                .split_off(..length)?
                .iter()
                .rev()
                .fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)),
        )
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
