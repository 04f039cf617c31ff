//! An agent's program saving its settings, in files that the jail may not write.
//!
//! Its new file is one in memory. When it renames that over the old one, the broker reads it once, the adapter takes
//! what is harmless, and the broker writes only that. So a program that poses as the agent gains no more than those
//! settings. The model's edits come from the same process, and the hook stops them before they get here.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::cause;
use crate::agents::Adapter;
use crate::agents::cause::Cause;
use crate::agents::saving::{Saving, SettingsChange};
use crate::core::base::bytes::of_path;
use crate::core::base::files::{Draft, IfPresent, memory_file, read_at_most, resolve};
use crate::core::base::{Context, Ignore, Result, lock};
use crate::core::call::{Call, Caller, Meta, Op, Outcome, Target};
use crate::core::plan::Plan;
use crate::core::terms::Zone;
use crate::explain::Refusal;
use crate::spec::Policy;
use crate::state::KeptSettings;

const MAX_SIZE: u64 = 1 << 20;
const MAX_DRAFTS: usize = 16;

struct SettingsFile {
    /// Resolved at the launch, so that no link that the jail makes can move it.
    path: PathBuf,
    /// What the path of a new one starts with, before `.tmp`.
    draft_stems: Vec<PathBuf>,
    is_in_checkout: bool,
}

pub struct Saves {
    program: [String; 1],
    saving: &'static dyn Saving,
    kept: KeptSettings,
    files: Vec<SettingsFile>,
    locks: Vec<PathBuf>,
    /// By the names that the agent takes them to have.
    drafts: Mutex<HashMap<PathBuf, File>>,
    /// A directory in a checkout that is there only until the agent has saved a file in it.
    lent: Mutex<Option<PathBuf>>,
}

/// One step of a save.
enum Step<'a> {
    Lock,
    MakeDirectory,
    Begin,
    Abandon,
    Finish(&'a SettingsFile, &'a Target),
}

impl Saves {
    /// There are none without the agent's profile, and none in a file that the user has opened or protected.
    pub fn new(agent: &dyn Adapter, plan: &Plan, policy: &Policy) -> Option<Self> {
        let (saving, program, repo) = (
            agent.saving()?,
            [agent.name().to_owned()],
            &plan.checkout.repo,
        );
        policy
            .reserve
            .iter()
            .find(|reserve| reserve.programs == program)?;
        let is_users = |path: &Path| {
            policy
                .protect
                .iter()
                .any(|entry| entry.origin.is_users() && entry.holds(path))
        };
        let if_closed = |path: &Path| {
            let resolved = resolve(path).ignore("finding an agent's settings");
            resolved.filter(|path| {
                !plan.is_writable(path) && !is_users(path) && plan.zone(path) != Zone::GitDir
            })
        };
        let staged = |path: &Path| {
            resolve(
                &path
                    .with_file_name(saving.staging_name())
                    .join(path.file_name()?),
            )
            .ok()
        };
        let file = |named: &PathBuf| {
            let path = if_closed(named)?;
            let draft_stems = [Some(path.clone()), staged(&path), staged(named)]
                .into_iter()
                .flatten()
                .collect();
            Some(SettingsFile {
                is_in_checkout: plan.zone(&path) != Zone::Outside,
                draft_stems,
                path,
            })
        };
        Some(Self {
            files: saving
                .files(repo.main_checkout())
                .iter()
                .filter_map(file)
                .collect(),
            locks: saving
                .locks(repo.main_checkout())
                .iter()
                .filter_map(|lock| if_closed(lock))
                .collect(),
            kept: KeptSettings::of(&repo.common, agent.name()),
            drafts: Mutex::default(),
            lent: Mutex::default(),
            program,
            saving,
        })
    }

    /// `None` leaves the call to the usual rules.
    pub fn handle(
        &self,
        call: &Call,
        caller: &Caller<'_>,
        is_pending: impl Fn() -> bool,
    ) -> Option<Outcome> {
        let (step, path) = (self.step_of(call)?, &call.target.path);
        if !caller.is_one_of(&self.program)
            || cause::of(caller) != Some(Cause::Program)
            || !is_pending()
        {
            return None;
        }
        Some(match step {
            Step::Lock => call.perform(caller).into(),
            Step::MakeDirectory => call
                .perform(caller)
                .inspect(|_| *lock(&self.lent) = Some(path.clone()))
                .into(),
            Step::Begin => self.begin(path).unwrap_or_else(Outcome::from),
            Step::Abandon => lock(&self.drafts).remove(path).map(|_| Outcome::Done)?,
            Step::Finish(file, destination) => {
                let draft = lock(&self.drafts).remove(path)?;
                let saved = self.finish(draft, file, destination);
                if let Some(dir) = lock(&self.lent).take_if(|dir| file.path.parent() == Some(dir)) {
                    fs::remove_dir(dir).ignore("removing the directory of an agent's settings");
                }
                let refusal = |why| {
                    Refusal::new(
                        &file.path,
                        format!("{why}; change the setting outside the jail"),
                    )
                };
                saved.map_or_else(|error| refusal(error.message).into(), |()| Outcome::Done)
            }
        })
    }

    fn step_of<'a>(&'a self, call: &'a Call) -> Option<Step<'a>> {
        let path = of_path(&call.target.path);
        let is_draft = |stem: &PathBuf| {
            path.strip_prefix(of_path(stem))
                .is_some_and(|rest| rest.starts_with(b".tmp"))
        };
        let is_draft_of = |file: &&SettingsFile| file.draft_stems.iter().any(is_draft);
        let is_directory_of = |file: &SettingsFile| {
            file.is_in_checkout && file.path.parent().map(of_path) == Some(path)
        };
        match (&call.op, self.files.iter().find(is_draft_of)) {
            (Op::Mkdir { .. } | Op::Rmdir | Op::Meta(Meta::Times(_)), _)
                if self.locks.iter().any(|lock| of_path(lock) == path) =>
            {
                Some(Step::Lock)
            }
            (Op::Mkdir { .. }, _) if self.files.iter().any(is_directory_of) => {
                Some(Step::MakeDirectory)
            }
            (Op::Open { flags, .. }, Some(_)) if flags.contains(OFlag::O_CREAT) => {
                Some(Step::Begin)
            }
            (Op::Unlink, Some(_)) => Some(Step::Abandon),
            (Op::Rename { flags }, Some(file)) if flags.is_empty() => call
                .destination
                .as_ref()
                .filter(|to| to.path == file.path)
                .map(|to| Step::Finish(file, to)),
            _ => None,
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

    fn finish(&self, mut draft: File, file: &SettingsFile, destination: &Target) -> Result<()> {
        let failed = || "the settings cannot be saved";
        let after = draft
            .rewind()
            .and_then(|()| read_at_most(draft, MAX_SIZE))
            .context(failed)?;
        self.kept.update(|kept| {
            let old = destination
                .open_for_reading()
                .map_err(io::Error::from)
                .if_present()
                .context(failed)?;
            let before = old
                .map(|old| read_at_most(old, MAX_SIZE))
                .transpose()
                .context(failed)?
                .unwrap_or_default();
            let change = SettingsChange {
                before: &before,
                after: &after,
                is_in_checkout: file.is_in_checkout,
            };
            let Some(content) = self.saving.review(&change, kept)? else {
                return Ok(());
            };
            let ((dir, name), mode) = (
                destination.at(),
                destination.stat().map_or(0o600, |old| old.st_mode & 0o777),
            );
            Draft::new(dir, Draft::<File>::fresh_name(), mode, &content)
                .and_then(|new| new.place(name))
                .context(failed)
        })
    }
}
