//! `wtjail init`: writing a first `.wtjail.toml` in the main checkout. It never replaces one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::args::Format;
use super::here::current_checkout;
use super::inspect::diagnosis_lines;
use crate::core::base::text::{for_terminal, show};
use crate::core::base::{Context, Ignore, Result};
use crate::doctor::{self, Diagnosis};
use crate::policy::config::REPO_FILE;
use crate::wording::warn;
use crate::workspace::Inferred;

/// The policies that it turns on, each with what it does.
const POLICIES: [(&str, &str); 3] = [
    (
        "guarded",
        "own pushes only, secrets hidden, and servers such as Docker or tmux closed",
    ),
    (
        "own-ports",
        "each worker's dev server gets a port of its own, and is found at the usual one",
    ),
    (
        "no-cloud",
        "aws, kubectl, terraform and the like do not get your credentials",
    ),
];

#[derive(Serialize)]
struct InitJson {
    created: bool,
    path: String,
    /// It is `None` if the file was there already.
    #[serde(flatten)]
    chosen: Option<ChosenJson>,
}

#[derive(Serialize)]
struct ChosenJson {
    policy: [&'static str; POLICIES.len()],
    #[serde(flatten)]
    set_up: Inferred,
    doctor: Diagnosis,
}

pub fn run(format: Format) -> Result<bool> {
    let here = current_checkout()?;
    let file = here.repo.main_checkout().join(REPO_FILE);
    let path = show(&file);
    if file.symlink_metadata().is_ok() {
        warn(format!(
            "{path} is there already, and stays as it is; \
             for what this command turns on, add:  {}",
            policy_setting()
        ));
        format.print_if_json(&InitJson {
            created: false,
            path,
            chosen: None,
        })?;
        return Ok(false);
    }

    let set_up = Inferred::of(&here.repo)?;
    write_new(&file, &config_text(&set_up)).context(|| format!("cannot write {path}"))?;
    let diagnosis = doctor::examine(Some(&here));

    let mut lines = summary(&path, &set_up);
    lines.extend(diagnosis_lines(&diagnosis));
    let chosen = Some(ChosenJson {
        policy: POLICIES.map(|(name, _)| name),
        set_up,
        doctor: diagnosis,
    });
    format.print(
        &InitJson {
            created: true,
            path,
            chosen,
        },
        || lines,
    )?;
    Ok(true)
}

/// Fails if the file exists, and leaves no file if it cannot be written whole.
fn write_new(path: &Path, content: &str) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    let written = file.write_all(content.as_bytes());
    if written.is_err() {
        fs::remove_file(path).ignore("removing half a file");
    }
    written
}

fn summary(path: &str, set_up: &Inferred) -> Vec<String> {
    let commands = listed_or(
        &set_up.post_create,
        "nothing, as no known lock file is committed",
    );
    let files = listed_or(&set_up.symlinks, "no files");
    let mut lines = vec![format!("wrote {path}")];
    lines.extend(POLICIES.map(|(name, what)| format!("  {name}: {what}")));
    lines.extend([
        format!("  each new workspace runs: {commands}"),
        format!("  shared with each workspace, so its agent can read them: {files}"),
    ]);
    lines.extend(not_shared(set_up).map(|line| format!("  {line}")));
    let copies = [&set_up.copy[..], &set_up.unasked].concat();
    if !copies.is_empty() {
        lines.push(format!(
            "  copied into each workspace: {}",
            copies.join(", ")
        ));
    }
    lines.push(match &set_up.check {
        Some(check) => format!("  before a landing, this must pass (a guess, so try it): {check}"),
        None => "  a landing has no check; to add one, set `check` in that file".into(),
    });
    lines.push(String::new());
    lines
}

/// A line for each file that is not shared. It is escaped, so that it can stand in a comment.
fn not_shared(set_up: &Inferred) -> impl Iterator<Item = String> {
    set_up.not_shared.iter().map(|file| {
        for_terminal(&format!("{} is not shared: {}", file.path, file.why)).into_owned()
    })
}

fn listed_or(list: &[String], if_empty: &str) -> String {
    if list.is_empty() {
        if_empty.to_owned()
    } else {
        list.join(", ")
    }
}

fn config_text(set_up: &Inferred) -> String {
    let mut symlinks = setting("symlinks", &set_up.symlinks, ".env");
    for line in not_shared(set_up) {
        symlinks += &format!("\n# {line}.");
    }
    let post_create = setting("post_create", &set_up.post_create, "npm ci");
    let policies = POLICIES
        .map(|(name, what)| format!("# {name}: {what}.\n"))
        .concat();
    let policy = policy_setting();
    let copy = setting("copy", &set_up.copy, ".venv");
    let check = match &set_up.check {
        Some(check) => format!("check = {}", toml_edit::Value::from(check)),
        None => "# check = \"make test\"".into(),
    };
    format!(
        "# wtjail reads this file from the main checkout. Nothing in it can widen a jail.\n\
         version = 1\n\
         \n\
         {policies}\
         {policy}\n\
         \n\
         [workspace]\n\
         # Ignored files, or ../NAME, that each new workspace gets a read-only link to. \
         Its agent can read them.\n\
         {symlinks}\n\
         \n\
         # Ignored files that it gets its own copy of.\n\
         {copy}\n\
         \n\
         # Commands that run, jailed, in each new workspace, and in one that is about to go.\n\
         {post_create}\n\
         # pre_remove = [\"dropdb --if-exists app_$WTJAIL_NAME\"]\n\
         \n\
         # `wtjail land` merges only if this passes on the merged tree.\n\
         {check}\n\
         \n\
         # New work starts from origin's default branch. To have what has landed and is not \
         pushed yet, name yours.\n\
         # base = \"main\"\n"
    )
}

fn policy_setting() -> String {
    setting("policy", &POLICIES.map(|(name, _)| name.to_owned()), "")
}

/// The line that sets `key`. For an empty list it is a comment with an example.
fn setting(key: &str, list: &[String], example: &str) -> String {
    if list.is_empty() {
        return format!("# {key} = [\"{example}\"]");
    }
    format!("{key} = {}", toml_edit::Array::from_iter(list))
}
