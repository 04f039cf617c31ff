//! Advisory rules, from config files and from Claude's memory.

use serde_json::{Value, json};

use crate::hook::send;
use crate::lab::Lab;

fn call(lab: &Lab, tool: &str, input: Value) -> Value {
    send(
        lab,
        "PreToolUse",
        "$WT",
        json!({"tool_name": tool, "tool_input": input}),
    )
}

fn rule(id: &str, severity: &str, when: &str) -> String {
    format!(
        "[[rule]]\nid = '{id}'\ntool_name = 'Bash'\nseverity = '{severity}'\nmessage = 'm'\n\
         when = {when}\n"
    )
}

#[test]
fn every_built_in_rule_passes_its_examples() {
    let lab = Lab::new().given("wtjail rules test");
    assert_eq!(
        lab.sh_json("wtjail rules list --json")[0]["id"],
        "agent-isolation-worktree"
    );
}

#[test]
fn all_that_match_give_one_advisory() {
    let lab = Lab::new();
    lab.write(
        "$HOME/.config/wtjail/config.toml",
        &(rule("user", "warn", "{ command = { matches = 'push' } }") + "see = 'x.md'"),
    );

    lab.write(
        "$MAIN/.wtjail.toml",
        &rule("repo", "block", "{ command = { matches = 'force' } }"),
    );

    lab.write("$WT/.wtjail.toml", &rule("agents-own", "block", "{}"));
    assert_eq!(
        call(&lab, "Bash", json!({"command": "push"})),
        json!({"hookEventName": "PreToolUse", "additionalContext": "[user] m (see: x.md)"})
    );

    let denied = call(&lab, "Bash", json!({"command": "push --force"}));
    assert_eq!(
        (
            &denied["permissionDecision"],
            &denied["permissionDecisionReason"]
        ),
        (&json!("deny"), &json!("[user] m (see: x.md)\n[repo] m"))
    );
    assert_eq!(call(&lab, "Grep", json!({"command": "push"})), Value::Null);
}

#[test]
fn each_predicate() {
    let lab = Lab::new();
    for (when, fires, passes) in [
        ("{ a = { equals = 1 } }", json!({"a": 1}), json!({"a": "1"})),
        (
            "{ a = { present = true } }",
            json!({"a": false}),
            json!({"a": null}),
        ),
        ("{ a = { present = false } }", json!({}), json!({"a": 0})),
        (
            "{ a = 'x', b.c = { matches = '^y' } }",
            json!({"a": "x", "b": {"c": "yes"}}),
            json!({"a": "x", "b": {"c": "ay"}}),
        ),
        (
            "{ all = [{ a = 1 }, { not = { b = 1 } }] }",
            json!({"a": 1}),
            json!({"a": 1, "b": 1}),
        ),
        (
            "{ any = [{ a = 1 }, { b = { not = { equals = 1 } } }] }",
            json!({"b": 2}),
            json!({"b": 1}),
        ),
    ] {
        lab.write("$MAIN/.wtjail.toml", &rule("r", "warn", when));
        assert_eq!(
            [fires, passes].map(|input| call(&lab, "Bash", input).is_null()),
            [false, true],
            "{when}"
        );
    }
}

#[test]
fn a_mistake_disables_its_rule_alone() {
    let lab = Lab::new();
    for (when, cause) in [
        (
            "{ not = { command = { matches = 'unclosed(' } } }".to_owned(),
            "unclosed(",
        ),
        (
            "{ command = { mathces = 'x' } }".into(),
            "nearest known key is `matches`",
        ),
        ("{}\nmesage = 'x'".into(), "nearest known key is `message`"),
        ("{ command = 'unclosed }".into(), ".wtjail.toml:6"),
        (
            format!("{{ command = {{ matches = '{}' }} }}", "x".repeat(5000)),
            "limit of 4 KiB",
        ),
        (
            "{ command = { matches = '(x{1000}){1000}' } }".into(),
            "limit",
        ),
    ] {
        lab.write(
            "$MAIN/.wtjail.toml",
            &(rule("broken", "block", &when) + &rule("sound", "warn", "{ command = 'x' }")),
        );
        assert_eq!(
            call(&lab, "Bash", json!({"command": "x"}))["additionalContext"],
            "[sound] m",
            "{cause}"
        );
        lab.sh(&format!(
            "wtjail -- true
            says '{cause}' wtjail rules test
            same $last 1
            says 'rule broken' wtjail rules test"
        ));
    }
}

#[test]
fn rules_test_wants_an_example_of_each_kind_that_holds() {
    let lab = Lab::new();
    for (examples, said) in [
        ("fires = [{ a = 1 }]", "no example under `passes`"),
        ("passes = [{ a = 2 }]", "no example under `fires`"),
        ("fires = [{ a = 2 }]\npasses = [{ a = 2 }]", "does not fire"),
        ("fires = [{ a = 1 }]\npasses = [{ a = 1 }]", "should pass"),
        ("fires = [{ a = 1 }]\npasses = [{ a = 2 }]", "0 failures"),
    ] {
        lab.write(
            "$MAIN/.wtjail.toml",
            &(rule("r", "warn", "{ a = 1 }") + examples),
        );
        lab.sh(&format!(
            "says '{said}' wtjail rules test; same $last {}",
            u8::from(said != "0 failures")
        ));
    }
}

#[test]
fn memory_becomes_enforcement() {
    let lab = Lab::new();
    let slug = lab
        .expand("$MAIN")
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");

    let memory = "---\nname: pushes\n---\nThe user dislikes force pushes.\n\n\
        - block: Bash `push .*--force` Open a pull request.\r\n  \
                  fires: git push origin --force\n  passes: `git push`\n\
                  warn: Edit|Write `[.]lock$` It is generated.\nfires: a.lock\npasses: a.rs\n\
                  ```\nblock: Bash `.` Only quoted.\n```\n";

    lab.write(
        &format!("$HOME/.claude/projects/{slug}/memory/feedback_push.md"),
        memory,
    );

    lab.write(
        &format!("$HOME/.claude/projects/{slug}/memory/project.md"),
        "block: Bash `.` Not feedback.",
    );

    let denied = call(&lab, "Bash", json!({"command": "git push a --force"}));
    assert!(
        denied["permissionDecisionReason"]
            .as_str()
            .unwrap()
            .starts_with("[feedback_push] Open a pull request. (see: ")
    );
    assert!(
        call(&lab, "Edit", json!({"file_path": "x.lock"}))["additionalContext"]
            .as_str()
            .unwrap()
            .starts_with("[feedback_push-2]")
    );
    assert_eq!(call(&lab, "Bash", json!({"command": "ls"})), Value::Null);

    lab.sh("wtjail rules test");
}
