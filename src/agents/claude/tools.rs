//! What a call of each of Claude Code's tools does.

use std::path::Path;

use serde_json::Value;

use crate::agents::hooks::Effect;
use crate::core::base::files::without_dots;
use crate::env::with_home;

pub fn effect_of(tool: &str, input: &Value, cwd: &Path) -> Effect {
    // Claude Code trims a path and works out `..` from its text, where the kernel would follow symlinks first.
    let meanings = |written: &str| {
        let [as_given, trimmed] =
            [written, written.trim()].map(|path| cwd.join(with_home(path.as_ref())));
        [without_dots(&trimmed), as_given]
    };
    match tool {
        "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => {
            let written = ["file_path", "notebook_path"]
                .into_iter()
                .filter_map(|key| input.get(key)?.as_str());
            Effect::Edit(written.flat_map(meanings).collect())
        }
        "Read" => Effect::Read(
            input
                .get("file_path")
                .and_then(Value::as_str)
                .into_iter()
                .flat_map(meanings)
                .collect(),
        ),
        "Bash" | "Monitor" => Effect::RunCommand(
            input
                .get("command")
                .and_then(Value::as_str)
                .unwrap_or_default()
                .into(),
        ),
        // It does not go through the shell prefix.
        "PowerShell" => Effect::RunUnjailable("use the Bash tool, which can run pwsh too"),
        _ => Effect::Other,
    }
}
