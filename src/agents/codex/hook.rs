//! wtjail as a hook of Codex's, for one launch.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, json};

use crate::agents::hooks::Effect;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::wording::shell_word;

/// Each by its name in the config, and in the key under which it is trusted.
const EVENTS: [(&str, &str); 3] = [
    ("SessionStart", "session_start"),
    ("PreToolUse", "pre_tool_use"),
    ("PostToolUse", "post_tool_use"),
];

const TIMEOUT_SECONDS: u32 = 600;

/// Options that add the hook to the user's own.
///
/// Codex runs a hook only once its hash is trusted. These trust this hook alone, and no other that it finds.
pub fn options() -> Result<Vec<OsString>> {
    let binary = std::env::current_exe().context(|| "cannot find wtjail's own binary")?;
    let binary = binary.to_str().ok_or_else(|| {
        Error::config(format!("Codex cannot call wtjail at {}", show(&binary)))
            .remedy("install it at a path that is UTF-8")
    })?;
    // As JSON, a string is valid TOML too.
    let command = json!(format!("{} hook --agent codex", shell_word(binary)));
    let (mut options, mut trusted) = (Vec::new(), Vec::new());
    for (event, key) in EVENTS {
        let hook = format!(r#"{{type="command",command={command},timeout={TIMEOUT_SECONDS}}}"#);
        options.push(format!("--config=hooks.{event}=[{{hooks=[{hook}]}}]").into());
        let hash = hash_of(key, &command)?;
        trusted.push(format!(
            r#""/<session-flags>/config.toml:{key}:0:0"={{trusted_hash="sha256:{hash}"}}"#
        ));
    }
    options.push(format!("--config=hooks.state={{{}}}", trusted.join(",")).into());
    Ok(options)
}

/// Codex hashes a hook as JSON, with its defaults filled in and its keys in order.
fn hash_of(event: &str, command: &Value) -> Result<gix::ObjectId> {
    let hook =
        json!({"async": false, "command": command, "timeout": TIMEOUT_SECONDS, "type": "command"});
    let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha256);
    hasher.update(
        json!({"event_name": event, "hooks": [hook]})
            .to_string()
            .as_bytes(),
    );
    hasher.try_finalize().context(|| "cannot hash Codex's hook")
}

pub fn effect_of(tool: &str, input: &Value, cwd: &Path) -> Effect {
    const HEADERS: [&str; 4] = [
        "*** Add File: ",
        "*** Update File: ",
        "*** Delete File: ",
        "*** Move to: ",
    ];
    if tool != "apply_patch" {
        return Effect::Other;
    }
    let lines = input
        .get("command")
        .and_then(Value::as_str)
        .unwrap_or_default()
        .lines();
    let named = lines.filter_map(|line| {
        HEADERS
            .iter()
            .find_map(|header| line.trim_end().strip_prefix(header))
    });
    let paths: Vec<_> = named.map(|path| cwd.join(path)).collect();
    // Codex has its own words for a patch that makes no sense, and the jail holds whatever it makes of one.
    if paths.is_empty() {
        Effect::Other
    } else {
        Effect::Edit(paths)
    }
}
