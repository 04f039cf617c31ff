//! Turns the hook and the shell prefix on for one launch of Claude Code, through `--settings`.
//!
//! Claude Code reads only its last `--settings`, so the user's is merged into wtjail's.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde_json::Value;

use super::files::settings_files;
use super::json::MAX_SIZE;
use super::prefix::{PREFIX, is_prefix, own_binary};
use super::saving::apply_kept;
use super::settings::{CREATE_WORKTREE, ClaudeSettings};
use super::tools::READ_ONLY;
use crate::agents::adapter::Launching;
use crate::agents::cause::Cause;
use crate::core::base::files::{read_at_most, write_atomically};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::wording::shell_word;

/// What messages call the option.
const OPTION: &str = "Claude's --settings";

pub fn prepare(launch: &mut Launching<'_>) -> Result<()> {
    refuse_background(launch.arguments)?;
    if !launch.has_broker {
        return Ok(());
    }

    // The shell prefix replaces this for each command of the model's.
    launch
        .variables
        .insert(Cause::VARIABLE.into(), Cause::Program.value().into());

    let given = GivenSettings::take_from(launch.arguments)?;
    let mut settings = given.read(launch.directory)?;
    apply_kept(launch.kept, &mut settings.0);
    add_hook(&mut settings, launch)?;

    let mut value = OsString::from(Value::Object(settings.0).to_string());
    // What comes from a file may hold secrets, and anyone can read a command line.
    if matches!(given, GivenSettings::File(_)) || !launch.kept.is_empty() {
        let copy = launch.tmpdir.join("claude-settings.json");
        write_atomically(&copy, 0o600, value.as_bytes())
            .context(|| format!("cannot write {}", show(&copy)))?;
        value = copy.into();
    }
    launch.arguments.splice(1..1, ["--settings".into(), value]);
    Ok(())
}

fn refuse_background(arguments: &[OsString]) -> Result<()> {
    let mut options = arguments.iter().take_while(|word| *word != "--");
    let Some(option) = options.find(|word| *word == "--bg" || *word == "--background") else {
        return Ok(());
    };

    let option = show(option);
    let message = format!("{option} would hand the work to Claude Code's daemon, outside the jail");
    Err(Error::usage(message)
        .remedy("put the jail itself in the background:  wtjail --new NAME -- claude -p PROMPT &")
        .remedy("or run it in tmux, and watch it with:    wtjail log --follow"))
}

/// The value of the user's own `--settings`.
enum GivenSettings {
    /// JSON text, which is empty if there was no such option.
    Inline(OsString),
    File(OsString),
}

impl GivenSettings {
    /// Takes every `--settings` out of a command. The last one counts.
    fn take_from(arguments: &mut Vec<OsString>) -> Result<Self> {
        let mut given = Self::Inline(OsString::new());
        let mut words = std::mem::take(arguments).into_iter();

        while let Some(word) = words.next() {
            if word == "--" {
                arguments.push(word);
                break;
            } else if word == "--settings" {
                let Some(value) = words.next() else {
                    return Err(Error::config(format!("{OPTION} has no value")));
                };
                given = Self::of(value);
            } else if let Some(value) = word.as_bytes().strip_prefix(b"--settings=") {
                given = Self::of(OsStr::from_bytes(value).to_owned());
            } else {
                arguments.push(word);
            }
        }
        arguments.extend(words);
        Ok(given)
    }

    fn of(value: OsString) -> Self {
        if value.as_bytes().trim_ascii_start().starts_with(b"{") {
            Self::Inline(value)
        } else {
            Self::File(value)
        }
    }

    /// A relative path starts from `start`.
    fn read(&self, start: &Path) -> Result<ClaudeSettings> {
        let parsed = match self {
            Self::Inline(text) => ClaudeSettings::parse(text.as_bytes()),
            Self::File(path) => {
                let failed = || format!("cannot read {OPTION} {}", show(path));
                let file = File::open(start.join(path)).context(failed)?;
                ClaudeSettings::parse(&read_at_most(file, MAX_SIZE).context(failed)?)
            }
        };
        parsed.map_err(|error| error.at(OPTION))
    }
}

/// Adds the hook and the shell prefix, so that they fit with what the settings files have.
fn add_hook(settings: &mut ClaudeSettings, launch: &Launching<'_>) -> Result<()> {
    let files = settings_files(launch.directory, launch.main_checkout);
    let in_files: Vec<_> = files
        .iter()
        .filter_map(|file| ClaudeSettings::read(file))
        .collect();

    // wtjail's prefix overrides the user's, wherever that is set, so it has to call the user's.
    if settings.users_prefix().is_none()
        && let Some(prefix) = users_prefix_elsewhere(&in_files)
    {
        settings.set_variable(PREFIX, prefix)?;
    }

    // Claude Code would run both the user's hook and wtjail's, and each would make a worktree.
    let user_makes_worktrees =
        settings.makes_worktrees() || in_files.iter().any(ClaudeSettings::makes_worktrees);
    let more_events: &[&str] = if user_makes_worktrees {
        &[]
    } else {
        &[CREATE_WORKTREE]
    };

    let binary = own_binary()?;
    settings
        .add(&binary, more_events)
        .map_err(|error| error.at(OPTION))?;

    // Claude Code runs an installed hook and this one only once if the two are written alike.
    let is_installed = in_files.iter().any(|file| file.is_hooked(&binary));
    let needs_quoting = shell_word(&binary) != binary;
    if !is_installed && !needs_quoting {
        settings.call_hook_directly(&binary, |event| matcher_for(event, launch));
    }

    // The agent can set this in its worktree's settings, which would turn the next run's hook off.
    settings
        .0
        .insert("disableAllHooks".into(), Value::Bool(false));
    Ok(())
}

/// The user's shell prefix from the settings files, or else from this process's environment.
fn users_prefix_elsewhere(in_files: &[ClaudeSettings]) -> Option<String> {
    if let Some(prefix) = in_files.iter().find_map(ClaudeSettings::users_prefix) {
        return Some(prefix);
    }
    std::env::var(PREFIX)
        .ok()
        .filter(|prefix| !is_prefix(prefix))
}

/// A regex over the tools that the hook has to see at `event`, if that event is about a tool.
///
/// Each call of the hook costs a process, so it skips the tools that it has nothing to say about.
fn matcher_for(event: &str, launch: &Launching<'_>) -> Option<String> {
    let mut skipped = READ_ONLY.to_vec();
    if event == "PreToolUse" {
        skipped.retain(|tool| !(launch.has_rule_for)(tool));
        if launch.hides_files {
            skipped.retain(|tool| *tool != "Read");
        }
    } else if event.starts_with("PostToolUse") {
        // The agent has to be told of the hidden files that a search was refused.
        if launch.hides_files {
            skipped.retain(|tool| *tool != "Grep");
        }
    } else {
        return None;
    }
    Some(format!("^(?!({})$).", skipped.join("|")))
}
