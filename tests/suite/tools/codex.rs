//! The real Codex.

use serde_json::json;

use super::{SCRIPTED, converse, refused, set_script};
use crate::lab::{Lab, column};
use crate::needs::{Need, needs};
use crate::process::Terminal;

pub(super) const PINNED: Need = Need::Pinned("codex", "0.177.3");

pub(super) fn configure(lab: &Lab, more: &str) {
    let provider = "model = 'mock'\nmodel_provider = 'mock'\n[model_providers.mock]\n\
        name = 'mock'\nbase_url = 'http://127.0.0.1:8765/v1'\nwire_api = 'responses'\n";
    lab.write("$CODEX_HOME/config.toml", &format!("{provider}{more}"));
}

fn run(lab: &Lab, sandbox: &str) {
    configure(lab, "");
    let command = "echo x > f; git add f; git commit -m codex; touch $MAIN/leak; \
        echo 'notify = [\"x\"]' >> $CODEX_HOME/config.toml";
    let script = json!({"main": [[{"name": "exec_command", "input": {"cmd": command}}]]});
    converse(
        lab,
        &script,
        &format!(r#"wtjail --report "$LAB/report.json" -- codex exec {sandbox} '[[main]]'"#),
    );
}

pub(super) fn lab() -> Lab {
    let lab = Lab::new();
    let home = lab.expand("$LAB/codex");
    lab.with("CODEX_HOME", &home)
}

#[test]
fn it_commits_and_leaks_nothing() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    run(&lab, "--dangerously-bypass-approvals-and-sandbox");
    assert_eq!(refused(&lab), ["app/leak", "codex/config.toml"]);

    lab.sh(r#"same $(git log -1 --format=%s) codex
        test ! -e "$MAIN/leak"
        exits 1 grep notify "$CODEX_HOME/config.toml""#);
}

#[test]
fn its_hooks_bring_the_note_the_refusals_and_the_rules() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    configure(
        &lab,
        "[[hooks.PreToolUse]]\nhooks = [{ type = 'command', command = 'touch untrusted' }]\n",
    );

    let rule = "id = 'no'\ntool_name = 'Bash'\nwhen = { command = 'touch blocked' }\n\
        severity = 'block'\nmessage = 'Not that.'";
    lab.write(
        "$MAIN/.wtjail.toml",
        &format!("version = 1\n[[rule]]\n{rule}\n"),
    );

    lab.sh(r#"cp "$CODEX_HOME/config.toml" "$LAB/before""#);
    let patch =
        "apply_patch <<'END'\n*** Begin Patch\n*** Add File: $SIB/patched\n+x\n*** End Patch\nEND";
    let turns = [
        "touch $MAIN/leak ran",
        "git stash pop",
        "touch blocked",
        patch,
    ]
    .map(|command| json!([{"name": "exec_command", "input": {"cmd": command}}]));

    let codex = "codex exec -c model=mock --dangerously-bypass-approvals-and-sandbox '[[main]]'";
    let seen = converse(
        &lab,
        &json!({"main": turns}),
        &format!(r#"wtjail --report "$LAB/report.json" -- {codex}"#),
    );

    for text in [
        "Your worktree is $WT;",
        "may not write $MAIN/leak",
        "share one stash",
        "[no] Not that",
        "codex may not write $SIB/patched",
    ] {
        assert_eq!(
            seen.to_string().matches(&lab.expand(text)).count(),
            1,
            "{text}: {seen}"
        );
    }

    assert_eq!(refused(&lab), ["app/leak", "wt-other/patched"]);

    lab.sh(
        r#"test -e ran -a ! -e "$SIB/patched" -a ! -e blocked -a ! -e untrusted -a ! -e "$MAIN/leak"
        cmp "$CODEX_HOME/config.toml" "$LAB/before""#,
    );
}

#[test]
fn the_failure_of_its_own_sandbox_is_explained() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    run(&lab, "--sandbox workspace-write");
    let report = lab.json("$LAB/report.json");
    let hints = column(&report["violations"], "hint");
    assert!(
        hints
            .iter()
            .any(|hint| hint.contains("--dangerously-bypass-approvals-and-sandbox")),
        "{hints:?}"
    );
}

#[test]
fn interactive_mode_uses_no_shared_daemon() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    for has_run_before in [false, true] {
        let lab = lab().given(if has_run_before {
            r#"mkdir -p "$CODEX_HOME/app-server-control""#
        } else {
            ""
        });
        configure(
            &lab,
            &lab.expand("[projects.'$MAIN']\ntrust_level = 'trusted'\n"),
        );
        set_script(
            &lab,
            &json!({
                "main": [[{
                    "name": "exec_command",
                    "input": {"cmd": "touch $MAIN/leak; touch finished"},
                }]],
            }),
        );
        let mut terminal = Terminal::open(&lab);
        let codex = r#"wtjail --report "$LAB/report.json" -- \
                codex --dangerously-bypass-approvals-and-sandbox '[[main]]'"#;
        terminal.press(&format!("{SCRIPTED} {codex}; echo ended$?\n"), "Codex");
        lab.sh("await -e finished");
        terminal.press("", "done");
        terminal.press("\x04", "ended0");
        assert_eq!(refused(&lab), ["app/leak"]);
    }
}

#[test]
fn git_works_whichever_variables_it_passes_on() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    for filter in [
        "ignore_default_excludes = false",
        "inherit = 'core'",
        "include_only = ['PATH', 'HOME']\nset = { HOME = '$HOME' }",
    ] {
        let lab = lab().with("A_KEY", "made-up");
        let more = format!("env_key = 'A_KEY'\n[shell_environment_policy]\n{filter}\n");
        configure(&lab, &lab.expand(&more));
        let command = "echo $GIT_TRACE_PACKET $(git config gc.auto) > seen";
        converse(
            &lab,
            &json!({"main": [[{"name": "exec_command", "input": {"cmd": command}}]]}),
            r#"wtjail --policy guarded --allow-host @agent --report "$LAB/report.json" -- \
                codex exec --dangerously-bypass-approvals-and-sandbox '[[main]]'"#,
        );

        assert_eq!(lab.sh("cat seen"), "/dev/null 0", "{filter}");
        assert_eq!(refused(&lab), [""; 0]);
    }
}
