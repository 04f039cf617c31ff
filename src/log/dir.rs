//! The directory that holds one user's runs in one repository.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};
use nix::unistd::geteuid;

use crate::model::RunId;
use crate::model::files::IfPresent;
use crate::state::StateDir;

const PARENT: &str = "log";
const SUFFIX: &str = ".jsonl";

/// Commands hold prompts, so each user of a shared repository has a directory that no other can read.
#[derive(Clone)]
pub struct LogDir {
    state: StateDir,
    pub(super) path: PathBuf,
}

impl LogDir {
    pub fn of(common: &Path) -> Self {
        let state = StateDir::of(common);
        Self { path: state.path(PARENT).join(geteuid().to_string()), state }
    }

    pub(super) fn make(&self) -> io::Result<()> {
        if self.exists()? {
            return Ok(());
        }
        self.state.open_dir(PARENT)?;
        match DirBuilder::new().mode(0o700).create(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => self.exists().map(drop),
            made => made,
        }
    }

    /// It is an error if something else is there, since another user could have put it there to read or forge runs.
    pub(super) fn exists(&self) -> io::Result<bool> {
        match fs::symlink_metadata(&self.path).if_present()? {
            Some(found) if !found.is_dir() => Err(io::Error::other("it is not a directory")),
            Some(found) if found.uid() != geteuid().as_raw() => Err(io::Error::other("it is another user's")),
            found => Ok(found.is_some()),
        }
    }

    pub(super) fn file_of(&self, run: &RunId) -> PathBuf {
        self.path.join(format!("{run}{SUFFIX}"))
    }

    /// In no order.
    pub fn runs(&self) -> io::Result<Vec<RunId>> {
        let mut runs = Vec::new();
        if self.exists()? {
            for entry in fs::read_dir(&self.path)? {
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
    libc::flock { l_type: kind as libc::c_short, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 }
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
