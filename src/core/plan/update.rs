//! The changes that the broker makes to a plan while its jail runs. Landlock's rules are fixed by
//! then, so whatever is newly granted has to be served.

use std::path::Path;

use super::{Access, Denial, Plan};
use crate::core::base::bytes::of_path;

impl Plan {
    /// Closes a worktree that somebody else made after the launch, of the repository that the
    /// jail's worktree with this `index` belongs to.
    pub(in crate::core) fn add_sibling(&mut self, root: &Path, index: usize) {
        if self.is_root(root) {
            return;
        }
        self.set(root, Access::Denied(Denial::Sibling));
        self.territory.insert(root.into(), index);

        let Some(parent) = root.parent() else {
            return;
        };
        let is_parent_closed = matches!(self.classify(parent), Access::Denied(_));
        if !is_parent_closed || self.shared_entry(parent).is_some() {
            self.islands.push(root.to_owned());
        }
    }

    /// Has the broker serve a region that Landlock was to grant. Landlock's rule is tied to a
    /// directory's inode, so this is needed for one that is removed and made again.
    pub(in crate::core) fn serve_instead(&mut self, root: &Path) {
        if let Some(access) = self.regions.get_mut(of_path(root))
            && *access == Access::Direct
        {
            *access = Access::Served;
        }
    }

    /// Becomes the plan `wider`, which was built with more grants.
    pub(in crate::core) fn widen_to(&mut self, mut wider: Self) {
        for (root, access) in &mut wider.regions {
            let root = root.as_path();
            let access_so_far = self.classify(root);

            match (*access, access_so_far) {
                (_, Access::Direct) => {}
                (Access::Direct, _) => *access = Access::Served,
                (Access::Device, Access::Device) if !self.is_late_device(root) => {}
                (Access::Device, _) => wider.late_devices.push(root.to_owned()),
                _ => {}
            }
        }
        *self = wider;
    }
}
