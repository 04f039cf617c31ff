//! From a directory to the checkout that holds it.
//!
//! Only files on disk count, never `GIT_DIR` or `GIT_WORK_TREE`. A jail may have edited its
//! worktree's `.git` file, so a link to an admin dir is believed only if the link back agrees.

use std::fs;
use std::path::{Path, PathBuf};

use gix::discover::path::from_gitdir_file;

use super::main_checkout;
use crate::core::base::files::{IfPresent, is_absent};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::refs::Refs;
use crate::core::repo::{
    Checkout, CheckoutKind, Main, Repo, is_enabled, jj, read_config, read_link_file, root_of,
};
use crate::wording::shell_word;

/// The innermost linked worktree that holds `start`, or else the innermost main checkout.
///
/// A submodule or a scratch repository inside a linked worktree belongs to that worktree.
pub fn find(start: &Path) -> Result<Checkout> {
    find_if_any(start)?.ok_or_else(|| not_in_a_repository(start))
}

/// Like `find`, but returns `None` where there is no repository. A broken one is still an error.
pub fn find_if_any(start: &Path) -> Result<Option<Checkout>> {
    let start = fs::canonicalize(start).context(|| format!("cannot find {}", show(start)))?;

    for dir in start.ancestors() {
        match checkout_at(dir)? {
            Some(main) if main.kind == CheckoutKind::Main => {
                return Ok(Some(worktree_around(&main).unwrap_or(main)));
            }
            Some(worktree) => return Ok(Some(worktree)),
            None => {}
        }
    }

    let git_dir = start.ancestors().find(|dir| is_git_dir(dir));
    git_dir.map(bare_at).transpose()
}

pub fn not_in_a_repository(dir: &Path) -> Error {
    let dir = fs::canonicalize(dir).unwrap_or_else(|_| dir.to_owned());
    Error::repository(format!("{} is not in a git repository", show(dir)))
        .remedy("go to a linked worktree, or name one:  wtjail --worktree PATH -- COMMAND")
}

/// The innermost linked worktree of another repository that has `main` inside it.
fn worktree_around(main: &Checkout) -> Option<Checkout> {
    for dir in main.root.ancestors().skip(1) {
        // A broken repository further up must not make a sound one unusable.
        let Ok(Some(outer)) = checkout_at(dir) else {
            continue;
        };
        // A main checkout may lie inside one of its own worktrees, and is still not part of it.
        if outer.kind != CheckoutKind::Main && outer.repo.common != main.repo.common {
            return Some(outer);
        }
    }
    None
}

/// Opens nothing, since a jail may have left a FIFO under any of these names.
pub fn is_git_dir(dir: &Path) -> bool {
    dir.join("HEAD").exists() && dir.join("objects").is_dir() && dir.join("refs").is_dir()
}

/// The checkout for a git dir that no checkout holds.
fn bare_at(git_dir: &Path) -> Result<Checkout> {
    let repo = repo_at(git_dir.to_owned(), None, None, git_dir)?;
    Ok(Checkout {
        root: repo.main_checkout().to_owned(),
        repo,
        kind: CheckoutKind::Main,
    })
}

/// The checkout whose root is exactly the resolved directory `root`, if there is one.
pub fn checkout_at(root: &Path) -> Result<Option<Checkout>> {
    let jj = jj::repo_of(root)?;
    let (common, kind) = match (follow_dot_git(root)?, &jj) {
        (Some(found), _) => found,
        (None, Some(jj)) if jj::main_root(jj) == root => (jj::git_dir(jj)?, CheckoutKind::Main),
        (None, Some(jj)) => (jj::git_dir(jj)?, CheckoutKind::Jj),
        (None, None) => return Ok(None),
    };

    let main_root = (kind == CheckoutKind::Main).then_some(root);
    Ok(Some(Checkout {
        repo: repo_at(common, main_root, jj, root)?,
        root: root.to_owned(),
        kind,
    }))
}

/// The common dir that `root/.git` leads to, and the kind of checkout that this makes `root`.
fn follow_dot_git(root: &Path) -> Result<Option<(PathBuf, CheckoutKind)>> {
    let dot_git = root.join(".git");
    let failed = || format!("cannot read {}", show(&dot_git));
    let Some(found) = fs::metadata(&dot_git).if_present().context(failed)? else {
        return Ok(None);
    };
    if found.is_dir() && is_git_dir(&dot_git) {
        return Ok(Some((resolve_link(root, &dot_git)?, CheckoutKind::Main)));
    }
    if !found.is_file() {
        return Ok(None);
    }

    let Ok(named) = from_gitdir_file(&dot_git) else {
        return Err(broken(root, "its .git file names no git dir"));
    };
    let git_dir = resolve_link(root, &named)?;
    let Some(common) = read_link_file(&git_dir.join("commondir"))? else {
        // A submodule, or a main checkout with a separate git dir.
        if git_dir.join("objects").is_dir() {
            return Ok(Some((git_dir, CheckoutKind::Main)));
        }
        let cause = format!("{} has no commondir file", show(&git_dir));
        return Err(broken(root, &cause));
    };

    let common = resolve_link(root, &common)?;
    check_admin_dir(root, &git_dir, &common)?;
    Ok(Some((common, CheckoutKind::Linked { admin: git_dir })))
}

/// Checks that `admin` is the entry that the repository at `common` has for the worktree `root`.
fn check_admin_dir(root: &Path, admin: &Path, common: &Path) -> Result<()> {
    if admin.parent() != Some(&common.join("worktrees")) || !admin.join("HEAD").is_file() {
        let cause = format!(
            "{} is not a whole worktree entry of {}",
            show(admin),
            show(common)
        );
        return Err(broken(root, &cause));
    }

    // Without this, an edited .git file would hand over another worktree's admin dir.
    let cause = match root_of(admin)? {
        Some(registered) if registered == root => return Ok(()),
        Some(other) => format!("git has it on record at {}", show(other)),
        None => format!("{} has no gitdir file", show(admin)),
    };
    Err(broken(root, &cause))
}

/// Resolves a `path` that the worktree at `root` links to.
fn resolve_link(root: &Path, path: &Path) -> Result<PathBuf> {
    fs::canonicalize(path).map_err(|error| {
        let cause = if is_absent(&error) {
            format!("{} is gone", show(path))
        } else {
            Error::caused_by(format!("cannot reach {}", show(path)), error).message
        };
        broken(root, &cause)
    })
}

fn broken(root: &Path, cause: &str) -> Error {
    let root = show(root);
    let repair = format!(
        "if it was moved, run in the main checkout:  git worktree repair {}",
        shell_word(&root)
    );
    Error::repository(format!("the worktree {root} is broken: {cause}"))
        .remedy(repair)
        .remedy("if it was pruned, make it again:  wtjail restore NAME, or git worktree add")
}

/// Reads the repository at `common`. Its main checkout is searched for if `main_root` is unknown.
fn repo_at(
    common: PathBuf,
    main_root: Option<&Path>,
    jj: Option<PathBuf>,
    reached_from: &Path,
) -> Result<Repo> {
    let mut config = read_config(&common.join("config"))?;
    let refs = Refs::new(&common, &config)?;
    if is_enabled(&config, "extensions.worktreeConfig") {
        let path = common.join("config.worktree");
        let failed = || format!("cannot read {}", show(&path));
        config.append(read_config(&path)?).context(failed)?;
    }

    let says_bare = is_enabled(&config, "core.bare");
    let main = if let Some(jj) = &jj {
        Main::Checkout(jj::main_root(jj).to_owned())
    } else if says_bare && !has_checked_out_files(&common) {
        Main::Bare
    } else if let Some(root) = main_root {
        Main::Checkout(root.to_owned())
    } else {
        main_checkout::find(&common, &config, reached_from).map_or(Main::Unknown, Main::Checkout)
    };

    Ok(Repo {
        bare: says_bare && (jj.is_some() || main == Main::Bare),
        common,
        main,
        refs,
        jj,
    })
}

/// `core.bare = true` in a checkout's own `.git` is a known accident. The index gives it away.
fn has_checked_out_files(common: &Path) -> bool {
    common.ends_with(".git") && common.join("index").exists()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_bare_repository_that_cannot_be_read_is_not_called_no_repository() {
        let dir = tempfile::tempdir().unwrap();
        let mut init = Command::new("git");
        init.env_clear().env("GIT_CONFIG_NOSYSTEM", "1");
        init.env("PATH", std::env::var_os("PATH").unwrap());
        init.args(["init", "--quiet", "--bare"]).arg(dir.path());
        assert!(init.status().unwrap().success());
        let config = "[extensions]\nrefStorage = future\n";
        fs::write(dir.path().join("config"), config).unwrap();

        let error = find(dir.path()).unwrap_err();

        assert!(error.message.contains("refStorage = future"), "{error}");
    }

    #[test]
    fn a_git_dir_that_cannot_be_reached_is_not_called_gone() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(".git"), "gitdir: admin\n").unwrap();
        let error = checkout_at(dir.path()).unwrap_err();
        assert!(error.message.ends_with("admin is gone"), "{error}");

        symlink("admin", dir.path().join("admin")).unwrap();
        let error = checkout_at(dir.path()).unwrap_err();
        assert!(error.message.contains("cannot reach"), "{error}");
    }
}
