//! The worktree's own repository and those that are nested in it, each opened on first use.
//!
//! One that cannot be opened holds and ignores nothing, so its files are all saved.

use std::collections::HashMap;

use crate::core::base::Ignore;
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::repo::Checkout;
use crate::discover::checkout_at;
use crate::status::Holdings;

/// The path of the worktree's own repository, as opposed to a nested one.
pub const OWN_REPOSITORY: &[u8] = b"";
const MAX_OPEN: usize = 8;

pub struct Repositories {
    pub own: Checkout,
    /// By the paths of their checkouts. `None` could not be opened.
    open: HashMap<Bytes, Option<Holdings>>,
}

impl Repositories {
    pub fn of(checkout: &Checkout) -> Self {
        Self {
            own: checkout.clone(),
            open: HashMap::new(),
        }
    }

    /// The repository whose checkout is at `path` in the worktree.
    pub fn at(&mut self, path: &[u8]) -> Option<&mut Holdings> {
        if !self.open.contains_key(path) {
            if self.open.len() >= MAX_OPEN {
                self.close_nested();
            }
            self.open.insert(path.into(), self.open_at(path));
        }
        self.open.get_mut(path)?.as_mut()
    }

    /// Call it when another command takes over. HEAD or the stash may have moved, and a nested
    /// repository may have been replaced.
    pub fn forget_commits(&mut self) {
        self.close_nested();
        for holdings in self.open.values_mut().flatten() {
            holdings.forget_commits();
        }
    }

    pub fn close_all(&mut self) {
        self.open.clear();
    }

    fn close_nested(&mut self) {
        self.open.retain(|path, _| **path == *OWN_REPOSITORY);
    }

    fn open_at(&self, path: &[u8]) -> Option<Holdings> {
        if path == OWN_REPOSITORY {
            return Holdings::of(&self.own).ignore("opening the repository");
        }

        let root = self.own.root.join(as_path(path));
        let nested = checkout_at(&root).ignore("finding a nested repository")??;
        Holdings::of(&nested).ignore("opening a nested repository")
    }
}
