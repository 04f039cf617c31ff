//! What is kept for an agent: its saved settings, and the hook's state.

use serde_json::{Value, json};

use super::digest;
use crate::hook::send;
use crate::lab::Lab;
use crate::samples::install;

/// The digests of the session that `send` names, and of the subagents `a` and `b`.
const SESSION: &str = "b25cc5e7d74f0075";
const AGENT_A: &str = "eb337bcee2061c53";
const AGENT_B: &str = "a0bcd9a45d24c6a0";

#[test]
fn saved_settings() {
    // This stand-in prints the file that wtjail passes with `--settings`.
    let lab = Lab::new();
    lab.write("$LAB/bin/claude", "#!/bin/sh\ncat \"$2\"\n");
    let user = lab.sh(r#"chmod +x "$LAB/bin/claude"; echo $UID"#);
    let path = format!("$MAIN/.git/wtjail/settings/claude-{user}.json");
    install(&lab, &path, fixture!("settings.json"), &[]);

    let settings = lab.sh_json("wtjail -- claude");

    assert_eq!(settings["model"], "sonnet");
    assert_eq!(
        settings["permissions"],
        json!({"allow": ["Bash(make:*)"], "deny": ["Bash(curl:*)"]})
    );
}

#[test]
fn the_hooks_state_of_a_session() {
    // The main agent started in the main checkout. Subagent `a` is at work, and `b` has ended.
    let lab = Lab::new();
    let state = "$HOME/.local/state/wtjail/agents-v1";
    let session = format!("{state}/sessions/{SESSION}");
    let live = format!("{state}/live/{}/{SESSION}-{AGENT_A}", digest(&lab, "$WT"));
    install(
        &lab,
        &format!("{session}/{AGENT_A}.snapshot"),
        fixture!("hook/snapshot"),
        &[],
    );
    install(
        &lab,
        &format!("{session}/news/{AGENT_B}"),
        fixture!("hook/news"),
        &[],
    );
    lab.write(&live, "");
    lab.sh(&format!(
        r#"ln -s none "{session}/main"
        ln -s "$WT" "{session}/{AGENT_A}""#
    ));

    let news = || send(&lab, "PostToolUse", "$MAIN", json!({"tool_name": "Agent"}));
    let told = news().to_string();
    assert!(told.contains("subagent b has ended"), "{told}");

    // Each agent is judged by where it started, and not by where it is now.
    let write = |agent: Option<&str>, cwd, path| {
        let event =
            json!({"agent_id": agent, "tool_name": "Write", "tool_input": {"file_path": path}});
        send(&lab, "PreToolUse", cwd, event)
    };
    assert_eq!(
        write(Some("a"), "$MAIN", "$MAIN/b")["permissionDecision"],
        "deny"
    );
    assert_eq!(write(None, "$SIB", "$MAIN/b"), Value::Null);

    // The marker in `live` makes the shell prefix jail a command that runs in the worktree.
    lab.sh(r#"says denied "$LAB/bin/././wtjail" 'touch "$MAIN/stray"'
        test ! -e "$MAIN/stray""#);

    lab.sh(r#"touch "$MAIN/leak""#);
    send(&lab, "SubagentStop", "$WT", json!({"agent_id": "a"}));
    let told = news().to_string();
    assert!(told.contains("leak: clean -> untracked"), "{told}");
}

#[test]
fn the_hooks_link_to_the_worktree_of_a_subagent_that_has_ended() {
    let lab = Lab::new();

    lab.works(&format!(
        r#"send() {{ wtjail hook <<< "{{\"session_id\": \"../session\", \"cwd\": \"$WT\", $1}}"; }}
        root=$(send '"hook_event_name": "WorktreeCreate", "name": "agent-b"')
        ended=$TMPDIR/.wtjail/agents-v1/sessions/{SESSION}/ended
        mkdir -p "$ended"
        ln -s "$root" "$ended/{AGENT_B}"

        says 'nothing changed in' send '"hook_event_name": "UserPromptSubmit"'
        test ! -e "$root""#
    ));
}

#[test]
fn the_hooks_note_of_a_subagents_command() {
    let lab = Lab::new().given("touch notes");
    lab.write("$LAB/note", fixture!("hook/command"));

    // With `/././` in its path wtjail is Claude Code's shell prefix. The number stands for `a`.
    lab.works(
        r#"notes=$TMPDIR/.wtjail/commands-v1
        mkdir -p "$notes"
        cp "$LAB/note" "$notes/16948025951210839123.0123456789"

        cause=$("$LAB/bin/././wtjail" "eval 'rm notes'; printenv WTJAIL_CAUSE")
        same "$cause" 16948025951210839123"#,
    );
}
