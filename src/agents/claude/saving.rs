//! Which of Claude Code's settings a jail may save, and whether each is written or kept.
//!
//! The new content comes from the jail and is not trusted. A change to any key that is not listed
//! here is refused. What is written is built from the old file, so nothing can come along that was
//! not reviewed.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::files::{config_dir, local_settings, users_settings};
use super::json::{self, JsonObject};
use crate::agents::saving::{Kept, Saving, SettingsChange};
use crate::core::base::files::resolve;
use crate::core::base::{Context, Error, Result};

/// These run nothing and permit nothing, so they may reach sessions outside a jail.
pub const PREFERENCES: [&str; 33] = [
    "model",
    "advisorModel",
    "effortLevel",
    "fastMode",
    "alwaysThinkingEnabled",
    "showThinkingSummaries",
    "autoCompactEnabled",
    "autoCompactWindow",
    "autoMemoryEnabled",
    "autoScrollEnabled",
    "awaySummaryEnabled",
    "fileCheckpointingEnabled",
    "promptSuggestionEnabled",
    "todoFeatureEnabled",
    "respectGitignore",
    "theme",
    "tui",
    "viewMode",
    "defaultView",
    "verbose",
    "editorMode",
    "timeFormat",
    "preferredNotifChannel",
    "prefersReducedMotion",
    "showClearContextOnPlanAccept",
    "showMessageTimestamps",
    "showTurnDuration",
    "spinnerTipsEnabled",
    "syntaxHighlightingDisabled",
    "terminalProgressBarEnabled",
    "terminalTitleFromRename",
    "language",
    "outputStyle",
];

/// The limit on the length of a string that is not in a list.
const MAX_TEXT: usize = 200;

/// The permission mode in which Claude Code asks about nothing.
const BYPASS_MODE: &str = "bypassPermissions";

enum KeyKind {
    /// One of `PREFERENCES`, or such a setting for one model.
    Preference,
    /// It changes what Claude Code asks about. The user decided that with the jail in mind, so it
    /// must reach only jailed sessions.
    Consent,
    /// A list of such decisions, which may only grow.
    ConsentList,
}

fn kind_of(key: &[&str]) -> Option<KeyKind> {
    match key {
        [name] if PREFERENCES.contains(name) => Some(KeyKind::Preference),
        ["modelSettings", _, "effortLevel" | "autoCompactWindow"] => Some(KeyKind::Preference),
        ["permissions", "defaultMode"] => Some(KeyKind::Consent),
        ["skipDangerousModePermissionPrompt"] => Some(KeyKind::Consent),
        ["skipAutoPermissionPrompt"] => Some(KeyKind::Consent),
        ["permissions", "allow" | "ask" | "deny"] => Some(KeyKind::ConsentList),
        ["permissions", "additionalDirectories"] => Some(KeyKind::ConsentList),
        ["disabledMcpjsonServers"] => Some(KeyKind::ConsentList),
        _ => None,
    }
}

pub struct ClaudeSaving;

impl Saving for ClaudeSaving {
    fn files(&self, main_checkout: &Path) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(users_settings());
        files.push(local_settings(main_checkout));
        files
    }

    fn staging_name(&self) -> &'static str {
        ".cc-writes"
    }

    fn locks(&self, main_checkout: &Path) -> Vec<PathBuf> {
        let mut locked = self.files(main_checkout);

        // A login refresh locks the whole config directory, by its resolved name. A directory that
        // cannot be resolved has no such name.
        if let Some(dir) = config_dir()
            && let Ok(resolved) = resolve(&dir)
        {
            locked.push(resolved);
        }
        locked
            .iter()
            .map(|path| path.with_added_extension("lock"))
            .collect()
    }

    fn review(&self, change: &SettingsChange<'_>, kept: &mut Kept) -> Result<Option<Vec<u8>>> {
        let before = json::parse(change.before)?;
        let after = json::parse(change.after)?;
        let old_values = json::leaves(&before);
        let new_values = json::leaves(&after);

        let mut written = before.clone();
        for key in old_values.keys().chain(new_values.keys()) {
            let old = old_values.get(key).copied();
            let new = new_values.get(key).copied();
            if old == new {
                continue;
            }

            match judge(change, key, old, new) {
                KeyVerdict::Write(value) => {
                    json::set(&mut written, key, value.clone());
                    // A kept value would override the file's in later jails.
                    json::remove(kept, key);
                }
                KeyVerdict::Remove => {
                    json::remove(&mut written, key);
                    json::remove(kept, key);
                }
                KeyVerdict::Keep(value) => json::set(kept, key, value.clone()),
                KeyVerdict::KeepItems(items) => json::extend_list(kept, key, items),
                KeyVerdict::Refuse => {
                    let name = key.join(".");
                    let message = format!("a jail may not make this change to `{name}`");
                    return Err(Error::config(message));
                }
            }
        }

        if written == before {
            return Ok(None);
        }
        let content = json::to_file_content(&written).context(|| "cannot write the settings")?;
        Ok(Some(content))
    }
}

/// What becomes of the change to one key.
enum KeyVerdict<'a> {
    /// The settings file gets this value.
    Write(&'a Value),
    /// The key is removed from the settings file.
    Remove,
    /// wtjail keeps this value.
    Keep(&'a Value),
    /// wtjail adds these items to the list that it keeps.
    KeepItems(Vec<&'a Value>),
    Refuse,
}

/// Judges the change of `key` from `old` to `new`, where `None` is a key that is not there.
fn judge<'a>(
    change: &SettingsChange<'_>,
    key: &[&str],
    old: Option<&Value>,
    new: Option<&'a Value>,
) -> KeyVerdict<'a> {
    let Some(kind) = kind_of(key) else {
        return KeyVerdict::Refuse;
    };
    let may_write = !change.is_in_checkout;

    match (kind, new) {
        (KeyKind::ConsentList, Some(list)) => match added_items(old, list) {
            Some(items) => KeyVerdict::KeepItems(items),
            None => KeyVerdict::Refuse,
        },
        (_, Some(value)) if !is_simple(value) => KeyVerdict::Refuse,
        (KeyKind::Preference, Some(value)) if may_write => KeyVerdict::Write(value),
        (KeyKind::Preference, None) if may_write => KeyVerdict::Remove,
        (_, Some(value)) if value == BYPASS_MODE => KeyVerdict::Refuse,
        (_, Some(value)) => KeyVerdict::Keep(value),
        // Kept settings can only add to a file's, so there is no way to keep a removal.
        (_, None) => KeyVerdict::Refuse,
    }
}

/// Whether `value` is a boolean, a number or one short line of text.
fn is_simple(value: &Value) -> bool {
    match value {
        Value::Bool(_) | Value::Number(_) => true,
        Value::String(text) => text.len() <= MAX_TEXT && !text.contains(char::is_control),
        _ => false,
    }
}

/// What a list of strings has gained. Returns `None` if it has lost something, or is no such list.
fn added_items<'a>(old: Option<&Value>, new: &'a Value) -> Option<Vec<&'a Value>> {
    let old: &[Value] = match old {
        Some(list) => list.as_array()?,
        None => &[],
    };
    let new = new.as_array()?;

    let has_lost_one = old.iter().any(|item| !new.contains(item));
    if has_lost_one || !new.iter().all(Value::is_string) {
        return None;
    }
    Some(new.iter().filter(|item| !old.contains(item)).collect())
}

/// Adds what wtjail has kept from earlier jails to the settings of a launch, whose own values win.
pub fn apply_kept(kept: &Kept, settings: &mut JsonObject) {
    let given = settings.clone();
    let given_values = json::leaves(&given);

    for (key, value) in json::leaves(kept) {
        match kind_of(&key) {
            Some(KeyKind::ConsentList) => {
                // The user may have edited wtjail's file. What is no list of strings adds nothing.
                let items = added_items(None, value).unwrap_or_default();
                json::extend_list(settings, &key, items);
            }
            Some(_) if !given_values.contains_key(&key) => json::set(settings, &key, value.clone()),
            _ => {}
        }
    }
}
