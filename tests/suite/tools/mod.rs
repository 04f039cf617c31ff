//! Real agents and toolchains, which `ci/test` installs at pinned versions.

mod claude;
mod codex;
mod databases;
mod git_ecosystem;
mod jj;
mod launchers;
mod more_agents;
mod servers;
mod toolchains;
mod versions;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::lab::{Lab, column};

/// Runs what follows it against the scripted API, in a network namespace of its own.
const SCRIPTED: &str =
    r#"unshare -rn python3 "$LAB/api.py" "$LAB/script.json" "$LAB/transcript.json""#;

fn set_script(lab: &Lab, script: &Value) {
    lab.write("$LAB/api.py", include_str!("../programs/scripted_api.py"));
    lab.write("$LAB/script.json", &lab.expand(&script.to_string()));
}

/// Plays `script` to `command`, and returns the conversations.
#[track_caller]
fn converse(lab: &Lab, script: &Value, command: &str) -> Value {
    set_script(lab, script);
    lab.sh(&format!("timeout 200 {SCRIPTED} {command} < /dev/null"));
    lab.json("$LAB/transcript.json")
}

/// The paths in the report, sorted, with the lab's directory left out.
fn refused(lab: &Lab) -> Vec<String> {
    let report = lab.json("$LAB/report.json");
    let top = lab.expand("$LAB/");
    let paths = column(&report["violations"], "path");
    let paths: BTreeSet<_> = paths
        .iter()
        .map(|path| path.strip_prefix(&top).unwrap_or(path).to_owned())
        .collect();
    paths.into_iter().collect()
}
