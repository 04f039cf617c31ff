//! From a directory to the checkout that holds it. Only files on disk count, never `GIT_DIR` or `GIT_WORK_TREE`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::core::base::files::IfPresent;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::refs::Refs;
use crate::core::repo::{
    Checkout, CheckoutKind, Main, Repo, jj, read_config, read_link_file, root_of,
};
use crate::discover::main_checkout;
use crate::wording::shell_word;

/// The innermost linked worktree that holds `start`, or else the innermost main checkout.
///
/// A submodule or a scratch repository inside a linked worktree belongs to that worktree.
pub fn find(start: &Path) -> Result<Checkout> {
    let start = fs::canonicalize(start).context(|| format!("cannot find {}", show(start)))?;
    let mut innermost: Option<Checkout> = None;
    for dir in start.ancestors() {
        match (checkout_at(dir), &innermost) {
            (Ok(Some(found)), None) if found.kind != CheckoutKind::Main => return Ok(found),
            (Ok(Some(found)), None) => innermost = Some(found),
            // A meta-root may lie inside one of its own worktrees, and is still not part of it.
            (Ok(Some(found)), Some(inner))
                if found.kind != CheckoutKind::Main && found.repo.common != inner.repo.common =>
            {
                return Ok(found);
            }
            (Err(error), None) => return Err(error),
            _ => {}
        }
    }
    innermost
        .or_else(|| start.ancestors().find_map(bare_at))
        .ok_or_else(|| {
            Error::repository(format!("{} is not in a git repository", show(&start)))
                .remedy("go to a linked worktree, or name one:  wtjail --worktree PATH -- COMMAND")
        })
}

/// Opens nothing, since a jail may have left a FIFO under any of these names.
fn is_git_dir(dir: &Path) -> bool {
    dir.join("HEAD").exists() && dir.join("objects").is_dir() && dir.join("refs").is_dir()
}

fn bare_at(dir: &Path) -> Option<Checkout> {
    let repo = is_git_dir(dir)
        .then(|| repo_at(dir.to_owned(), None, None, dir))?
        .ok()?;
    Some(Checkout {
        root: repo.main_checkout().to_owned(),
        repo,
        kind: CheckoutKind::Main,
    })
}

/// The checkout whose root is exactly the resolved directory `root`, if there is one.
pub fn checkout_at(root: &Path) -> Result<Option<Checkout>> {
    let jj = jj::repo_of(root)?;
    let (common, kind) = match (git_dir_of(root)?, &jj) {
        (Some(found), _) => found,
        (None, Some(jj)) => (
            jj::git_dir(jj)?,
            if jj::main_root(jj) == root {
                CheckoutKind::Main
            } else {
                CheckoutKind::Jj
            },
        ),
        (None, None) => return Ok(None),
    };
    let repo = repo_at(
        common,
        (kind == CheckoutKind::Main).then_some(root),
        jj,
        root,
    )?;
    Ok(Some(Checkout {
        repo,
        root: root.to_owned(),
        kind,
    }))
}

/// The common dir that `root/.git` leads to, and what that makes of `root`.
fn git_dir_of(root: &Path) -> Result<Option<(PathBuf, CheckoutKind)>> {
    let dot_git = root.join(".git");
    let broken = |cause: String| {
        Error::repository(format!("the worktree {} is broken: {cause}", show(root)))
            .remedy(format!(
                "if it was moved, run in the main checkout:  git worktree repair {}",
                shell_word(&show(root))
            ))
            .remedy("if it was pruned, make it again:  wtjail restore NAME, or git worktree add")
    };
    let resolved =
        |path: &Path| fs::canonicalize(path).map_err(|_| broken(format!("{} is gone", show(path))));
    let git_dir = match fs::metadata(&dot_git)
        .if_present()
        .context(|| format!("cannot read {}", show(&dot_git)))?
    {
        Some(found) if found.is_dir() => {
            return Ok(is_git_dir(&dot_git).then_some((resolved(&dot_git)?, CheckoutKind::Main)));
        }
        Some(found) if found.is_file() => resolved(
            &gix::discover::path::from_gitdir_file(&dot_git)
                .map_err(|_| broken("its .git file names no git dir".into()))?,
        )?,
        _ => return Ok(None),
    };
    let Some(common) = read_link_file(&git_dir.join("commondir"))? else {
        if git_dir.join("objects").is_dir() {
            return Ok(Some((git_dir, CheckoutKind::Main)));
        }
        return Err(broken(format!("{} has no commondir file", show(&git_dir))));
    };
    let common = resolved(&common)?;
    if git_dir.parent() != Some(&common.join("worktrees")) || !git_dir.join("HEAD").is_file() {
        return Err(broken(format!(
            "{} is not a whole worktree entry of {}",
            show(&git_dir),
            show(&common)
        )));
    }
    // The way back must agree, or an edited .git file would hand over another worktree's admin dir.
    match root_of(&git_dir)? {
        Some(registered) if registered == root => {
            Ok(Some((common, CheckoutKind::Linked { admin: git_dir })))
        }
        Some(other) => Err(broken(format!("git has it on record at {}", show(other)))),
        None => Err(broken(format!("{} has no gitdir file", show(&git_dir)))),
    }
}

fn repo_at(
    common: PathBuf,
    main: Option<&Path>,
    jj: Option<PathBuf>,
    reached_from: &Path,
) -> Result<Repo> {
    let mut config = read_config(&common.join("config"))?;
    let is_on =
        |config: &gix::config::File, key| config.boolean(key).ok().flatten().unwrap_or(false);
    let refs = Refs::new(&common, &config)?;
    if is_on(&config, "extensions.worktreeConfig") {
        let path = common.join("config.worktree");
        config
            .append(read_config(&path)?)
            .context(|| format!("cannot read {}", show(&path)))?;
    }
    let bare = is_on(&config, "core.bare");
    let main = match (&jj, main) {
        (Some(jj), _) => Main::Checkout(jj::main_root(jj).to_owned()),
        // `core.bare = true` in a checkout's own .git is a known accident. Its index shows that it has files.
        _ if bare && !(common.ends_with(".git") && common.join("index").exists()) => Main::Bare,
        (None, Some(root)) => Main::Checkout(root.to_owned()),
        (None, None) => main_checkout::find(&common, &config, reached_from)
            .map_or(Main::Unknown, Main::Checkout),
    };
    let bare = bare && (jj.is_some() || main == Main::Bare);
    Ok(Repo {
        common,
        main,
        bare,
        refs,
        jj,
    })
}
