//! The directory that holds one user's runs in one repository, and the lock that marks a live run.
//!
//! The lock is an open file description lock. Unlike `flock` it can be tested without being taken,
//! and the kernel releases it too when its holder dies.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};

use crate::core::base::bytes::of_path;
use crate::core::base::files::{digest, open_regular};
use crate::core::terms::RunId;
use crate::state::PrivateDir;

const SUFFIX: &str = ".jsonl";

#[derive(Clone)]
pub struct LogDir {
    /// Command lines hold prompts, so no other user can read the log.
    pub(super) private: PrivateDir,
}

impl LogDir {
    pub fn of(common: &Path) -> Self {
        let private = PrivateDir::of(common, "log");
        Self { private }
    }

    pub(super) fn path(&self) -> &Path {
        &self.private.path
    }

    pub(super) fn file_of(&self, run: &RunId) -> PathBuf {
        self.path().join(format!("{run}{SUFFIX}"))
    }

    /// A symlink for each worktree names its newest run, so that `list` need not read them all.
    pub(super) fn links_to_newest(&self) -> PathBuf {
        self.path().join("newest")
    }

    fn link_to_newest(&self, root: &Path) -> PathBuf {
        self.links_to_newest().join(digest(of_path(root)))
    }

    /// The newest run in the worktree at `root`, if one is known.
    pub fn newest_in(&self, root: &Path) -> Option<RunId> {
        let target = fs::read_link(self.link_to_newest(root)).ok()?;
        run_of_file(target.file_name()?)
    }

    pub(super) fn mark_newest(&self, root: &Path, run: &RunId) -> io::Result<()> {
        let link = self.link_to_newest(root);

        // If there was an earlier link, the directory is there.
        if fs::remove_file(&link).is_err() {
            fs::create_dir_all(self.links_to_newest())?;
        }
        symlink(format!("../{run}{SUFFIX}"), link)
    }

    /// Whether a launcher is known to have this run open. It writes its report before it lets go.
    pub fn is_being_written(&self, run: &RunId) -> bool {
        // A launcher that cannot open its log goes on without one, and so cannot be waited for.
        matches!(has_writer_at(&self.file_of(run)), Ok(true))
    }

    /// All runs, in no order.
    pub fn runs(&self) -> io::Result<Vec<RunId>> {
        let mut runs = Vec::new();
        if !self.private.exists()? {
            return Ok(runs);
        }

        for entry in fs::read_dir(self.path())? {
            runs.extend(run_of_file(&entry?.file_name()));
        }
        Ok(runs)
    }
}

pub fn run_of_file(name: &OsStr) -> Option<RunId> {
    RunId::parse(name.to_str()?.strip_suffix(SUFFIX)?)
}

/// Marks the run as alive until `file` is closed.
pub fn mark_alive(file: &File) -> io::Result<()> {
    fcntl(file, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_RDLCK)))?;
    Ok(())
}

pub fn has_writer(file: &File) -> io::Result<bool> {
    let mut lock = whole_file(libc::F_WRLCK);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut lock))?;
    Ok(libc::c_int::from(lock.l_type) != libc::F_UNLCK)
}

pub fn has_writer_at(path: &Path) -> io::Result<bool> {
    has_writer(&open_regular(path)?)
}

fn whole_file(kind: libc::c_int) -> libc::flock {
    libc::flock {
        l_type: kind as libc::c_short,
        l_whence: 0,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    }
}
