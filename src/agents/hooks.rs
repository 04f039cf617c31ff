//! What an agent's hook reports and what wtjail answers, in terms that belong to no one agent.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::adapter::Adapter;
use crate::core::base::Result;

/// An agent that calls `wtjail hook`.
pub trait Hooks: Adapter {
    /// Reads the event that the agent has sent.
    fn parse(&self, input: Vec<u8>) -> Result<HookEvent>;

    /// Words a decision as the agent expects it. `event` is `None` if it could not be parsed.
    fn reply(&self, event: Option<&HookEvent>, decision: &HookDecision) -> HookReply;
}

/// An agent whose hook can be installed, and whose subagents can be given jails of their own.
pub trait Delegating: Hooks {
    /// The user's own settings file.
    fn settings_file(&self) -> Option<PathBuf>;

    /// Puts the hook into a settings file or takes it out. Returns whether the file had to change.
    fn set_installed(&self, file: &Path, wanted: bool) -> Result<bool>;

    /// The command that the agent wants run, if it has called wtjail as its shell with these
    /// arguments.
    fn shell_command(&self, arguments: &[OsString]) -> Option<ShellCommand>;

    /// Whether `program` is wtjail's path in the form that a launch gives the agent for its hook.
    fn is_hook_program(&self, program: &OsStr) -> bool;

    /// Where the agent's commands keep files outside any jail's TMPDIR. The last component of a
    /// path may hold a `*`.
    fn scratch_paths(&self) -> Vec<PathBuf>;

    /// The directory for subagents' worktrees, in the checkout at `root`.
    fn worktrees_dir(&self, root: &Path) -> PathBuf;

    /// The files in which the agent remembers feedback about a project, which may hold rules.
    fn memory_files(&self, main_checkout: &Path) -> Vec<PathBuf>;

    /// The field of a tool's input that a rule from memory is about, unless the rule names one.
    fn main_field(&self, tool: &str) -> Option<&'static str>;
}

pub struct HookEvent {
    pub moment: Moment,
    /// The agent's own name for the moment, which a reply may have to repeat.
    pub wire_name: String,
    pub session: String,
    /// Where the agent keeps the conversation, once there is one.
    pub transcript: Option<PathBuf>,
    /// `None` for the main agent.
    pub subagent: Option<String>,
    /// The agent's current directory, as an absolute path.
    pub cwd: PathBuf,
}

impl HookEvent {
    pub fn has_transcript(&self) -> bool {
        self.transcript.as_deref().is_some_and(Path::is_file)
    }
}

/// The point in a session at which the hook is called.
pub enum Moment {
    SessionStart,
    /// The session goes on with a shortened history, in whatever directory the agent is in by now.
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

/// What a tool call would do.
pub enum Effect {
    /// It edits files. These are all the absolute paths that its input may mean.
    Edit(Vec<PathBuf>),
    /// It reads a file, which one of these absolute paths means. It does so in the agent's own
    /// process, which the broker may allow to read the agent's login.
    Read(Vec<PathBuf>),
    /// It gives this text to the shell.
    RunCommand(String),
    /// It runs a command in a way that no jail can be put around. The text says what to use
    /// instead.
    RunUnjailable(&'static str),
    Other,
}

/// The hook only ever denies or advises. Approving a call would override the user's own permission
/// rules.
#[derive(Debug)]
pub enum HookDecision {
    Proceed,
    /// Proceed, and give this text to the agent.
    Tell(String),
    /// Proceed, and show this text to the user.
    WarnUser(String),
    /// The tool call is denied, for this reason.
    Deny(String),
    /// The worktree that the agent asked for has been made here.
    UseWorktree(PathBuf),
    /// The hook has failed, and the agent must not go on with what it was doing.
    Abort,
}

impl HookDecision {
    /// Gives the agent these lines, if there are any.
    pub fn tell(lines: Vec<String>) -> Self {
        if lines.is_empty() {
            return Self::Proceed;
        }
        Self::Tell(lines.join("\n"))
    }

    /// Shows the user these lines, if there are any.
    pub fn warn_user(lines: Vec<String>) -> Self {
        if lines.is_empty() {
            return Self::Proceed;
        }
        Self::WarnUser(lines.join("\n"))
    }
}

/// What the hook's process prints, and its exit code.
pub struct HookReply {
    pub output: Vec<u8>,
    pub code: i32,
    /// The exit code if `output` cannot be written. A denial must deny even then.
    pub code_if_unwritten: i32,
}

/// A command that an agent runs through wtjail as its shell.
pub struct ShellCommand {
    /// What the agent would have run without wtjail.
    pub command: Vec<OsString>,
    /// Whether the agent's program runs it for itself, as it does a hook, and not for the model.
    pub is_agents_own: bool,
    /// The word that comes before the model's own text in the script.
    pub lead_in: &'static str,
}
