//! The hook in Claude Code's settings: for one launch, or installed in a file. The user's own settings are kept.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::files::settings_files;
use super::prefix::{NEXT_PREFIX, hook_program, is_prefix, prefix_for};
use super::saving;
use crate::agents::Launching;
use crate::core::base::bytes::as_path;
use crate::core::base::files::{
    read_at_most, read_if_present, replace_keeping_owner, resolve, write_atomically,
};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::env::with_home;
use crate::wording::shell_word;

const PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";
const CREATE_WORKTREE: &str = "WorktreeCreate";
const MAX_SIZE: u64 = 16 << 20;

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

/// These tools change no file and run no command of the model's.
const ONLY_LOOK: [&str; 8] = [
    "Read",
    "Glob",
    "Grep",
    "TodoWrite",
    "TaskCreate",
    "TaskUpdate",
    "TaskList",
    "ToolSearch",
];

#[derive(Clone, Default, PartialEq)]
pub struct Settings(Map<String, Value>);

impl Settings {
    pub fn parse(content: &[u8]) -> Result<Self> {
        saving::parse(content).map(Self)
    }

    /// Claude Code passes over a file that it cannot read.
    fn read(file: &Path) -> Option<Self> {
        Self::parse(&read_if_present(file, MAX_SIZE).ok()??).ok()
    }

    fn makes_worktrees(&self) -> bool {
        let mut groups = self
            .0
            .get("hooks")
            .and_then(|hooks| hooks.get(CREATE_WORKTREE)?.as_array())
            .cloned()
            .unwrap_or_default();
        remove_hook(&mut groups, "wtjail");
        !groups.is_empty()
    }

    fn table(&mut self, key: &str) -> Result<&mut Map<String, Value>> {
        self.0
            .entry(key)
            .or_insert_with(|| json!({}))
            .as_object_mut()
            .ok_or_else(|| Error::config(format!("its `{key}` is not an object")))
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.0.get("env")?.get(name)?.as_str().map(str::to_owned)
    }

    /// The shell prefix that is not wtjail's.
    fn users_prefix(&self) -> Option<String> {
        self.variable(PREFIX).and_then(|prefix| {
            if is_prefix(&prefix) {
                self.variable(NEXT_PREFIX)
            } else {
                Some(prefix)
            }
        })
    }

    /// `binary` replaces any other wtjail that is there.
    pub fn add(&mut self, binary: &str, more_events: &[&str]) -> Result<()> {
        let users_prefix = self.users_prefix();
        let hook = json!({"type": "command", "command": format!("{} hook", shell_word(binary))});
        for event in EVENTS.iter().chain(more_events) {
            let groups = self
                .table("hooks")?
                .entry(*event)
                .or_insert_with(|| json!([]))
                .as_array_mut();
            let groups = groups
                .ok_or_else(|| Error::config(format!("its `hooks.{event}` is not a list")))?;
            let group = json!({"hooks": [hook]});
            if !groups.contains(&group) {
                remove_hook(groups, binary);
                groups.push(group);
            }
        }
        let variables = self.table("env")?;
        variables.insert(PREFIX.into(), json!(prefix_for(binary)));
        variables.extend(users_prefix.map(|prefix| (NEXT_PREFIX.into(), json!(prefix))));
        Ok(())
    }

    /// Has the hook that `add` put in start with no shell, and not at all for the tools that it has nothing to say of.
    fn make_cheap(&mut self, binary: &str, launch: &Launching<'_>) {
        let hook = json!({"type": "command", "command": hook_program(binary), "args": ["hook"]});
        let all_but = |is_needed: &dyn Fn(&str) -> bool| {
            let spared: Vec<_> = ONLY_LOOK
                .into_iter()
                .filter(|tool| !is_needed(tool))
                .collect();
            json!(format!("^(?!({})$).", spared.join("|")))
        };
        for (event, groups) in self
            .0
            .get_mut("hooks")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            let Some(groups) = groups.as_array_mut() else {
                continue;
            };
            if remove_hook(groups, binary) {
                let mut group = json!({"hooks": [hook]});
                if event == "PreToolUse" {
                    group["matcher"] = all_but(&|tool| {
                        (launch.has_rule_for)(tool) || (launch.hides_files && tool == "Read")
                    });
                } else if event.starts_with("PostToolUse") {
                    group["matcher"] = all_but(&|tool| launch.hides_files && tool == "Grep");
                }
                groups.push(group);
            }
        }
    }

    fn has_hook(&self, binary: &str) -> bool {
        let mut without = self.clone();
        without.remove(binary);
        without.0.get("hooks") != self.0.get("hooks")
    }

    pub fn remove(&mut self, binary: &str) {
        let before = self.clone();
        if let Some(Value::Object(events)) = self.0.get_mut("hooks") {
            events.retain(|_, groups| {
                groups
                    .as_array_mut()
                    .is_none_or(|groups| !remove_hook(groups, binary) || !groups.is_empty())
            });
        }
        if let Some(Value::Object(variables)) = self.0.get_mut("env").filter(|_| {
            before
                .variable(PREFIX)
                .is_some_and(|prefix| is_prefix(&prefix))
        }) {
            match variables.shift_remove(NEXT_PREFIX) {
                Some(users) => variables.insert(PREFIX.into(), users),
                None => variables.shift_remove(PREFIX),
            };
        }
        self.0
            .retain(|key, value| *value != json!({}) || before.0.get(key) == Some(value));
    }
}

/// Where the first of `files` that says so moves the memory to.
pub fn memory_dir(files: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let named = |file: PathBuf| {
        Some(with_home(
            Settings::read(&file)?
                .0
                .get("autoMemoryDirectory")?
                .as_str()?
                .as_ref(),
        ))
    };
    files
        .into_iter()
        .find_map(named)
        .filter(|dir| dir.is_absolute())
}

/// Takes wtjail out of one event's groups of hooks, and returns whether it was there.
fn remove_hook(groups: &mut Vec<Value>, binary: &str) -> bool {
    let is_ours = |hook: &Value| {
        let program = hook
            .get("command")
            .and_then(Value::as_str)
            .and_then(|command| command.strip_suffix(" hook"));
        program.is_some_and(|program| {
            let is_one_word =
                !program.contains(' ') || (program.starts_with('\'') && program.ends_with('\''));
            program == shell_word(binary)
                || (is_one_word && Path::new(program.trim_matches('\'')).ends_with("wtjail"))
        })
    };
    let mut was_there = false;
    groups.retain_mut(|group| {
        let Some(hooks) = group
            .get_mut("hooks")
            .and_then(Value::as_array_mut)
            .filter(|hooks| hooks.iter().any(is_ours))
        else {
            return true;
        };
        was_there = true;
        hooks.retain(|hook| !is_ours(hook));
        !hooks.is_empty()
    });
    was_there
}

fn binary() -> Result<String> {
    let path = std::env::current_exe().context(|| "cannot find wtjail's own binary")?;
    // Claude Code would take what follows " -" for an option.
    path.to_str()
        .filter(|path| !path.contains(" -"))
        .map(str::to_owned)
        .ok_or_else(|| {
            Error::config(format!("Claude Code cannot call wtjail at {}", show(&path)))
                .remedy("install it at a path that is UTF-8 and has no ` -` in it")
        })
}

/// Returns whether the file had to change.
pub fn set_installed(file: &Path, wanted: bool) -> Result<bool> {
    // Dotfile managers make it a symlink, which has to stay one.
    let path = std::path::absolute(with_home(file))
        .and_then(|path| resolve(&path))
        .context(|| format!("cannot resolve {}", show(file)))?;
    let content =
        read_if_present(&path, MAX_SIZE).context(|| format!("cannot read {}", show(file)))?;
    let mistake = |error: Error| {
        error
            .at(show(file))
            .remedy("the file was left as it was; correct it, and try again")
    };
    let before = Settings::parse(&content.unwrap_or_default()).map_err(mistake)?;
    let mut after = before.clone();
    if wanted {
        after.add(&binary()?, &[]).map_err(mistake)?;
    } else {
        after.remove(&binary()?);
    }
    if after == before {
        return Ok(false);
    }
    let failed = || format!("cannot write {}", show(file));
    let text = serde_json::to_string_pretty(&after.0).context(failed)? + "\n";
    replace_keeping_owner(&path, 0o600, text.as_bytes()).context(failed)?;
    Ok(true)
}

/// Turns the hook on for one launch of Claude Code.
///
/// Claude reads only its last `--settings`, so the user's is merged into wtjail's.
pub fn add_to_command(launch: &mut Launching<'_>) -> Result<()> {
    let (start, tmpdir) = (launch.directory, launch.tmpdir);
    let given = take_option(launch.arguments)?;
    let is_file = given
        .as_ref()
        .is_some_and(|value| !value.as_bytes().trim_ascii_start().starts_with(b"{"));
    let content = match given {
        Some(file) if is_file => fs::File::open(start.join(&file))
            .and_then(|file| read_at_most(file, MAX_SIZE))
            .context(|| format!("cannot read Claude's --settings {}", show(file)))?,
        inline => inline.unwrap_or_default().as_bytes().to_vec(),
    };
    let mut settings =
        Settings::parse(&content).map_err(|error| error.at("Claude's --settings"))?;
    saving::restore(launch.kept, &mut settings.0);
    let in_files: Vec<_> = settings_files(start, launch.meta_root)
        .iter()
        .filter_map(|file| Settings::read(file))
        .collect();
    if settings.users_prefix().is_none() {
        let inherited = || {
            std::env::var(PREFIX)
                .ok()
                .filter(|prefix| !is_prefix(prefix))
        };
        if let Some(prefix) = in_files
            .iter()
            .find_map(Settings::users_prefix)
            .or_else(inherited)
        {
            settings.table("env")?.insert(PREFIX.into(), json!(prefix));
        }
    }
    // Claude Code would run both hooks, and each would make a worktree.
    let has_own = in_files
        .iter()
        .chain([&settings])
        .any(Settings::makes_worktrees);
    let more_events: &[&str] = if has_own { &[] } else { &[CREATE_WORKTREE] };
    let binary = binary()?;
    settings
        .add(&binary, more_events)
        .map_err(|error| error.at("Claude's --settings"))?;
    // Claude Code runs an installed hook and this one as one only if they are written alike.
    if shell_word(&binary) == binary && !in_files.iter().any(|file| file.has_hook(&binary)) {
        settings.make_cheap(&binary, launch);
    }
    let arguments = &mut *launch.arguments;
    // The agent can set this in its worktree's settings, which would turn the hook off for the next run.
    settings.0.insert("disableAllHooks".into(), json!(false));
    let mut value = OsString::from(Value::Object(settings.0).to_string());
    if is_file || !launch.kept.is_empty() {
        // A file may hold secrets, and anyone can read a command line.
        let copy = tmpdir.join("claude-settings.json");
        write_atomically(&copy, 0o600, value.as_bytes())
            .context(|| format!("cannot write {}", show(&copy)))?;
        value = copy.into();
    }
    arguments.splice(1..1, ["--settings".into(), value]);
    Ok(())
}

/// Takes every `--settings` out of a command, and returns the value of the last.
fn take_option(arguments: &mut Vec<OsString>) -> Result<Option<OsString>> {
    let (mut words, mut last) = (std::mem::take(arguments).into_iter(), None);
    while let Some(word) = words.next() {
        match word.as_bytes() {
            b"--" => arguments.extend([word].into_iter().chain(words.by_ref())),
            b"--settings" => {
                last = Some(
                    words
                        .next()
                        .ok_or_else(|| Error::config("Claude's --settings has no value"))?,
                )
            }
            other => match other.strip_prefix(b"--settings=") {
                Some(value) => last = Some(as_path(value).into()),
                None => arguments.push(word),
            },
        }
    }
    Ok(last)
}
