//! From a common dir back to its main checkout, which git does not record for `--separate-git-dir`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::core::base::bytes::as_path;

/// A symlink in the common dir, to where the main checkout was last seen.
pub const MAIN_CHECKOUT_LINK: &str = "wtjail/main-checkout";

/// How many neighbouring directories are tried before the checkout counts as unknown.
const MAX_TRIED: usize = 2000;

pub fn find(common: &Path, config: &gix::config::File, worktree: &Path) -> Option<PathBuf> {
    if let Some(configured) = config.string("core.worktree") {
        return fs::canonicalize(common.join(as_path(&configured))).ok();
    }
    if common.ends_with(".git") {
        return common.parent().map(Path::to_owned);
    }
    let cwd = std::env::current_dir().unwrap_or_default();
    let remembered = fs::read_link(common.join(MAIN_CHECKOUT_LINK));
    let above = [worktree, common, &cwd]
        .into_iter()
        .flat_map(Path::ancestors)
        .map(Path::to_owned);
    let beside = (1..=2)
        .flat_map(|up| [worktree, common].map(|path| path.ancestors().nth(up)))
        .flatten();
    let beside = beside
        .flat_map(fs::read_dir)
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .take(MAX_TRIED);
    remembered
        .into_iter()
        .chain(above)
        .chain(beside)
        .find_map(|dir| {
            let dot_git = dir.join(".git");
            let named = if dot_git.is_file() {
                gix::discover::path::from_gitdir_file(&dot_git).ok()?
            } else {
                dot_git
            };
            (fs::canonicalize(named).ok()? == common).then(|| fs::canonicalize(dir).ok())?
        })
}
