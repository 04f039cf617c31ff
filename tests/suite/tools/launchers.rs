//! The real SDKs and an ACP adapter, each of which is given only the path of a shim.

use serde_json::{Value, json};

use super::{claude, codex, converse};
use crate::lab::Lab;
use crate::needs::{Need, needs};

const NODE_LAUNCHERS: Need = Need::Program("claude-agent-acp");
const PYTHON_SDK: Need = Need::Program("sdk-python");
const WORK: &str = "echo x > f; git add f; git commit -qm work; touch $MAIN/leak";

/// Runs `launcher` outside the repository. It gives the agent the worktree as its directory.
fn works_through_a_shim(lab: &Lab, agent: &str, call: Value, launcher: &str) {
    lab.write(
        "$LAB/launch.mjs",
        include_str!("../programs/launch_agent.mjs"),
    );
    lab.write(
        "$LAB/launch.py",
        include_str!("../programs/launch_agent.py"),
    );
    let shim = lab.sh(&format!(
        r#"ln -s "$(dirname "$(type -P claude-agent-acp)")/.." "$LAB/node_modules"
        wtjail shim {agent}"#
    ));
    let before = lab.others();

    let command = format!(r#"env -C "$LAB" {launcher} '{shim}' "$WT" '[[main]]'"#);
    let seen = converse(lab, &json!({"main": [[call]]}), &command).to_string();
    assert!(
        seen.contains(&lab.expand("may not write $MAIN/leak")),
        "{seen}"
    );

    lab.assert_unchanged(&before);
    lab.sh(r#"same "$(git log -1 --format=%s)" work
        has_ended() { wtjail log --json | jq -e '.[0].run.state == "ended"' > /dev/null; }
        for _ in $(seq 200); do has_ended && break; sleep 0.05; done; has_ended
        same "$(wtjail log --json | jq -r '.[].violations[].path')" "$MAIN/leak""#);
}

#[test]
fn the_claude_agent_sdk_for_typescript() {
    needs!(claude::PINNED, NODE_LAUNCHERS, PYTHON, USER_NAMESPACES);
    works_through_a_shim(
        &claude::lab(),
        "claude",
        claude::bash(WORK),
        "node launch.mjs claude-sdk",
    );
}

#[test]
fn the_claude_agent_sdk_for_python() {
    needs!(claude::PINNED, NODE_LAUNCHERS, PYTHON_SDK, USER_NAMESPACES);
    works_through_a_shim(
        &claude::lab(),
        "claude",
        claude::bash(WORK),
        "sdk-python launch.py",
    );
}

#[test]
fn the_acp_adapter() {
    needs!(claude::PINNED, NODE_LAUNCHERS, PYTHON, USER_NAMESPACES);
    works_through_a_shim(
        &claude::lab(),
        "claude",
        claude::bash(WORK),
        "node launch.mjs acp",
    );
}

#[test]
fn the_codex_sdk() {
    needs!(codex::PINNED, NODE_LAUNCHERS, PYTHON, USER_NAMESPACES);
    let lab = codex::lab();
    codex::configure(&lab, "");
    let call = json!({"name": "exec_command", "input": {"cmd": WORK}});
    works_through_a_shim(&lab, "codex", call, "node launch.mjs codex-sdk");
}
