//! Makes the directories that a policy lists under `create`, just before a launch.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;

use crate::core::base::Ignore;
use crate::core::terms::Shape;
use crate::spec::Policy;

impl Policy {
    /// Makes the directories under `create`, and empties that list.
    pub(crate) fn create_directories(&mut self) {
        let mut wanted = std::mem::take(&mut self.create);
        wanted.retain(|path| self.grants_in_force().any(|grant| grant.path == *path));

        for grant in &mut self.write {
            if !wanted.contains(&grant.path) {
                continue;
            }
            // A directory that cannot be made stays granted, as any missing path is.
            let made = DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(grant.path());
            if made.ignore("making a policy's directory").is_some() {
                grant.shape = Shape::Directory;
            }
        }
    }
}
