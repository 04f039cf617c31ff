//! What the hook does before and after a call of one of the agent's tools.
//!
//! An error before a gated call denies that call, which `handler` sees to.

use std::path::Path;

use super::context::HookContext;
use super::gate::PathGate;
use super::isolation::worktree_around;
use super::{commands, notices, subagent};
use crate::agents::hooks::{Effect, HookDecision, ToolCall};
use crate::channel::client;
use crate::channel::protocol::JailInfo;
use crate::core::base::text::show;
use crate::core::base::{Error, Ignore, Result};
use crate::core::repo::Checkout;
use crate::discover;
use crate::policy::config::Config;
use crate::rules::{self, Severity};
use crate::wording::warn;

/// Puts the call through the gate and the advisory rules. Either can deny it.
pub fn before(hook: &HookContext<'_>, call: &ToolCall) -> Result<HookDecision> {
    let cwd = &hook.event.cwd;
    let worktree = match hook.worktree() {
        Ok(worktree) => worktree,
        Err(error) if hook.is_gated(call) => return Err(error),
        // Failing here would let the call through without its rules.
        Err(_) => worktree_around(cwd),
    };
    let checkout = match &worktree {
        Some(root) => checkout_of_worktree(root),
        None => discover::find(cwd),
    };

    // Rules apply outside a repository too.
    let project = checkout
        .as_ref()
        .map_or(cwd.as_path(), |found| found.repo.main_checkout());
    let registry = rules::load(project);
    if let Some(mistake) = &registry.mistake {
        warn(&mistake.message);
    }

    let refusal = match (&call.effect, &worktree) {
        (Effect::Edit(_) | Effect::Read(_), Some(_)) => {
            gate_file_access(hook, call, &checkout?, &registry.config)?
        }
        // The gate holds in a jail of the main checkout too, since the broker would take a
        // tool's system calls for those of the agent's own program.
        (Effect::Edit(_) | Effect::Read(_), None) if let Some(jail) = hook.jail()? => {
            let checkout = discover::find(jail.root.as_path())?;
            gate_file_access(hook, call, &checkout, &registry.config)?
        }
        (_, Some(root)) if hook.is_gated(call) => gate_command(hook, call, root)?,
        _ => None,
    };

    let mut is_denied = refusal.is_some();
    let mut lines = Vec::from_iter(refusal);
    if let Some(advisory) = registry.advise(&call.tool, &call.input) {
        is_denied |= advisory.severity == Severity::Block;
        lines.push(advisory.text);
    }
    if is_denied {
        return Ok(HookDecision::Deny(lines.join("\n")));
    }

    note_command(hook, call);
    lines.extend(hook.sessions.take_news(hook.event, None));
    Ok(HookDecision::tell(lines))
}

fn checkout_of_worktree(root: &Path) -> Result<Checkout> {
    discover::checkout_at(root)?
        .ok_or_else(|| Error::repository(format!("the worktree {} is gone", show(root))))
}

/// Returns why an edit or a read is denied, if it is.
fn gate_file_access(
    hook: &HookContext<'_>,
    call: &ToolCall,
    checkout: &Checkout,
    config: &Config,
) -> Result<Option<String>> {
    let gate = PathGate {
        agent: hook.agent,
        checkout,
        jail: hook.jail()?,
        config,
    };
    let violation = match &call.effect {
        Effect::Edit(paths) => gate.check_edit(paths)?,
        Effect::Read(paths) => gate.check_read(paths)?,
        _ => None,
    };
    let Some(violation) = violation else {
        return Ok(None);
    };

    let reason = notices::explain(&violation);
    // The denial stands whether or not it gets into the report.
    client::record(violation).ignore("recording the denial");
    Ok(Some(reason))
}

/// Makes sure that the shell will jail a subagent's command in `root`. Returns why the command
/// is denied if it cannot.
fn gate_command(hook: &HookContext<'_>, call: &ToolCall, root: &Path) -> Result<Option<String>> {
    if let Effect::RunUnjailable(instead) = call.effect {
        let reason = format!("wtjail cannot keep this tool's commands in your worktree; {instead}");
        return Ok(Some(reason));
    }
    hook.sessions.mark_live(hook.event, root)?;
    Ok(None)
}

/// Notes that a subagent in a jail is about to run a command.
fn note_command(hook: &HookContext<'_>, call: &ToolCall) {
    if let Effect::RunCommand(command) = &call.effect
        && let Some(subagent) = &hook.event.subagent
        && let Some(tmpdir) = hook.known_jail().and_then(JailInfo::tmpdir)
    {
        // Without the note, the main agent is told of this command's refusals instead.
        commands::note(&tmpdir, subagent, command).ignore("noting whose a command is");
    }
}

/// Tells the agent what has happened since its last call.
///
/// `awaited` is the subagent that the call waited for, if any.
pub fn after(hook: &HookContext<'_>, awaited: Option<&str>) -> Result<HookDecision> {
    let removed = match awaited {
        Some(_) => subagent::remove_unused_worktrees(&hook.sessions, hook.event),
        None => Vec::new(),
    };

    let mut lines = unseen_refusals(hook)?;
    lines.extend(hook.sessions.take_news(hook.event, awaited));
    lines.extend(removed);
    Ok(HookDecision::tell(lines))
}

/// What this agent has been refused, and what its commands have discarded, since it was last told.
fn unseen_refusals(hook: &HookContext<'_>) -> Result<Vec<String>> {
    let Some(jail) = hook.jail()? else {
        return Ok(Vec::new());
    };
    let subagent = hook.event.subagent.as_deref();
    let own_worktree = match subagent {
        Some(_) => hook.worktree()?,
        None => None,
    };
    let root = show(own_worktree.as_deref().unwrap_or(jail.root.as_path()));

    let mut lines = notices::unseen_refusals(root.clone(), subagent)?;
    lines.extend(notices::discarded_work(jail, root));
    Ok(lines)
}
