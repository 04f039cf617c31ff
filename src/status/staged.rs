//! The index against a commit's tree, or one tree against another.
//!
//! A directory whose two sides have the same id is skipped. For the index that id comes from its
//! cache of trees, so a clean checkout costs next to nothing.

use std::collections::BTreeMap;

use gix::ObjectId;
use gix::index::extension::Tree as CachedTree;
use gix::index::{Entry, State};

use super::index::children;
use super::versions::{Blob, DirtyPaths, Versions};
use crate::core::base::bytes::Bytes;
use crate::core::base::{Context, Result};

/// One directory on one side of the comparison.
#[derive(Clone, Copy)]
enum DirSide<'a> {
    Absent,
    Tree(ObjectId),
    Index(IndexDir<'a>),
}

#[derive(Clone, Copy)]
struct IndexDir<'a> {
    index: &'a State,
    /// The entries below the directory.
    entries: &'a [Entry],
    cached: Option<&'a CachedTree>,
}

/// What is directly in one directory, by name.
#[derive(Default)]
struct DirContent<'a> {
    files: BTreeMap<Bytes, Blob>,
    dirs: BTreeMap<Bytes, DirSide<'a>>,
}

/// The paths that differ between `tree` and `index`. Each file is taken to be as it is staged.
pub fn compare(
    repo: &gix::Repository,
    index: &State,
    tree: Option<ObjectId>,
) -> Result<DirtyPaths> {
    let staged = DirSide::Index(IndexDir {
        index,
        entries: index.entries(),
        cached: index.tree(),
    });
    compare_sides(repo, DirSide::of(tree), staged)
}

/// The paths that differ between two trees. The result has `old` as committed and `new` as staged.
pub fn compare_trees(
    repo: &gix::Repository,
    old: Option<ObjectId>,
    new: Option<ObjectId>,
) -> Result<DirtyPaths> {
    compare_sides(repo, DirSide::of(old), DirSide::of(new))
}

fn compare_sides<'a>(
    repo: &gix::Repository,
    committed: DirSide<'a>,
    staged: DirSide<'a>,
) -> Result<DirtyPaths> {
    let mut dirty = DirtyPaths::new();
    let mut pending = vec![(Vec::new(), committed, staged)];

    while let Some((prefix, committed, staged)) = pending.pop() {
        if committed.id().is_some() && committed.id() == staged.id() {
            continue;
        }
        let mut committed = committed.list(repo, prefix.len())?;
        let staged = staged.list(repo, prefix.len())?;

        for (name, blob) in staged.files {
            let old = committed.files.remove(&name);
            if old != Some(blob) {
                let path = Bytes([&prefix[..], &name].concat());
                dirty.insert(path, as_staged(old, Some(blob)));
            }
        }
        for (name, blob) in committed.files {
            let path = Bytes([&prefix[..], &name].concat());
            dirty.insert(path, as_staged(Some(blob), None));
        }

        for (name, dir) in staged.dirs {
            let old = committed.dirs.remove(&name).unwrap_or(DirSide::Absent);
            pending.push(([&prefix[..], &name, b"/"].concat(), old, dir));
        }
        for (name, dir) in committed.dirs {
            pending.push(([&prefix[..], &name, b"/"].concat(), dir, DirSide::Absent));
        }
    }
    Ok(dirty)
}

fn as_staged(committed: Option<Blob>, staged: Option<Blob>) -> Versions {
    Versions {
        committed,
        staged,
        file: staged,
    }
}

impl<'a> DirSide<'a> {
    fn of(tree: Option<ObjectId>) -> Self {
        tree.map_or(Self::Absent, Self::Tree)
    }

    /// The tree that it equals, where that is known without reading it.
    fn id(self) -> Option<ObjectId> {
        match self {
            Self::Absent => None,
            Self::Tree(id) => Some(id),
            Self::Index(dir) => {
                let cached = dir.cached?;
                let is_up_to_date = cached.num_entries.is_some();
                is_up_to_date.then_some(cached.id)
            }
        }
    }

    /// `prefix_length` is the length of the directory's path, with its slash.
    fn list(self, repo: &gix::Repository, prefix_length: usize) -> Result<DirContent<'a>> {
        match self {
            Self::Absent => Ok(DirContent::default()),
            Self::Tree(id) => list_tree(repo, id),
            Self::Index(dir) => Ok(dir.list(prefix_length)),
        }
    }
}

fn list_tree<'a>(repo: &gix::Repository, id: ObjectId) -> Result<DirContent<'a>> {
    let failed = || format!("cannot read the tree {id}");
    let tree = repo.find_tree(id).context(failed)?;

    let mut content = DirContent::default();
    for entry in tree.decode().context(failed)?.entries {
        let name = Bytes(entry.filename.to_vec());
        let id = entry.oid.to_owned();
        if entry.mode.is_tree() {
            content.dirs.insert(name, DirSide::Tree(id));
        } else {
            let mode = entry.mode.kind() as u32;
            content.files.insert(name, Blob { mode, id });
        }
    }
    Ok(content)
}

impl<'a> IndexDir<'a> {
    fn list(self, prefix_length: usize) -> DirContent<'a> {
        let subtrees = self.cached.map_or(&[][..], |tree| &tree.children);
        let cached: BTreeMap<&[u8], &CachedTree> =
            subtrees.iter().map(|tree| (&tree.name[..], tree)).collect();

        let mut content = DirContent::default();
        for child in children(self.index, self.entries, prefix_length) {
            let first = &child.entries[0];
            if !child.is_dir {
                if let Some(blob) = Blob::staged(first) {
                    content.files.insert(child.name.into(), blob);
                }
                continue;
            }

            // A sparse index has one entry for a whole directory that is not checked out.
            let dir_length = prefix_length + child.name.len() + 1;
            let side = if first.mode.is_sparse() && first.path(self.index).len() == dir_length {
                DirSide::Tree(first.id)
            } else {
                DirSide::Index(Self {
                    index: self.index,
                    entries: child.entries,
                    cached: cached.get(child.name).copied(),
                })
            };
            content.dirs.insert(child.name.into(), side);
        }
        content
    }
}
