//! One event, as Claude Code sends it.

use std::io::Read;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::model::files::read_at_most;
use crate::model::{Context, Error, Result};

const MAX_SIZE: u64 = 64 << 20;

#[derive(Deserialize)]
pub struct Event {
    #[serde(rename = "hook_event_name")]
    pub name: String,
    #[serde(rename = "session_id", default)]
    pub session: String,
    /// Only a subagent has one.
    #[serde(rename = "agent_id")]
    pub agent: Option<String>,
    #[serde(default)]
    pub cwd: PathBuf,
    #[serde(rename = "tool_name", default)]
    pub tool: String,
    #[serde(rename = "tool_input", default)]
    pub input: Value,
    #[serde(rename = "tool_response", default)]
    pub response: Value,
    /// Why a session starts.
    #[serde(default)]
    pub source: Value,
    #[serde(rename = "name", default)]
    pub worktree_name: String,
}

impl Event {
    pub fn read(input: impl Read) -> Result<Self> {
        let mut content = read_at_most(input, MAX_SIZE).context(|| "cannot read the hook event")?;
        mend_surrogates(&mut content);
        if !content.trim_ascii_start().starts_with(b"{") {
            return Err(Error::data("the hook event is not a JSON object"));
        }
        let mut event: Self = serde_json::from_slice(&content).context(|| "the hook event cannot be parsed")?;
        if event.name == "PreToolUse" && event.tool.is_empty() {
            return Err(Error::data("the hook event names no tool"));
        }
        if event.cwd.is_relative() {
            event.cwd = std::env::current_dir().unwrap_or_else(|_| "/".into()).join(&event.cwd);
        }
        event.agent = event.agent.filter(|id| !id.is_empty());
        Ok(event)
    }

    pub fn edits_a_file(&self) -> bool {
        matches!(self.tool.as_str(), "Edit" | "MultiEdit" | "Write" | "NotebookEdit")
    }

    /// Whether the call is one that isolation has to see: an edit, or a subagent's command.
    pub fn may_write(&self) -> bool {
        self.edits_a_file() || (self.agent.is_some() && matches!(self.tool.as_str(), "Bash" | "Monitor"))
    }
}

/// JavaScript cuts text in the middle of a surrogate pair and escapes the half, which serde_json refuses.
/// Each such half becomes U+FFFD, as it does when Node writes it to a file or uses it in a path.
fn mend_surrogates(json: &mut [u8]) {
    let unit_at = |json: &[u8], at: usize| {
        u16::from_str_radix(std::str::from_utf8(json.get(at..at + 6)?.strip_prefix(b"\\u")?).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(escape) = json.get(at..).and_then(|rest| rest.iter().position(|&byte| byte == b'\\')) {
        at += escape;
        match (unit_at(json, at), unit_at(json, at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at += 6,
            (Some(0xd800..0xe000), _) => json[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
        at += 2;
    }
}
