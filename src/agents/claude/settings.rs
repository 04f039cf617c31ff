//! Puts wtjail's hook and shell prefix into Claude Code's settings, and takes them out again. The
//! user's own hooks and prefix stay.
//!
//! The settings have a list of groups under `hooks.EVENT`. Each group has a list of `hooks`, and
//! may have a `matcher` over the names of tools.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::json::{self, JsonObject, MAX_SIZE};
use super::prefix::{NEXT_PREFIX, PREFIX, hook_program, is_prefix, prefix_for};
use crate::core::base::files::read_if_present;
use crate::core::base::{Error, Ignore, Result};
use crate::env::with_home;
use crate::wording::shell_word;

pub(super) const CREATE_WORKTREE: &str = "WorktreeCreate";

/// The events for which the hook is always called.
const EVENTS: [&str; 8] = [
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "SubagentStart",
    "SubagentStop",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
];

#[derive(Clone, Default, PartialEq)]
pub struct ClaudeSettings(pub(super) JsonObject);

impl ClaudeSettings {
    pub fn parse(content: &[u8]) -> Result<Self> {
        json::parse(content).map(Self)
    }

    /// Returns `None` for a file that is missing or cannot be read, which Claude Code skips too.
    pub(super) fn read(file: &Path) -> Option<Self> {
        let step = "reading Claude Code's settings";
        let content = read_if_present(file, MAX_SIZE).ignore(step)?;
        Self::parse(&content?).ignore(step)
    }

    /// Adds the hook and the shell prefix. `binary` replaces any other wtjail that is there.
    pub fn add(&mut self, binary: &str, more_events: &[&str]) -> Result<()> {
        let command = format!("{} hook", shell_word(binary));
        let group = json!({"hooks": [{"type": "command", "command": command}]});
        for event in EVENTS.iter().chain(more_events) {
            let groups = self.groups_mut(event)?;
            if !groups.contains(&group) {
                remove_hook(groups, binary);
                groups.push(group.clone());
            }
        }

        let users_prefix = self.users_prefix();
        self.set_variable(PREFIX, prefix_for(binary))?;
        if let Some(prefix) = users_prefix {
            self.set_variable(NEXT_PREFIX, prefix)?;
        }
        Ok(())
    }

    /// Takes the hook and the shell prefix out, with any object or list that this leaves empty.
    pub fn remove(&mut self, binary: &str) {
        if let Some(Value::Object(events)) = self.0.get_mut("hooks")
            && !events.is_empty()
        {
            events.retain(|_, groups| match groups {
                Value::Array(groups) if has_hook(groups, binary) => {
                    remove_hook(groups, binary);
                    !groups.is_empty()
                }
                _ => true,
            });
            if events.is_empty() {
                self.0.shift_remove("hooks");
            }
        }

        if self.variable(PREFIX).is_some_and(is_prefix)
            && let Some(Value::Object(variables)) = self.0.get_mut("env")
        {
            match variables.shift_remove(NEXT_PREFIX) {
                Some(users_prefix) => variables.insert(PREFIX.into(), users_prefix),
                None => variables.shift_remove(PREFIX),
            };
            if variables.is_empty() {
                self.0.shift_remove("env");
            }
        }
    }

    /// Rewrites the hook that `add` put in, so that it starts without a shell.
    ///
    /// `matcher_for` takes an event. It may return a regex over the tools that the hook has to see.
    pub(super) fn call_hook_directly(
        &mut self,
        binary: &str,
        matcher_for: impl Fn(&str) -> Option<String>,
    ) {
        let Some(Value::Object(events)) = self.0.get_mut("hooks") else {
            return;
        };
        let hook = json!({"type": "command", "command": hook_program(binary), "args": ["hook"]});

        for (event, groups) in events {
            if let Value::Array(groups) = groups
                && has_hook(groups, binary)
            {
                let mut group = json!({"hooks": [hook]});
                if let Some(matcher) = matcher_for(event) {
                    group["matcher"] = matcher.into();
                }
                remove_hook(groups, binary);
                groups.push(group);
            }
        }
    }

    /// Whether wtjail's hook is there for any event.
    pub(super) fn is_hooked(&self, binary: &str) -> bool {
        let Some(Value::Object(events)) = self.0.get("hooks") else {
            return false;
        };
        events
            .values()
            .filter_map(Value::as_array)
            .any(|groups| has_hook(groups, binary))
    }

    /// Whether a hook other than wtjail's makes worktrees.
    pub(super) fn makes_worktrees(&self) -> bool {
        let for_event = self
            .0
            .get("hooks")
            .and_then(|events| events.get(CREATE_WORKTREE));
        let Some(Value::Array(groups)) = for_event else {
            return false;
        };
        let mut others = groups.clone();
        remove_hook(&mut others, "wtjail");
        !others.is_empty()
    }

    /// The shell prefix that is not wtjail's, if there is one.
    pub(super) fn users_prefix(&self) -> Option<String> {
        let prefix = self.variable(PREFIX)?;
        if is_prefix(prefix) {
            return self.variable(NEXT_PREFIX).map(str::to_owned);
        }
        Some(prefix.to_owned())
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.0.get("env")?.get(name)?.as_str()
    }

    pub(super) fn set_variable(&mut self, name: &str, value: String) -> Result<()> {
        self.object_mut("env")?.insert(name.into(), value.into());
        Ok(())
    }

    /// The groups of hooks for `event`. An empty list is added if there is none.
    fn groups_mut(&mut self, event: &str) -> Result<&mut Vec<Value>> {
        let groups = self
            .object_mut("hooks")?
            .entry(event)
            .or_insert_with(|| json!([]));
        groups
            .as_array_mut()
            .ok_or_else(|| Error::config(format!("its `hooks.{event}` is not a list")))
    }

    /// The object under `key`. An empty one is added if there is none.
    fn object_mut(&mut self, key: &str) -> Result<&mut JsonObject> {
        let value = self.0.entry(key).or_insert_with(|| json!({}));
        value
            .as_object_mut()
            .ok_or_else(|| Error::config(format!("its `{key}` is not an object")))
    }
}

/// Where the first of `files` that has `autoMemoryDirectory` puts the memory, if that is absolute.
pub(super) fn memory_dir(files: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let dir = files.into_iter().find_map(|file| memory_dir_in(&file))?;
    dir.is_absolute().then_some(dir)
}

fn memory_dir_in(file: &Path) -> Option<PathBuf> {
    let settings = ClaudeSettings::read(file)?;
    let written = settings.0.get("autoMemoryDirectory")?.as_str()?;
    Some(with_home(written.as_ref()))
}

/// Whether wtjail is in one event's groups of hooks.
fn has_hook(groups: &[Value], binary: &str) -> bool {
    let lists = groups
        .iter()
        .filter_map(|group| group.get("hooks")?.as_array());
    lists.flatten().any(|hook| is_wtjail(hook, binary))
}

/// Takes wtjail out of one event's groups of hooks, with any group that this leaves empty.
fn remove_hook(groups: &mut Vec<Value>, binary: &str) {
    groups.retain_mut(|group| match group.get_mut("hooks") {
        Some(Value::Array(hooks)) if !hooks.is_empty() => {
            hooks.retain(|hook| !is_wtjail(hook, binary));
            !hooks.is_empty()
        }
        _ => true,
    });
}

/// Whether `hook` runs `PROGRAM hook`, where the program is `binary` or any file named `wtjail`.
fn is_wtjail(hook: &Value, binary: &str) -> bool {
    let command = hook.get("command").and_then(Value::as_str);
    let Some(program) = command.and_then(|command| command.strip_suffix(" hook")) else {
        return false;
    };
    if program == shell_word(binary) {
        return true;
    }

    let is_quoted = program.starts_with('\'') && program.ends_with('\'');
    let is_one_word = is_quoted || !program.contains(' ');
    is_one_word && Path::new(program.trim_matches('\'')).ends_with("wtjail")
}
