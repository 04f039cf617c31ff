//! Which paths a grant holds. Matching a glob takes gix, which nothing else in this module needs.

use std::path::Path;

use super::grant::{Grant, Shape};
use crate::core::base::bytes::of_path;
use crate::core::base::glob;

impl Grant {
    /// Whether the grant counts. A protected path wins over the built-in grants in it, but not over
    /// the user's.
    pub(crate) fn is_in_force(&self, protect: &[Grant]) -> bool {
        self.origin.is_users() || !protect.iter().any(|entry| entry.holds(self.path()))
    }

    /// Whether `other` is this path or lies below it.
    pub(crate) fn holds(&self, other: &Path) -> bool {
        let path = self.path();
        if self.shape != Shape::Pattern {
            return other.starts_with(path);
        }
        let (Some(dir), Some(pattern)) = (path.parent(), path.file_name()) else {
            return other.starts_with(path);
        };

        let Ok(below) = other.strip_prefix(dir) else {
            return false;
        };
        let Some(name) = below.iter().next() else {
            return false;
        };
        glob::matches_name(of_path(pattern.as_ref()), of_path(name.as_ref()))
    }
}
