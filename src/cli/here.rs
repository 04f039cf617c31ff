//! The checkout that a command is about: the current one, or the one that an option names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::{Checkout, CheckoutKind, Main};
use crate::discover;
use crate::env::with_home;
use crate::state::remember_main_checkout;
use crate::wording::shell_word;

pub fn current_dir() -> Result<PathBuf> {
    std::env::current_dir().context(|| "cannot find the current directory")
}

/// The checkout that holds the current directory.
pub fn current_checkout() -> Result<Checkout> {
    find_and_remember(&current_dir()?)
}

/// A checkout of the repository that has the worktree `name`: the current one, or in a folder of
/// worktrees the one of that name.
pub fn checkout_near(name: &str) -> Result<Checkout> {
    let here = current_dir()?;
    if discover::find_if_any(&here)?.is_none()
        && let Ok(Some(named)) = discover::checkout_at(&here.join(name))
        && named.name() == name
    {
        return Ok(named);
    }
    find_and_remember(&here)
}

/// The checkout that holds `path`, which may start with `~`.
pub fn checkout_holding(path: &Path) -> Result<Checkout> {
    find_and_remember(&with_home(path))
}

fn find_and_remember(path: &Path) -> Result<Checkout> {
    let checkout = discover::find(path)?;
    remember_main_checkout(&checkout);
    Ok(checkout)
}

/// A jail needs a linked worktree, or the main checkout if it is to run `in_place`.
///
/// `program` is the one that is about to run, which the remedies name.
pub fn require_worktree(
    checkout: &Checkout,
    in_place: bool,
    program: Option<&OsString>,
) -> Result<()> {
    let has_files = matches!(checkout.repo.main, Main::Checkout(_));
    if checkout.kind != CheckoutKind::Main || (has_files && in_place) {
        return Ok(());
    }

    let [use_a_worktree, use_this_one] = remedies_for(program);
    let root = show(&checkout.root);
    if !has_files {
        let message = format!("{root} is a git directory, not a linked worktree");
        return Err(Error::usage(message).remedy(use_a_worktree));
    }
    let message = format!("{root} is the main checkout, not a linked worktree");
    Err(Error::usage(message)
        .remedy(use_a_worktree)
        .remedy(use_this_one))
}

/// How to get a linked worktree, and how to do without one.
fn remedies_for(program: Option<&OsString>) -> [String; 2] {
    let Some(program) = program else {
        return [
            "name a worktree with --worktree PATH".into(),
            "or take this one with --in-place".into(),
        ];
    };
    let program = shell_word(&show(program));
    [
        format!("make one and run there:  wtjail --new NAME -- {program}"),
        format!("or jail it as it is:     wtjail --in-place -- {program}"),
    ]
}
