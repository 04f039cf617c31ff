//! Whether an agent is isolated. It is if it starts in a linked worktree.

use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;

use crate::core::base::files::read_if_present;
use crate::core::repo::CheckoutKind;
use crate::discover;

const MAX_GIT_FILE_SIZE: u64 = 1 << 20;

#[derive(Debug, PartialEq)]
pub enum Isolation {
    /// The agent may not leave this linked worktree.
    In(PathBuf),
    Free,
}

impl Isolation {
    /// The isolation of an agent that starts in `dir`.
    pub fn at(dir: &Path) -> Self {
        worktree_around(dir).map_or(Self::Free, Self::In)
    }

    pub fn into_worktree(self) -> Option<PathBuf> {
        match self {
            Self::In(root) => Some(root),
            Self::Free => None,
        }
    }
}

/// The innermost linked worktree that holds `dir`, which need not exist.
///
/// A broken worktree still counts, so that its agent's writes are denied.
pub fn worktree_around(dir: &Path) -> Option<PathBuf> {
    let dir = dir.ancestors().find_map(|dir| dir.canonicalize().ok())?;
    match discover::find(&dir) {
        Ok(checkout) if checkout.kind == CheckoutKind::Main => None,
        Ok(checkout) => Some(checkout.root),
        Err(_) => broken_worktree_around(&dir),
    }
}

fn broken_worktree_around(dir: &Path) -> Option<PathBuf> {
    let root = dir.ancestors().find(|dir| dir.join(".git").exists())?;
    let dot_git = root.join(".git");

    let may_be_linked = match read_if_present(&dot_git, MAX_GIT_FILE_SIZE) {
        Ok(Some(link)) => link.contains_str("/worktrees/"),
        Ok(None) => false,
        // A directory makes it a main checkout. A file that cannot be read may be a link.
        Err(_) => dot_git.is_file(),
    };
    may_be_linked.then(|| root.to_owned())
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;
    use crate::hook::fixture_for_tests::HookScene;

    #[test]
    fn only_a_linked_worktree_isolates() {
        let scene = HookScene::new();
        let missing = scene.worktree.join("missing/dir");

        assert_eq!(
            Isolation::at(&missing),
            Isolation::In(scene.worktree.clone())
        );
        assert_eq!(Isolation::at(&scene.main), Isolation::Free);
    }

    #[test]
    fn a_broken_worktree_still_isolates() {
        let scene = HookScene::new();
        fs::remove_dir_all(scene.main.join(".git/worktrees")).unwrap();
        assert_eq!(
            worktree_around(&scene.worktree).as_ref(),
            Some(&scene.worktree)
        );

        let unreadable = File::create(scene.worktree.join(".git")).unwrap();
        unreadable.set_len(MAX_GIT_FILE_SIZE + 1).unwrap();
        assert_eq!(
            worktree_around(&scene.worktree).as_ref(),
            Some(&scene.worktree)
        );
    }
}
