//! The index against a commit's tree.

use std::collections::BTreeMap;

use gix::ObjectId;
use gix::index::extension::Tree as CachedTree;
use gix::index::{Entry, State};

use super::versions::{Blob, Versions, children};
use crate::core::base::bytes::Bytes;
use crate::core::base::{Context, Result};

/// One directory on one side of the comparison.
#[derive(Clone, Copy)]
enum Side<'a> {
    Absent,
    Tree(ObjectId),
    Index(&'a [Entry], Option<&'a CachedTree>),
}

#[derive(Default)]
struct Listing<'a> {
    files: BTreeMap<Bytes, Blob>,
    dirs: BTreeMap<Bytes, Side<'a>>,
}

pub fn compare(
    repo: &gix::Repository,
    index: &State,
    tree: Option<ObjectId>,
) -> Result<BTreeMap<Bytes, Versions>> {
    compare_sides(
        repo,
        index,
        Side::of(tree),
        Side::Index(index.entries(), index.tree()),
    )
}

/// The same, with the tree `new` in the place of the index.
pub fn compare_trees(
    repo: &gix::Repository,
    old: Option<ObjectId>,
    new: Option<ObjectId>,
) -> Result<BTreeMap<Bytes, Versions>> {
    compare_sides(
        repo,
        &State::new(repo.object_hash()),
        Side::of(old),
        Side::of(new),
    )
}

fn compare_sides<'a>(
    repo: &gix::Repository,
    index: &'a State,
    committed: Side<'a>,
    staged: Side<'a>,
) -> Result<BTreeMap<Bytes, Versions>> {
    let mut found = BTreeMap::new();
    let mut pending = vec![(Vec::new(), committed, staged)];
    while let Some((prefix, committed, staged)) = pending.pop() {
        if committed.id().is_some() && committed.id() == staged.id() {
            continue;
        }
        let (mut committed, staged) = (
            committed.list(repo, index, prefix.len())?,
            staged.list(repo, index, prefix.len())?,
        );
        let mut record = |name: &[u8], committed, staged| {
            if committed != staged {
                found.insert(
                    Bytes([&prefix, name].concat()),
                    Versions {
                        committed,
                        staged,
                        file: staged,
                    },
                );
            }
        };
        staged
            .files
            .into_iter()
            .for_each(|(name, blob)| record(&name, committed.files.remove(&name), Some(blob)));
        committed
            .files
            .into_iter()
            .for_each(|(name, blob)| record(&name, Some(blob), None));
        let below = |name: &[u8]| [&prefix, name, b"/"].concat();
        pending.extend(staged.dirs.into_iter().map(|(name, dir)| {
            (
                below(&name),
                committed.dirs.remove(&name).unwrap_or(Side::Absent),
                dir,
            )
        }));
        pending.extend(
            committed
                .dirs
                .into_iter()
                .map(|(name, dir)| (below(&name), dir, Side::Absent)),
        );
    }
    Ok(found)
}

impl<'a> Side<'a> {
    fn of(tree: Option<ObjectId>) -> Self {
        tree.map_or(Self::Absent, Self::Tree)
    }

    /// The tree that it equals, where that is known without reading it.
    fn id(self) -> Option<ObjectId> {
        match self {
            Self::Absent => None,
            Self::Tree(id) => Some(id),
            Self::Index(_, cached) => cached
                .filter(|cached| cached.num_entries.is_some())
                .map(|cached| cached.id),
        }
    }

    fn list(self, repo: &gix::Repository, index: &'a State, prefix: usize) -> Result<Listing<'a>> {
        let mut listing = Listing::default();
        match self {
            Self::Absent => {}
            Self::Tree(id) => {
                let failed = || format!("cannot read the tree {id}");
                for entry in repo
                    .find_tree(id)
                    .context(failed)?
                    .decode()
                    .context(failed)?
                    .entries
                {
                    let (name, id) = (Bytes(entry.filename.to_vec()), entry.oid.to_owned());
                    if entry.mode.is_tree() {
                        listing.dirs.insert(name, Self::Tree(id));
                    } else {
                        listing.files.insert(
                            name,
                            Blob {
                                mode: entry.mode.kind() as u32,
                                id,
                            },
                        );
                    }
                }
            }
            Self::Index(entries, cached) => {
                let cached: BTreeMap<&[u8], _> = cached
                    .iter()
                    .flat_map(|tree| &tree.children)
                    .map(|tree| (&tree.name[..], tree))
                    .collect();
                for (name, entries, is_dir) in children(index, entries, prefix) {
                    let first = &entries[0];
                    // A sparse index has one entry for a whole directory that is not checked out.
                    if is_dir
                        && first.mode.is_sparse()
                        && first.path(index).len() == prefix + name.len() + 1
                    {
                        listing.dirs.insert(name.into(), Self::Tree(first.id));
                    } else if is_dir {
                        listing
                            .dirs
                            .insert(name.into(), Self::Index(entries, cached.get(name).copied()));
                    } else {
                        listing
                            .files
                            .extend(Blob::staged(first).map(|blob| (name.into(), blob)));
                    }
                }
            }
        }
        Ok(listing)
    }
}
