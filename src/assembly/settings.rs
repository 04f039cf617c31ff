//! Which of an agent's settings files the broker saves for it, and the review that their content
//! gets.
//!
//! The agent's adapter says what is harmless. The core does the writing.

use std::path::{Path, PathBuf};

use crate::agents::Adapter;
use crate::agents::cause::Cause;
use crate::agents::saving::{Saving, SettingsChange};
use crate::core::base::files::resolve;
use crate::core::base::{Ignore, Result};
use crate::core::broker::{SettingsFile, SettingsReview, SettingsSaver};
use crate::core::call::Caller;
use crate::core::plan::Plan;
use crate::core::terms::Zone;
use crate::explain::cause_of;
use crate::spec::Policy;
use crate::state::KeptSettings;

/// Returns `None` unless the agent saves settings and its profile is in force.
pub fn settings_saver(agent: &dyn Adapter, plan: &Plan, policy: &Policy) -> Option<SettingsSaver> {
    let saving = agent.saving()?;
    let has_profile = policy
        .reserve
        .iter()
        .any(|reserve| reserve.programs == [agent.name()]);
    if !has_profile {
        return None;
    }

    let repo = &plan.checkout.repo;
    let mut files = Vec::new();
    for named in saving.files(repo.main_checkout()) {
        let Some(path) = closed_path(&named, plan, policy) else {
            continue;
        };
        let mut draft_stems = vec![path.clone()];
        draft_stems.extend(staged(&path, saving));
        draft_stems.extend(staged(&named, saving));
        files.push(SettingsFile {
            is_in_checkout: plan.zone(&path) != Zone::Outside,
            draft_stems,
            path,
        });
    }
    let locks = saving.locks(repo.main_checkout());
    let locks = locks
        .iter()
        .filter_map(|lock| closed_path(lock, plan, policy))
        .collect();

    let review = AdapterReview {
        program: agent.name(),
        saving,
        kept: KeptSettings::of(&repo.common, agent.name()),
    };
    Some(SettingsSaver::new(Box::new(review), files, locks))
}

/// The resolved path, unless the jail can write it anyway, the user has protected it, or it is
/// git's.
fn closed_path(named: &Path, plan: &Plan, policy: &Policy) -> Option<PathBuf> {
    // A path that cannot be resolved stays closed.
    let path = resolve(named).ignore("finding an agent's settings")?;
    let is_protected_by_user = policy
        .protect
        .iter()
        .any(|entry| entry.origin.is_users() && entry.holds(&path));

    if plan.is_writable(&path) || is_protected_by_user || plan.zone(&path) == Zone::GitDir {
        return None;
    }
    Some(path)
}

/// Where the agent drafts `file` if its staging directory is there.
fn staged(file: &Path, saving: &dyn Saving) -> Option<PathBuf> {
    let staging = file.with_file_name(saving.staging_name());
    resolve(&staging.join(file.file_name()?)).ok()
}

struct AdapterReview {
    program: &'static str,
    saving: &'static dyn Saving,
    kept: KeptSettings,
}

impl SettingsReview for AdapterReview {
    fn is_agent(&self, caller: &Caller<'_>) -> bool {
        caller.identity().is(self.program) && cause_of(caller) == Some(Cause::Program)
    }

    fn review(
        &self,
        file: &SettingsFile,
        after: &[u8],
        read: &dyn Fn() -> Result<Vec<u8>>,
        write: &dyn Fn(&[u8]) -> Result<()>,
    ) -> Result<()> {
        // The file is read and written under the lock of the kept settings, so two jails cannot
        // lose each other's change.
        self.kept.update(|kept| {
            let change = SettingsChange {
                before: &read()?,
                after,
                is_in_checkout: file.is_in_checkout,
            };
            match self.saving.review(&change, kept)? {
                Some(content) => write(&content),
                None => Ok(()),
            }
        })
    }
}
