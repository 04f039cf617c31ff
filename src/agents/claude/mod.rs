//! Claude Code.

mod prefix;
pub mod settings;
mod wire;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::hooks::{Decision, HookEvent, Hooks, Reply, ShellCommand};
use super::{Adapter, Launching, OwnSandbox};
use crate::model::env::{directory, directory_or};
use crate::model::text::show;
use crate::model::{Error, Result};

pub struct Claude;

fn config_dir() -> Option<PathBuf> {
    directory_or("CLAUDE_CONFIG_DIR", ".claude")
}

fn users_settings() -> Option<PathBuf> {
    Some(config_dir()?.join("settings.json"))
}

impl Adapter for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn profile(&self) -> &'static str {
        include_str!("../../../policies/claude.toml")
    }

    /// This closes `--bg`, `/background` and the left arrow, which all hand the conversation to a daemon.
    fn variables(&self) -> &'static [(&'static str, &'static str)] {
        &[("CLAUDE_CODE_DISABLE_AGENT_VIEW", "1")]
    }

    fn prepare(&self, launch: &mut Launching<'_>) -> Result<()> {
        let mut options = launch.arguments.iter().take_while(|word| *word != "--");
        if let Some(option) = options.find(|word| *word == "--bg" || *word == "--background") {
            return Err(Error::usage(format!(
                "{} would hand the work to Claude Code's daemon, outside the jail",
                show(option)
            ))
            .remedy("put the jail itself in the background:  wtjail --new NAME -- claude -p PROMPT &")
            .remedy("or run it in tmux, and watch it with:    wtjail log --follow"));
        }
        if launch.has_broker { settings::add_to_command(launch) } else { Ok(()) }
    }

    fn own_sandbox(&self) -> Option<OwnSandbox> {
        Some(OwnSandbox { programs: &["bwrap"], how_to_turn_off: r#"Claude Code: "sandbox": {"enabled": false}"# })
    }
}

impl Hooks for Claude {
    fn parse(&self, input: Vec<u8>) -> Result<HookEvent> {
        wire::parse(input)
    }

    fn reply(&self, event: Option<&HookEvent>, decision: &Decision) -> Reply {
        wire::reply(event, decision)
    }

    fn settings_file(&self) -> Option<PathBuf> {
        users_settings()
    }

    fn set_installed(&self, file: &Path, wanted: bool) -> Result<bool> {
        settings::set_installed(file, wanted)
    }

    fn shell_command(&self, arguments: &[OsString]) -> Option<ShellCommand> {
        let [program, script] = arguments else { return None };
        prefix::is_prefix(program).then(|| prefix::command(script))
    }

    /// Its scratch directory, and the file in which each command leaves its last directory.
    fn scratch_paths(&self) -> Vec<PathBuf> {
        let bases = directory("CLAUDE_CODE_TMPDIR").into_iter().chain([std::env::temp_dir()]);
        let names = [format!("claude-{}", nix::unistd::getuid()), "claude-*-cwd".to_owned()];
        bases.flat_map(|base| base.canonicalize()).flat_map(|base| names.clone().map(|name| base.join(name))).collect()
    }

    fn worktrees_dir(&self, root: &Path) -> PathBuf {
        // A workspace may share its .claude with the meta-root.
        root.join(if root.join(".claude").is_symlink() { ".claude-worktrees" } else { ".claude/worktrees" })
    }

    fn memory_files(&self, meta_root: &Path) -> Vec<PathBuf> {
        // It names a project's directory after the main checkout, counting in UTF-16.
        let dash = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
        let slug: String = meta_root.to_string_lossy().encode_utf16().map(dash).collect();
        let dir = config_dir().map(|dir| dir.join("projects").join(slug).join("memory"));
        let is_feedback = |name: String| name.starts_with("feedback_") && name.ends_with(".md");
        let entries = dir.iter().flat_map(std::fs::read_dir).flatten().flatten();
        entries.filter(|entry| is_feedback(show(entry.file_name()))).map(|entry| entry.path()).collect()
    }

    fn main_field(&self, tool: &str) -> Option<&'static str> {
        match tool {
            "Bash" | "PowerShell" => Some("command"),
            "Edit" | "MultiEdit" | "Write" | "Read" => Some("file_path"),
            "NotebookEdit" => Some("notebook_path"),
            "WebFetch" => Some("url"),
            "Agent" => Some("prompt"),
            _ => None,
        }
    }
}
