//! Claude Code.

mod files;
mod prefix;
mod saving;
pub mod settings;
mod tools;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::cause::Cause;
use super::hooks::{Decision, Delegating, HookEvent, Hooks, Reply, ShellCommand};
use super::saving::Saving;
use super::{Adapter, Launching, OwnSandbox, wire};
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::env::{directory, directory_or};
use files::{config_dir, users_settings};

pub struct Claude;

impl Adapter for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn profile(&self) -> &'static str {
        include_str!("../../../policies/claude.toml")
    }

    fn package(&self) -> &'static str {
        "@anthropic-ai/claude-code"
    }

    fn homes(&self) -> Vec<PathBuf> {
        let state = directory_or("CLAUDE_CONFIG_DIR", "").map(|dir| dir.join(".claude.json"));
        config_dir().into_iter().chain(state).collect()
    }

    /// A jail may have written a project's settings, so those grant nothing.
    fn chosen_paths(&self) -> Vec<PathBuf> {
        settings::memory_dir(users_settings()).into_iter().collect()
    }

    fn saving(&self) -> Option<&'static dyn Saving> {
        Some(&saving::Saver)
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
            .remedy(
                "put the jail itself in the background:  wtjail --new NAME -- claude -p PROMPT &",
            )
            .remedy("or run it in tmux, and watch it with:    wtjail log --follow"));
        }
        if !launch.has_broker {
            return Ok(());
        }
        // The shell prefix replaces this for each command of the model's.
        launch
            .variables
            .insert(Cause::VARIABLE.into(), Cause::Program.value().into());
        settings::add_to_command(launch)
    }

    fn own_sandbox(&self) -> Option<OwnSandbox> {
        Some(OwnSandbox {
            programs: &["bwrap"],
            how_to_turn_off: r#"Claude Code: "sandbox": {"enabled": false}"#,
        })
    }
}

impl Hooks for Claude {
    fn parse(&self, input: Vec<u8>) -> Result<HookEvent> {
        wire::parse(input, tools::effect_of)
    }

    fn reply(&self, event: Option<&HookEvent>, decision: &Decision) -> Reply {
        wire::reply(event, decision)
    }
}

impl Delegating for Claude {
    fn settings_file(&self) -> Option<PathBuf> {
        users_settings()
    }

    fn set_installed(&self, file: &Path, wanted: bool) -> Result<bool> {
        settings::set_installed(file, wanted)
    }

    fn shell_command(&self, arguments: &[OsString]) -> Option<ShellCommand> {
        let [program, script] = arguments else {
            return None;
        };
        prefix::is_prefix(program).then(|| prefix::command(script))
    }

    fn is_hook_program(&self, program: &OsStr) -> bool {
        prefix::is_hook_program(program)
    }

    /// Its scratch directory, and the file in which each command leaves its last directory.
    fn scratch_paths(&self) -> Vec<PathBuf> {
        let bases = directory("CLAUDE_CODE_TMPDIR")
            .into_iter()
            .chain([std::env::temp_dir()]);
        let names = [
            format!("claude-{}", nix::unistd::getuid()),
            "claude-*-cwd".to_owned(),
        ];
        bases
            .flat_map(|base| base.canonicalize())
            .flat_map(|base| names.clone().map(|name| base.join(name)))
            .collect()
    }

    fn worktrees_dir(&self, root: &Path) -> PathBuf {
        // A workspace may share its .claude with the meta-root.
        root.join(if root.join(".claude").is_symlink() {
            ".claude-worktrees"
        } else {
            ".claude/worktrees"
        })
    }

    fn memory_files(&self, meta_root: &Path) -> Vec<PathBuf> {
        let dir = settings::memory_dir(files::settings_files(meta_root, meta_root))
            .or_else(|| files::usual_memory_dir(meta_root));
        let is_feedback = |name: String| name.starts_with("feedback_") && name.ends_with(".md");
        let entries = dir.iter().flat_map(std::fs::read_dir).flatten().flatten();
        entries
            .filter(|entry| is_feedback(show(entry.file_name())))
            .map(|entry| entry.path())
            .collect()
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
