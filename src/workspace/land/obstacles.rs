//! Whether any of the operator's files is in the way of the files that a landing changes.
//!
//! It looks only at the file system. `updater` asks git the questions that this leaves open.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::files::{Becomes, Placement};
use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::files::entries;
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::status::Difference;
use crate::workspace::probe::metadata_at;

/// The paths at which the old and the new commit differ.
pub(super) type Differences = BTreeMap<Bytes, Difference>;

/// What is in a checkout at the paths that are to change.
#[derive(Default)]
pub(super) struct Obstacles {
    pub placements: Vec<Placement>,
    pub in_the_way: BTreeSet<Bytes>,
    /// Index entries of the committed files that are there. Git has yet to say if they were edited.
    pub to_compare: Vec<u8>,
    /// The committed files that are not there.
    pub missing: BTreeSet<Bytes>,
}

/// What a checkout has at the paths above a changed one.
enum Above {
    /// All of them that exist are plain directories.
    Directories,
    /// One of them is a file, a symlink or another repository.
    SomethingElse,
}

impl Obstacles {
    pub fn of(root: &Path, differences: &Differences) -> Result<Self> {
        let mut obstacles = Self::default();
        for (path, difference) in differences {
            let found = match obstacles.look_above(root, path, differences)? {
                Above::Directories => metadata_at(&root.join(path.as_path()))?,
                Above::SomethingElse => None,
            };
            let becomes = Becomes::of(difference.new);
            let old_file = difference.old.filter(|old| !old.is_submodule());

            match (found.as_ref().map(Metadata::is_dir), old_file) {
                // Nothing is there.
                (None, Some(_)) if becomes != Becomes::Nothing => {
                    obstacles.missing.insert(path.clone());
                }
                (None, _) => {}
                // A directory is there, and the old commit has no file.
                (Some(true), None) if becomes == Becomes::File => {
                    obstacles.look_inside(root, path.as_path(), differences)?;
                }
                (Some(true), None) => {}
                // A file is there, as in the old commit.
                (Some(false), Some(old)) => obstacles.to_compare.extend(old.index_entry(path)),
                // An untracked file is there, or a directory has replaced a committed file.
                (Some(false), None) | (Some(true), Some(_)) => {
                    obstacles.in_the_way.insert(path.clone());
                }
            }

            let placement = Placement::new(path.clone(), becomes, found.as_ref());
            obstacles.placements.push(placement);
        }
        Ok(obstacles)
    }

    /// Notes what is in the way above `path`, and fails if its nearest directory is not writable.
    fn look_above(
        &mut self,
        root: &Path,
        path: &Bytes,
        differences: &Differences,
    ) -> Result<Above> {
        let mut above = Above::Directories;
        let mut nearest_dir = root.to_owned();
        let mut relative = PathBuf::new();

        for name in path.as_path().parent().unwrap_or(Path::new("")) {
            relative.push(name);
            let absolute = root.join(&relative);
            let Some(found) = metadata_at(&absolute)? else {
                break;
            };
            if found.is_dir() && !absolute.join(".git").exists() {
                nearest_dir = absolute;
                continue;
            }

            // A file that the landing replaces with a directory is judged under its own path.
            if found.is_dir() || !differences.contains_key(of_path(&relative)) {
                self.in_the_way.insert(relative.as_path().into());
            }
            above = Above::SomethingElse;
            break;
        }

        access(&nearest_dir, AccessFlags::W_OK)
            .context(|| format!("cannot write in {}", show(&nearest_dir)))?;
        Ok(above)
    }

    /// A directory can become a file only if the landing deletes all that is in it.
    fn look_inside(&mut self, root: &Path, dir: &Path, differences: &Differences) -> Result<()> {
        for entry in entries(&root.join(dir))? {
            let path = dir.join(entry.file_name());
            // An entry of unknown type counts as a file, and so is in the way.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.look_inside(root, &path, differences)?;
            } else if !differences.contains_key(of_path(&path)) {
                self.in_the_way.insert(path.as_path().into());
            }
        }
        Ok(())
    }

    /// Notes each staged path that is one of the changed paths, or is above or below one.
    pub fn note_staged(&mut self, staged: Vec<Bytes>, differences: &Differences) {
        for path in staged {
            if has_change_below(differences, &path) || has_change_at_or_above(differences, &path) {
                self.in_the_way.insert(path);
            }
        }
    }

    /// A missing file that a sparse checkout leaves out stays out. The operator deleted any other.
    pub fn settle_missing(&mut self, sparse: &BTreeSet<Bytes>) {
        self.placements.retain(|placement| {
            !(self.missing.contains(&placement.path) && sparse.contains(&placement.path))
        });
        self.in_the_way
            .extend(self.missing.difference(sparse).cloned());
    }
}

fn has_change_below(differences: &Differences, dir: &Bytes) -> bool {
    let prefix = Bytes([dir, &b"/"[..]].concat());
    let first_after = differences.range(prefix.clone()..).next();
    first_after.is_some_and(|(path, _)| path.starts_with(&prefix))
}

fn has_change_at_or_above(differences: &Differences, path: &Bytes) -> bool {
    let mut ancestors = path.as_path().ancestors();
    ancestors.any(|ancestor| differences.contains_key(of_path(ancestor)))
}
