//! wtjail as a hook of Gemini's, through an extension in the user's Gemini directory.
//!
//! No option or variable adds a hook for one run: Gemini skips system settings that root does not
//! own. So the extension stays there, and does nothing unless a launch has set its variable.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::agents::adapter::Launching;
use crate::agents::wire;
use crate::core::base::files::write_atomically;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::store::lines::json_line;
use crate::core::sys::seccomp::is_confined;
use crate::env::directory_or;
use crate::wording::warn;

const NAME: &str = "wtjail";
/// Gemini passes variables with this prefix to hooks even where it removes the others.
const SWITCH: &str = "GEMINI_CLI_WTJAIL";
const EVENTS: [&str; 5] = [
    "SessionStart",
    "BeforeAgent",
    "BeforeTool",
    "AfterTool",
    "SessionEnd",
];

/// The jail holds without the hook, so a failure is only a warning.
pub fn turn_on(launch: &mut Launching<'_>) {
    if let Err(error) = install() {
        warn(format!(
            "Gemini runs jailed, but is told of no refusal: {}",
            error.message
        ));
        return;
    }
    launch.variables.insert(SWITCH.into(), "1".into());
    add_to_chosen(launch.arguments);
}

fn install() -> Result<()> {
    let Some(home) = directory_or("GEMINI_CLI_HOME", "") else {
        return Err(Error::config("HOME is not set"));
    };
    let dir = home.join(".gemini/extensions").join(NAME);

    // Gemini fills in `$NAME` itself, and leaves this form to the shell.
    let hook = wire::hook_command("gemini")?;
    let command = format!(r#"test -z "${{{SWITCH}-}}" || exec {hook}"#);
    let handlers = json!([{"hooks": [{"name": NAME, "type": "command", "command": command}]}]);
    let events: Map<_, _> = EVENTS
        .map(|event| (event.into(), handlers.clone()))
        .into_iter()
        .collect();
    keep(&dir.join("hooks/hooks.json"), &json!({"hooks": events}))?;

    let description = "Tells Gemini what wtjail refuses. It does nothing outside a jail.";
    let manifest = json!({"name": NAME, "version": "1.0.0", "description": description});
    keep(&dir.join("gemini-extension.json"), &manifest)
}

/// Writes `content` to `file`, unless it is there already.
fn keep(file: &Path, content: &Value) -> Result<()> {
    let content = json_line(content);
    if fs::read(file).is_ok_and(|found| found == content) {
        return Ok(());
    }
    if is_confined() {
        return Err(Error::usage(format!(
            "{} cannot be written from a jail",
            show(file)
        )));
    }

    fs::create_dir_all(file.parent().unwrap_or(file))
        .and_then(|()| write_atomically(file, 0o644, &content))
        .context(|| format!("cannot write {}", show(file)))
}

/// `--extensions` turns off all that it does not name, and so does its value `none`.
fn add_to_chosen(arguments: &mut Vec<OsString>) {
    let is_choice = |word: &OsString| {
        let word = word.as_encoded_bytes();
        word == b"-e" || word == b"--extensions" || word.starts_with(b"--extensions=")
    };
    let mut options = arguments.iter().take_while(|word| *word != "--");
    if let Some(index) = options.position(is_choice) {
        arguments.insert(index, format!("--extensions={NAME}").into());
    }
}
