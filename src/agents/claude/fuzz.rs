//! The fuzz target for the review of saved settings.
//!
//! It states what must hold of any change that is accepted. It shares the list of preferences with
//! the review, but none of the code that compares or edits settings.

use serde_json::Value;

use super::json::{self, JsonObject};
use super::saving::{ClaudeSaving, PREFERENCES};
use crate::agents::saving::{Kept, Saving, SettingsChange};

/// A settings file, a NUL, and the same file with one accepted change of each kind.
pub const SAVED_SETTINGS_SAMPLE: &[u8] = concat!(
    r#"{"apiKeyHelper":"k","hooks":{"Stop":[{"command":"c"}]},"theme":"dark","#,
    r#""permissions":{"allow":["a"],"deny":[]}}"#,
    "\0",
    r#"{"apiKeyHelper":"k","hooks":{"Stop":[{"command":"c"}]},"theme":"light","verbose":true,"#,
    r#""modelSettings":{"m":{"autoCompactWindow":9}},"skipAutoPermissionPrompt":true,"#,
    r#""permissions":{"allow":["a","b"],"defaultMode":"plan"},"env":{}}"#,
)
.as_bytes();

/// Reviews the change from the text before the first NUL to the text after it, both for a file in
/// a checkout and for one outside. Panics if a jail could gain anything by it.
pub fn fuzz_saved_settings(data: &[u8]) {
    let mut parts = data.splitn(2, |&byte| byte == 0);
    let before = parts.next().unwrap_or(&[]);
    let after = parts.next().unwrap_or(&[]);

    for is_in_checkout in [false, true] {
        let change = SettingsChange {
            before,
            after,
            is_in_checkout,
        };
        let mut kept = Kept::new();
        let Ok(written) = ClaudeSaving.review(&change, &mut kept) else {
            continue;
        };

        if let Some(written) = written {
            assert!(!is_in_checkout, "a file in a checkout is written");
            let verdict = differs_only_in_preferences(before, &written);
            assert_eq!(verdict, Some(true), "more than preferences is written");
        }
        assert!(
            is_fit_to_keep(kept),
            "more than preferences and consents is kept"
        );
    }
}

/// Returns `None` if either file cannot be parsed.
fn differs_only_in_preferences(before: &[u8], written: &[u8]) -> Option<bool> {
    // Parsing a long fraction can move its last digit, so both sides are parsed equally often.
    let rewritten = json::to_file_content(&json::parse(before).ok()?).ok()?;
    let mut old = json::parse(&rewritten).ok()?;
    let mut new = json::parse(written).ok()?;

    let old_preferences = take_preferences(&mut old);
    let new_preferences = take_preferences(&mut new);
    let is_harmless = |entry| old_preferences.contains(entry) || is_scalar(&entry.1);
    Some(old == new && new_preferences.iter().all(is_harmless))
}

/// Whether `kept` has only preferences and consents, and leaves Claude Code asking for permission.
fn is_fit_to_keep(mut kept: Kept) -> bool {
    let preferences = take_preferences(&mut kept);
    if !preferences.iter().all(|(_, value)| is_scalar(value)) {
        return false;
    }

    kept.iter()
        .all(|(name, value)| match (name.as_str(), value) {
            ("permissions", Value::Object(permissions)) => permissions.iter().all(is_permission),
            ("skipDangerousModePermissionPrompt" | "skipAutoPermissionPrompt", _) => {
                is_scalar(value)
            }
            ("disabledMcpjsonServers", _) => is_list_of_strings(value),
            _ => false,
        })
}

fn is_permission((name, value): (&String, &Value)) -> bool {
    match name.as_str() {
        "defaultMode" => is_scalar(value) && value != "bypassPermissions",
        "allow" | "ask" | "deny" | "additionalDirectories" => is_list_of_strings(value),
        _ => false,
    }
}

/// Removes the preferences, and the objects that held nothing else. Returns their names and values.
fn take_preferences(settings: &mut JsonObject) -> Vec<(String, Value)> {
    let mut taken = Vec::new();
    for name in PREFERENCES {
        taken.extend(settings.remove_entry(name));
    }

    if let Some(Value::Object(models)) = settings.get_mut("modelSettings") {
        for model in models.values_mut().filter_map(Value::as_object_mut) {
            taken.extend(model.remove_entry("effortLevel"));
            taken.extend(model.remove_entry("autoCompactWindow"));
        }
        models.retain(|_, model| !model.as_object().is_some_and(JsonObject::is_empty));
        if models.is_empty() {
            settings.remove("modelSettings");
        }
    }
    taken
}

fn is_scalar(value: &Value) -> bool {
    match value {
        Value::String(text) => !text.contains(char::is_control),
        other => other.is_boolean() || other.is_number(),
    }
}

fn is_list_of_strings(value: &Value) -> bool {
    value
        .as_array()
        .is_some_and(|list| list.iter().all(Value::is_string))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checks_catch_what_a_faulty_review_would_let_through() {
        let old = br#"{"hooks": {"Stop": [1]}, "theme": "dark"}"#;
        for (written, is_harmless) in [
            (r#"{"hooks": {"Stop": [1]}, "model": "m"}"#, true),
            (r#"{"theme": "dark"}"#, false),
            (
                r#"{"hooks": {"Stop": [1]}, "model": {"command": "x"}}"#,
                false,
            ),
            (
                r#"{"hooks": {"Stop": [1]}, "modelSettings": {"m": {"x": 1}}}"#,
                false,
            ),
        ] {
            let verdict = differs_only_in_preferences(old, written.as_bytes());
            assert_eq!(verdict, Some(is_harmless), "{written}");
        }

        for kept in [
            r#"{"apiKeyHelper": "x"}"#,
            r#"{"permissions": {"defaultMode": "bypassPermissions"}}"#,
        ] {
            assert!(
                !is_fit_to_keep(json::parse(kept.as_bytes()).unwrap()),
                "{kept}"
            );
        }
    }
}
