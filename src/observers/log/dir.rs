//! The directory that holds one user's runs in one repository.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};

use crate::core::base::bytes::of_path;
use crate::core::base::files::{digest, open_regular};
use crate::core::terms::RunId;
use crate::state::PrivateDir;

const SUFFIX: &str = ".jsonl";

/// Commands hold prompts, so no other user can read it.
#[derive(Clone)]
pub struct LogDir(pub(super) PrivateDir);

impl LogDir {
    pub fn of(common: &Path) -> Self {
        Self(PrivateDir::of(common, "log"))
    }

    pub(super) fn file_of(&self, run: &RunId) -> PathBuf {
        self.0.path.join(format!("{run}{SUFFIX}"))
    }

    /// A symlink for each worktree names its newest run, so that `list` need not read them all.
    pub(super) fn links_to_newest(&self) -> PathBuf {
        self.0.path.join("newest")
    }

    pub fn newest_in(&self, root: &Path) -> Option<RunId> {
        run_of_file(
            fs::read_link(self.links_to_newest().join(digest(of_path(root))))
                .ok()?
                .file_name()?,
        )
    }

    pub(super) fn mark_newest(&self, root: &Path, run: &RunId) -> io::Result<()> {
        let (link, file) = (
            self.links_to_newest().join(digest(of_path(root))),
            format!("../{run}{SUFFIX}"),
        );
        if fs::remove_file(&link).is_err() {
            fs::create_dir_all(self.links_to_newest())?;
        }
        std::os::unix::fs::symlink(file, link)
    }

    /// Whether a launcher still has this run open. It writes its report before it lets go.
    pub fn is_being_written(&self, run: &RunId) -> bool {
        open_regular(&self.file_of(run))
            .and_then(|file| has_writer(&file))
            .unwrap_or(false)
    }

    /// In no order.
    pub fn runs(&self) -> io::Result<Vec<RunId>> {
        let mut runs = Vec::new();
        if self.0.exists()? {
            for entry in fs::read_dir(&self.0.path)? {
                runs.extend(run_of_file(&entry?.file_name()));
            }
        }
        Ok(runs)
    }
}

pub(super) fn run_of_file(name: &std::ffi::OsStr) -> Option<RunId> {
    RunId::parse(name.to_str()?.strip_suffix(SUFFIX)?)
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

/// Marks the run as alive until `file` is closed. Unlike `flock`, this lock can be tested without taking it.
pub(super) fn mark_alive(file: &File) -> io::Result<()> {
    Ok(fcntl(file, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_RDLCK))).map(drop)?)
}

pub(super) fn has_writer(file: &File) -> io::Result<bool> {
    let mut lock = whole_file(libc::F_WRLCK);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut lock))?;
    Ok(libc::c_int::from(lock.l_type) != libc::F_UNLCK)
}
