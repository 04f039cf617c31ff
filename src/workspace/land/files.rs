//! The files that a landing changes in a checkout: whether one of the operator's is in the way, and replacing them.
//!
//! Git's own checkout would overwrite an ignored file, leave half a file after a kill, and run a filter's script just
//! after the worker's version had replaced it. So git writes the new files elsewhere first, and they are moved in.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::files::{IfPresent, entries, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::status::{Blob, Difference};
use crate::wording::warn;

pub(super) type Differences = BTreeMap<Bytes, Difference>;

/// One path's change, as it is recorded.
#[derive(Deserialize, Serialize)]
pub(super) struct Placement {
    path: Bytes,
    becomes: Becomes,
    /// The file that was found there, and shown to be the committed one. Nothing else is replaced.
    found: Option<Stamp>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Becomes {
    Nothing,
    File,
    Submodule,
}

#[derive(Deserialize, PartialEq, Serialize)]
struct Stamp(u64, u64, i64, i64);

impl Stamp {
    /// `None` for a directory, which is never removed with anything in it.
    fn of(found: &Metadata) -> Option<Self> {
        (!found.is_dir())
            .then(|| Self(found.ino(), found.size(), found.ctime(), found.ctime_nsec()))
    }
}

/// What is in a checkout at the paths that are to change.
#[derive(Default)]
pub(super) struct Survey {
    pub placements: Vec<Placement>,
    pub in_the_way: BTreeSet<Bytes>,
    /// Committed files that are there, as index entries. Git has yet to say whether they were edited.
    pub to_compare: Vec<u8>,
    /// Committed files that are not there.
    pub missing: BTreeSet<Bytes>,
}

impl Survey {
    pub fn of(root: &Path, differences: &Differences) -> Result<Self> {
        let mut survey = Self::default();
        for (path, &Difference { old, new }) in differences {
            let found = match survey.look_above(root, path, differences)? {
                Above::Directories => look(&root.join(path.as_path()))?,
                Above::SomethingElse => None,
            };
            let old_file = old.filter(|old| !old.is_submodule());
            let becomes = new.map_or(Becomes::Nothing, |new| {
                if new.is_submodule() {
                    Becomes::Submodule
                } else {
                    Becomes::File
                }
            });
            match (&found, old_file) {
                (None, Some(_)) if becomes != Becomes::Nothing => {
                    drop(survey.missing.insert(path.clone()))
                }
                (None, _) => {}
                (Some(found), None) if found.is_dir() && becomes != Becomes::File => {}
                (Some(found), None) if found.is_dir() => {
                    survey.look_inside(root, path.as_path(), differences)?
                }
                (Some(found), Some(old)) if !found.is_dir() => {
                    survey.to_compare.extend(old.index_entry(path))
                }
                _ => drop(survey.in_the_way.insert(path.clone())),
            }
            survey.placements.push(Placement {
                path: path.clone(),
                becomes,
                found: found.as_ref().and_then(Stamp::of),
            });
        }
        Ok(survey)
    }

    /// Notes what is in the way among the directories above `path`.
    fn look_above(
        &mut self,
        root: &Path,
        path: &Bytes,
        differences: &Differences,
    ) -> Result<Above> {
        let (mut relative, mut deepest, mut above) =
            (PathBuf::new(), root.to_owned(), Above::Directories);
        for name in path.as_path().parent().into_iter().flatten() {
            relative.push(name);
            let (dir, changes) = (root.join(&relative), differences.get(of_path(&relative)));
            match look(&dir)? {
                None => break,
                Some(found) if found.is_dir() && !dir.join(".git").exists() => deepest = dir,
                Some(found) => {
                    // A file that the landing replaces with a directory has its own turn.
                    if found.is_dir() || changes.is_none() {
                        self.in_the_way.insert(relative.as_path().into());
                    }
                    above = Above::SomethingElse;
                    break;
                }
            }
        }
        access(&deepest, AccessFlags::W_OK)
            .context(|| format!("cannot write in {}", show(&deepest)))?;
        Ok(above)
    }

    /// A directory can become a file only if the landing deletes all that is in it.
    fn look_inside(&mut self, root: &Path, dir: &Path, differences: &Differences) -> Result<()> {
        for entry in entries(&root.join(dir))? {
            let path = dir.join(entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.look_inside(root, &path, differences)?;
            } else if !differences.contains_key(of_path(&path)) {
                self.in_the_way.insert(path.as_path().into());
            }
        }
        Ok(())
    }

    /// Notes the staged paths that are one of those that change, or are above or below one.
    pub fn note_staged(&mut self, staged: &[u8], differences: &Differences) {
        for path in staged
            .split_str("\0")
            .filter(|path| !path.is_empty())
            .map(Bytes::from)
        {
            let as_dir = Bytes([&path, &b"/"[..]].concat());
            let holds_one = differences
                .range(as_dir.clone()..)
                .next()
                .is_some_and(|(below, _)| below.starts_with(&as_dir));
            if holds_one
                || path
                    .as_path()
                    .ancestors()
                    .any(|part| differences.contains_key(of_path(part)))
            {
                self.in_the_way.insert(path);
            }
        }
    }

    /// A missing file was deleted by the operator, unless a sparse checkout leaves it out. Then it stays out.
    pub fn settle_missing(&mut self, left_out: &BTreeSet<Bytes>) {
        self.placements.retain(|placement| {
            !(self.missing.contains(&placement.path) && left_out.contains(&placement.path))
        });
        self.in_the_way
            .extend(self.missing.difference(left_out).cloned());
    }
}

enum Above {
    /// As far as there is anything.
    Directories,
    SomethingElse,
}

fn look(path: &Path) -> Result<Option<Metadata>> {
    path.symlink_metadata()
        .if_present()
        .context(|| format!("cannot read {}", show(path)))
}

/// The index entries of the files that git is to write.
pub(super) fn new_files(differences: &Differences) -> Vec<u8> {
    let is_file = |blob: &Blob| !blob.is_submodule();
    differences
        .iter()
        .filter_map(|(path, sides)| Some(sides.new.filter(is_file)?.index_entry(path)))
        .flatten()
        .collect()
}

/// Moves the files from `staged` into the checkout. It can be run again, since a file that is done has left `staged`.
pub(super) fn place(placements: &[Placement], staged: &Path, root: &Path) {
    let (removals, others): (Vec<_>, Vec<_>) = placements
        .iter()
        .partition(|placement| placement.becomes == Becomes::Nothing);
    for placement in removals.iter().chain(&others) {
        if let Err(error) = placement.apply(staged, root) {
            let path = show(root.join(placement.path.as_path()));
            warn(format!(
                "{path} was left as it is, so git shows it as changed: {error}"
            ));
        }
    }
    for removal in removals {
        let emptied = removal
            .path
            .as_path()
            .ancestors()
            .filter(|dir| !dir.as_os_str().is_empty())
            .map(|dir| root.join(dir));
        emptied
            .filter(|dir| dir.is_dir() && is_direct(dir))
            .take_while(|dir| fs::remove_dir(dir).is_ok())
            .for_each(drop);
    }
}

fn is_direct(path: &Path) -> bool {
    resolve(path).is_ok_and(|resolved| resolved == path)
}

impl Placement {
    fn apply(&self, staged: &Path, root: &Path) -> io::Result<()> {
        let (from, to) = (
            staged.join(self.path.as_path()),
            root.join(self.path.as_path()),
        );
        let dir = to.parent().unwrap_or(root);
        let is_done = match self.becomes {
            Becomes::File => from.symlink_metadata().if_present()?.is_none(),
            Becomes::Nothing => !is_direct(dir),
            Becomes::Submodule => false,
        };
        if is_done {
            return Ok(());
        }
        let found = to.symlink_metadata().if_present()?;
        let file = found.as_ref().and_then(Stamp::of);
        if !is_direct(dir) || (file.is_some() && file != self.found) {
            return Err(io::Error::other("it was changed during the landing"));
        }
        match self.becomes {
            Becomes::File => {
                if found.is_some_and(|found| found.is_dir()) {
                    remove_empty_tree(&to)?;
                }
                fs::create_dir_all(dir).and_then(|()| move_whole(&from, &to))
            }
            Becomes::Nothing => file.map_or(Ok(()), |_| fs::remove_file(&to)),
            Becomes::Submodule => file
                .map_or(Ok(()), |_| fs::remove_file(&to))
                .and_then(|()| fs::create_dir_all(&to)),
        }
    }
}

fn remove_empty_tree(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_tree(&entry.path())?;
        }
    }
    fs::remove_dir(dir)
}

fn move_whole(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            // The name is always the same, so that the next try replaces what a kill left.
            let draft = to.with_file_name(".wtjail-landing.lock");
            fs::remove_file(&draft).if_present()?;
            from.read_link().map_or_else(
                |_| fs::copy(from, &draft).map(drop),
                |target| symlink(target, &draft),
            )?;
            fs::rename(draft, to).and_then(|()| fs::remove_file(from))
        }
        moved => moved,
    }
}
