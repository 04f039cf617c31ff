//! Claude Code's hook events and the answers that it takes, as JSON. Codex and Gemini CLI use
//! the same format with other tools, and Gemini has other names for some events.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::hooks::{Effect, HookDecision, HookEvent, HookReply, Moment, ToolCall};
use crate::core::base::bytes::of_path;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::store::lines::json_line;
use crate::env::running_binary;
use crate::wording::shell_word;

/// The exit code that blocks a tool call. Every other one, a panic's too, lets the call through.
const BLOCK: i32 = 2;

/// The exit code for a worktree that could not be made.
const NO_WORKTREE: i32 = 1;

/// Works out what a call does from its tool's name, its input and the agent's directory.
pub type EffectOf = fn(&str, &Value, &Path) -> Effect;

#[derive(Deserialize)]
struct WireEvent {
    hook_event_name: String,
    #[serde(default)]
    session_id: String,
    /// Text, or else null.
    #[serde(default)]
    transcript_path: Value,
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
    /// The name of the worktree to make.
    #[serde(default)]
    name: String,
}

/// The shell command with which `agent` calls the hook.
pub fn hook_command(agent: &str) -> Result<String> {
    let binary = running_binary()?;
    let Some(path) = binary.to_str() else {
        let message = format!("{agent} cannot call wtjail at {}", show(&binary));
        return Err(Error::config(message).remedy("install it at a path that is UTF-8"));
    };
    Ok(format!("{} hook --agent {agent}", shell_word(path)))
}

pub fn parse(mut content: Vec<u8>, effect_of: EffectOf) -> Result<HookEvent> {
    mend_surrogates(&mut content);
    // serde would also take a list of the fields' values.
    if !content.trim_ascii_start().starts_with(b"{") {
        return Err(Error::data("the hook event is not a JSON object"));
    }
    let mut event: WireEvent =
        serde_json::from_slice(&content).context(|| "the hook event cannot be parsed")?;

    if event.cwd.is_relative() {
        let here = std::env::current_dir().context(|| "cannot find the current directory")?;
        event.cwd = here.join(&event.cwd);
    }

    Ok(HookEvent {
        moment: take_moment(&mut event, effect_of)?,
        wire_name: event.hook_event_name,
        session: event.session_id,
        transcript: event.transcript_path.as_str().map(PathBuf::from),
        subagent: event.agent_id.filter(|id| !id.is_empty()),
        cwd: event.cwd,
    })
}

/// A tool's input can be a whole file, so it is moved out of `event` rather than copied.
fn take_moment(event: &mut WireEvent, effect_of: EffectOf) -> Result<Moment> {
    let moment = match (event.hook_event_name.as_str(), event.tool_name.as_str()) {
        ("PreToolUse" | "BeforeTool", "") => {
            return Err(Error::data("the hook event names no tool"));
        }
        ("PreToolUse" | "BeforeTool", tool) => {
            let input = event.tool_input.take();
            let effect = effect_of(tool, &input, &event.cwd);
            Moment::BeforeTool(ToolCall {
                tool: tool.to_owned(),
                input,
                effect,
            })
        }
        ("PostToolUse", "EnterWorktree" | "ExitWorktree") => Moment::Moved,
        ("PostToolUse" | "PostToolUseFailure" | "AfterTool", _) => {
            let subagent = event.tool_response.get("agentId").and_then(Value::as_str);
            Moment::AfterTool {
                awaited: subagent.map(str::to_owned),
            }
        }
        ("UserPromptSubmit" | "BeforeAgent", _) => Moment::Prompt,
        ("SessionStart", _) if event.source == "compact" => Moment::SessionCompacted,
        ("SessionStart", _) => Moment::SessionStart,
        ("SessionEnd", _) => Moment::SessionEnd,
        ("SubagentStart", _) => Moment::SubagentStart,
        ("SubagentStop", _) => Moment::SubagentStop,
        ("WorktreeCreate", _) => Moment::CreateWorktree {
            name: event.name.clone(),
        },
        _ => Moment::Other,
    };
    Ok(moment)
}

pub fn reply(event: Option<&HookEvent>, decision: &HookDecision) -> HookReply {
    let event_name = event.map(|event| &event.wire_name);
    match decision {
        HookDecision::Proceed => success(Vec::new()),
        HookDecision::Tell(text) => success(json_line(&json!({
            "hookSpecificOutput": {"hookEventName": event_name, "additionalContext": text}
        }))),
        HookDecision::WarnUser(text) => success(json_line(&json!({"systemMessage": text}))),
        HookDecision::Deny(reason) => HookReply {
            output: json_line(&json!({
                "hookSpecificOutput": {
                    "hookEventName": event_name,
                    "permissionDecision": "deny",
                    "permissionDecisionReason": reason
                }
            })),
            code: 0,
            code_if_unwritten: BLOCK,
        },
        HookDecision::UseWorktree(path) => success([of_path(path), b"\n"].concat()),
        HookDecision::Abort => match event.map(|event| &event.moment) {
            Some(Moment::CreateWorktree { .. }) => failure(NO_WORKTREE),
            _ => failure(BLOCK),
        },
    }
}

fn success(output: Vec<u8>) -> HookReply {
    HookReply {
        output,
        code: 0,
        code_if_unwritten: 0,
    }
}

fn failure(code: i32) -> HookReply {
    HookReply {
        output: Vec::new(),
        code,
        code_if_unwritten: code,
    }
}

/// The length of `\uXXXX`.
const UNICODE_ESCAPE: usize = 6;

/// JavaScript may cut text in the middle of a surrogate pair and escape the half that is left,
/// which serde_json refuses. Each such half becomes U+FFFD, as it does when Node writes it to a
/// file or uses it in a path.
fn mend_surrogates(json: &mut [u8]) {
    let mut at = 0;
    while let Some(rest) = json.get(at..)
        && let Some(distance) = rest.iter().position(|&byte| byte == b'\\')
    {
        at += distance;

        let first = escaped_unit(json, at);
        let second = escaped_unit(json, at + UNICODE_ESCAPE);
        match (first, second) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at += 2 * UNICODE_ESCAPE,
            (Some(0xd800..0xe000), _) => {
                json[at..at + UNICODE_ESCAPE].copy_from_slice(br"\ufffd");
                at += UNICODE_ESCAPE;
            }
            // The escaped character may be a backslash, which starts nothing.
            _ => at += 2,
        }
    }
}

/// The UTF-16 unit of the `\uXXXX` at the offset `at`, if there is one.
fn escaped_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + UNICODE_ESCAPE)?.strip_prefix(br"\u")?;
    let digits = std::str::from_utf8(digits).ok()?;
    u16::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_half_a_surrogate_pair_is_replaced() {
        let mut json = br#""\ud83d\ude00 \ud83d \ude00 \\ud83d""#.to_vec();
        mend_surrogates(&mut json);

        let text: String = serde_json::from_slice(&json).unwrap();
        assert_eq!(text, "\u{1f600} \u{fffd} \u{fffd} \\ud83d");
    }
}
