//! Giving a worktree what git's checkout does not bring: keys, submodules, and the main checkout's
//! ignored files.
//!
//! Nothing that is there is replaced, so each step can be taken again.

use std::path::{Path, PathBuf};

use super::copy::Copier;
use super::git::WrittenWorktree;
use super::share::{Copies, share, shared_paths};
use super::submodules::SubmoduleCopier;
use super::workspaces::Workspaces;
use super::{beside, hide, included, venv};
use crate::core::base::files::digest;
use crate::core::base::{Context, Result};
use crate::core::repo::{Checkout, Main};
use crate::report::RunKind;
use crate::spec::Spec;

/// Where git-crypt keeps its keys in a git dir. It looks only in the worktree's own.
pub(super) const CRYPT_KEYS: &str = "git-crypt";

/// Why a worktree is being furnished.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion<'a> {
    /// It is being made or repaired.
    New,
    /// The settings have changed since. What the worker has done to a copy stays.
    NewSettings,
    /// Its branch has been moved to another start, and it holds no work.
    NewStart,
    /// It is the copy in which the landing of the worktree at this root is checked.
    CheckOf(&'a Path),
}

/// Call it before the files are checked out, since git-crypt's filter needs them.
pub(super) fn copy_keys(checkout: &Checkout) -> Result<()> {
    let keys = checkout.repo.common.join(CRYPT_KEYS);
    if let Some(admin) = checkout.admin()
        && keys.is_dir()
    {
        let copied = Copier::default().copy_tree(&keys, &admin.join(CRYPT_KEYS));
        copied.context(|| "cannot give the worktree git-crypt's keys")?;
    }
    Ok(())
}

pub(super) fn furnish(
    workspaces: &Workspaces,
    checkout: &Checkout,
    spec: &Spec,
    occasion: Occasion<'_>,
) -> Result<()> {
    let Workspaces {
        repo,
        settings,
        notes,
        ..
    } = workspaces;
    let entries = shared_paths(settings)?;
    beside::link(repo, settings, &checkout.root, *notes)?;
    // An entry of the settings may lie in a submodule, whose directory has to be empty until then.
    copy_submodules(workspaces, checkout, spec, occasion);

    let copies = match occasion {
        Occasion::New | Occasion::CheckOf(_) => Copies::Complete,
        Occasion::NewSettings | Occasion::NewStart => Copies::Leave,
    };
    let mut copier = Copier::default();
    let mut placed = share(repo, checkout, &entries, copies, &mut copier, *notes)?;
    placed.extend(included::copy(repo, checkout, &mut copier)?);

    venv::relocate(&copier.environments, repo.main_checkout(), &checkout.root)?;
    hide::add(checkout, &placed, *notes)
}

fn copy_submodules(
    workspaces: &Workspaces,
    checkout: &Checkout,
    spec: &Spec,
    occasion: Occasion<'_>,
) {
    let wanted = workspaces.settings.submodules;
    if wanted == Some(false) {
        return;
    }
    let mut sources: Vec<PathBuf> = Vec::new();
    if let Main::Checkout(root) = &workspaces.repo.main {
        sources.push(root.clone());
    }
    if let Occasion::CheckOf(landed) = occasion {
        sources.push(landed.to_owned());
    }

    let copier = SubmoduleCopier {
        worktree: WrittenWorktree {
            root: &checkout.root,
            spec,
            kind: RunKind::Setup,
        },
        wants_all: wanted == Some(true),
        updates: occasion == Occasion::NewStart,
    };
    copier.copy_from(&sources);
}

/// It changes when `furnish` has more to give than before.
pub(super) fn fingerprint(workspaces: &Workspaces) -> String {
    let Workspaces { repo, settings, .. } = workspaces;
    let main = repo.main_checkout();
    let mut entries = settings.shared_paths();
    entries.retain(|entry| main.join(entry).exists());

    // A list that cannot be read includes nothing.
    let included = std::fs::read(main.join(included::LIST)).ok();
    let has_keys = repo.common.join(CRYPT_KEYS).exists();
    digest(
        format!(
            "{entries:?} {included:?} {has_keys} {:?}",
            settings.submodules
        )
        .as_bytes(),
    )
}
