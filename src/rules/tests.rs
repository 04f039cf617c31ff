//! Rules as users write them, and the calls that they fire on.

use std::path::Path;

use serde_json::{Value, json};

use super::loaded::LoadedRule;
use super::registry::RuleSet;
use super::{Rule, Severity, memory};
use crate::core::base::Result;
use crate::policy::config::Config;

/// A sound rule, with `changes` laid over it.
fn rule_with(changes: Value) -> Result<Rule> {
    let mut rule = json!({"id": "r", "tool_name": "Bash", "severity": "warn", "message": "No."});
    for (key, value) in changes.as_object().unwrap() {
        rule[key] = value.clone();
    }
    Rule::parse(rule)
}

fn fires(when: &Value, input: Value) -> bool {
    rule_with(json!({"when": when})).unwrap().fires_on(&input)
}

fn failures_of(rule: &Rule) -> Vec<String> {
    rule.test().into_iter().map(|error| error.message).collect()
}

fn directives(text: &str) -> Vec<LoadedRule> {
    memory::parse(Path::new("/memory/pushes.md"), text)
}

#[test]
fn every_key_of_a_condition_must_hold() {
    let when = json!({"command": {"matches": "^rm "}, "timeout": 1});

    assert!(fires(&when, json!({"command": "rm a", "timeout": 1.0})));
    assert!(!fires(&when, json!({"command": "rm a", "timeout": "1"})));
    assert!(!fires(&when, json!({"command": "echo rm a", "timeout": 1})));
    assert!(!fires(&when, json!({"timeout": 1})));
}

#[test]
fn conditions_combine_and_reach_nested_fields() {
    let when = json!({"any": [{"a.b": true}, {"c": {"d": {"not": {"present": false}}}}]});

    assert!(fires(&when, json!({"a": {"b": true}})));
    assert!(fires(&when, json!({"c": {"d": 0}})));
    assert!(!fires(&when, json!({"a": {"b": false}, "c": {"d": null}})));
}

#[test]
fn a_value_that_is_not_text_is_matched_as_json() {
    let when = json!({"edits": {"matches": r#""path":"a""#}});

    assert!(fires(&when, json!({"edits": [{"path": "a"}]})));
    assert!(!fires(&when, json!({"edits": [{"path": "b"}]})));
}

#[test]
fn a_broken_pattern_switches_its_rule_off_even_under_not() {
    let rule = rule_with(json!({"when": {"not": {"command": {"matches": "("}}}})).unwrap();

    assert!(!rule.fires_on(&json!({"command": "ls"})));
    assert!(failures_of(&rule)[0].starts_with("rule r: the pattern `(`: "));
}

#[test]
fn a_mistake_names_its_rule_and_what_is_wrong() {
    let cases = [
        (json!({"mesage": "x"}), "unknown key `mesage`"),
        (json!({"tool_name": []}), "`tool_name` is missing"),
        (json!({"message": " "}), "`message` must be some text"),
        (json!({"severity": "deny"}), "`severity` is \"warn\" or"),
        (json!({"when": "rm"}), "a condition is a table"),
        (json!({"when": {"matches": "rm"}}), "`matches` goes under"),
        (json!({"when": {"any": []}}), "`any` takes a list"),
        (json!({"when": {"a": {}}}), "a field needs `equals`"),
        (json!({"when": {"a": {"present": 1}}}), "`present` takes"),
        (
            json!({"when": {"a": {"match": "x"}}}),
            "unknown key `match`",
        ),
    ];

    for (changes, expected) in cases {
        let error = rule_with(changes).err().unwrap();
        let expected = format!("rule r: {expected}");
        assert!(error.message.starts_with(&expected), "{error}");
    }
}

#[test]
fn a_tool_is_matched_by_its_whole_name_or_by_a_glob() {
    let rule = rule_with(json!({"tool_name": ["Edit | Write", "mcp__*"]})).unwrap();

    for tool in ["Edit", "Write", "mcp__db__query"] {
        assert!(rule.applies_to(tool), "{tool}");
    }
    for tool in ["MultiEdit", "edit", "Bash"] {
        assert!(!rule.applies_to(tool), "{tool}");
    }
}

#[test]
fn a_rule_is_tested_by_its_examples() {
    let swapped = json!({"when": {"a": 1}, "fires": [{"a": 2}, "a"], "passes": {"a": 1}});
    let expected = [
        r#"rule r: it does not fire on {"a":2}"#,
        r#"rule r: "a" under `fires` is not a table of the tool's input"#,
        r#"rule r: it fires on {"a":1}, which should pass"#,
    ];
    assert_eq!(failures_of(&rule_with(swapped).unwrap()), expected);

    let unconditional = rule_with(json!({})).unwrap();
    let expected = ["rule r: it has no example under `fires`"];
    assert_eq!(failures_of(&unconditional), expected);
}

#[test]
fn advice_has_each_rule_that_fires_and_the_highest_severity() {
    let rules = [
        json!({"id": "blocks", "severity": "block", "when": {"a": 1}, "see": "docs"}),
        json!({"id": "broken", "severity": "none"}),
        json!({"id": "warns"}),
    ];
    let entries = rules.map(|changes| LoadedRule::at("file:1".into(), rule_with(changes)));
    let registry = RuleSet {
        entries: entries.into(),
        config: Config::default(),
        mistake: None,
    };

    let both = registry.advise("Bash", &json!({"a": 1})).unwrap();
    assert_eq!(both.severity, Severity::Block);
    assert_eq!(both.text, "[blocks] No. (see: docs)\n[warns] No.");

    let one = registry.advise("Bash", &json!({})).unwrap();
    assert_eq!(one.severity, Severity::Warn);
    assert!(registry.advise("Edit", &json!({"a": 1})).is_none());
}

#[test]
fn directives_become_rules_with_their_examples() {
    let loaded = directives(
        "- block: Bash `push .*--force` Open a pull request.\n\
         * fires: `git push -u --force`\n\
         passes: git push\n\
         ```\nblock: Bash `quoted` This is only shown.\n```\n\
         warn: Query.options.sql `DROP` Ask first.\n",
    );
    let [first, second] = &loaded[..] else {
        panic!("{} rules", loaded.len());
    };

    let push = first.rule.as_ref().unwrap();
    assert_eq!(push.severity, Severity::Block);
    assert!(failures_of(push).is_empty());
    let advice = "[pushes] Open a pull request. (see: /memory/pushes.md)";
    assert_eq!(push.advice(), advice);

    let query = second.rule.as_ref().unwrap();
    assert_eq!(second.source, "/memory/pushes.md:7");
    assert_eq!(query.id, "pushes-2");
    assert!(query.fires_on(&json!({"options": {"sql": "DROP TABLE a"}})));
}

#[test]
fn a_directive_with_a_mistake_costs_no_other() {
    let loaded = directives("warn: be careful\nwarn: Bash|Edit `a` No.\nwarn: Edit|Write `a` No.");

    let mistakes = loaded.into_iter().filter_map(LoadedRule::into_mistake);
    let messages: Vec<_> = mistakes.map(|error| error.message).collect();

    let expected = [
        "/memory/pushes.md:1: a directive is written as  warn: TOOL `PATTERN` MESSAGE",
        "/memory/pushes.md:2: name the field to match, as in Bash|Edit.FIELD",
    ];
    assert_eq!(messages, expected);
}
