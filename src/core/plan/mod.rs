//! A jail's plan: what a write to each path meets. The broker, Landlock's ruleset, `wtjail check`
//! and the hook all read the same one.
//!
//! `build` makes a plan from the checkouts and a policy's grants, `classify` answers questions from
//! it, and `update` changes it while the jail runs. All of them rely on paths being absolute, with
//! their symlinks resolved.

mod build;
mod classify;
mod companions;
#[cfg(test)]
mod tests;
mod update;

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::core::base::bytes::Bytes;
use crate::core::repo::Checkout;

pub use build::{Family, PlanInput};
pub use companions::file_of_companion;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Landlock grants it.
    Direct,
    /// Landlock grants writing to it, but it cannot be replaced or have its mode changed.
    Device,
    /// The broker makes the call.
    Served,
    /// The git rules decide.
    Git,
    Denied(Denial),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Denial {
    MainCheckout,
    /// Another worktree of the repository.
    Sibling,
    /// One of the files that tie a worktree to its repository.
    Link,
    /// A policy's `protect` names it.
    Protected,
    /// Nothing grants it.
    Outside,
}

#[derive(Clone, Debug)]
pub struct Plan {
    /// The worktree that the run is named after.
    pub checkout: Checkout,
    /// Its worktrees of other repositories.
    further: Vec<Checkout>,
    /// For the roots of each repository's checkouts and its git directory, which of the jail's
    /// worktrees belongs to that repository.
    territory: HashMap<Bytes, usize>,
    /// The folder around its worktrees, if it may write there.
    pub folder: Option<PathBuf>,
    /// The access to each of these roots and all below it. The deepest that holds a path decides.
    regions: HashMap<Bytes, Access>,
    /// For a directory, globs over the names in it. The last that matches decides.
    patterns: HashMap<Bytes, Vec<(Bytes, Access)>>,
    /// Closed regions that lie inside a writable one. Renaming a directory above one would carry it
    /// away.
    islands: Vec<PathBuf>,
    /// The directories in which ownership decides, wherever nothing else does.
    pub shared: Vec<PathBuf>,
    /// Devices that were granted after the launch, so that only the broker can open them.
    late_devices: Vec<PathBuf>,
}

impl Plan {
    /// The jail's worktrees, one for each repository.
    pub fn checkouts(&self) -> impl Iterator<Item = &Checkout> {
        [&self.checkout].into_iter().chain(&self.further)
    }

    fn set(&mut self, root: &Path, access: Access) {
        self.regions.insert(root.into(), access);
    }
}
