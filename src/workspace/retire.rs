//! `remove` with its branch, and of all that has landed.

use super::branch::{NOT_MADE, short_name};
use super::name::Name;
use super::position::{Outlook, try_merging};
use super::remove::{Caution, Removal};
use super::workspaces::Workspaces;
use crate::core::base::bytes::Bytes;
use crate::core::base::{Error, Ignore, Result};
use crate::core::repo::Checkout;
use crate::spec::Retention;
use crate::status::Commits;
use crate::wording::warn;

impl Workspaces {
    /// The workspaces whose commits have all landed.
    pub fn merged(&self) -> Result<Vec<Name>> {
        let commits = Commits(self.repo.open()?);
        let position = |root: std::path::PathBuf| {
            Some((
                self.name_at(&root)?,
                self.position(&self.checkout_at(&root)?, &commits)
                    .ignore("comparing branches")??,
            ))
        };
        let mut all: Vec<_> = self.roots()?.into_iter().filter_map(position).collect();
        try_merging(
            &self.repo,
            &commits,
            all.iter_mut().map(|(_, position)| position),
        )?;
        Ok(all
            .into_iter()
            .filter(|(_, position)| position.outlook == Outlook::Merged)
            .map(|(name, _)| name)
            .collect())
    }

    pub fn remove_with_branch(
        &self,
        name: &Name,
        caution: Caution,
        retention: Retention,
    ) -> Result<Removal> {
        let path = self.path_of(name)?;
        let branch = self
            .admin_of(&path)?
            .and_then(|admin| self.repo.branch_at(&admin).ignore("reading a branch")?);
        let tip = branch
            .as_ref()
            .map(|branch| self.repo.refs.id_of(branch))
            .transpose()?
            .flatten();
        let Some((branch, tip)) = branch.zip(tip) else {
            return self.remove(name, caution, retention);
        };
        let is_held = self.is_held_elsewhere(self.checkout_at(&path), &branch, tip)?;
        let short = short_name(&branch);
        if !is_held && caution == Caution::KeepWork {
            let error = Error::repository(format!(
                "{name} was not removed: the branch {short} has commits that are nowhere else"
            ));
            return Ok(Removal::Refused(
                error
                    .remedy(format!("land them:  wtjail land {name}"))
                    .remedy("or leave out --delete-branch, or add --force"),
            ));
        }
        let was_made = self.made_branch(&path, &branch)?;
        let removal = self.remove(name, caution, retention)?;
        if let Removal::Removed(_) = removal {
            match if was_made {
                self.delete_branch(name, &branch, tip)?
            } else {
                Some(NOT_MADE)
            } {
                Some(why) => warn(format!("the branch {short} stays: {why}")),
                None if !is_held => warn(format!(
                    "deleted the branch {short}; to get it back:  git branch {short} {tip}"
                )),
                None => {}
            }
        }
        Ok(removal)
    }

    /// Whether the commits of `branch` have landed, or another ref holds them.
    fn is_held_elsewhere(
        &self,
        checkout: Option<Checkout>,
        branch: &Bytes,
        tip: gix::ObjectId,
    ) -> Result<bool> {
        let commits = Commits(self.repo.open()?);
        let position = checkout
            .map(|checkout| self.full_position(&checkout, &commits))
            .transpose()?
            .flatten();
        if position
            .is_some_and(|position| position.tip == tip && position.outlook == Outlook::Merged)
        {
            return Ok(true);
        }
        let others = self
            .repo
            .refs
            .list(b"refs/")?
            .into_iter()
            .filter(|(name, _)| name != branch);
        let tips: Vec<_> = others
            .filter_map(|(_, target)| {
                Some(
                    commits
                        .0
                        .find_object(target.id()?)
                        .ok()?
                        .peel_to_commit()
                        .ok()?
                        .id,
                )
            })
            .collect();
        Ok(commits.only_in(tip, &tips)?.is_empty())
    }
}
