//! Answers one event of the agent's, and decides what a failure of the hook itself leads to.
//!
//! An agent goes on when its hook crashes, so every error and panic has to end in an answer.

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use super::context::HookContext;
use super::conversation::Conversation;
use super::isolation::{Isolation, worktree_around};
use super::sessions::Sessions;
use super::{notices, subagent, tool_call};
use crate::agents::HOOKED;
use crate::agents::hooks::{HookDecision, HookEvent, HookReply, Hooks, Moment};
use crate::channel::client;
use crate::channel::protocol::JailInfo;
use crate::core::base::files::read_at_most;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result, debug};
use crate::discover;
use crate::policy::Selection;
use crate::policy::config::Config;
use crate::spec::Spec;
use crate::wording::warn;
use crate::workspace::subagent::{WorktreeRequester, create as create_subagent_worktree};

const MAX_EVENT_SIZE: u64 = 64 << 20;

/// Answers the event on `input`. What went wrong goes to stderr.
pub fn answer(agent: &dyn Hooks, input: impl Read) -> HookReply {
    let event = match catch_panic(|| read_event(agent, input)) {
        Ok(event) => event,
        Err(error) => {
            warn(error.message);
            return agent.reply(None, &decide_without_event());
        }
    };

    let jail = client::describe();
    let known_jail = jail.as_ref().ok().and_then(Option::as_ref);
    if let Some(tmpdir) = known_jail.and_then(JailInfo::tmpdir) {
        Conversation::note(&event, &tmpdir);
    }
    let hook = HookContext {
        agent: agent.name(),
        event: &event,
        sessions: Sessions::new(known_jail),
        jail,
    };
    let decision = match catch_panic(|| decide(&hook)) {
        Ok(decision) => decision,
        Err(error) => after_failure(&hook, &error),
    };

    debug!("{} in {}: {decision:?}", event.wire_name, show(&event.cwd));
    agent.reply(Some(&event), &decision)
}

fn read_event(agent: &dyn Hooks, input: impl Read) -> Result<HookEvent> {
    let content = read_at_most(input, MAX_EVENT_SIZE).context(|| "cannot read the hook event")?;
    agent.parse(content)
}

fn catch_panic<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(Error::bug("this is a bug in wtjail")))
}

/// An event that cannot be read stops the agent, unless that is known not to be isolated.
fn decide_without_event() -> HookDecision {
    if !client::is_in_jail()
        && let Ok(dir) = std::env::current_dir()
        && worktree_around(&dir).is_none()
    {
        return HookDecision::Proceed;
    }
    HookDecision::Abort
}

fn decide(hook: &HookContext<'_>) -> Result<HookDecision> {
    let HookContext {
        event, sessions, ..
    } = hook;

    match &event.moment {
        Moment::BeforeTool(call) => tool_call::before(hook, call),
        Moment::AfterTool { awaited } => tool_call::after(hook, awaited.as_deref()),
        Moment::Prompt => {
            let mut lines = sessions.take_news(event, None);
            lines.extend(subagent::remove_unused_worktrees(sessions, event));
            Ok(HookDecision::tell(lines))
        }
        Moment::Moved => follow_move(hook),
        Moment::SessionStart | Moment::SessionCompacted => start_session(hook),
        Moment::SessionEnd => {
            subagent::remove_unused_worktrees(sessions, event);
            sessions.end_session(event);
            Ok(HookDecision::Proceed)
        }
        Moment::SubagentStart => subagent::start(sessions, event),
        Moment::SubagentStop => subagent::stop(sessions, event, hook.known_jail()),
        Moment::CreateWorktree { name } => {
            create_worktree(hook, name).map(HookDecision::UseWorktree)
        }
        Moment::Other => Ok(HookDecision::Proceed),
    }
}

/// Denies a gated call of an agent that may be isolated. Every other agent is left alone.
fn after_failure(hook: &HookContext<'_>, error: &Error) -> HookDecision {
    if let Moment::BeforeTool(call) = &hook.event.moment
        && hook.is_gated(call)
        && may_be_isolated(hook)
    {
        let reason = format!("wtjail cannot check this call, so it is denied: {error}");
        return HookDecision::Deny(reason);
    }

    warn(&error.message);
    match hook.event.moment {
        Moment::CreateWorktree { .. } => HookDecision::Abort,
        _ => HookDecision::Proceed,
    }
}

/// Whether the agent is in a jail or in a worktree of its own, or either is unknown.
fn may_be_isolated(hook: &HookContext<'_>) -> bool {
    let is_unjailed = matches!(hook.jail, Ok(None));
    let is_free = matches!(catch_panic(|| hook.worktree()), Ok(None));
    !(is_unjailed && is_free)
}

fn start_session(hook: &HookContext<'_>) -> Result<HookDecision> {
    hook.sessions.start(hook.event)?;

    let is_new = matches!(hook.event.moment, Moment::SessionStart);
    Ok(match &hook.jail {
        Ok(Some(jail)) => HookDecision::Tell(notices::introduction(jail)),
        // In a jail, it is the launcher that warns of broken rules.
        Ok(None) if is_new => HookDecision::warn_user(notices::rule_mistakes(&hook.event.cwd)),
        _ => HookDecision::Proceed,
    })
}

/// An isolated agent stays isolated, in the worktree that it has moved to.
fn follow_move(hook: &HookContext<'_>) -> Result<HookDecision> {
    if hook.worktree()?.is_some()
        && let Some(root) = worktree_around(&hook.event.cwd)
    {
        hook.sessions.record(hook.event, &Isolation::In(root))?;
    }
    Ok(HookDecision::Proceed)
}

/// Makes a worktree for a subagent, inside the checkout of the agent that asks.
fn create_worktree(hook: &HookContext<'_>, name: &str) -> Result<PathBuf> {
    let jail = hook.jail()?;
    let parent = match (hook.worktree()?, jail) {
        (Some(root), _) => discover::find(&root)?,
        (None, Some(jail)) => discover::find(jail.root.as_path())?,
        (None, None) => discover::find(&hook.event.cwd)?,
    };

    let default_spec = || {
        let config = Config::load(Some(parent.repo.main_checkout()))?;
        Spec::load(&Selection::default(), &config)
    };
    let requester = match jail {
        Some(_) => WorktreeRequester::Jailed,
        None => WorktreeRequester::Unconfined(&default_spec),
    };
    create_subagent_worktree(
        &parent,
        &HOOKED.worktrees_dir(&parent.root),
        name,
        requester,
    )
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::Value;

    use super::*;
    use crate::agents::hooks::{Effect, ToolCall};
    use crate::hook::fixture_for_tests::{HookScene, event};

    fn edit_in(cwd: &Path) -> HookEvent {
        let call = ToolCall {
            tool: "Write".into(),
            input: Value::Null,
            effect: Effect::Edit(vec![cwd.join("file")]),
        };
        event(Moment::BeforeTool(call), None, cwd)
    }

    fn denies_after_failure(
        scene: &HookScene,
        event: &HookEvent,
        jail: Result<Option<JailInfo>>,
    ) -> bool {
        let hook = HookContext {
            agent: "claude",
            event,
            jail,
            sessions: scene.sessions(),
        };
        let decision = after_failure(&hook, &Error::bug("a made-up failure"));
        matches!(decision, HookDecision::Deny(_))
    }

    #[test]
    fn a_failure_denies_an_edit_unless_the_agent_is_known_to_be_free() {
        let scene = HookScene::new();
        let in_main = edit_in(&scene.main);
        let no_answer = Error::system("the broker does not answer");

        assert!(!denies_after_failure(&scene, &in_main, Ok(None)));
        assert!(denies_after_failure(
            &scene,
            &edit_in(&scene.worktree),
            Ok(None)
        ));
        assert!(denies_after_failure(
            &scene,
            &in_main,
            Ok(Some(scene.jail_of(&scene.main)))
        ));
        assert!(denies_after_failure(&scene, &in_main, Err(no_answer)));
    }

    #[test]
    fn a_failure_does_not_stop_an_event_that_is_not_gated() {
        let scene = HookScene::new();
        let prompt = event(Moment::Prompt, None, &scene.worktree);

        assert!(!denies_after_failure(&scene, &prompt, Ok(None)));
    }
}
