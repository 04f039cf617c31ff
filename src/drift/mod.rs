//! What has changed in a checkout. It is all read in process: nothing is written or locked, and no program is run.

mod changes;
mod content;
mod files;
mod snapshot;
mod staged;

use std::collections::BTreeMap;
use std::path::Path;

use gix::ObjectId;
use gix::index::Entry;
use gix::index::entry::{Flags, Stage};

pub use changes::{Base, changes, tip_of};
pub use snapshot::Snapshot;

use crate::model::bytes::{Bytes, of_path};
use crate::model::text::show;
use crate::model::{Context, PathState, Result};
use crate::repo::{Checkout, open_git_dir};
use crate::state::{StateDir, hiding_files};

/// One version of a file: git's mode for it, and the hash of its content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blob {
    mode: u32,
    id: ObjectId,
}

impl Blob {
    /// The mode of an entry that is in conflict. It equals that of no file.
    const UNMERGED: u32 = 0;

    /// `None` for a file that is only meant to be added.
    fn staged(entry: &Entry) -> Option<Self> {
        let mode = if entry.stage() == Stage::Unconflicted { entry.mode.bits() } else { Self::UNMERGED };
        (!entry.flags.contains(Flags::INTENT_TO_ADD)).then_some(Self { mode, id: entry.id })
    }
}

/// A path that is not the same in the commit, the index and the working tree.
#[derive(Clone, Copy, Debug)]
pub struct Versions {
    committed: Option<Blob>,
    staged: Option<Blob>,
    file: Option<Blob>,
}

impl Versions {
    fn state(&self) -> PathState {
        match (self.staged, self.file) {
            (Some(staged), _) if staged.mode == Blob::UNMERGED => PathState::Conflicted,
            (staged, file) if staged == file => PathState::Staged,
            (None, _) => PathState::Untracked,
            (_, None) => PathState::Deleted,
            _ => PathState::Modified,
        }
    }

    fn fingerprint(&self) -> String {
        [self.staged, self.file]
            .map(|blob| blob.map_or("-".into(), |blob| format!("{:o}:{}", blob.mode, blob.id)))
            .join(" ")
    }
}

/// Every path of `checkout` that differs from `commit`, staged or not. Ignored files and nested worktrees are left out.
pub fn differences(checkout: &Checkout, commit: Option<ObjectId>) -> Result<BTreeMap<Bytes, Versions>> {
    compare(checkout, commit, 0)
}

/// Whether git's ignore rules cover what is at the relative `path`.
pub fn is_ignored(checkout: &Checkout, path: &Path) -> Result<bool> {
    let (repo, _) = open(checkout)?;
    let is_dir = checkout.root.join(path).symlink_metadata().is_ok_and(|found| found.is_dir());
    let index = gix::index::State::new(repo.object_hash());
    content::Reader::new(checkout, &repo, &index, 0)?.is_ignored(of_path(path), is_dir)
}

/// The repository as `checkout` sees it, and the directory of its index if it has one.
fn open(checkout: &Checkout) -> Result<(gix::Repository, Option<&Path>)> {
    let git_dir = checkout.git_dir().filter(|_| !checkout.repo.bare || checkout.admin().is_some());
    let mut repo = open_git_dir(git_dir.unwrap_or(&checkout.repo.common))?;
    repo.set_workdir(Some(checkout.root.clone())).context(|| format!("cannot read {}", show(&checkout.root)))?;
    // gix tests an `includeIf` against the common dir, and so misses the one that names this file.
    let hiding = checkout.admin().map(hiding_files).map(|[_, ignore]| StateDir::of(&checkout.repo.common).path(ignore));
    if let Some(ignore) = hiding.filter(|ignore| ignore.exists()) {
        repo.config_snapshot_mut()
            .set_raw_value("core.excludesFile", of_path(&ignore))
            .context(|| "cannot read git's settings")?;
    }
    Ok((repo, git_dir))
}

fn compare(checkout: &Checkout, commit: Option<ObjectId>, depth: usize) -> Result<BTreeMap<Bytes, Versions>> {
    let failed = || format!("cannot read the git state of {}", show(&checkout.root));
    let (repo, git_dir) = open(checkout)?;
    let tree = commit
        .map(|id| repo.find_commit(id).context(failed)?.tree_id().map(|id| id.detach()).context(failed))
        .transpose()?;
    let index = match (git_dir, tree) {
        (Some(git_dir), _) => read_index(&git_dir.join("index"), repo.object_hash())?,
        (None, Some(tree)) => repo.index_from_tree(&tree).context(failed)?.into(),
        (None, None) => gix::index::State::new(repo.object_hash()),
    };
    let mut found = staged::compare(&repo, &index, tree)?;
    for (path, staged, file) in files::compare(checkout, repo.into_sync(), &index, depth)? {
        found.entry(path).or_insert(Versions { committed: staged, staged, file }).file = file;
    }
    if checkout.repo.jj.is_some() {
        // Jujutsu has no staging: git's index, where there is one, only saves reading every file.
        found.retain(|_, versions| versions.file != versions.committed);
        found.values_mut().for_each(|versions| versions.staged = versions.committed);
    }
    Ok(found)
}

fn read_index(path: &Path, hash: gix::hash::Kind) -> Result<gix::index::State> {
    let failed = || format!("cannot read {}", show(path));
    match crate::model::files::open_regular(path) {
        Err(error) if crate::model::files::is_absent(&error) => return Ok(gix::index::State::new(hash)),
        opened => drop(opened.context(failed)?),
    }
    // Git does not verify the checksum either. gix may panic on a damaged file, which a jail can have written.
    let read = std::panic::catch_unwind(|| {
        gix::index::File::at(path, hash, true, Default::default()).map(Into::into).context(failed)
    });
    read.unwrap_or_else(|_| Err(crate::model::Error::repository(format!("{} is damaged", show(path)))))
}

/// What the index has directly in one directory: a name, its entries, and whether those lie below it.
fn children<'a>(
    index: &'a gix::index::State,
    mut entries: &'a [Entry],
    prefix: usize,
) -> impl Iterator<Item = (&'a [u8], &'a [Entry], bool)> {
    std::iter::from_fn(move || {
        let path: &[u8] = entries.first()?.path(index);
        let rest = path.get(prefix..).unwrap_or_default();
        let slash = rest.iter().position(|&byte| byte == b'/');
        let count = match slash {
            Some(slash) => entries.partition_point(|entry| entry.path(index).starts_with(&path[..=prefix + slash])),
            None => entries.iter().take_while(|entry| entry.path(index) == path).count(),
        };
        Some((&rest[..slash.unwrap_or(rest.len())], entries.split_off(..count.max(1))?, slash.is_some()))
    })
}
