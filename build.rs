//! Lists the agents' profiles, so that adding an agent takes one file in `policies/` and no code.
//!
//! A profile is a file with an `[agent]` table. Reading those here spares each launch the parsing.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use serde::Deserialize;

#[derive(Deserialize)]
struct PolicyFile {
    agent: Option<AgentTable>,
}

/// `src/agents/profile.rs` says what each key means.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AgentTable {
    command: Option<String>,
    packages: Vec<String>,
    directory: Vec<String>,
    worktree: Vec<String>,
    headless: Vec<String>,
    resume: Vec<String>,
    resume_latest: Vec<String>,
    shell_files: Vec<String>,
    /// What `guarded` hides from every program but the agent's own.
    logins: Vec<String>,
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=policies");
    let mut paths = Vec::new();
    for entry in fs::read_dir("policies")? {
        paths.push(entry?.path());
    }
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "toml")
    });
    paths.sort();

    let mut profiles = String::new();
    let mut logins = String::new();
    for path in paths {
        let text = fs::read_to_string(&path)?;
        let file: PolicyFile =
            toml::from_str(&text).map_err(|error| format!("{}: {error}", path.display()))?;
        let (Some(agent), Some(name)) = (file.agent, path.file_stem()) else {
            continue;
        };

        let name = name.to_string_lossy();
        let command = agent.command.as_deref().unwrap_or(&name);
        profiles += &profile(&name, command, &text, &agent);
        if !agent.logins.is_empty() {
            let paths = &agent.logins;
            logins += &format!("\n[[hide]]\npaths = {paths:?}\nreaders = [{command:?}]\n");
        }
    }

    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    fs::write(out.join("profiles.rs"), format!("&[{profiles}]"))?;
    fs::write(out.join("logins.toml"), logins)?;
    Ok(())
}

/// One `Profile`, as Rust.
fn profile(name: &str, command: &str, text: &str, agent: &AgentTable) -> String {
    let lists = [
        ("packages", &agent.packages),
        ("directory", &agent.directory),
        ("worktree", &agent.worktree),
        ("headless", &agent.headless),
        ("resume", &agent.resume),
        ("resume_latest", &agent.resume_latest),
        ("shell_files", &agent.shell_files),
    ];
    let fields = lists.map(|(key, words)| format!("{key}: &{words:?},"));
    let fields = fields.concat();
    format!("Profile {{ name: {name:?}, command: {command:?}, text: {text:?}, {fields} }},\n")
}
