//! A `git stash` that would take another worktree's entry is stopped before it changes a file.
//!
//! Git reads the stash unseen. But it locks the index before it applies an entry, and its command
//! line then says which one it means.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::core::base::lock;
use crate::core::broker::{Case, Guard, Jail, Objection, Ruling};
use crate::core::call::{Caller, Op};
use crate::core::git::GitRules;
use crate::core::git::path::STASH;
use crate::core::terms::Code;
use crate::explain::stash_hint;
use crate::processes::{self, ProcessKey};
use crate::wording::shell_word;

const MAX_REMEMBERED: usize = 10_000;

#[derive(Default)]
pub struct StashGuard {
    /// The gits that were let start. Each locks the index again, and must not be stopped halfway
    /// because a sibling has stashed meanwhile.
    started: Mutex<HashSet<ProcessKey>>,
}

/// A command that applies an entry.
struct Applying {
    /// What follows `git stash`, up to the entry.
    action: String,
    drops: bool,
    entry: StashEntry,
}

enum StashEntry {
    Unnamed,
    /// Counted from the newest.
    Numbered(usize),
    /// One that only git can find, as by its date.
    Unknown,
    /// A commit, which git does not drop.
    Commit,
}

impl Guard for StashGuard {
    fn check(&self, own: &Jail, case: &Case<'_>) -> Option<Ruling> {
        let git = locked_checkout(own, case)?;
        let (process, applying) = stash_command_of(case.caller)?;
        if lock(&self.started).contains(&process) {
            return None;
        }

        let owned = git.owned_stash_entries();
        if owned.as_ref().is_ok_and(|owned| applying.is_safe(owned)) {
            self.let_start(process);
            return None;
        }

        let hint = stash_hint(&applying.action, owned);
        let path = git.checkout().repo.common.join("refs/stash");
        let mut objection = Objection::new(Code::Path, &path, &hint);
        objection.reference = Some(STASH.into());
        objection.notice = Some(format!("nothing was applied: {hint}"));
        Some(Ruling::Refuse(objection))
    }
}

impl StashGuard {
    /// This is done before the caller is known to be waiting. No later process has its key, so
    /// nothing comes of it if it has gone.
    fn let_start(&self, process: ProcessKey) {
        let mut started = lock(&self.started);
        if started.len() >= MAX_REMEMBERED {
            started.clear();
        }
        started.insert(process);
    }
}

/// The rules of the jail's worktree whose index the call locks.
fn locked_checkout<'a>(own: &'a Jail, case: &Case<'_>) -> Option<&'a GitRules> {
    let call = case.request.call()?;
    let lock = &call.target.path;
    if !matches!(call.op, Op::Open { .. }) || !lock.ends_with("index.lock") {
        return None;
    }
    own.git
        .all()
        .find(|git| git.checkout().git_dir() == lock.parent())
}

/// `git stash branch` begins by starting a `git checkout`.
fn stash_command_of(caller: &Caller<'_>) -> Option<(ProcessKey, Applying)> {
    let parent;
    let mut git = caller;
    if caller.identity().claim.is_git(&["checkout"]) {
        parent = processes::lineage(caller)?.parent;
        git = &parent;
    }
    let claim = &git.identity().claim;
    if !claim.is_git(&["stash"]) && claim.name != "git-stash" {
        return None;
    }
    let applying = Applying::parse(&processes::arguments(git))?;
    Some((ProcessKey::of(git), applying))
}

impl Applying {
    fn parse(arguments: &[String]) -> Option<Self> {
        let is_action = |word: &String| ["apply", "pop", "branch"].contains(&word.as_str());
        let start = arguments.windows(2).position(
            |pair| matches!(pair, [stash, action] if stash.ends_with("stash") && is_action(action)),
        )?;
        let mut words = arguments
            .iter()
            .skip(start + 1)
            .filter(|word| !word.starts_with('-'));

        let mut action = words.next()?.clone();
        let drops = action != "apply";
        if action == "branch" {
            action = format!("branch {}", shell_word(words.next()?));
        }
        let entry = words
            .next()
            .map_or(StashEntry::Unnamed, |word| StashEntry::named(word));
        Some(Self {
            action,
            drops,
            entry,
        })
    }

    /// `owned` says of each entry, newest first, whether it is the jail's.
    fn is_safe(&self, owned: &[bool]) -> bool {
        // Git itself refuses an entry that is not there.
        let is_own = |number: usize| owned.get(number) != Some(&false);
        match self.entry {
            StashEntry::Unnamed => is_own(0) || (!self.drops && !owned.contains(&true)),
            StashEntry::Numbered(number) => is_own(number) || !self.drops,
            StashEntry::Unknown => !owned.contains(&false) || !self.drops,
            StashEntry::Commit => true,
        }
    }
}

impl StashEntry {
    fn named(word: &str) -> Self {
        let short = word.strip_prefix("refs/").unwrap_or(word);
        let selector = short
            .strip_prefix("stash@{")
            .and_then(|rest| rest.strip_suffix('}'));
        match selector.unwrap_or(word).parse() {
            Ok(number) => Self::Numbered(number),
            Err(_) if short == "stash" => Self::Numbered(0),
            Err(_) if selector.is_some() => Self::Unknown,
            Err(_) => Self::Commit,
        }
    }
}
