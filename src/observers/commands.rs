//! Which command a destructive call is part of, so that one command gives one checkpoint.
//!
//! It goes by what processes say about themselves. A wrong guess only groups the saved files
//! differently.

use super::checkpoint::{Pace, RunningCommand, Taker};
use super::log::Redactor;
use crate::core::call::{Caller, Claim};
use crate::processes;
use crate::wording::shortened;

/// These start other programs to do their work, which is then one command.
const LEADERS: [&str; 3] = ["git", "find", "xargs"];
const DELETERS: [&str; 3] = ["rm", "rmdir", "shred"];
/// The git commands that throw uncommitted work away.
const DISCARDING: [&str; 10] = [
    "reset",
    "checkout",
    "restore",
    "switch",
    "clean",
    "rm",
    "read-tree",
    "checkout-index",
    "worktree",
    "submodule",
];
/// The other ends of a push and of a fetch.
const GITS_SERVERS: [&str; 2] = ["git-receive-pack", "git-upload-pack"];
const MAX_LINE: usize = 200;

pub fn command_of(caller: &Caller<'_>, redactor: &Redactor) -> RunningCommand {
    let mut pid = processes::process_id(caller);
    let mut claim = caller.identity().claim.clone();
    let mut lineage = processes::lineage(caller);

    // Threads start at different times, and their process is one command.
    let is_main_thread = pid == caller.thread.as_raw().unsigned_abs();
    let mut started = match &lineage {
        Some(lineage) if is_main_thread => lineage.started,
        _ => 0,
    };

    while let Some(processes::Lineage { parent, .. }) = lineage
        && leads(&parent.identity().claim, &claim)
    {
        pid = parent.thread.as_raw().unsigned_abs();
        claim = parent.identity().claim.clone();
        lineage = processes::lineage(&parent);
        started = lineage.as_ref().map_or(0, |lineage| lineage.started);
    }

    let mut line = claim.command.clone();
    redactor.redact_command_line(&mut line);
    RunningCommand {
        identity: (pid, started),
        pace: pace_of(&claim),
        taker: taker_of(&caller.identity().claim, &claim),
        line: shortened(&line, MAX_LINE),
    }
}

/// Whether the work of `child` is part of the command of `parent`. A hook that git runs is a
/// command of its own.
fn leads(parent: &Claim, child: &Claim) -> bool {
    let is_hook = parent.name == "git" && child.name != "git";
    LEADERS.contains(&parent.name.as_str()) && !is_hook
}

/// `own` is the caller's claim, and `command` is that of the command which it is part of.
fn taker_of(own: &Claim, command: &Claim) -> Taker {
    let is_git = own.name == "git" || GITS_SERVERS.contains(&own.name.as_str());
    if !is_git || command.is_git(&["clean"]) {
        Taker::Program
    } else if command.is_git(&["worktree"]) && command.command.contains(" remove ") {
        Taker::GitRemovingWorktree
    } else {
        Taker::Git
    }
}

fn pace_of(claim: &Claim) -> Pace {
    let name = claim.name.as_str();
    let abandons = name == "git"
        && claim
            .command
            .split(' ')
            .any(|word| word == "--abort" || word == "--skip");

    if abandons || claim.is_git(&DISCARDING) {
        Pace::Discarding
    } else if LEADERS.contains(&name) || DELETERS.contains(&name) {
        Pace::Deleting
    } else {
        Pace::Editing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(command: &str) -> Claim {
        Claim::from_command_line(command.replace(' ', "\0").as_bytes())
    }

    #[test]
    fn a_command_is_sorted_by_what_it_usually_does() {
        assert!(pace_of(&claim("git reset --hard")) == Pace::Discarding);
        assert!(pace_of(&claim("git rebase --abort")) == Pace::Discarding);
        assert!(pace_of(&claim("rm -rf src")) == Pace::Deleting);
        assert!(pace_of(&claim("sed -i s/a/b/ f")) == Pace::Editing);
    }

    #[test]
    fn find_leads_its_children_and_git_does_not_lead_its_hooks() {
        assert!(leads(&claim("find . -exec rm"), &claim("rm a")));
        assert!(leads(&claim("git stash"), &claim("git reset --hard")));
        assert!(!leads(&claim("git commit"), &claim("sh pre-commit")));
        assert!(!leads(&claim("bash"), &claim("rm a")));
    }
}
