//! The rules of the source's own structure, which `docs/architecture.md` describes.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each module may use only those before it.
const LAYERS: [&str; 21] = [
    "sys",
    "model",
    "agents",
    "repo",
    "state",
    "log",
    "policy",
    "net",
    "rules",
    "drift",
    "checkpoint",
    "call",
    "gitguard",
    "confine",
    "broker",
    "workspace",
    "hook",
    "run",
    "doctor",
    "client",
    "cli",
];

/// Each source file by its path below `src/`, without `.rs`. Comments and tests are left out.
fn sources() -> BTreeMap<String, String> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut found) = (vec![top.clone()], BTreeMap::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                fs::read_dir(&path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
        } else if let Some(name) = path
            .strip_prefix(&top)
            .unwrap()
            .to_str()
            .unwrap()
            .strip_suffix(".rs")
        {
            let text = fs::read_to_string(&path).unwrap();
            let code = text
                .split("#[cfg(test)]\nmod tests {")
                .next()
                .unwrap()
                .lines();
            found.insert(
                name.to_owned(),
                code.filter(|line| !line.trim().starts_with("//"))
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
    }
    found.retain(|name, _| {
        !name.ends_with("tests") && !["lib", "main", "fuzz"].contains(&name.as_str())
    });
    assert!(found.len() > 100);
    found
}

/// The names that follow `prefix`, as in `prefix::name` and `prefix::{one, other::deeper}`.
fn names_after(prefix: &str, code: &str) -> BTreeSet<String> {
    let first_word = |text: &str| {
        text.trim()
            .chars()
            .take_while(|c| c.is_alphanumeric() || *c == '_')
            .collect()
    };
    let names_in = |rest: &str| match rest.strip_prefix('{') {
        Some(list) => list
            .split([';', '}'])
            .next()
            .unwrap()
            .split(',')
            .map(first_word)
            .collect(),
        None => vec![first_word(rest)],
    };
    code.split(&format!("{prefix}::"))
        .skip(1)
        .flat_map(names_in)
        .collect()
}

#[test]
fn modules_import_one_way() {
    let rank = |module: &str| LAYERS.iter().position(|layer| *layer == module);
    for (file, code) in sources() {
        let own = rank(file.split('/').next().unwrap())
            .unwrap_or_else(|| panic!("{file} is in no layer"));
        for used in names_after("crate", &code) {
            assert!(
                rank(&used).is_some_and(|rank| rank <= own),
                "{file} uses {used}"
            );
        }
    }
}

#[test]
fn the_files_of_a_module_import_one_way() {
    let sources = sources();
    let mut uses: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (file, code) in &sources {
        let Some((dir, _)) = file.strip_suffix("/mod").unwrap_or(file).rsplit_once('/') else {
            continue;
        };
        let parent = &sources[&format!("{dir}/mod")];
        // A name that the parent takes from a sibling stands for that sibling.
        let siblings = sources
            .keys()
            .filter(|other| other.trim_end_matches("/mod").rsplit_once('/').unzip().0 == Some(dir));
        let names = names_after("super", code);
        let is_used = |sibling: &&String| {
            let short = sibling.trim_end_matches("/mod").rsplit('/').next().unwrap();
            names.contains(short)
                || !names_after(&format!("use {short}"), parent).is_disjoint(&names)
        };
        uses.insert(
            file,
            siblings
                .filter(|sibling| *sibling != file)
                .filter(is_used)
                .cloned()
                .collect(),
        );
    }
    assert!(uses["broker/execute"].contains("broker/decide"));
    while let Some(leaf) = uses
        .iter()
        .find(|(_, used)| used.is_empty())
        .map(|(file, _)| *file)
    {
        uses.remove(leaf);
        uses.values_mut().for_each(|used| _ = used.remove(leaf));
    }
    assert!(
        uses.is_empty(),
        "these are in a circle, or use one: {uses:#?}"
    );
}

#[track_caller]
fn assert_only_in(places: &[&str], words: &[&str]) {
    let has_one = |code: &String| {
        words
            .iter()
            .any(|word| code.to_lowercase().contains(&word.to_lowercase()))
    };
    let found: Vec<_> = sources()
        .into_iter()
        .filter(|(_, code)| has_one(code))
        .map(|(file, _)| file)
        .collect();
    let strays: Vec<_> = found
        .iter()
        .filter(|file| !places.iter().any(|place| file.starts_with(place)))
        .collect();
    assert!(
        !found.is_empty() && strays.is_empty(),
        "{words:?} belong in {places:?}, and are in {strays:?}"
    );
}

#[test]
fn each_concern_stays_in_its_module() {
    assert_only_in(
        &["agents/"],
        &["claude", "codex", "gemini", "opencode", "aider"],
    );
    assert_only_in(&["workspace/git"], &[r#"Command::new("git")"#]);
    assert_only_in(&["cli/"], &["clap::"]);
    assert_only_in(&["sys/"], &["unsafe "]);
    // No command's output is built by hand. These speak in the formats of agents, of old brokers and of rules.
    assert_only_in(&["agents/", "broker/released", "rules/memory"], &["json!("]);
}
