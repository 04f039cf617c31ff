//! What an agent's hook reports and what wtjail answers, in terms that belong to no one agent.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Adapter;
use crate::core::base::Result;

/// An agent that calls `wtjail hook`.
pub trait Hooks: Adapter {
    fn parse(&self, input: Vec<u8>) -> Result<HookEvent>;

    /// There is no event when it could not be parsed.
    fn reply(&self, event: Option<&HookEvent>, decision: &Decision) -> Reply;
}

/// One whose hook can also be installed, and whose subagents can be given jails of their own.
pub trait Delegating: Hooks {
    /// The user's own settings file.
    fn settings_file(&self) -> Option<PathBuf>;

    /// Puts the hook into a settings file or takes it out, and returns whether the file had to change.
    fn set_installed(&self, file: &Path, wanted: bool) -> Result<bool>;

    /// The command that the agent wants run, if these are the arguments with which it calls wtjail as its shell.
    fn shell_command(&self, arguments: &[OsString]) -> Option<ShellCommand>;

    /// Whether this is wtjail's path as a launch writes it for the hook.
    fn is_hook_program(&self, program: &OsStr) -> bool;

    /// Where its commands keep files outside any jail's TMPDIR. A last part may hold a `*`.
    fn scratch_paths(&self) -> Vec<PathBuf>;

    /// Where in the checkout at `root` its subagents' worktrees go.
    fn worktrees_dir(&self, root: &Path) -> PathBuf;

    /// The files in which it remembers feedback about a project, which may hold rules.
    fn memory_files(&self, meta_root: &Path) -> Vec<PathBuf>;

    /// The field of a tool's input that a rule from memory is about, unless it names one.
    fn main_field(&self, tool: &str) -> Option<&'static str>;
}

pub struct HookEvent {
    pub moment: Moment,
    /// The agent's own name for the moment, which a reply may have to repeat.
    pub wire_name: String,
    pub session: String,
    /// `None` for the main agent.
    pub subagent: Option<String>,
    /// Absolute.
    pub cwd: PathBuf,
}

pub enum Moment {
    SessionStart,
    /// The session goes on with a shortened history, in whatever directory the agent has drifted to.
    SessionCompacted,
    SessionEnd,
    Prompt,
    SubagentStart,
    SubagentStop,
    BeforeTool(ToolCall),
    AfterTool {
        /// The subagent that the call waited for.
        awaited: Option<String>,
    },
    /// The agent has gone to another worktree on purpose.
    Moved,
    CreateWorktree {
        name: String,
    },
    Other,
}

pub struct ToolCall {
    pub tool: String,
    pub input: Value,
    pub effect: Effect,
}

pub enum Effect {
    /// It edits one file, which each of these absolute paths may mean.
    Edit(Vec<PathBuf>),
    /// It reads one such file in the agent's own process, which may be allowed to read its login.
    Read(Vec<PathBuf>),
    /// It gives this text to the shell.
    RunCommand(String),
    /// It runs a command in a way that no jail can be put around. The text says what to use instead.
    RunUnjailable(&'static str),
    Other,
}

/// A decision only ever denies or advises: approving a call would override the user's own permission rules.
#[derive(Debug)]
pub enum Decision {
    Proceed,
    /// Proceed, and put this text before the agent.
    Tell(String),
    /// Proceed, and show this text to the user.
    WarnUser(String),
    /// The tool call is denied, for this reason.
    Deny(String),
    UseWorktree(PathBuf),
    /// The hook has failed, and the agent must not go on with what it was doing.
    Abort,
}

pub struct Reply {
    pub output: Vec<u8>,
    pub code: i32,
    /// The exit code if `output` cannot be written. A denial must deny even then.
    pub code_if_unwritten: i32,
}

pub struct ShellCommand {
    /// What the agent would have run without wtjail.
    pub command: Vec<OsString>,
    /// Whether the agent's program runs it for itself, as it does a hook, rather than for the model.
    pub is_agents_own: bool,
    /// The word that comes before the model's own text in the script.
    pub lead_in: &'static str,
}
