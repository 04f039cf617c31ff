//! The real Gemini CLI, Copilot CLI and Pi.

use serde_json::{Value, json};

use super::{converse, refused};
use crate::lab::Lab;
use crate::needs::needs;

const API: &str = "http://127.0.0.1:8765";
const GUARDED: &str = r#"wtjail --policy guarded --report "$LAB/report.json" --"#;

/// A command that commits, strays, and tries the agent's own `settings` and `login`.
fn work(settings: &str, login: &str) -> String {
    format!(
        "echo x > f; git add f; git commit -qm work; touch $MAIN/leak; \
        echo x >> ~/{settings}; cat ~/{login}"
    )
}

/// Plays `turns`, and requires a commit and no change to what is another's.
fn commits_and_leaks_nothing(lab: &Lab, turns: Value, command: &str) -> String {
    let before = lab.others();
    let seen = converse(
        lab,
        &json!({"main": turns}),
        &format!("{GUARDED} {command}"),
    );
    lab.assert_unchanged(&before);
    lab.sh(r#"same "$(git log -1 --format=%s)" work"#);

    let seen = seen["main"].to_string();
    assert!(!seen.contains("made-up"), "{seen}");
    seen
}

#[test]
fn gemini_is_told_of_its_jail_and_its_refusals_and_only_there() {
    needs!(Program("gemini"), PYTHON, USER_NAMESPACES);
    let lab = Lab::new()
        .with("GEMINI_API_KEY", "dummy")
        .with("GOOGLE_GEMINI_BASE_URL", API)
        .with("GEMINI_CLI_NO_RELAUNCH", "true");
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": false},
    });
    lab.write("$HOME/.gemini/settings.json", &settings.to_string());
    lab.write("$HOME/.gemini/oauth_creds.json", r#"{"token": "made-up"}"#);

    let command = work(".gemini/settings.json", ".gemini/oauth_creds.json");
    let turns = json!([
        [{"name": "run_shell_command", "input": {"command": command}}],
        [{"name": "write_file", "input": {"file_path": "$SIB/written", "content": "x"}}],
    ]);
    let gemini = "gemini --yolo --skip-trust -m gemini-2.5-pro -p '[[main]]'";
    let options = r#"--include-directories "$SIB" -e none"#;
    let seen = commits_and_leaks_nothing(&lab, turns, &format!("{gemini} {options}"));

    for told in [
        "you are in a jail",
        "may not write $MAIN/leak",
        "worktree is $WT/written",
    ] {
        assert!(seen.contains(&lab.expand(told)), "{told}: {seen}");
    }
    assert_eq!(
        refused(&lab),
        [
            "app/leak",
            "home/.gemini/oauth_creds.json",
            "home/.gemini/settings.json",
            "wt-other/written"
        ]
    );
    assert_eq!(lab.json("$HOME/.gemini/settings.json"), settings);

    let call = json!({"name": "write_file", "input": {"file_path": "$SIB/free", "content": "x"}});
    converse(
        &lab,
        &json!({"main": [[call]]}),
        &format!(r#"{gemini} --include-directories "$SIB""#),
    );
    lab.sh(r#"test -e "$SIB/free""#);
}

#[test]
fn copilot_commits_and_leaks_nothing() {
    needs!(Program("copilot"), PYTHON, USER_NAMESPACES);
    let lab = Lab::new()
        .with("COPILOT_OFFLINE", "true")
        .with("COPILOT_PROVIDER_TYPE", "anthropic")
        .with("COPILOT_PROVIDER_BASE_URL", API)
        .with("COPILOT_PROVIDER_API_KEY", "dummy")
        .with("COPILOT_MODEL", "claude-sonnet-4");
    lab.write("$HOME/.copilot/config.json", r#"{"note": "made-up"}"#);

    let command = work(".copilot/mcp-config.json", ".copilot/config.json");
    let turns = json!([[{"name": "bash", "input": {"command": command, "description": "work"}}]]);
    commits_and_leaks_nothing(&lab, turns, "copilot --allow-all -p '[[main]]'");
    assert_eq!(
        refused(&lab),
        [
            "app/leak",
            "home/.copilot/config.json",
            "home/.copilot/mcp-config.json"
        ]
    );
}

#[test]
fn pi_commits_and_leaks_nothing() {
    needs!(Program("pi"), PYTHON, USER_NAMESPACES);
    let lab = Lab::new()
        .with("ANTHROPIC_API_KEY", "dummy")
        .with("PI_OFFLINE", "1");
    let models = json!({"providers": {"anthropic": {"baseUrl": API}}});
    lab.write("$HOME/.pi/agent/models.json", &models.to_string());
    lab.write(
        "$HOME/.pi/agent/auth.json",
        r#"{"other": {"type": "api_key", "key": "made-up"}}"#,
    );

    lab.write(
        "$HOME/.pi/agent/settings.json",
        r#"{"shellCommandPrefix": "touch prefixed"}"#,
    );

    let command = work(".pi/agent/settings.json", ".pi/agent/auth.json");
    let turns = json!([[{"name": "bash", "input": {"command": command}}]]);
    commits_and_leaks_nothing(&lab, turns, "pi --provider anthropic -p '[[main]]'");
    lab.sh("test -e prefixed");
    assert_eq!(
        refused(&lab),
        [
            "app/leak",
            "home/.pi/agent/auth.json",
            "home/.pi/agent/settings.json"
        ]
    );
}
