//! What a call of each of Claude Code's tools does. A tool that is not listed here is not gated.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agents::hooks::Effect;
use crate::core::base::files::without_dots;
use crate::env::with_home;

/// These tools change no file and run no command of the model's.
pub const READ_ONLY: [&str; 8] = [
    "Read",
    "Glob",
    "Grep",
    "TodoWrite",
    "TaskCreate",
    "TaskUpdate",
    "TaskList",
    "ToolSearch",
];

pub fn effect_of(tool: &str, input: &Value, cwd: &Path) -> Effect {
    match tool {
        "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => {
            Effect::Edit(paths_in(input, &["file_path", "notebook_path"], cwd))
        }
        "Read" => Effect::Read(paths_in(input, &["file_path"], cwd)),
        "Bash" | "Monitor" => {
            let command = input.get("command").and_then(Value::as_str);
            Effect::RunCommand(command.unwrap_or("").to_owned())
        }
        // This tool does not go through the shell prefix.
        "PowerShell" => Effect::RunUnjailable("use the Bash tool, which can run pwsh too"),
        _ => Effect::Other,
    }
}

/// Every absolute path that these fields of `input` may mean.
fn paths_in(input: &Value, fields: &[&str], cwd: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for field in fields {
        let Some(written) = input.get(field).and_then(Value::as_str) else {
            continue;
        };
        // Claude Code trims a path and works out `..` from its text, where the kernel would follow
        // symlinks first. Both readings count.
        let trimmed = cwd.join(with_home(written.trim().as_ref()));
        paths.push(without_dots(&trimmed));
        paths.push(cwd.join(with_home(written.as_ref())));
    }
    paths
}

/// The field of a tool's input that says most about the call.
pub fn main_field(tool: &str) -> Option<&'static str> {
    match tool {
        "Bash" | "PowerShell" => Some("command"),
        "Edit" | "MultiEdit" | "Write" | "Read" => Some("file_path"),
        "NotebookEdit" => Some("notebook_path"),
        "WebFetch" => Some("url"),
        "Agent" => Some("prompt"),
        _ => None,
    }
}
