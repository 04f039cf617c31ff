//! The directories in which the hook keeps its state.
//!
//! In a jail that is the jail's TMPDIR. Outside one it is the user's state directory, or the
//! system's temporary directory if that cannot be written. Another user's directory is never used.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use crate::channel::protocol::JailInfo;
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::env::state_dir;

/// The format's version is in the directory's name.
const DIR: &str = "agents-v1";

const WRITE_ATTEMPTS: usize = 3;

pub struct HookStorage {
    /// The first of these that can be written is used, and all are read.
    roots: Vec<PathBuf>,
}

impl HookStorage {
    pub fn new(jail: Option<&JailInfo>) -> Self {
        if let Some(tmpdir) = jail.and_then(JailInfo::tmpdir) {
            // The dot keeps it from an agent's `rm -r $TMPDIR/*`.
            return Self {
                roots: vec![tmpdir.join(".wtjail")],
            };
        }

        let mut roots = Vec::from_iter(state_dir());
        roots.push(std::env::temp_dir().join(format!("wtjail-state-{}", geteuid())));
        Self { roots }
    }

    /// Each path at which `name` may have been written.
    pub fn paths_of(&self, name: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
        let own_roots = self.roots.iter().filter(|root| is_own(root));
        own_roots.map(move |root| root.join(DIR).join(&name))
    }

    /// Calls `write` with the path for `name` in the first root where that works. The directories
    /// on the way are made first.
    pub fn write(&self, name: &Path, write: impl Fn(&Path) -> io::Result<()>) -> Result<()> {
        let mut first_error = None;
        for root in &self.roots {
            let written = write_in(root, name, &write);
            match written.context(|| format!("cannot keep the hook's state in {}", show(root))) {
                Ok(()) => return Ok(()),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map_or(Ok(()), Err)
    }
}

fn write_in(root: &Path, name: &Path, write: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    create_private_dirs(root)?;
    if !is_own(root) {
        return Err(io::Error::other("it is another user's"));
    }

    let path = root.join(DIR).join(name);
    let attempt = || {
        create_private_dirs(path.parent().unwrap_or(root))?;
        write(&path)
    };

    // The end of another subagent may remove a directory between its making and its use.
    for _ in 1..WRITE_ATTEMPTS {
        if attempt().is_ok() {
            return Ok(());
        }
    }
    attempt()
}

fn create_private_dirs(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Nothing is written in a root that fails this test, so there is nothing to read in it either.
fn is_own(root: &Path) -> bool {
    fs::metadata(root).is_ok_and(|found| found.uid() == geteuid().as_raw())
}
