//! The commit that a landing moves the target to.
//!
//! It is made of objects alone, so no checkout changes and no hook runs. It heeds the settings that
//! `git merge` would, or refuses.

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::not_landed::{LandingCode, NotLanded, some_of};
use crate::core::base::{Context, Error, Result};
use crate::core::repo::Repo;
use crate::status::Commits;
use crate::wording::{shell_word, warn};
use crate::workspace::branch::short_name;
use crate::workspace::git::{GitSession, in_main_checkout, output, output_within, set_input};
use crate::workspace::held::{LeftOut, Prover};
use crate::workspace::merge::{Merge, MergeTarget};
use crate::workspace::merge_settings::{FastForward, MergeSettings};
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
    pub settings: &'a MergeSettings,
}

/// The commit to move the target to.
pub(super) struct Proposed {
    pub commit: ObjectId,
    /// The files in which a squash is not shown to hold all of the branch's work.
    pub left_out: Vec<String>,
}

impl Proposal<'_> {
    pub fn make(&self, repo: &Repo, commits: &Commits) -> Result<Proposed, NotLanded> {
        let commit = self.commit(repo, commits)?;
        let left_out = self.left_out(repo, commits, commit)?;
        let target = self.target();
        let files = some_of(&left_out.files);

        // After a merge the branch's commits are in the target's history, whatever its files are.
        if !self.squashes() {
            if left_out.has_reversal {
                warn(format!(
                    "as with git merge, {target} keeps changes to {files} that it had been given \
                     before, and that the branch has since taken back"
                ));
            }
            let left_out = Vec::new();
            return Ok(Proposed { commit, left_out });
        }

        let changes_nothing = commits.tree(commit)? == commits.tree(self.position.target_tip)?;
        if changes_nothing && !left_out.files.is_empty() {
            let why = format!("a squash would change nothing, and leave out its work on {files}");
            let remedy = format!("rebase it first:  {}", self.command_to("rebase"));
            return Err(LandingCode::Blocked.because(why, remedy));
        }
        let left_out = left_out.files;
        Ok(Proposed { commit, left_out })
    }

    fn left_out(&self, repo: &Repo, commits: &Commits, commit: ObjectId) -> Result<LeftOut> {
        let position = self.position;
        if commits.tree(commit)? == commits.tree(position.tip)? {
            return Ok(LeftOut::default());
        }
        match position.work(commits)? {
            Some(work) => Prover::new(repo, commits)?.left_out(commit, position.target_tip, &work),
            None => Ok(LeftOut::default()),
        }
    }

    fn squashes(&self) -> bool {
        self.style == Style::Squash || self.settings.squashes
    }

    /// The worktree's tip if the target can be fast-forwarded, and otherwise a new commit.
    fn commit(&self, repo: &Repo, commits: &Commits) -> Result<ObjectId, NotLanded> {
        let Self {
            position, settings, ..
        } = self;
        if let Some(setting) = &settings.unsupported {
            let why = format!("wtjail cannot follow {setting}");
            return Err(LandingCode::Blocked.because(why, "merge it by hand"));
        }
        if settings.verifies_signatures {
            verify_signature(repo, commits, position.tip)?;
        }

        let is_plain_merge = !self.squashes() && self.message.is_none();
        let may_fast_forward = settings.fast_forward != FastForward::Never;
        if is_plain_merge && may_fast_forward && position.behind.is_empty() {
            return Ok(position.tip);
        }

        let target = self.target();
        if commits
            .fork(position.tip, &[position.target_tip])?
            .is_none()
        {
            let why = format!("it has no history in common with {target}");
            return Err(LandingCode::Blocked.because(why, "merge it by hand"));
        }
        if is_plain_merge && settings.fast_forward == FastForward::Only {
            let why = format!(
                "it is behind {target}, and git's merge.ff or the branch's mergeOptions allow only \
                 a fast-forward"
            );
            let rebase = self.command_to("rebase");
            let remedy = format!("land it with --squash, or rebase it first:  {rebase}");
            return Err(LandingCode::Blocked.because(why, remedy));
        }
        if self.squashes() && self.has_commits_of_origin(repo, commits)? {
            let why = format!(
                "it holds commits of origin/{target} that {target} lacks, \
                 and a squash would fold them in"
            );
            let remedy = format!("bring {target} up to date first, with git pull");
            return Err(LandingCode::Blocked.because(why, remedy));
        }

        let target = MergeTarget {
            repo,
            commits,
            tip: position.target_tip,
            settings,
        };
        match target.merge(position.tip)? {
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
            code: LandingCode::Conflict,
            why: Error::repository(message).remedy(remedy),
            conflicts,
        }
    }

    fn commit_tree(&self, repo: &Repo, commits: &Commits, tree: ObjectId) -> Result<ObjectId> {
        let mut git = in_main_checkout(repo);
        git.args(["commit-tree", &tree.to_string()]);
        git.args(["-p", &self.position.target_tip.to_string()]);
        if !self.squashes() {
            git.args(["-p", &self.position.tip.to_string()]);
        }
        match &self.settings.signing {
            Some(option) => git.arg(option),
            None => git.args(signs_commits(repo)?.then_some("-S")),
        };

        let mut message = self.full_message(commits)?;
        if self.settings.signs_off {
            message.extend(sign_off(repo)?);
        }
        set_input(&mut git, &message)?;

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
        if !self.squashes() {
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

/// The paragraph that `--signoff` adds to a message.
fn sign_off(repo: &Repo) -> Result<Vec<u8>> {
    let committer = output(in_main_checkout(repo).args(["var", "GIT_COMMITTER_IDENT"]))?;
    // The time follows the address.
    let end = committer.rfind_byte(b'>').unwrap_or_default();
    Ok([b"\nSigned-off-by: ", &committer[..end], b">\n"].concat())
}

/// Refuses unless `tip` has a signature that `git merge --verify-signatures` would take.
fn verify_signature(repo: &Repo, commits: &Commits, tip: ObjectId) -> Result<(), NotLanded> {
    let mut git = in_main_checkout(repo);
    let config = commits.0.config_snapshot();
    if config.string("gpg.minTrustLevel").is_none() {
        git.args(["-c", "gpg.minTrustLevel=marginal"]);
    }
    match output(git.args(["verify-commit", &tip.to_string()])) {
        Ok(_) => Ok(()),
        Err(_) => Err(LandingCode::Blocked.because(
            "git is set to verify signatures, and its last commit has no good one",
            format!("to see why:  git verify-commit {tip}"),
        )),
    }
}
