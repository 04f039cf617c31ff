//! An isolated subagent's start and end, and the drift of the main checkout between the two.
//!
//! Drift that cannot be worked out is reported as unknown, never as none.

use std::path::Path;

use super::notices::on_borrowed_code;
use super::sessions::Sessions;
use crate::agents::hooks::{HookDecision, HookEvent};
use crate::channel::protocol::JailInfo;
use crate::core::base::text::{for_terminal, show};
use crate::core::base::{Error, Ignore, Result};
use crate::core::store::lines::json_line;
use crate::discover;
use crate::observers::drift::Snapshot;
use crate::status::HashCaching;
use crate::workspace::subagent::remove_if_unchanged;

/// How many changed paths a report of drift names.
const MAX_PATHS: usize = 20;

/// Records a subagent's start, and tells an isolated one where its worktree is.
pub fn start(sessions: &Sessions, event: &HookEvent) -> Result<HookDecision> {
    let Some(root) = sessions.start(event)?.into_worktree() else {
        return Ok(HookDecision::Proceed);
    };
    sessions.mark_live(event, &root)?;

    // An error is stored too, so that the subagent's end can say why the drift is unknown.
    let snapshot: Result<Snapshot> = take_snapshot(&root);
    sessions.write_snapshot(event, &json_line(&snapshot))?;

    Ok(HookDecision::Tell(format!(
        "wtjail: your worktree is {}. Use paths under it; writes to other checkouts are refused.{}",
        show(&root),
        on_borrowed_code(&root)
    )))
}

fn take_snapshot(dir: &Path) -> Result<Snapshot> {
    let checkout = discover::find(dir)?;
    Snapshot::take(&checkout.repo, HashCaching::Consult)
}

/// Records a subagent's end, and leaves its parent news of the drift. The user is shown that news
/// too, unless all is well.
pub fn stop(
    sessions: &Sessions,
    event: &HookEvent,
    jail: Option<&JailInfo>,
) -> Result<HookDecision> {
    let Some(root) = sessions.isolation(event)?.into_worktree() else {
        return Ok(HookDecision::Proceed);
    };
    let id = event.subagent.as_deref();
    sessions.unmark_live(event, &root);

    // Outside a jail, the agent removes its subagents' worktrees itself.
    if let (Some(id), Some(jail)) = (id, jail)
        && was_made_for(id, &root, jail)
    {
        // Without this mark the worktree merely stays.
        sessions
            .mark_ended(event, &root)
            .ignore("noting a subagent's end");
    }

    let drift = match sessions.read_snapshot(event, Snapshot::MAX_SIZE) {
        // An agent's own helpers stop without having started.
        Ok(None) => return Ok(HookDecision::Proceed),
        Ok(Some(stored)) => drift_since(&stored).unwrap_or_else(DriftSummary::unknown),
        Err(error) => DriftSummary::unknown(error),
    };

    let news = format!(
        "wtjail: subagent {} has ended, in {}. meta_root_state_drift: {}",
        id.unwrap_or(""),
        show(root),
        drift.text
    );
    let news = for_terminal(&news).into_owned();
    sessions.add_news(event, &news)?;

    if drift.is_harmless {
        return Ok(HookDecision::Proceed);
    }
    Ok(HookDecision::WarnUser(news))
}

/// Whether the worktree at `root` is inside the jail's and is named after the subagent `id`. A
/// subagent that shares its parent's worktree stops there too, and that worktree has to stay.
fn was_made_for(id: &str, root: &Path, jail: &JailInfo) -> bool {
    let is_inside = root
        .parent()
        .is_some_and(|dir| dir.starts_with(jail.root.as_path()));
    is_inside && show(root).ends_with(&format!("-{id}"))
}

struct DriftSummary {
    /// `true`, `false` or `null`, and then the details.
    text: String,
    /// Whether the main checkout is known to have changed by commits at most.
    is_harmless: bool,
}

impl DriftSummary {
    fn unknown(why: Error) -> Self {
        Self {
            text: format!("null, as it is unknown: {}", why.message),
            is_harmless: false,
        }
    }
}

/// Compares the main checkout with the snapshot that `start` stored.
fn drift_since(stored: &[u8]) -> Result<DriftSummary> {
    let at_start: Result<Snapshot> =
        serde_json::from_slice(stored).map_err(|_| Error::data("the snapshot is damaged"))?;
    let before = at_start?;

    // The subagent's own worktree may be gone by now.
    let main_checkout = &before.main_checkout;
    let repo = discover::find(main_checkout.as_path())?.repo;
    let now = Snapshot::take(&repo, HashCaching::Consult)?;
    let drift = before.drift_to(&now, Some(&repo));

    if let Some(commits) = drift.commits_only_line() {
        let text = format!("true, by commits alone: {commits}");
        return Ok(DriftSummary {
            text,
            is_harmless: true,
        });
    }
    if drift.happened() {
        let changes = drift.lines(MAX_PATHS).join("; ");
        let text =
            format!("true. While it ran, it or somebody else changed {main_checkout}: {changes}");
        return Ok(DriftSummary {
            text,
            is_harmless: false,
        });
    }
    Ok(DriftSummary {
        text: "false".into(),
        is_harmless: true,
    })
}

/// Removes the worktrees in which subagents changed nothing, and returns what their parent is told.
///
/// This waits for the parent's next turn, since another hook can make a subagent go on after it
/// has stopped.
pub fn remove_unused_worktrees(sessions: &Sessions, event: &HookEvent) -> Vec<String> {
    let mut lines = Vec::new();
    for root in sessions.take_ended(event) {
        // After an error the worktree stays, and nothing is said of it.
        if let Some(true) = remove_if_unchanged(&root).ignore("removing a subagent's worktree") {
            let root = show(root);
            lines.push(format!(
                "wtjail: nothing changed in {root}, so it and its branch are removed."
            ));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::agents::hooks::Moment;
    use crate::hook::fixture_for_tests::{HookScene, event};

    /// Runs a subagent from start to stop. Returns the hook's last decision and the parent's news.
    fn run_subagent(scene: &HookScene, meanwhile: impl FnOnce()) -> (HookDecision, String) {
        let sessions = scene.sessions();
        start(
            &sessions,
            &event(Moment::SubagentStart, Some("one"), &scene.worktree),
        )
        .unwrap();
        meanwhile();

        let end = event(Moment::SubagentStop, Some("one"), &scene.worktree);
        let decision = stop(&sessions, &end, None).unwrap();
        let news = sessions.take_news(&event(Moment::Prompt, None, &scene.main), None);
        (decision, news.concat())
    }

    #[test]
    fn the_user_is_warned_only_of_drift() {
        let scene = HookScene::new();

        let (decision, news) = run_subagent(&scene, || ());
        assert!(news.ends_with("meta_root_state_drift: false"), "{news}");
        assert!(matches!(decision, HookDecision::Proceed));

        let stray_write = || fs::write(scene.main.join("stray"), "").unwrap();
        let (decision, news) = run_subagent(&scene, stray_write);
        assert!(
            news.contains("drift: true.") && news.contains("stray"),
            "{news}"
        );
        assert!(matches!(decision, HookDecision::WarnUser(warning) if warning == news));
    }

    #[test]
    fn an_unreadable_snapshot_makes_the_drift_unknown() {
        let scene = HookScene::new();
        let spoil_snapshot = || {
            let snapshot = scene.subagent_link("one").with_extension("snapshot");
            fs::remove_file(&snapshot).unwrap();
            fs::create_dir(&snapshot).unwrap();
        };

        let (decision, news) = run_subagent(&scene, spoil_snapshot);

        assert!(news.contains("drift: null, as it is unknown"), "{news}");
        assert!(matches!(decision, HookDecision::WarnUser(_)));
    }
}
