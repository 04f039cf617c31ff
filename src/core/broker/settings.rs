//! An agent's program saving its settings, in files that the jail may not write.
//!
//! The new file that it writes is one in memory. When it renames that over the old file, the broker
//! reads it once and writes only what a `SettingsReview` accepts. So a program that poses as the
//! agent gains no more than those settings, in those files. The model's own edits come from the
//! same process, and the hook stops them before they get here.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::refusal::{Refusal, Why};
use crate::core::base::bytes::of_path;
use crate::core::base::files::{Draft, IfPresent, memory_file, read_at_most};
use crate::core::base::{Context, Ignore, Result, lock};
use crate::core::call::{Call, Caller, Meta, Op, Outcome, Target};

const MAX_SIZE: u64 = 1 << 20;
const MAX_DRAFTS: usize = 16;
const FAILED: &str = "the settings cannot be saved";

/// What the agent's adapter knows about its settings. It can choose their content, and never their
/// place.
pub trait SettingsReview: Send + Sync {
    /// Whether the caller is the agent's own program, and not a command that its model asked for.
    fn is_agent(&self, caller: &Caller<'_>) -> bool;

    /// Reviews the change from the content that `read` gives to `after`, and calls `write` with
    /// what may be saved of it, if anything. An error refuses the whole change.
    fn review(
        &self,
        file: &SettingsFile,
        after: &[u8],
        read: &dyn Fn() -> Result<Vec<u8>>,
        write: &dyn Fn(&[u8]) -> Result<()>,
    ) -> Result<()>;
}

pub struct SettingsFile {
    /// It is resolved at the launch, so that no link that the jail makes can move it.
    pub path: PathBuf,
    /// What the path of a new version starts with, before `.tmp`.
    pub draft_stems: Vec<PathBuf>,
    pub is_in_checkout: bool,
}

impl SettingsFile {
    fn has_draft_at(&self, path: &Path) -> bool {
        self.draft_stems.iter().any(|stem| {
            let rest = of_path(path).strip_prefix(of_path(stem));
            rest.is_some_and(|rest| rest.starts_with(b".tmp"))
        })
    }
}

/// One call of those with which an agent saves its settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SaveStep {
    /// It makes, touches or removes the directory that it uses as a lock.
    Lock,
    /// It makes the directory for a file in a checkout.
    MakeDirectory,
    Begin,
    Abandon,
    /// It renames its draft over the file with this index.
    Finish(usize),
}

pub struct SettingsSaver {
    review: Box<dyn SettingsReview>,
    files: Vec<SettingsFile>,
    locks: Vec<PathBuf>,
    /// The files in memory, by the names that the agent takes them to have.
    drafts: Mutex<HashMap<PathBuf, File>>,
    /// A directory in a checkout that is there only until the agent has saved a file in it.
    temporary_directory: Mutex<Option<PathBuf>>,
}

impl SettingsSaver {
    pub fn new(
        review: Box<dyn SettingsReview>,
        files: Vec<SettingsFile>,
        locks: Vec<PathBuf>,
    ) -> Self {
        Self {
            review,
            files,
            locks,
            drafts: Mutex::default(),
            temporary_directory: Mutex::default(),
        }
    }

    /// Returns `None` for a call that is left to the usual rules.
    pub(super) fn step_of(&self, call: &Call, caller: &Caller<'_>) -> Option<SaveStep> {
        let path = call.target.path.as_path();
        let drafted = || self.files.iter().position(|file| file.has_draft_at(path));
        let has_begun = || lock(&self.drafts).contains_key(path);

        let step = match &call.op {
            Op::Mkdir { .. } | Op::Rmdir | Op::Meta(Meta::Times(_)) if self.is_lock(path) => {
                SaveStep::Lock
            }
            Op::Mkdir { .. } if self.has_directory(path) => SaveStep::MakeDirectory,
            Op::Open { flags, .. } if flags.contains(OFlag::O_CREAT) && drafted().is_some() => {
                SaveStep::Begin
            }
            Op::Unlink if has_begun() => SaveStep::Abandon,
            Op::Rename { flags } if flags.is_empty() && has_begun() => {
                let index = drafted()?;
                if call.subject().path != self.files.get(index)?.path {
                    return None;
                }
                SaveStep::Finish(index)
            }
            _ => return None,
        };
        self.review.is_agent(caller).then_some(step)
    }

    pub(super) fn is_lock(&self, path: &Path) -> bool {
        self.locks.iter().any(|lock| of_path(lock) == of_path(path))
    }

    /// Whether a checkout's settings file lies directly in `dir`.
    pub(super) fn has_directory(&self, dir: &Path) -> bool {
        let mut in_checkouts = self.files.iter().filter(|file| file.is_in_checkout);
        in_checkouts.any(|file| file.path.parent() == Some(dir))
    }

    pub(super) fn execute(
        &self,
        step: SaveStep,
        call: &Call,
        caller: &Caller<'_>,
    ) -> Result<Outcome, Refusal> {
        let path = call.target.path.as_path();
        match step {
            SaveStep::Lock => Ok(call.perform(caller).into()),
            SaveStep::MakeDirectory => {
                let result = call.perform(caller);
                if result.is_ok() {
                    *lock(&self.temporary_directory) = Some(path.to_owned());
                }
                Ok(result.into())
            }
            SaveStep::Begin => Ok(self.begin(path).unwrap_or_else(Outcome::from)),
            SaveStep::Abandon => {
                lock(&self.drafts).remove(path);
                Ok(Outcome::Done)
            }
            SaveStep::Finish(index) => {
                let draft = lock(&self.drafts).remove(path);
                match (draft, self.files.get(index)) {
                    (Some(draft), Some(file)) => self.finish(draft, file, call.subject()),
                    _ => Ok(Outcome::Failed(Errno::ENOENT)),
                }
            }
        }
    }

    fn begin(&self, name: &Path) -> io::Result<Outcome> {
        let mut drafts = lock(&self.drafts);
        if drafts.len() >= MAX_DRAFTS {
            return Ok(Outcome::Failed(Errno::ENOSPC));
        }

        let draft = memory_file("settings")?;
        drafts.insert(name.to_owned(), draft.try_clone()?);
        Ok(Outcome::Opened(draft.into()))
    }

    fn finish(
        &self,
        draft: File,
        file: &SettingsFile,
        destination: &Target,
    ) -> Result<Outcome, Refusal> {
        let saved = self.save(draft, file, destination);

        let made_for_it =
            lock(&self.temporary_directory).take_if(|dir| file.path.parent() == Some(dir));
        if let Some(dir) = made_for_it {
            fs::remove_dir(dir).ignore("removing the directory of an agent's settings");
        }
        match saved {
            Ok(()) => Ok(Outcome::Done),
            Err(error) => Err(Refusal::new(&file.path, Why::SettingsNotSaved(error))),
        }
    }

    fn save(&self, mut draft: File, file: &SettingsFile, destination: &Target) -> Result<()> {
        draft.rewind().context(|| FAILED)?;
        let after = read_at_most(draft, MAX_SIZE).context(|| FAILED)?;

        let read = || read_settings(destination).context(|| FAILED);
        let write = |content: &[u8]| write_settings(destination, content).context(|| FAILED);
        self.review.review(file, &after, &read, &write)
    }
}

/// A missing file has no settings.
fn read_settings(file: &Target) -> io::Result<Vec<u8>> {
    match file
        .open_for_reading()
        .map_err(io::Error::from)
        .if_present()?
    {
        Some(old) => read_at_most(old, MAX_SIZE),
        None => Ok(Vec::new()),
    }
}

fn write_settings(file: &Target, content: &[u8]) -> io::Result<()> {
    let (dir, name) = file.at();
    let mode = file.stat().map_or(0o600, |old| old.st_mode & 0o777);
    Draft::new(dir, Draft::<File>::fresh_name(), mode, content)?.place(name)
}
