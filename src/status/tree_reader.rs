//! Looking single paths up in a commit's tree, at a cost that does not grow with the tree.

use std::cell::RefCell;
use std::ops::Range;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::core::base::Ignore;

/// It remembers the directories that lead to the last path. Programs take one directory's files
/// together, so each directory is read about once.
#[derive(Default)]
pub struct TreeReader {
    /// Without one it has no files.
    pub root: Option<ObjectId>,
    /// One for each depth.
    listings: RefCell<Vec<Listing>>,
}

struct Listing {
    tree: ObjectId,
    /// The names of all entries, one after another.
    names: Vec<u8>,
    /// They are sorted by name.
    entries: Vec<ListedEntry>,
}

struct ListedEntry {
    name: Range<usize>,
    id: ObjectId,
    is_tree: bool,
}

impl TreeReader {
    /// The object of the file or the symlink at `path`. A tree that cannot be read has none.
    pub fn file(&self, repo: &gix::Repository, path: &[u8]) -> Option<ObjectId> {
        let mut listings = self.listings.borrow_mut();
        let mut id = self.root?;
        let mut is_tree = true;

        for (depth, name) in path.split_str("/").enumerate() {
            if !is_tree {
                return None;
            }
            if listings.get(depth).is_none_or(|known| known.tree != id) {
                listings.truncate(depth);
                listings.push(Listing::read(repo, id)?);
            }
            let entry = listings.get(depth)?.find(name)?;
            (id, is_tree) = (entry.id, entry.is_tree);
        }
        (!is_tree).then_some(id)
    }

    /// The content of the file at `path`.
    pub fn read(&self, repo: &gix::Repository, path: &[u8]) -> Option<Vec<u8>> {
        let blob = repo.find_blob(self.file(repo, path)?);
        Some(blob.ignore("reading a committed file")?.take_data())
    }
}

impl Listing {
    fn read(repo: &gix::Repository, tree: ObjectId) -> Option<Self> {
        let mut names = Vec::new();
        let mut entries = Vec::new();
        for entry in repo.find_tree(tree).ignore("reading a tree")?.iter() {
            let entry = entry.ignore("reading a tree")?;
            let start = names.len();
            names.extend_from_slice(entry.filename());
            entries.push(ListedEntry {
                name: start..names.len(),
                id: entry.object_id(),
                is_tree: entry.mode().is_tree(),
            });
        }

        // Git sorts a directory as if its name ended in a slash.
        entries.sort_unstable_by_key(|entry| &names[entry.name.clone()]);
        Some(Self {
            tree,
            names,
            entries,
        })
    }

    fn find(&self, name: &[u8]) -> Option<&ListedEntry> {
        let name_of = |entry: &ListedEntry| &self.names[entry.name.clone()];
        let position = self.entries.binary_search_by_key(&name, name_of).ok()?;
        self.entries.get(position)
    }
}
