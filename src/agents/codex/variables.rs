//! Keeping the variables that a jailed git needs, whatever Codex's `shell_environment_policy` is.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::MAX_CONFIG_SIZE;
use crate::agents::adapter::Launching;
use crate::core::base::Ignore;
use crate::core::base::files::read_if_present;

#[derive(Deserialize)]
struct CodexConfig {
    shell_environment_policy: Option<EnvironmentPolicy>,
}

#[derive(Deserialize)]
struct EnvironmentPolicy {
    /// Unless it is empty, it is applied last, also to what `set` has added.
    #[serde(default)]
    include_only: Vec<String>,
}

/// The options that give the variables to each of its commands. `home` is its own directory.
pub fn options(launch: &Launching<'_>, home: Option<&Path>) -> Vec<OsString> {
    // A JSON string, or a list of them, is valid TOML too.
    let option = |key: &str, value| format!("--config=shell_environment_policy.{key}={value}");

    let mut options = Vec::new();
    for name in launch.gits_variables {
        let value = launch.variables.get(OsStr::new(name));
        if let Some(value) = value.and_then(|value| value.to_str()) {
            options.push(option(&format!("set.{name}"), json!(value)));
        }
    }

    if let Some(mut names) = home.and_then(only_names).filter(|names| !names.is_empty()) {
        names.extend(launch.gits_variables.iter().map(|name| name.to_string()));
        options.push(option("include_only", json!(names)));
    }
    options.into_iter().map(OsString::from).collect()
}

/// Codex has its own error for a config that cannot be read.
fn only_names(home: &Path) -> Option<Vec<String>> {
    let step = "reading Codex's config";
    let content = read_if_present(&home.join("config.toml"), MAX_CONFIG_SIZE).ignore(step)??;
    let config: CodexConfig = toml::from_slice(&content).ignore(step)?;
    Some(config.shell_environment_policy?.include_only)
}
