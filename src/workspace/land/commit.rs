//! The commit that a landing moves the branch to.

use gix::ObjectId;

use super::refusal::{Refusal, some_of};
use crate::core::base::{Context, Error, Result};
use crate::status::Commits;
use crate::wording::shell_word;
use crate::workspace::branch::short_name;
use crate::workspace::git::{Session, in_meta_root, output, output_within, with_input};
use crate::workspace::merge::{Merge, merge};
use crate::workspace::position::Position;
use crate::workspace::wait::LONG_STEP;
use crate::workspace::workspaces::Workspaces;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// As `git merge` would: a fast-forward if there can be one, and otherwise a merge commit.
    Merge,
    Squash,
}

/// What is to be merged, and how.
pub(super) struct Proposal<'a> {
    pub name: &'a str,
    pub branch: &'a [u8],
    pub position: &'a Position,
    pub style: Style,
    pub message: Option<&'a str>,
}

impl Workspaces {
    pub(super) fn commit_for(
        &self,
        proposal: &Proposal<'_>,
        commits: &Commits,
    ) -> Result<ObjectId, Refusal> {
        let Proposal {
            name,
            position,
            style,
            message,
            ..
        } = *proposal;
        let (config, target) = (commits.0.config_snapshot(), short_name(&position.target));
        let update = |verb| {
            format!(
                "wtjail --worktree \"$(wtjail path {})\" -- git {verb} {}",
                shell_word(name),
                shell_word(&target)
            )
        };
        let wants_merge_commit = message.is_some() || config.boolean("merge.ff") == Some(false);
        if style == Style::Merge && position.behind.is_empty() && !wants_merge_commit {
            return Ok(position.tip);
        }
        if commits
            .fork(position.tip, &[position.target_tip])?
            .is_none()
        {
            return Err(Refusal::no(
                format!("it has no history in common with {target}"),
                "merge it by hand",
            ));
        }
        if style == Style::Merge
            && message.is_none()
            && config
                .string("merge.ff")
                .is_some_and(|value| value == "only")
        {
            let remedy = format!(
                "land it with --squash, or rebase it first:  {}",
                update("rebase")
            );
            return Err(Refusal::no(
                format!("it is behind {target}, and git's merge.ff is `only`"),
                remedy,
            ));
        }
        if style == Style::Squash
            && let Some(origin) = self.origins_tip(&position.target)?
            && commits
                .only_in(position.tip, &[position.target_tip, origin])?
                .len()
                < position.ahead.len()
        {
            let why = format!(
                "it holds commits of origin/{target} that {target} lacks, and a squash would fold them in"
            );
            return Err(Refusal::no(
                why,
                format!("bring {target} up to date first, with git pull"),
            ));
        }
        let tree = match merge(&self.repo, position.target_tip, position.tip)? {
            Merge::Clean { tree } => tree,
            Merge::Conflicted { files } => {
                let why =
                    Error::repository(format!("it conflicts with {target} in {}", some_of(&files)));
                let why = why.remedy(format!(
                    "resolve that in its worktree, and land it again:  {}",
                    update("merge")
                ));
                return Err(Refusal::No {
                    why,
                    conflicts: files,
                });
            }
        };
        let mut git = in_meta_root(&self.repo);
        git.args([
            "commit-tree",
            &tree.to_string(),
            "-p",
            &position.target_tip.to_string(),
        ]);
        if style == Style::Merge {
            git.args(["-p", &position.tip.to_string()]);
        }
        if self.signs()? {
            git.arg("-S");
        }
        // Signing may wait for a passphrase.
        let id = output_within(
            with_input(&mut git, &proposal.full_message(commits)?)?,
            LONG_STEP,
            Session::Shared,
        );
        Ok(
            ObjectId::from_hex(&id.map_err(|error| error.at("cannot commit"))?)
                .context(|| "git named no commit")?,
        )
    }

    /// `git commit-tree` does not read this setting. Git is asked, so that a value which it rejects is an error.
    fn signs(&self) -> Result<bool> {
        let mut git = in_meta_root(&self.repo);
        Ok(
            output(git.args(["config", "--type=bool", "--default=false", "commit.gpgSign"]))?
                == b"true",
        )
    }
}

impl Proposal<'_> {
    fn full_message(&self, commits: &Commits) -> Result<Vec<u8>> {
        let branch = short_name(self.branch);
        let text = match (self.message, self.style, self.position.ahead.as_slice()) {
            (Some(message), _, _) => message.trim().to_owned(),
            (None, Style::Merge, _) => format!("Merge branch '{branch}'"),
            (None, Style::Squash, [only]) => return commits.message(*only),
            (None, Style::Squash, all) => {
                let lines = all
                    .iter()
                    .rev()
                    .map(|id| Ok(format!("\n* {}", commits.describe(*id)?.subject)));
                format!(
                    "Squash branch '{branch}'\n{}",
                    lines.collect::<Result<String>>()?
                )
            }
        };
        Ok((text + "\n").into_bytes())
    }
}
