//! A workspace's branch: making it, knowing where it lands, and deleting it if wtjail made it.

use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::git::{Session, git, output, output_within};
use super::name::Name;
use super::record::WorkspaceRecord;
use super::wait::SHORT_STEP;
use super::workspaces::Workspaces;
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::text::from_bytes;
use crate::core::base::{Ignore, Result};
use crate::core::repo::{Checkout, read_config};

/// The first entry in the log of a branch that wtjail made. It goes with the branch, which the record does not.
const MADE: &str = "branch: Created by wtjail";
pub(super) const NOT_MADE: &str = "nothing shows that wtjail made it";
const HEADS: &[u8] = b"refs/heads/";

pub(super) fn full_name(short: &[u8]) -> Bytes {
    Bytes([HEADS, short].concat())
}

pub(super) fn short_name(full: &[u8]) -> String {
    from_bytes(full.strip_prefix(HEADS).unwrap_or(full))
}

impl Workspaces {
    pub(super) fn make_branch(&self, short: &str, start: &str) -> Result<()> {
        let name = format!("refs/heads/{short}");
        output(git(&self.repo)?.args([
            "update-ref",
            "--create-reflog",
            "-m",
            MADE,
            &name,
            start,
            "",
        ]))
        .map(drop)
    }

    /// Fills in a record, before its branch is made.
    pub(super) fn note_where_branch_is_from(
        &self,
        record: &mut WorkspaceRecord,
        earlier: Option<&WorkspaceRecord>,
    ) -> Result<()> {
        let branch = full_name(record.branch.as_bytes());
        let is_new = self.repo.refs.get(&branch)?.is_none();
        let earlier = earlier.filter(|earlier| earlier.branch == record.branch && !is_new);
        record.made_branch =
            is_new || earlier.map_or(self.has_mark(&branch), |earlier| earlier.made_branch);
        record.default_branch = match earlier {
            Some(earlier) => earlier.default_branch.clone(),
            None => self
                .repo
                .default_branch(self.settings.default_branch.as_deref())?,
        };
        Ok(())
    }

    fn has_mark(&self, branch: &Bytes) -> bool {
        self.repo.refs.log(branch).is_ok_and(|log| {
            log.first()
                .is_some_and(|first| *first.message == *MADE.as_bytes())
        })
    }

    /// Whether wtjail made `branch` for the workspace at `root`. Ask before that is removed.
    pub(super) fn made_branch(&self, root: &Path, branch: &Bytes) -> Result<bool> {
        let record = self
            .name_at(root)
            .map(|name| WorkspaceRecord::read(&self.repo, &name))
            .transpose()?
            .flatten();
        Ok(record.is_some_and(|record| {
            record.made_branch && full_name(record.branch.as_bytes()) == *branch
        }) && self.has_mark(branch))
    }

    /// The full name of the local branch that a worktree was made from. It need not exist.
    pub(super) fn target_of(&self, checkout: &Checkout) -> Result<Option<Bytes>> {
        let (base, default) = WorkspaceRecord::of(checkout)?
            .map_or((None, None), |record| (record.base, record.default_branch));
        let of_base = |base: &Bytes| {
            let of_remote = || Some(base.strip_prefix(b"refs/remotes/")?.split_once_str("/")?.1);
            base.strip_prefix(HEADS).or_else(of_remote).map(Bytes::from)
        };
        let short = match base
            .and_then(|base| base.reference)
            .as_ref()
            .and_then(of_base)
            .or(default)
        {
            Some(short) => Some(short),
            None => self
                .repo
                .default_branch(self.settings.default_branch.as_deref())?,
        };
        Ok(short.map(|short| full_name(&short)))
    }

    /// The git dirs of the checkouts that are on `branch`.
    pub(super) fn git_dirs_on(&self, branch: &Bytes) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        if !self.repo.bare && self.repo.branch_at(&self.repo.common)?.as_ref() == Some(branch) {
            found.push(self.repo.common.clone());
        }
        for admin in self.repo.admin_dirs()? {
            if self.repo.branch_of_worktree(&admin)?.as_ref() == Some(branch) {
                found.push(admin);
            }
        }
        Ok(found)
    }

    /// Deletes the branch that wtjail made for a workspace which has been removed, if it is still at `tip`. Returns why it was kept.
    pub(super) fn delete_branch(
        &self,
        name: &Name,
        branch: &Bytes,
        tip: ObjectId,
    ) -> Result<Option<&'static str>> {
        if let Some(now) = self.repo.refs.id_of(branch)? {
            if now != tip {
                return Ok(Some("it has moved since"));
            } else if !self.git_dirs_on(branch)?.is_empty() {
                return Ok(Some("it is checked out"));
            } else if self.is_target_of_another(branch)? {
                return Ok(Some("another workspace was made from it"));
            }
            let mut delete = git(&self.repo)?;
            delete
                .args(["update-ref", "-d"])
                .arg(as_path(branch))
                .arg(tip.to_string());
            output_within(&mut delete, SHORT_STEP, Session::Detached)?;
        }
        self.forget_settings_of(&short_name(branch))
            .ignore("removing a branch's settings");
        WorkspaceRecord::forget(&self.repo, name).map(|()| None)
    }

    fn is_target_of_another(&self, branch: &Bytes) -> Result<bool> {
        let mut others = self
            .roots()?
            .into_iter()
            .filter_map(|root| self.checkout_at(&root));
        Ok(others.any(|other| {
            self.target_of(&other)
                .is_ok_and(|target| target.as_ref() == Some(branch))
        }))
    }

    fn forget_settings_of(&self, short: &str) -> Result<()> {
        if read_config(&self.repo.common.join("config"))?
            .section("branch", Some(short.into()))
            .is_ok()
        {
            let _exclusive = self.lock_config()?;
            let mut remove = git(&self.repo)?;
            remove.args([
                "config",
                "--local",
                "--remove-section",
                &format!("branch.{short}"),
            ]);
            output_within(&mut remove, SHORT_STEP, Session::Detached)?;
        }
        Ok(())
    }
}
