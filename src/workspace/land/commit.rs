//! The commit that a landing moves the target to.
//!
//! It is made of objects alone, so no checkout changes and no hook runs. It heeds git's settings
//! `merge.ff` and `commit.gpgSign`.

use gix::ObjectId;

use super::not_landed::{NotLanded, some_of};
use crate::core::base::{Context, Error, Result};
use crate::core::repo::Repo;
use crate::status::Commits;
use crate::wording::shell_word;
use crate::workspace::branch::short_name;
use crate::workspace::git::{GitSession, in_main_checkout, output, output_within, set_input};
use crate::workspace::merge::{Merge, merge};
use crate::workspace::position::{Position, origins_tip};
use crate::workspace::wait::LONG_STEP;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// As `git merge` does it: a fast-forward if there can be one, and otherwise a merge commit.
    Merge,
    Squash,
}

/// What is to be merged, and how.
pub(super) struct Proposal<'a> {
    /// The worktree's name.
    pub name: &'a str,
    /// The full name of the worktree's branch.
    pub branch: &'a [u8],
    pub position: &'a Position,
    pub style: Style,
    pub message: Option<&'a str>,
}

impl Proposal<'_> {
    /// The worktree's tip if the target can be fast-forwarded, and otherwise a new commit.
    pub fn commit(&self, repo: &Repo, commits: &Commits) -> Result<ObjectId, NotLanded> {
        let position = self.position;
        let config = commits.0.config_snapshot();
        let is_plain_merge = self.style == Style::Merge && self.message.is_none();
        let may_fast_forward = config.boolean("merge.ff") != Some(false);
        if is_plain_merge && may_fast_forward && position.behind.is_empty() {
            return Ok(position.tip);
        }

        let target = self.target();
        if commits
            .fork(position.tip, &[position.target_tip])?
            .is_none()
        {
            let why = format!("it has no history in common with {target}");
            return Err(NotLanded::refused(why, "merge it by hand"));
        }
        let must_fast_forward = config
            .string("merge.ff")
            .is_some_and(|value| value == "only");
        if is_plain_merge && must_fast_forward {
            let why = format!("it is behind {target}, and git's merge.ff is `only`");
            let rebase = self.command_to("rebase");
            let remedy = format!("land it with --squash, or rebase it first:  {rebase}");
            return Err(NotLanded::refused(why, remedy));
        }
        if self.style == Style::Squash && self.has_commits_of_origin(repo, commits)? {
            let why = format!(
                "it holds commits of origin/{target} that {target} lacks, \
                 and a squash would fold them in"
            );
            let remedy = format!("bring {target} up to date first, with git pull");
            return Err(NotLanded::refused(why, remedy));
        }

        match merge(repo, position.target_tip, position.tip)? {
            Merge::Clean { tree } => Ok(self.commit_tree(repo, commits, tree)?),
            Merge::Conflicted { files } => Err(self.conflict_in(files)),
        }
    }

    /// Whether some of the commits that the target lacks came from origin's branch of its name.
    fn has_commits_of_origin(&self, repo: &Repo, commits: &Commits) -> Result<bool> {
        let position = self.position;
        let Some(origin) = origins_tip(repo, &position.target)? else {
            return Ok(false);
        };
        let own = commits.only_in(position.tip, &[position.target_tip, origin])?;
        Ok(own.len() < position.ahead.len())
    }

    fn conflict_in(&self, conflicts: Vec<String>) -> NotLanded {
        let message = format!(
            "it conflicts with {} in {}",
            self.target(),
            some_of(&conflicts)
        );
        let merge = self.command_to("merge");
        let remedy = format!("resolve that in its worktree, and land it again:  {merge}");
        NotLanded::Refused {
            why: Error::repository(message).remedy(remedy),
            conflicts,
        }
    }

    fn commit_tree(&self, repo: &Repo, commits: &Commits, tree: ObjectId) -> Result<ObjectId> {
        let mut git = in_main_checkout(repo);
        git.args(["commit-tree", &tree.to_string()]);
        git.args(["-p", &self.position.target_tip.to_string()]);
        if self.style == Style::Merge {
            git.args(["-p", &self.position.tip.to_string()]);
        }
        if signs_commits(repo)? {
            git.arg("-S");
        }
        set_input(&mut git, &self.full_message(commits)?)?;

        // Signing may wait for a passphrase.
        let id = output_within(&mut git, LONG_STEP, GitSession::Shared)
            .map_err(|error| error.at("cannot commit"))?;
        ObjectId::from_hex(&id).context(|| "git named no commit")
    }

    fn full_message(&self, commits: &Commits) -> Result<Vec<u8>> {
        if let Some(message) = self.message {
            return Ok(format!("{}\n", message.trim()).into_bytes());
        }
        let branch = short_name(self.branch);
        if self.style == Style::Merge {
            return Ok(format!("Merge branch '{branch}'\n").into_bytes());
        }
        if let [only] = self.position.ahead[..] {
            return commits.message(only);
        }

        let mut message = format!("Squash branch '{branch}'\n\n");
        for &commit in self.position.ahead.iter().rev() {
            message += &format!("* {}\n", commits.describe(commit)?.subject);
        }
        Ok(message.into_bytes())
    }

    fn target(&self) -> String {
        short_name(&self.position.target)
    }

    /// The shell command that runs `git VERB TARGET` in the worktree, jailed.
    fn command_to(&self, verb: &str) -> String {
        let name = shell_word(self.name);
        let target = shell_word(&self.target());
        format!("wtjail --worktree \"$(wtjail path {name})\" -- git {verb} {target}")
    }
}

/// `git commit-tree` does not read this setting. Git is asked, so that a bad value is an error.
fn signs_commits(repo: &Repo) -> Result<bool> {
    let mut git = in_main_checkout(repo);
    git.args(["config", "--type=bool", "--default=false", "commit.gpgSign"]);
    Ok(output(&mut git)? == b"true")
}
