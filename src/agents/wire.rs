//! Claude Code's hook events and the answers that it takes, as JSON. Codex uses the same, with other tools.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::hooks::{Decision, Effect, HookEvent, Moment, Reply, ToolCall};
use crate::core::base::bytes::of_path;
use crate::core::base::{Context, Error, Result};
use crate::core::store::lines::json_line;

/// The exit code that blocks a tool call. Every other one, a panic's among them, lets it through.
const BLOCK: i32 = 2;

#[derive(Deserialize)]
struct WireEvent {
    hook_event_name: String,
    #[serde(default)]
    session_id: String,
    /// Only a subagent has one.
    agent_id: Option<String>,
    #[serde(default)]
    cwd: PathBuf,
    #[serde(default)]
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
    #[serde(default)]
    tool_response: Value,
    /// Why a session starts.
    #[serde(default)]
    source: Value,
    /// That of a worktree.
    #[serde(default)]
    name: String,
}

pub fn parse(
    mut content: Vec<u8>,
    effect_of: fn(&str, &Value, &Path) -> Effect,
) -> Result<HookEvent> {
    mend_surrogates(&mut content);
    if !content.trim_ascii_start().starts_with(b"{") {
        return Err(Error::data("the hook event is not a JSON object"));
    }
    let event: WireEvent =
        serde_json::from_slice(&content).context(|| "the hook event cannot be parsed")?;
    let cwd = if event.cwd.is_relative() {
        std::env::current_dir()
            .unwrap_or_else(|_| "/".into())
            .join(&event.cwd)
    } else {
        event.cwd
    };
    let moment = match (event.hook_event_name.as_str(), event.tool_name.as_str()) {
        ("PreToolUse", "") => return Err(Error::data("the hook event names no tool")),
        ("PreToolUse", tool) => {
            let effect = effect_of(tool, &event.tool_input, &cwd);
            Moment::BeforeTool(ToolCall {
                tool: event.tool_name,
                input: event.tool_input,
                effect,
            })
        }
        ("PostToolUse", "EnterWorktree" | "ExitWorktree") => Moment::Moved,
        ("PostToolUse" | "PostToolUseFailure", _) => Moment::AfterTool {
            awaited: event
                .tool_response
                .get("agentId")
                .and_then(Value::as_str)
                .map(Into::into),
        },
        ("UserPromptSubmit", _) => Moment::Prompt,
        ("SessionStart", _) if event.source == "compact" => Moment::SessionCompacted,
        ("SessionStart", _) => Moment::SessionStart,
        ("SessionEnd", _) => Moment::SessionEnd,
        ("SubagentStart", _) => Moment::SubagentStart,
        ("SubagentStop", _) => Moment::SubagentStop,
        ("WorktreeCreate", _) => Moment::CreateWorktree { name: event.name },
        _ => Moment::Other,
    };
    let subagent = event.agent_id.filter(|id| !id.is_empty());
    Ok(HookEvent {
        moment,
        wire_name: event.hook_event_name,
        session: event.session_id,
        subagent,
        cwd,
    })
}

pub fn reply(event: Option<&HookEvent>, decision: &Decision) -> Reply {
    let name = event.map(|event| &event.wire_name);
    let specific = |fields: Value| json_line(&json!({"hookSpecificOutput": fields}));
    let (output, code) = match decision {
        Decision::Proceed => (Vec::new(), 0),
        Decision::Tell(text) => (
            specific(json!({"hookEventName": name, "additionalContext": text})),
            0,
        ),
        Decision::WarnUser(text) => (json_line(&json!({"systemMessage": text})), 0),
        Decision::Deny(reason) => (
            specific(
                json!({"hookEventName": name, "permissionDecision": "deny", "permissionDecisionReason": reason}),
            ),
            0,
        ),
        Decision::UseWorktree(path) => ([of_path(path), b"\n"].concat(), 0),
        Decision::Abort
            if event.is_some_and(|event| matches!(event.moment, Moment::CreateWorktree { .. })) =>
        {
            (Vec::new(), 1)
        }
        Decision::Abort => (Vec::new(), BLOCK),
    };
    Reply {
        output,
        code,
        code_if_unwritten: if matches!(decision, Decision::Deny(_)) {
            BLOCK
        } else {
            code
        },
    }
}

/// JavaScript cuts text in the middle of a surrogate pair and escapes the half, which serde_json refuses.
/// Each such half becomes U+FFFD, as it does when Node writes it to a file or uses it in a path.
fn mend_surrogates(json: &mut [u8]) {
    let unit_at = |json: &[u8], at: usize| {
        u16::from_str_radix(
            std::str::from_utf8(json.get(at..at + 6)?.strip_prefix(b"\\u")?).ok()?,
            16,
        )
        .ok()
    };
    let mut at = 0;
    while let Some(escape) = json
        .get(at..)
        .and_then(|rest| rest.iter().position(|&byte| byte == b'\\'))
    {
        at += escape;
        match (unit_at(json, at), unit_at(json, at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at += 6,
            (Some(0xd800..0xe000), _) => json[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
        at += 2;
    }
}
