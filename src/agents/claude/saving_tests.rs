//! Tests of what is written, kept and refused when Claude Code saves its settings.

use serde_json::{Value, json};

use super::saving::{ClaudeSaving, apply_kept};
use super::{SAVED_SETTINGS_SAMPLE, fuzz_saved_settings};
use crate::agents::saving::{Kept, Saving, SettingsChange};
use crate::core::base::Result;

#[derive(Clone, Copy, PartialEq)]
enum SettingsOf {
    User,
    Checkout,
}

#[derive(Debug)]
struct Reviewed {
    written: Option<Value>,
    kept: Value,
}

fn object(value: Value) -> Kept {
    serde_json::from_value(value).unwrap()
}

fn review_with(kept: Value, file: SettingsOf, before: &str, after: &str) -> Result<Reviewed> {
    let change = SettingsChange {
        before: before.as_bytes(),
        after: after.as_bytes(),
        is_in_checkout: file == SettingsOf::Checkout,
    };
    let mut kept = object(kept);
    let content = ClaudeSaving.review(&change, &mut kept)?;

    Ok(Reviewed {
        written: content.map(|content| serde_json::from_slice(&content).unwrap()),
        kept: kept.into(),
    })
}

fn review(file: SettingsOf, before: &Value, after: &Value) -> Result<Reviewed> {
    review_with(json!({}), file, &before.to_string(), &after.to_string())
}

#[test]
fn preferences_are_written_and_permissions_are_kept() {
    let before = json!({"apiKeyHelper": "key", "theme": "dark", "permissions": {"allow": ["a"]}});
    let after = json!({
        "apiKeyHelper": "key",
        "model": "m",
        "permissions": {"allow": ["a", "b"], "defaultMode": "plan"},
        "hooks": {}
    });

    let reviewed = review(SettingsOf::User, &before, &after).unwrap();

    let written = json!({"apiKeyHelper": "key", "permissions": {"allow": ["a"]}, "model": "m"});
    assert_eq!(reviewed.written, Some(written));
    assert_eq!(
        reviewed.kept,
        json!({"permissions": {"allow": ["b"], "defaultMode": "plan"}})
    );
}

#[test]
fn a_file_in_a_checkout_is_never_written() {
    let after = json!({"model": "m", "modelSettings": {"m": {"effortLevel": "high"}}});

    let reviewed = review(SettingsOf::Checkout, &json!({}), &after).unwrap();
    assert_eq!(reviewed.written, None);
    assert_eq!(reviewed.kept, after);

    let removal = review(SettingsOf::Checkout, &json!({"model": "m"}), &json!({}));
    assert_eq!(
        removal.unwrap_err().message,
        "a jail may not make this change to `model`"
    );
}

#[test]
fn a_written_preference_replaces_a_kept_one_and_kept_rules_add_up() {
    let kept = json!({"model": "old", "permissions": {"allow": ["a"]}});
    let after = r#"{"model": "new", "permissions": {"allow": ["b", "a"]}}"#;

    let reviewed = review_with(kept, SettingsOf::User, "", after).unwrap();

    assert_eq!(reviewed.written, Some(json!({"model": "new"})));
    assert_eq!(reviewed.kept, json!({"permissions": {"allow": ["a", "b"]}}));
}

#[test]
fn a_change_of_layout_or_a_shadowed_key_writes_nothing() {
    let before = "\u{feff}{\"apiKeyHelper\": \"mine\", \"hooks\": {}}";
    let after = r#"{"apiKeyHelper": "other", "env": {}, "apiKeyHelper": "mine"}"#;

    let reviewed = review_with(json!({}), SettingsOf::User, before, after).unwrap();

    assert_eq!(reviewed.written, None);
    assert_eq!(reviewed.kept, json!({}));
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
        (json!({}), json!({"permissions.allow": ["a"]})),
        (json!({}), json!({"model": {"command": "x"}})),
        (json!({}), json!({"model": null})),
        (json!({}), json!({"model": "m".repeat(201)})),
        (json!({}), json!({"language": "one\ntwo"})),
        (json!({}), json!({"modelSettings": {"m": {"command": "x"}}})),
        (
            json!({}),
            json!({"permissions": {"defaultMode": "bypassPermissions"}}),
        ),
        (
            json!({}),
            json!({"permissions": {"allow": [{"command": "x"}]}}),
        ),
        (json!({}), json!({"permissions": {"allow": "a"}})),
        (json!({}), json!([])),
        (json!([]), json!({})),
        (json!({"hooks": {"Stop": [1]}}), json!({})),
        (json!({"permissions": {"defaultMode": "plan"}}), json!({})),
        (denying.clone(), json!({"permissions": {"deny": ["b"]}})),
        (denying, json!({})),
    ] {
        for file in [SettingsOf::User, SettingsOf::Checkout] {
            assert!(
                review(file, &before, &after).is_err(),
                "{before} to {after}"
            );
        }
    }
}

#[test]
fn a_launch_gets_only_listed_keys_and_its_own_values_win() {
    let kept = object(json!({
        "model": "kept",
        "theme": "dark",
        "permissions": {"allow": ["b"]},
        "apiKeyHelper": "x"
    }));
    let mut settings = object(json!({"model": "given", "permissions": {"allow": ["a"]}}));

    apply_kept(&kept, &mut settings);

    let merged = json!({"model": "given", "permissions": {"allow": ["a", "b"]}, "theme": "dark"});
    assert_eq!(settings, object(merged));
}

#[test]
fn the_fuzzers_sample_is_accepted_in_both_places() {
    let sample = std::str::from_utf8(SAVED_SETTINGS_SAMPLE).unwrap();
    let (before, after) = sample.split_once('\0').unwrap();

    let outside = review_with(json!({}), SettingsOf::User, before, after).unwrap();
    assert_eq!(outside.written.unwrap()["theme"], "light");
    let inside = review_with(json!({}), SettingsOf::Checkout, before, after).unwrap();
    assert_eq!(inside.kept["theme"], "light");

    fuzz_saved_settings(SAVED_SETTINGS_SAMPLE);
}
