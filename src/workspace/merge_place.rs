//! The directory in which git merges, which decides the attributes that it goes by.
//!
//! `git merge-tree` reads `.gitattributes` from the directory that it runs in, and those must be
//! the target's. A merge driver may be a script there, and that must be the operator's. So where
//! the main checkout has other attributes, git gets a stand-in: links to the main checkout's
//! entries, around the target's attribute files.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use gix::ObjectId;

use super::git::{in_main_checkout, in_work_tree};
use super::scratch::ScratchDir;
use crate::core::base::bytes::of_path;
use crate::core::base::files::{IfPresent, read_if_present};
use crate::core::base::{Context, Result};
use crate::core::repo::{Main, Repo};
use crate::status::{Commits, MAX_ATTRIBUTE_FILE};

const ATTRIBUTES: &str = ".gitattributes";

/// The target's attributes, for each directory that matters. A missing file is empty.
type AttributeFiles = BTreeMap<PathBuf, Vec<u8>>;

pub(super) enum MergePlace {
    MainCheckout,
    StandIn(ScratchDir),
}

impl MergePlace {
    /// A place for merging each of `tips` into the commit `target`.
    pub fn of(repo: &Repo, commits: &Commits, target: ObjectId, tips: &[ObjectId]) -> Result<Self> {
        let files = attribute_files(commits, target, tips)?;
        let main = match &repo.main {
            Main::Checkout(root) => Some(root.as_path()),
            Main::Bare | Main::Unknown => None,
        };
        if !repo.bare && main.is_some_and(|main| has_these(main, &files)) {
            return Ok(Self::MainCheckout);
        }

        let stand_in = ScratchDir::new("merge")?;
        fill(stand_in.path(), main, &files).context(|| "cannot write the target's attributes")?;
        Ok(Self::StandIn(stand_in))
    }

    pub fn git(&self, repo: &Repo) -> Command {
        match self {
            Self::MainCheckout => in_main_checkout(repo),
            Self::StandIn(dir) => in_work_tree(repo, dir.path()),
        }
    }
}

/// Only a file that differs between two commits can have its content merged.
fn attribute_files(
    commits: &Commits,
    target: ObjectId,
    tips: &[ObjectId],
) -> Result<AttributeFiles> {
    let mut dirs = BTreeSet::new();
    for &tip in tips {
        for path in commits.differences(Some(target), Some(tip))?.keys() {
            let above = path.as_path().ancestors().skip(1);
            dirs.extend(above.filter(|dir| is_plain(dir)).map(Path::to_owned));
        }
    }

    let mut files = AttributeFiles::new();
    for dir in dirs {
        let content = commits.file(target, of_path(&dir.join(ATTRIBUTES)))?;
        files.insert(dir, content.unwrap_or_default());
    }
    Ok(files)
}

/// These directories are made on the disk, and a worker can commit a tree with any names.
fn is_plain(dir: &Path) -> bool {
    dir.components().all(|part| match part {
        Component::Normal(name) => name != ".git" && name != ATTRIBUTES,
        _ => false,
    })
}

fn has_these(main: &Path, files: &AttributeFiles) -> bool {
    files.iter().all(|(dir, content)| {
        let found = read_if_present(&main.join(dir).join(ATTRIBUTES), MAX_ATTRIBUTE_FILE);
        found.is_ok_and(|found| found.unwrap_or_default() == *content)
    })
}

fn fill(stand_in: &Path, main: Option<&Path>, files: &AttributeFiles) -> io::Result<()> {
    // All that is written comes before the first link, so nothing is written through one.
    for (dir, content) in files {
        fs::create_dir_all(stand_in.join(dir))?;
        fs::write(stand_in.join(dir).join(ATTRIBUTES), content)?;
    }

    let Some(main) = main else {
        return Ok(());
    };
    for dir in files.keys() {
        for entry in fs::read_dir(main.join(dir))
            .if_present()?
            .into_iter()
            .flatten()
        {
            let entry = entry?;
            let link = stand_in.join(dir).join(entry.file_name());
            if !link.exists() {
                symlink(entry.path(), link)?;
            }
        }
    }
    Ok(())
}
