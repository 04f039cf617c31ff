//! The adapter for Claude Code.
//!
//! wtjail gets into a session through Claude Code's settings: as a hook, which sees each tool call,
//! and as the shell prefix, through which each command is run.

mod files;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod install;
mod json;
mod launch;
mod prefix;
mod saving;
#[cfg(test)]
mod saving_tests;
pub mod settings;
mod tools;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::getuid;

use super::adapter::{Adapter, Launching, OwnSandbox};
use super::hooks::{Delegating, HookDecision, HookEvent, HookReply, Hooks, ShellCommand};
use super::saving::Saving;
use super::wire;
use crate::core::base::files::entries;
use crate::core::base::{Ignore, Result};
use crate::env::directory;

#[cfg(any(test, fuzzing))]
pub use fuzz::{SAVED_SETTINGS_SAMPLE, fuzz_saved_settings};

pub struct Claude;

impl Adapter for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    /// A jail may have written a project's settings, so only the user's own grant anything.
    fn configured_paths(&self) -> Vec<PathBuf> {
        settings::memory_dir(files::users_settings())
            .into_iter()
            .collect()
    }

    fn saving(&self) -> Option<&'static dyn Saving> {
        Some(&saving::ClaudeSaving)
    }

    /// This turns off `--bg`, `/background` and the left arrow, which all hand the conversation to
    /// a daemon.
    fn variables(&self) -> &'static [(&'static str, &'static str)] {
        &[("CLAUDE_CODE_DISABLE_AGENT_VIEW", "1")]
    }

    fn prepare(&self, launch: &mut Launching<'_>) -> Result<()> {
        launch::prepare(launch)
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

    fn reply(&self, event: Option<&HookEvent>, decision: &HookDecision) -> HookReply {
        wire::reply(event, decision)
    }
}

impl Delegating for Claude {
    fn settings_file(&self) -> Option<PathBuf> {
        files::users_settings()
    }

    fn set_installed(&self, file: &Path, wanted: bool) -> Result<bool> {
        if wanted {
            install::install(file)
        } else {
            install::uninstall(file)
        }
    }

    fn shell_command(&self, arguments: &[OsString]) -> Option<ShellCommand> {
        match arguments {
            [program, script] if prefix::is_prefix(program) => Some(prefix::command(script)),
            _ => None,
        }
    }

    fn is_hook_program(&self, program: &OsStr) -> bool {
        prefix::is_hook_program(program)
    }

    /// Its scratch directory, and the files in which commands leave their last directory.
    fn scratch_paths(&self) -> Vec<PathBuf> {
        let bases = directory("CLAUDE_CODE_TMPDIR")
            .into_iter()
            .chain([std::env::temp_dir()]);
        let scratch_name = format!("claude-{}", getuid());

        let mut paths = Vec::new();
        for base in bases {
            // Nothing is granted in a directory that cannot be found.
            if let Ok(base) = base.canonicalize() {
                paths.extend([base.join(&scratch_name), base.join("claude-*-cwd")]);
            }
        }
        paths
    }

    fn worktrees_dir(&self, root: &Path) -> PathBuf {
        // A workspace may share its .claude with the main checkout.
        if root.join(".claude").is_symlink() {
            return root.join(".claude-worktrees");
        }
        root.join(".claude/worktrees")
    }

    fn memory_files(&self, main_checkout: &Path) -> Vec<PathBuf> {
        let moved = settings::memory_dir(files::settings_files(main_checkout, main_checkout));
        let Some(dir) = moved.or_else(|| files::default_memory_dir(main_checkout)) else {
            return Vec::new();
        };

        // Rules are only advice, and a jail may hide this directory, so the hook goes on without.
        let Some(listed) = entries(&dir).ignore("listing the agent's memory") else {
            return Vec::new();
        };
        let feedback = listed
            .iter()
            .filter(|entry| is_feedback(&entry.file_name()));
        feedback.map(|entry| entry.path()).collect()
    }

    fn main_field(&self, tool: &str) -> Option<&'static str> {
        tools::main_field(tool)
    }
}

fn is_feedback(file_name: &OsStr) -> bool {
    let name = file_name.as_bytes();
    name.starts_with(b"feedback_") && name.ends_with(b".md")
}
