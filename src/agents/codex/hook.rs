//! wtjail as a hook of Codex's, for one launch.
//!
//! It relies on computing the same hash of the hook as Codex does.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, json};

use crate::agents::hooks::Effect;
use crate::agents::wire::hook_command;
use crate::core::base::{Context, Result};

/// Each event's name in Codex's config, and its name in the key under which its hook is trusted.
const EVENTS: [(&str, &str); 3] = [
    ("SessionStart", "session_start"),
    ("PreToolUse", "pre_tool_use"),
    ("PostToolUse", "post_tool_use"),
];

const TIMEOUT_SECONDS: u32 = 600;

/// The starts of the lines of a patch that name a file.
const PATCH_HEADERS: [&str; 4] = [
    "*** Add File: ",
    "*** Update File: ",
    "*** Delete File: ",
    "*** Move to: ",
];

/// The options that add wtjail's hook to the user's own.
///
/// Codex runs a hook only once its hash is trusted. These options trust this hook and no other.
pub fn options() -> Result<Vec<OsString>> {
    // A JSON string is a valid TOML string too.
    let command = json!(hook_command("codex")?);
    let hook = format!(r#"{{type="command",command={command},timeout={TIMEOUT_SECONDS}}}"#);

    let mut options = Vec::new();
    let mut trusted = Vec::new();
    for (event, trust_name) in EVENTS {
        options.push(format!("--config=hooks.{event}=[{{hooks=[{hook}]}}]").into());

        let hash = hash_of(trust_name, &command)?;
        let key = format!("/<session-flags>/config.toml:{trust_name}:0:0");
        trusted.push(format!(r#""{key}"={{trusted_hash="sha256:{hash}"}}"#));
    }

    options.push(format!("--config=hooks.state={{{}}}", trusted.join(",")).into());
    Ok(options)
}

/// Codex hashes a hook as JSON, with its defaults filled in and its keys in alphabetical order.
fn hash_of(event: &str, command: &Value) -> Result<gix::ObjectId> {
    let hook =
        json!({"async": false, "command": command, "timeout": TIMEOUT_SECONDS, "type": "command"});
    let hashed = json!({"event_name": event, "hooks": [hook]}).to_string();

    let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha256);
    hasher.update(hashed.as_bytes());
    hasher.try_finalize().context(|| "cannot hash Codex's hook")
}

/// What a call of one of Codex's tools does.
pub fn effect_of(tool: &str, input: &Value, cwd: &Path) -> Effect {
    if tool != "apply_patch" {
        return Effect::Other;
    }
    let patch = input.get("command").and_then(Value::as_str).unwrap_or("");
    let files = patch.lines().filter_map(file_named_in);
    let paths: Vec<_> = files.map(|file| cwd.join(file)).collect();

    // Codex has its own error for a patch that names no file, and the jail confines it either way.
    if paths.is_empty() {
        return Effect::Other;
    }
    Effect::Edit(paths)
}

fn file_named_in(patch_line: &str) -> Option<&str> {
    let line = patch_line.trim_end();
    PATCH_HEADERS
        .iter()
        .find_map(|header| line.strip_prefix(header))
}
