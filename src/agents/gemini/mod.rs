//! The adapter for Google's Gemini CLI. Its subagents share one jail.

mod extension;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::adapter::{Adapter, Launching};
use super::hooks::{Effect, HookDecision, HookEvent, HookReply, Hooks, Moment};
use super::wire;
use crate::core::base::Result;
use crate::core::store::lines::json_line;

pub struct Gemini;

impl Adapter for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn prepare(&self, launch: &mut Launching<'_>) -> Result<()> {
        if launch.has_broker {
            extension::turn_on(launch);
        }
        Ok(())
    }
}

impl Hooks for Gemini {
    fn parse(&self, input: Vec<u8>) -> Result<HookEvent> {
        wire::parse(input, effect_of)
    }

    /// Only a denial has a form of its own.
    fn reply(&self, event: Option<&HookEvent>, decision: &HookDecision) -> HookReply {
        let mut reply = wire::reply(event, decision);
        let is_before_tool =
            event.is_some_and(|event| matches!(event.moment, Moment::BeforeTool(_)));
        match decision {
            HookDecision::Deny(reason) => {
                reply.output = json_line(&json!({"decision": "deny", "reason": reason}));
            }
            // Before a call, nothing but a denial reaches the model.
            HookDecision::Tell(text) if is_before_tool => {
                reply.output = json_line(&json!({"systemMessage": text}));
            }
            _ => {}
        }
        reply
    }
}

/// What a call of one of Gemini's tools does.
fn effect_of(tool: &str, input: &Value, cwd: &Path) -> Effect {
    let file = input.get("file_path").and_then(Value::as_str);
    match (tool, file) {
        ("write_file" | "replace", Some(file)) => Effect::Edit(meanings_of(file, cwd)),
        ("read_file", Some(file)) => Effect::Read(meanings_of(file, cwd)),
        _ => Effect::Other,
    }
}

/// Gemini drops the `@` of a mention, unless a file has that name.
fn meanings_of(file: &str, cwd: &Path) -> Vec<PathBuf> {
    let file = file.replace('\0', "");
    let mentioned = file
        .strip_prefix('@')
        .map(|rest| rest.trim_start_matches('/'));
    let names = [file.as_str()].into_iter().chain(mentioned);
    names.map(|name| cwd.join(name)).collect()
}
