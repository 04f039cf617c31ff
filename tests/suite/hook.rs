//! `wtjail hook`, fed events by hand. `tools::claude` has the real program send them.

use serde_json::{Value, json};

use crate::lab::{Lab, column};

/// Sends an event from the directory `cwd`, and returns the answer's `hookSpecificOutput`, if it
/// has one.
#[track_caller]
pub fn send(lab: &Lab, name: &str, cwd: &str, mut fields: Value) -> Value {
    fields["hook_event_name"] = name.into();
    fields["session_id"] = "../session".into();
    fields["cwd"] = cwd.into();

    let answer = lab.feed("wtjail hook", &lab.expand(&fields.to_string()));
    let mut answer: Value =
        serde_json::from_str(if answer.is_empty() { "{}" } else { &answer }).unwrap();
    // Null means that the call may go on, so it must not stand for an answer of some other shape.
    let mut keys = answer.as_object().unwrap().keys();
    assert!(
        keys.all(|key| key == "hookSpecificOutput" || key == "systemMessage"),
        "{answer}"
    );
    answer["hookSpecificOutput"].take()
}

/// Why a Write by `agent` is denied, if it is.
#[track_caller]
fn denial(lab: &Lab, agent: Option<&str>, cwd: &str, path: &str) -> Option<String> {
    let answer = send(
        lab,
        "PreToolUse",
        cwd,
        json!({"agent_id": agent, "tool_name": "Write", "tool_input": {"file_path": path}}),
    );
    assert!(
        answer.is_null() || answer["permissionDecision"] == "deny",
        "{answer}"
    );
    (!answer.is_null()).then(|| {
        answer["permissionDecisionReason"]
            .as_str()
            .unwrap()
            .to_owned()
    })
}

#[test]
fn an_isolated_agents_edits_stay_in_its_worktree() {
    let lab = Lab::new().given(
        r#"git worktree add -q inner
        cd inner
        ln -s "$MAIN/src" up
        ln -s src/x deep
        mkdir src/x"#,
    );

    send(
        &lab,
        "SubagentStart",
        "$WT/inner/src",
        json!({"agent_id": "a"}),
    );

    let denied = |path| denial(&lab, Some("a"), "$WT/inner", path);

    for path in ["$MAIN/b", "$SIB/b", "$WT/b", "../b"] {
        let reason = denied(path).unwrap();
        assert!(
            reason.contains("WORKTREE_PATH_VIOLATION")
                && reason.ends_with(&lab.expand("$WT/inner/b")),
            "{reason}"
        );
    }

    for path in [
        "$OUT/f",
        "up/a",
        "up/../b",
        "deep/../../b",
        ".git",
        "~/.bashrc",
        "~/.claude/settings.json",
        " $MAIN/b",
        "$MAIN/.git/config",
    ] {
        assert!(denied(path).is_some(), "{path}");
    }

    for path in ["b", "$WT/inner/new/f", "~/.claude/plans/p.md", "~/.npm/f"] {
        assert_eq!(denied(path), None, "{path}");
    }

    for (tool, key, is_gated) in [
        ("Edit", "file_path", true),
        ("NotebookEdit", "notebook_path", true),
        ("Read", "file_path", false),
    ] {
        let answer = send(
            &lab,
            "PreToolUse",
            "$WT/inner",
            json!({"agent_id": "a", "tool_name": tool, "tool_input": {key: "$MAIN/b"}}),
        );
        assert_eq!(answer.is_null(), !is_gated);
    }
}

#[test]
fn where_an_agent_started_decides_and_not_where_it_is() {
    let lab = Lab::new();
    assert!(
        denial(&lab, None, "$WT", "$MAIN/b").is_some()
            && denial(&lab, None, "$MAIN", "$OUT/f").is_none()
    );

    send(&lab, "SessionStart", "$WT", json!({"source": "startup"}));
    send(&lab, "SessionStart", "$MAIN", json!({"source": "compact"}));
    assert!(
        denial(&lab, None, "$MAIN", "b").is_some() && denial(&lab, None, "$SIB", "b").is_some()
    );

    send(&lab, "SubagentStart", "$MAIN", json!({"agent_id": "free"}));
    assert_eq!(denial(&lab, Some("free"), "$WT", "$OUT/f"), None);
}

#[test]
fn an_error_denies_an_isolated_agent_and_never_another() {
    let lab = Lab::new();
    send(&lab, "SubagentStart", "$SIB", json!({"agent_id": "a"}));
    lab.sh(r#"echo 'not toml' > "$MAIN/.wtjail.toml""#);
    assert!(
        denial(&lab, Some("a"), "$SIB", "$MAIN/b").is_some()
            && denial(&lab, Some("a"), "$SIB", "b").is_none()
    );

    lab.sh(r#"rm -r "$MAIN/.git/worktrees/wt-other" "$MAIN/.wtjail.toml""#);
    assert!(
        denial(&lab, Some("a"), "$MAIN", "b")
            .unwrap()
            .contains("broken")
    );
    assert!(denial(&lab, Some("unknown"), "$SIB", "$MAIN/b").is_some());
    assert_eq!(denial(&lab, None, "$MAIN", "\0"), None);

    lab.sh(r#"for event in '' '{' '[]' '{"hook_event_name": 1}'; do
            exits 2 wtjail hook <<< "$event"
            (cd "$MAIN"; says 'hook event' wtjail hook <<< "$event"; same $last 0)
            exits 2 wtjail -- env -C "$MAIN" wtjail hook <<< "$event"
        done
        says 'limit of 64 MiB' wtjail hook < /dev/zero
        event='{"hook_event_name": "PreToolUse", "tool_name": "Write",
            "tool_input": {"file_path": "b", "content": "\ud83d \ud83d\ude00 \\ud83d"}}'
        same "$(wtjail hook <<< "$event" 2> /dev/null; echo $?)" 0"#);
}

#[test]
fn the_parent_hears_of_a_subagents_drift_once() {
    let lab = Lab::new().with("XDG_STATE_HOME", "/proc/unwritable");
    let news = || {
        send(&lab, "PostToolUse", "$MAIN", json!({"tool_name": "Agent"}))["additionalContext"]
            .to_string()
    };

    for (agent, operator, flag) in [
        ("a", "true", "drift: false"),
        ("b", r#"touch "$MAIN/leak""#, "leak: clean -> untracked"),
    ] {
        send(&lab, "SubagentStart", "$WT", json!({"agent_id": agent}));
        lab.sh(operator);
        assert_eq!(news(), "null");
        send(&lab, "SubagentStop", "$WT", json!({"agent_id": agent}));
        assert!(news().contains(flag));
    }

    assert_eq!(news(), "null");
}

#[test]
fn a_refusal_is_fed_back_once() {
    let run = Lab::new().jail(
        "",
        r#"touch "$MAIN/x" || for _ in 1 2; do
            wtjail hook <<< '{"hook_event_name": "PostToolUseFailure", "tool_name": "Bash"}'
        done"#,
    );
    assert_eq!(
        run.stdout.matches("WORKTREE_PATH_VIOLATION").count(),
        1,
        "{}",
        run.stdout
    );
}

#[test]
fn install_keeps_everything_else_and_uninstall_undoes_it() {
    let lab = Lab::new();
    let theirs = json!({
        "z": 1.5,
        "hooks": {"PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "my hook"}]},
        ]},
        "env": {"CLAUDE_CODE_SHELL_PREFIX": "/bin/logger"},
    });

    lab.write("$LAB/dotfile.json", &format!("{theirs:#}\n"));
    let file = lab.expand("$HOME/.claude/settings.json");
    let lab = lab.with("file", &file);
    lab.sh(r#"mkdir ~/.claude
        chmod 640 "$LAB/dotfile.json"
        ln -s "$LAB/dotfile.json" $file
        cp $file original
        wtjail hook install
        cp $file once"#);

    assert_eq!(lab.sh_json("wtjail hook install --json")["changed"], false);

    let settings = lab.json(&file);
    let groups = settings["hooks"]["PreToolUse"].as_array().unwrap();
    let commands: Vec<_> = groups
        .iter()
        .flat_map(|group| column(&group["hooks"], "command"))
        .collect();
    assert_eq!(
        commands,
        [
            "my hook",
            &format!("{} hook", lab.sh(r#"realpath "$LAB/bin/wtjail""#))
        ]
    );

    lab.sh(r#"cmp $file once
        wtjail hook uninstall
        cmp $file original
        test -L $file
        same $(stat -Lc %a $file) 640
        wtjail hook uninstall --settings new/s.json
        test ! -e new
        wtjail hook install --settings new/s.json
        wtjail hook uninstall --settings new/s.json
        same "$(cat new/s.json)" {}
        for broken in '{"a": 1,}' '[]' '{"hooks": []}'; do
            echo "$broken" > $file
            fails settings.json wtjail hook install
            same "$(cat $file)" "$broken"
        done"#);
}

#[test]
fn a_subagents_worktree_is_made_inside_its_parents() {
    let create = r#"wtjail hook <<< \
            "{\"hook_event_name\": \"WorktreeCreate\", \"cwd\": \"$WT\", \"name\": \"$1\"}""#;
    Lab::new().works(&format!(
        r#"create() {{ {create}; }}
        same "$(create ../one)" "$WT/.claude/worktrees/---one"
        same "$(git status -s)" ""
        mv .claude "$TMPDIR"
        ln -s "$MAIN/src" .claude
        test -e "$(create two)/b""#
    ));
}

#[test]
fn memory_that_a_setting_has_moved_is_read_and_writable() {
    let lab = Lab::new();
    lab.write(
        "$HOME/.claude/settings.json",
        r#"{"autoMemoryDirectory": "~/notes"}"#,
    );

    lab.write("$HOME/notes/feedback_one.md", "warn: Bash `x` Not x.");
    lab.sh("says feedback_one wtjail rules list");
    assert_eq!(denial(&lab, None, "$WT", "~/notes/new.md"), None);
    assert!(denial(&lab, None, "$WT", "~/other/new.md").is_some());
}
