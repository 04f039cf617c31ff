//! An isolated subagent's start and end, and the drift of the meta-root between the two.

use std::path::Path;

use super::sessions::Sessions;
use crate::agents::hooks::HookEvent;
use crate::channel::protocol::JailInfo;
use crate::core::base::text::{for_terminal, show};
use crate::core::base::{Error, Ignore, Result};
use crate::core::store::lines::json_line;
use crate::observers::drift::Snapshot;
use crate::status::HashCaching;
use crate::workspace::subagent::remove_if_unchanged;

const MOST_PATHS: usize = 20;

fn snapshot(dir: &Path) -> Result<Snapshot> {
    Snapshot::take(&crate::discover::find(dir)?.repo, HashCaching::Consult)
}

/// Returns what the subagent is told.
pub fn start(sessions: &Sessions, event: &HookEvent) -> Result<Option<String>> {
    let Some(root) = sessions.start(event)?.into_worktree() else {
        return Ok(None);
    };
    sessions.mark_live(event, &root)?;
    sessions.keep_snapshot(event, &json_line(&snapshot(&root)))?;
    Ok(Some(format!(
        "wtjail: your worktree is {}. Use paths under it; writes to other checkouts are refused.",
        show(root)
    )))
}

/// Leaves the parent word of the drift. Returns the same for the user, unless all is well.
pub fn stop(
    sessions: &Sessions,
    event: &HookEvent,
    jail: Option<&JailInfo>,
) -> Result<Option<String>> {
    let Some(root) = sessions.isolation(event).into_worktree() else {
        return Ok(None);
    };
    sessions.unmark(event, &root);
    // One that shares its parent's worktree stops there too. Outside a jail, the agent clears up for itself.
    let is_named_for_it = event
        .subagent
        .as_ref()
        .is_some_and(|id| show(&root).ends_with(&format!("-{id}")));
    if is_named_for_it
        && jail.is_some_and(|jail| {
            root.parent()
                .is_some_and(|dir| dir.starts_with(jail.root.as_path()))
        })
    {
        sessions
            .mark_ended(event, &root)
            .ignore("noting a subagent's end");
    }
    // An agent's own helpers stop without having started.
    let Some(kept) = sessions.snapshot(event, Snapshot::MAX_SIZE) else {
        return Ok(None);
    };
    let before = serde_json::from_slice(&kept)
        .unwrap_or_else(|_| Err(Error::data("the snapshot is damaged")));
    // The subagent's own worktree may be gone by now.
    let drift = before.and_then(|before: Snapshot| {
        let repo = crate::discover::find(before.meta_root.as_path())?.repo;
        Ok((
            before.drift_to(&Snapshot::take(&repo, HashCaching::Consult)?, Some(&repo)),
            before.meta_root,
        ))
    });
    let (is_well, flag) = match drift {
        Ok((drift, _)) if let Some(line) = drift.calm_line() => {
            (true, format!("true, by commits alone: {line}"))
        }
        Ok((drift, meta_root)) if drift.happened() => (
            false,
            format!(
                "true. While it ran, it or somebody else changed {meta_root}: {}",
                drift.lines(MOST_PATHS).join("; ")
            ),
        ),
        Ok(_) => (true, "false".to_owned()),
        Err(error) => (false, format!("null, as it is unknown: {}", error.message)),
    };
    let text = format!(
        "wtjail: subagent {} has ended, in {}. meta_root_state_drift: {flag}",
        event.subagent.as_deref().unwrap_or_default(),
        show(root)
    );
    let text = for_terminal(&text).into_owned();
    sessions.add_news(event, &text)?;
    Ok((!is_well).then_some(text))
}

/// Removes the worktrees in which subagents changed nothing, and returns what their parent is told.
///
/// This waits for the parent's next turn, since another hook can make a subagent go on after it has stopped.
pub fn clear_away(sessions: &Sessions, event: &HookEvent) -> Vec<String> {
    let is_removed =
        |root: &_| remove_if_unchanged(root).ignore("removing a subagent's worktree") == Some(true);
    let said = |root| {
        format!(
            "wtjail: nothing changed in {}, so it and its branch are removed.",
            show(root)
        )
    };
    sessions
        .take_ended(event)
        .into_iter()
        .filter(|root| is_removed(root.as_path()))
        .map(said)
        .collect()
}
