//! Copying files of the main checkout into a worktree. Nothing that is there is replaced.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::venv;
use crate::core::base::Ignore;
use crate::core::base::files::{IfPresent, remove_tree};

#[derive(Default)]
pub(super) struct Copier {
    /// The virtual environments among the copies.
    pub environments: Vec<PathBuf>,
}

impl Copier {
    /// Copies what `target` lacks of the file or the directory `source`.
    pub fn copy_tree(&mut self, source: &Path, target: &Path) -> io::Result<()> {
        let mut pending = vec![(source.to_owned(), target.to_owned())];
        let mut new_dirs = Vec::new();
        while let Some((from, to)) = pending.pop() {
            let found = from.symlink_metadata()?;
            let existing = to.symlink_metadata().if_present()?;

            if found.is_dir() && existing.as_ref().is_none_or(Metadata::is_dir) {
                if existing.is_none() {
                    fs::create_dir(&to)?;
                    new_dirs.push((to.clone(), found.permissions()));
                }
                for entry in fs::read_dir(&from)? {
                    let entry = entry?;
                    pending.push((entry.path(), to.join(entry.file_name())));
                }
            } else if existing.is_none() && found.is_symlink() {
                // A link within the tree has to lead within the copy, or the copy would not be
                // private.
                let link = from.read_link()?;
                match link.strip_prefix(source) {
                    Ok(inside) => symlink(target.join(inside), &to)?,
                    Err(_) => symlink(&link, &to)?,
                }
            } else if existing.is_none() && found.is_file() {
                copy_file(&from, &to, &found)?;
                self.note_copied(&to);
            }
        }

        // A directory may be read-only, so its mode is set after all that is in it.
        for (dir, permissions) in new_dirs.into_iter().rev() {
            fs::set_permissions(dir, permissions)?;
        }
        Ok(())
    }

    fn note_copied(&mut self, file: &Path) {
        if file.ends_with(venv::MARKER) {
            self.environments.extend(file.parent().map(Path::to_owned));
        }
    }
}

fn copy_file(from: &Path, to: &Path, original: &Metadata) -> io::Result<()> {
    // `fs::copy` uses `copy_file_range`, which makes a reflink where the file system can.
    if let Err(error) = fs::copy(from, to) {
        remove_tree(to).ignore("removing half a copy");
        return Err(error);
    }

    // Build tools go by a file's time.
    fs::File::open(to)
        .and_then(|file| file.set_modified(original.modified()?))
        .ignore("keeping a copy's time");
    Ok(())
}
