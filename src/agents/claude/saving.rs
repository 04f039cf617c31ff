//! Which of Claude Code's settings a jail may save, and where each goes. A key that is not listed here is refused.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::files::{config_dir, local_settings, users_settings};
use crate::agents::saving::{Kept, Saving, SettingsChange};
use crate::core::base::files::resolve;
use crate::core::base::{Context, Error, Result};

/// These run nothing and permit nothing, so they may reach sessions outside a jail.
const PREFERENCES: [&str; 33] = [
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

const MAX_TEXT: usize = 200;

enum Kind {
    Preference,
    /// It changes what Claude asks about, which was decided with the jail in mind.
    Consent,
    /// The same, as a list that can only grow.
    Rules,
}

fn kind_of(key: &[&str]) -> Option<Kind> {
    match key {
        [name] if PREFERENCES.contains(name) => Some(Kind::Preference),
        ["modelSettings", _, "effortLevel" | "autoCompactWindow"] => Some(Kind::Preference),
        ["permissions", "defaultMode"]
        | ["skipDangerousModePermissionPrompt" | "skipAutoPermissionPrompt"] => Some(Kind::Consent),
        [
            "permissions",
            "allow" | "ask" | "deny" | "additionalDirectories",
        ]
        | ["disabledMcpjsonServers"] => Some(Kind::Rules),
        _ => None,
    }
}

pub struct Saver;

impl Saving for Saver {
    fn files(&self, meta_root: &Path) -> Vec<PathBuf> {
        users_settings()
            .into_iter()
            .chain([local_settings(meta_root)])
            .collect()
    }

    fn staging_name(&self) -> &'static str {
        ".cc-writes"
    }

    fn locks(&self, meta_root: &Path) -> Vec<PathBuf> {
        // A login refresh locks the whole directory, by the name that it really has.
        let locked = self
            .files(meta_root)
            .into_iter()
            .chain(config_dir().and_then(|dir| resolve(&dir).ok()));
        locked
            .map(|path| path.with_added_extension("lock"))
            .collect()
    }

    fn review(&self, change: &SettingsChange<'_>, kept: &mut Kept) -> Result<Option<Vec<u8>>> {
        let (before, after) = (parse(change.before)?, parse(change.after)?);
        let (old_values, new_values) = (values(&before), values(&after));
        // What is installed is built from the old file, so nothing that was not judged can come along.
        let mut installed = before.clone();
        for key in old_values.keys().chain(new_values.keys()) {
            let (old, new) = (old_values.get(key).copied(), new_values.get(key).copied());
            let refused = || {
                Error::config(format!(
                    "a jail may not make this change to `{}`",
                    key.join(".")
                ))
            };
            match kind_of(key) {
                _ if old == new => {}
                Some(Kind::Rules) => add(kept, key, additions(old, new).ok_or_else(refused)?),
                _ if !new.is_none_or(is_plain) => return Err(refused()),
                Some(Kind::Preference) if !change.is_in_checkout => {
                    set(&mut installed, key, new);
                    set(kept, key, None);
                }
                Some(_) if new.is_some_and(|value| value != "bypassPermissions") => {
                    set(kept, key, new)
                }
                _ => return Err(refused()),
            }
        }
        let text =
            || serde_json::to_string_pretty(&installed).context(|| "cannot write the settings");
        (installed != before)
            .then(|| Ok((text()? + "\n").into_bytes()))
            .transpose()
    }
}

/// Adds what earlier jails saved to the settings of a launch, whose own values win.
pub fn restore(kept: &Kept, settings: &mut Map<String, Value>) {
    let given = settings.clone();
    let given = values(&given);
    for (key, value) in values(kept) {
        match kind_of(&key) {
            Some(Kind::Rules) => add(
                settings,
                &key,
                additions(None, Some(value)).unwrap_or_default(),
            ),
            Some(_) if !given.contains_key(&key) => set(settings, &key, Some(value)),
            _ => {}
        }
    }
}

pub fn parse(content: &[u8]) -> Result<Map<String, Value>> {
    match content
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(content)
    {
        blank if blank.trim_ascii().is_empty() => Ok(Map::new()),
        content => serde_json::from_slice(content).context(|| "it is not a valid JSON object"),
    }
}

/// Each value that is no object, by the names that lead to it. An empty list says nothing, and is left out.
fn values(top: &Map<String, Value>) -> BTreeMap<Vec<&str>, &Value> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![(Vec::new(), top)]);
    while let Some((above, table)) = pending.pop() {
        for (name, value) in table {
            let key = [above.as_slice(), &[name.as_str()]].concat();
            match value {
                Value::Object(inner) => pending.push((key, inner)),
                Value::Array(list) if list.is_empty() => {}
                _ => drop(found.insert(key, value)),
            }
        }
    }
    found
}

fn is_plain(value: &Value) -> bool {
    let is_short_line = |text: &str| text.len() <= MAX_TEXT && !text.contains(char::is_control);
    value.is_boolean() || value.is_number() || value.as_str().is_some_and(is_short_line)
}

/// What a list of strings has gained, unless it has lost something.
fn additions<'a>(old: Option<&Value>, new: Option<&'a Value>) -> Option<Vec<&'a Value>> {
    let (old, new) = (
        old.map_or(Some(&[][..]), |old| Some(old.as_array()?))?,
        new?.as_array()?,
    );
    let has_only_grown =
        old.iter().all(|item| new.contains(item)) && new.iter().all(Value::is_string);
    has_only_grown.then(|| new.iter().filter(|item| !old.contains(item)).collect())
}

fn add(top: &mut Map<String, Value>, key: &[&str], items: Vec<&Value>) {
    let mut list = values(top)
        .get(key)
        .and_then(|list| list.as_array())
        .cloned()
        .unwrap_or_default();
    for item in items {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
    set(top, key, Some(&Value::Array(list)));
}

/// `None` removes the value.
fn set(table: &mut Map<String, Value>, key: &[&str], value: Option<&Value>) {
    match (key, value) {
        ([], _) => {}
        ([name], Some(value)) => drop(table.insert((*name).into(), value.clone())),
        ([name], None) => drop(table.shift_remove(*name)),
        ([name, ..], None) if !table.contains_key(*name) => {}
        ([name, rest @ ..], _) => {
            if let Value::Object(inner) = table.entry(*name).or_insert_with(|| json!({})) {
                set(inner, rest, value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The file's new content, and what is kept.
    fn save(before: &Value, after: &Value, is_in_checkout: bool) -> Option<(Option<Value>, Value)> {
        let (before, after, mut kept) = (before.to_string(), after.to_string(), Kept::new());
        let change = SettingsChange {
            before: before.as_bytes(),
            after: after.as_bytes(),
            is_in_checkout,
        };
        let installed = Saver.review(&change, &mut kept).ok()?;
        Some((
            installed.map(|content| serde_json::from_slice(&content).unwrap()),
            kept.into(),
        ))
    }

    #[test]
    fn preferences_are_installed_and_permissions_are_kept() {
        let before =
            json!({"apiKeyHelper": "key", "theme": "dark", "permissions": {"allow": ["a"]}});
        let after = json!({"apiKeyHelper": "key", "model": "m", "permissions": {"allow": ["a", "b"]}, "hooks": {}});
        let installed =
            json!({"apiKeyHelper": "key", "permissions": {"allow": ["a"]}, "model": "m"});
        assert_eq!(
            save(&before, &after, false),
            Some((Some(installed), json!({"permissions": {"allow": ["b"]}})))
        );
        assert_eq!(
            save(&json!({}), &json!({"model": "m"}), true),
            Some((None, json!({"model": "m"})))
        );
    }

    #[test]
    fn every_other_change_is_refused() {
        let denying = json!({"permissions": {"deny": ["a"]}});
        for (before, after) in [
            (
                json!({}),
                json!({"model": "m", "statusLine": {"command": "x"}}),
            ),
            (json!({}), json!({"unknown": 1})),
            (json!({}), json!({"model": {"command": "x"}})),
            (json!({}), json!({"language": "one\ntwo"})),
            (
                json!({}),
                json!({"permissions": {"defaultMode": "bypassPermissions"}}),
            ),
            (json!({}), json!([])),
            (json!({"hooks": {"Stop": [1]}}), json!({})),
            (denying.clone(), json!({"permissions": {"deny": ["b"]}})),
            (denying, json!({})),
        ] {
            assert_eq!(save(&before, &after, false), None, "{after}");
        }
    }
}
