//! The steps that bring the target's checkout from the old commit to the new one.
//!
//! The new files and the new index are prepared in the staging directory before the branch moves,
//! and are only moved into place afterwards. The caller holds the landing lock.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;
use nix::sys::stat::lstat;
use nix::sys::statvfs::statvfs;

use super::files::{self, Placement};
use super::holder::Holder;
use super::not_landed::{LandingCode, NotLanded, some_of};
use super::obstacles::{Differences, Obstacles};
use super::records::{CommitId, staging_dir};
use crate::core::base::bytes::Bytes;
use crate::core::base::files::{IfPresent, entries, remove_tree, unique_name};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::{Checkout, Repo};
use crate::discover;
use crate::observers::checkpoint::{OwnSaver, Store};
use crate::spec::Retention;
use crate::status::{FileStanding, Holdings, copy_index_whole};
use crate::workspace::git::{Filters, GitSession, OverFiles, output_within, set_input};
use crate::workspace::wait::LONG_STEP;

pub(super) struct Updater<'a> {
    pub root: &'a Path,
    branch: &'a Bytes,
    old: CommitId,
    new: CommitId,
    /// The checkout's own index.
    index: PathBuf,
    filters: Filters,
    files: OverFiles<'a>,
    staging: PathBuf,
}

impl<'a> Updater<'a> {
    pub fn new(
        repo: &'a Repo,
        holder: &'a Holder,
        branch: &'a Bytes,
        old: CommitId,
        new: CommitId,
    ) -> Result<Self> {
        let root = holder.root.as_path();
        let git_dir = holder.git_dir.as_path();
        // A filter may be a script in the checkout. A jail may have written any but the main one.
        let filters = if git_dir == repo.common {
            Filters::Run
        } else {
            Filters::Fail
        };

        Ok(Self {
            root,
            branch,
            old,
            new,
            index: git_dir.join("index"),
            filters,
            files: OverFiles::new(repo, root)?,
            staging: staging_dir(repo),
        })
    }

    pub fn clear_staging(&self) -> Result<()> {
        remove_tree(&self.staging).context(|| self.cannot_stage())?;
        fs::create_dir_all(&self.staging).context(|| self.cannot_stage())
    }

    /// Says what is to become of each changed path. It refuses if uncommitted work is in the way.
    pub fn plan(&self, differences: &Differences) -> Result<Vec<Placement>, NotLanded> {
        let mut obstacles = Obstacles::of(self.root, differences)?;
        obstacles.note_staged(self.staged_paths()?, differences);
        if !obstacles.to_compare.is_empty() {
            let mut edited = self.edited_among(&obstacles.to_compare)?;
            self.drop_unedited(&mut edited, differences)?;
            obstacles.in_the_way.extend(edited);
        }
        if !obstacles.missing.is_empty() {
            obstacles.settle_missing(&self.sparse_paths()?);
        }
        if obstacles.in_the_way.is_empty() {
            return Ok(obstacles.placements);
        }

        // What looks like uncommitted work may be a commit that was made meanwhile.
        if self.files.repo.refs.id_of(self.branch)? != Some(self.old.0) {
            return Err(NotLanded::Overtaken);
        }
        let paths: Vec<_> = obstacles.in_the_way.iter().map(Bytes::to_string).collect();
        let why = format!(
            "it would overwrite uncommitted work in {}: {}",
            show(self.root),
            some_of(&paths)
        );
        let remedy = "commit that, stash it or move it away, and land again";
        Err(LandingCode::Blocked.because(why, remedy))
    }

    /// The paths at which the index differs from the old commit.
    fn staged_paths(&self) -> Result<Vec<Bytes>> {
        let old = self.old.to_string();
        let mut diff = vec!["diff-index", "--cached", "--name-only", "--no-renames"];
        diff.extend(["--ignore-submodules=none", "-z", &old, "--"]);
        Ok(split_paths(&self.git(
            &self.copy_of_index()?,
            &diff,
            b"",
        )?))
    }

    /// The paths at which the checkout's files differ from these index entries.
    fn edited_among(&self, entries: &[u8]) -> Result<Vec<Bytes>> {
        // In an index of their own, no flag and no time can make an edited file pass for clean.
        let index = self.new_index();
        let add = [
            "-c",
            "core.ignoreStat=false",
            "update-index",
            "-z",
            "--index-info",
        ];
        self.git(&index, &add, entries)?;
        self.git(&index, &["update-index", "-q", "--really-refresh"], b"")?;

        let edited = self.git(&index, &["diff-files", "--name-only", "-z"], b"")?;
        Ok(split_paths(&edited))
    }

    /// Drops the files that differ only because the attributes have changed since they were added.
    fn drop_unedited(&self, edited: &mut Vec<Bytes>, differences: &Differences) -> Result<()> {
        if edited.is_empty() {
            return Ok(());
        }

        let mut holdings = Holdings::of(&self.checkout()?)?;
        edited.retain(|path| {
            let old = differences.get(path).and_then(|difference| difference.old);
            let (Some(old), Ok(stat)) = (old, lstat(&self.root.join(path.as_path()))) else {
                return true;
            };
            let has_its_mode = (old.mode ^ stat.st_mode) & (libc::S_IFMT | libc::S_IXUSR) == 0;
            let standing = holdings.standing(path, &stat);
            !has_its_mode || matches!(standing, FileStanding::Changed | FileStanding::New)
        });
        Ok(())
    }

    /// Saves for undo the files that git calls unchanged and could not give back, such as a
    /// notebook whose outputs a filter strips.
    pub fn save_replaced(
        &self,
        placements: &[Placement],
        cause: &str,
        retention: Retention,
    ) -> Result<(), NotLanded> {
        let store = Store::of(&self.files.repo.common, retention);
        let mut saver = OwnSaver::new(&self.checkout()?, store, true);
        for placement in placements {
            if placement.replaces_a_file() {
                saver.save(cause, &placement.path);
            }
        }

        match saver.finish().failures.first() {
            Some(failure) => Err(LandingCode::Blocked.because(failure, "merge it by hand")),
            None => Ok(()),
        }
    }

    /// Call it once the files are staged.
    pub fn refuse_without_room(&self, placements: &[Placement]) -> Result<(), NotLanded> {
        let needed = files::room_needed(placements, &self.staging.join("files"));
        let disk = statvfs(self.root).context(|| format!("cannot read {}", show(self.root)))?;
        // Some file systems tell no size at all.
        if disk.blocks() == 0 || needed <= disk.blocks_free() * disk.fragment_size() {
            return Ok(());
        }

        let root = show(self.root);
        let why = format!("the disk of {root} has no room for its {needed} bytes");
        Err(LandingCode::Blocked.because(why, "make room there, and land again"))
    }

    fn checkout(&self) -> Result<Checkout> {
        let found = discover::checkout_at(self.root)?;
        found.ok_or_else(|| Error::repository(format!("{} is gone", show(self.root))))
    }

    /// The paths that a sparse checkout leaves out.
    fn sparse_paths(&self) -> Result<BTreeSet<Bytes>> {
        let listed = self.git(&self.copy_of_index()?, &["ls-files", "-t", "-z"], b"")?;
        let skipped = listed
            .split_str("\0")
            .filter_map(|line| line.strip_prefix(b"S "));
        Ok(skipped.map(Bytes::from).collect())
    }

    /// Has git write the new files, while every script in the checkout is still the operator's.
    pub fn stage_files(&self, differences: &Differences) -> Result<()> {
        let mut entries = Vec::new();
        for (path, difference) in differences {
            if let Some(blob) = difference.new
                && !blob.is_submodule()
            {
                entries.extend(blob.index_entry(path));
            }
        }
        let index = self.new_index();
        self.git(&index, &["update-index", "-z", "--index-info"], &entries)?;

        let mut git = self.files.git(&index, self.filters);
        git.env("GIT_ATTR_SOURCE", self.new.to_string());
        git.args(["checkout-index", "--all", "--prefix"]);
        git.arg(self.staging.join("files/"));
        output_within(&mut git, LONG_STEP, GitSession::Shared)
            .map_err(|error| error.at("cannot write the new files"))?;
        Ok(())
    }

    /// Prepares the checkout's index with the landing applied. All that is staged stays staged.
    pub fn stage_index(&self) -> Result<()> {
        let index = self.copy_of_index()?;
        let old = self.old.to_string();
        let new = self.new.to_string();
        self.git(&index, &["read-tree", "-m", "-i", &old, &new], b"")?;
        fs::rename(index, self.staging.join("index")).context(|| self.cannot_stage())
    }

    /// Moves what was staged into the checkout. Call it once the branch has moved.
    ///
    /// It returns how many files were left as they are, because they were edited meanwhile.
    pub fn apply(&self, placements: &[Placement]) -> Result<usize> {
        // The index goes first, because a commit from the old index would undo the landing.
        self.replace_index(&self.staging.join("index"))?;
        let placed = files::place(placements, &self.staging.join("files"), self.root);

        // This only saves the next git from reading the new files.
        self.refresh_index().ignore("refreshing the index");
        placed
    }

    fn refresh_index(&self) -> Result<()> {
        let index = self.copy_of_index()?;
        // The filters' scripts are the worker's by now, so none may run.
        let mut git = self.files.git(&index, Filters::Skip);
        git.args(["update-index", "-q", "--ignore-submodules"]);
        git.args(["--unmerged", "--refresh"]);
        output_within(&mut git, LONG_STEP, GitSession::Own)?;
        self.replace_index(&index)
    }

    fn replace_index(&self, new: &Path) -> Result<()> {
        fs::rename(new, &self.index).context(|| format!("cannot replace {}", show(&self.index)))
    }

    /// Returns the path of the copy. If the checkout has no index, nothing is at that path.
    fn copy_of_index(&self) -> Result<PathBuf> {
        let copy = self.new_index();
        let Some(found) = self
            .index
            .metadata()
            .if_present()
            .context(|| self.cannot_stage())?
        else {
            return Ok(copy);
        };

        if self.may_have_unreachable_part()? {
            copy_index_whole(&self.index, &copy, self.old.0.kind())?;
        } else {
            fs::copy(&self.index, &copy).context(|| self.cannot_stage())?;
        }
        // Git tells by the index's own time which files may have changed unseen.
        let dated = File::open(&copy).and_then(|file| file.set_modified(found.modified()?));
        dated.context(|| self.cannot_stage())?;
        Ok(copy)
    }

    /// These gits look for the other part of a split index only in the main checkout's git dir.
    fn may_have_unreachable_part(&self) -> Result<bool> {
        let git_dir = self.index.with_file_name("");
        if git_dir == self.files.repo.common {
            return Ok(false);
        }
        let mut names = entries(&git_dir)?
            .into_iter()
            .map(|entry| entry.file_name());
        Ok(names.any(|name| name.as_encoded_bytes().starts_with(b"sharedindex.")))
    }

    /// A name for an index that no git of a killed landing can still be writing.
    fn new_index(&self) -> PathBuf {
        self.staging.join(format!("index-{}", unique_name()))
    }

    fn git(&self, index: &Path, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut git = self.files.git(index, self.filters);
        git.args(arguments);
        set_input(&mut git, input)?;
        output_within(&mut git, LONG_STEP, GitSession::Own)
    }

    fn cannot_stage(&self) -> String {
        format!("cannot write in {}", show(&self.staging))
    }
}

/// The paths in the output of a git that was given `-z`.
fn split_paths(output: &[u8]) -> Vec<Bytes> {
    let paths = output.split_str("\0").filter(|path| !path.is_empty());
    paths.map(Bytes::from).collect()
}
