//! What someone who is about to work in a workspace may not expect of its branch.

use super::branch::short_name;
use super::position::{Outlook, Position, on_origin, origins_tip};
use super::record::WorkspaceRecord;
use super::workspaces::Workspaces;
use super::worktrees::branch_of;
use crate::core::base::Result;
use crate::core::base::text::show;
use crate::core::repo::Checkout;
use crate::status::Commits;
use crate::wording::{counted, shell_word};

/// Someone who resumes a branch that is this many commits behind its target is told so.
const FAR_BEHIND: usize = 20;

pub(super) fn surprises(workspaces: &Workspaces, checkout: &Checkout) -> Result<Vec<String>> {
    let repo = &workspaces.repo;
    let commits = Commits(repo.open()?);
    let Some(position) = Position::settled(workspaces, checkout, &commits)? else {
        return Ok(Vec::new());
    };

    let branch = checkout.short_branch()?.unwrap_or_else(|| "HEAD".into());
    let target = short_name(&position.target);
    if position.is_merged() {
        let holder = match position.merged_on_origin() {
            Some(_) => format!("origin/{target}"),
            None => target,
        };
        return Ok(vec![format!(
            "the branch {branch} is already merged into {holder}; for new work, choose a new name"
        )]);
    }

    let record = WorkspaceRecord::of(checkout)?;
    let can_move = position.outlook == Outlook::Untouched
        && record.as_ref().is_some_and(|record| record.made_branch);
    let has_base = record.is_some_and(|record| record.base.is_some());
    let start_from = |base: &str| {
        let name = shell_word(&show(checkout.name()));
        format!("wtjail restore {name} --base {}", shell_word(base))
    };

    let mut notes = Vec::new();
    if can_move
        && let Some(own) = branch_of(repo, checkout)?
        && let Some(origins) = origins_tip(repo, &own)?
        && !commits.is_in(origins, position.tip)?
        && !commits.is_in(origins, position.target_tip)?
    {
        let theirs = short_name(&on_origin(&own));
        notes.push(format!(
            "there is also {theirs}, and {branch} does not start from it; to take it up:  {}",
            start_from(&theirs)
        ));
    }

    let behind = counted(position.behind.len(), "commit");
    let is_at_origin = origins_tip(repo, &position.target)? == Some(position.tip);
    if can_move && is_at_origin && !has_base && !position.behind.is_empty() {
        notes.push(format!(
            "{target} is {behind} ahead of origin/{target}, where {branch} starts; workspace.base \
             changes that for all, and for this one:  {}",
            start_from(&target)
        ));
    } else if position.behind.len() >= FAR_BEHIND {
        notes.push(format!("the branch {branch} is {behind} behind {target}"));
    }
    Ok(notes)
}
