//! The rules of the source's own structure, which `docs/architecture.md` describes.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each module may use only those before it. So the core uses no other.
const LAYERS: [&str; 28] = [
    "core",
    "env",
    "wording",
    "processes",
    "report",
    "spec",
    "client",
    "agents",
    "discover",
    "state",
    "shims",
    "supervise",
    "policy",
    "net",
    "rules",
    "status",
    "explain",
    "guards",
    "budgets",
    "observers",
    "undo",
    "channel",
    "assembly",
    "workspace",
    "hook",
    "run",
    "doctor",
    "cli",
];

/// Each module inside the core may use only those before it.
const CORE_LAYERS: [&str; 11] = [
    "sys", "base", "terms", "store", "repo", "ledger", "plan", "call", "git", "confine", "broker",
];

/// One source file.
struct Source {
    /// Its path below `src/`, without `.rs`.
    name: String,
    text: String,
}

impl Source {
    fn is_in(&self, place: &str) -> bool {
        self.name.starts_with(place)
    }

    /// Its text without its tests.
    fn product(&self) -> &str {
        let file = self.name.rsplit('/').next().unwrap();
        let is_for_tests =
            ["test", "fuzz"].iter().any(|word| file.contains(word)) || self.name.contains("tests/");
        if is_for_tests {
            return "";
        }
        self.text.split("#[cfg(test)]\nmod tests {").next().unwrap()
    }

    /// Its text without its tests and its comments.
    fn code(&self) -> String {
        let lines: Vec<_> = self
            .product()
            .lines()
            .filter(|line| !line.trim().starts_with("//"))
            .collect();
        lines.join("\n")
    }
}

fn rust_files(dir: &str) -> Vec<PathBuf> {
    let mut pending = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join(dir)];
    let mut found = Vec::new();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                fs::read_dir(&path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
        } else if path.extension() == Some("rs".as_ref()) {
            found.push(path);
        }
    }
    found
}

fn sources() -> Vec<Source> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    for path in rust_files("src") {
        let name = path.strip_prefix(&top).unwrap().with_extension("");
        found.push(Source {
            name: name.to_str().unwrap().to_owned(),
            text: fs::read_to_string(&path).unwrap(),
        });
    }
    assert!(found.len() > 100);
    found
}

fn first_word(text: &str) -> String {
    text.trim()
        .chars()
        .take_while(|c| c.is_alphanumeric() || *c == '_')
        .collect()
}

/// The names that follow `prefix`, as in `prefix::name` and `prefix::{one, other::deeper}`.
fn names_after(prefix: &str, code: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for rest in code.split(&format!("{prefix}::")).skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => names.extend(
                list.split([';', '}'])
                    .next()
                    .unwrap()
                    .split(',')
                    .map(first_word),
            ),
            None => names.extend([first_word(rest)]),
        }
    }
    names.remove("");
    names
}

fn has_word(code: &str, word: &str) -> bool {
    code.split(|c: char| !c.is_alphanumeric() && c != '_')
        .any(|found| found == word)
}

#[track_caller]
fn assert_uses_only_lower(file: &str, own: &str, used: BTreeSet<String>, layers: &[&str]) {
    let rank = |module: &str| layers.iter().position(|layer| *layer == module);
    let own = rank(own).unwrap_or_else(|| panic!("{file} is in no layer"));
    for module in used {
        assert!(
            rank(&module).is_some_and(|rank| rank <= own),
            "{file} uses {module}"
        );
    }
}

#[test]
fn modules_import_one_way() {
    for source in sources() {
        let module = source.name.split('/').next().unwrap();
        if !["lib", "main", "fuzz"].contains(&module) {
            assert_uses_only_lower(
                &source.name,
                module,
                names_after("crate", &source.code()),
                &LAYERS,
            );
        }
    }
}

#[test]
fn the_core_imports_nothing_else_even_in_its_tests() {
    for source in sources().iter().filter(|source| source.is_in("core/")) {
        // A macro of the core's own names the crate as `$crate`, and is covered too.
        assert_uses_only_lower(
            &source.name,
            "core",
            names_after("crate", &source.text),
            &["core"],
        );
        assert!(!source.text.contains("super::super"), "{}", source.name);
        for line in source.text.lines().filter(|line| line.contains("#[path")) {
            assert!(!line.contains('/'), "{} has {line}", source.name);
        }

        let module = source.name.split('/').nth(1).unwrap();
        if module != "mod" {
            assert_uses_only_lower(
                &source.name,
                module,
                names_after("crate::core", &source.code()),
                &CORE_LAYERS,
            );
        }
    }
}

#[test]
fn the_core_is_at_most_a_third_of_the_source() {
    let sources = sources();
    let with_tests = |source: &Source| source.text.lines().count();
    let without_tests = |source: &Source| source.product().lines().count();

    for (what, lines_of) in [
        ("with", &with_tests as &dyn Fn(&Source) -> usize),
        ("without", &without_tests),
    ] {
        let all: usize = sources.iter().map(lines_of).sum();
        let core: usize = sources
            .iter()
            .filter(|source| source.is_in("core/"))
            .map(lines_of)
            .sum();

        println!("{what} tests, the core has {core} of {all} lines");
        assert!(
            3 * core <= all,
            "{what} tests, the core has {core} of {all} lines"
        );
    }
}

#[test]
fn nothing_outside_the_core_can_make_a_call_or_answer_one() {
    let sources = sources();
    let acting = [
        ("core/call/", "fn perform"),
        ("core/call/", "fn create("),
        ("core/call/", "fn unshare("),
        ("core/call/", "fn tell("),
        ("core/call/caller", "fn write("),
        ("core/git/", "fn handle("),
        ("core/git/", "fn allow_refs("),
        ("core/broker/", "fn plan_mut("),
        ("core/broker/", "fn claim("),
        ("core/sys/", "struct Listener"),
    ];

    for (place, item) in acting {
        let code: String = sources
            .iter()
            .filter(|source| source.is_in(place))
            .map(Source::code)
            .collect();
        assert!(code.contains(item), "{place} has no {item}");
        assert!(!code.contains(&format!("pub {item}")), "{item} is public");
        assert!(
            !code.contains(&format!("pub(crate) {item}")),
            "{item} is public"
        );
    }
}

#[test]
fn guards_only_refuse_or_narrow_and_observers_only_look() {
    // These start, widen or end a jail, or are what a call is answered with.
    let for_the_launcher = [
        "Broker",
        "Jails",
        "Outcome",
        "SettingsSaver",
        "confine",
        "seccomp",
        "send_signal",
    ];
    let ways_to_write = [
        "fs::write",
        "File::create",
        "File::options",
        "remove_file",
        "remove_dir",
        "create_dir",
        "rename(",
        "Command::new",
        "Draft",
        "write_atomically",
        "core::sys",
    ];

    for source in sources() {
        let code = source.code();
        let is_guard = source.is_in("guards/");
        let is_observer = source.is_in("observers/");

        assert!(
            is_guard || !code.contains("impl Guard for"),
            "{}",
            source.name
        );
        assert!(
            is_observer || !code.contains("impl Observer for"),
            "{}",
            source.name
        );
        if is_guard || is_observer {
            for word in for_the_launcher {
                assert!(!has_word(&code, word), "{} uses {word}", source.name);
            }
        }
        if is_guard {
            for way in ways_to_write {
                assert!(!code.contains(way), "{} uses {way}", source.name);
            }
        }
        if is_observer {
            assert!(
                !has_word(&code, "guards") && !has_word(&code, "Ruling"),
                "{}",
                source.name
            );
        }
    }
}

#[test]
fn the_files_of_a_module_import_one_way() {
    let sources: BTreeMap<_, _> = sources()
        .into_iter()
        .map(|source| (source.name.clone(), source.code()))
        .collect();
    let module_of = |file: &str| file.strip_suffix("/mod").unwrap_or(file).to_owned();

    let mut uses: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (file, code) in &sources {
        let module = module_of(file);
        let Some((dir, _)) = module.rsplit_once('/') else {
            continue;
        };
        let parent = &sources[&format!("{dir}/mod")];
        let names = names_after("super", code);

        let used = uses.entry(file).or_default();
        for other in sources.keys().filter(|other| *other != file) {
            let sibling = module_of(other);
            let Some(short) = sibling.strip_prefix(&format!("{dir}/")) else {
                continue;
            };
            // A name that the parent takes from a sibling stands for that sibling.
            if names.contains(short)
                || !names_after(&format!("use {short}"), parent).is_disjoint(&names)
            {
                used.insert(other);
            }
        }
    }
    assert!(uses["core/broker/road"].contains("core/broker/decide"));

    // Take away the files that use no other, until none is left.
    while let Some((&leaf, _)) = uses.iter().find(|(_, used)| used.is_empty()) {
        uses.remove(leaf);
        for used in uses.values_mut() {
            used.remove(leaf);
        }
    }
    assert!(
        uses.is_empty(),
        "these are in a circle, or use one: {uses:#?}"
    );
}

#[track_caller]
fn assert_only_in(places: &[&str], words: &[&str]) {
    let mut found = sources();
    found.retain(|source| {
        let code = source.code().to_lowercase();
        words.iter().any(|word| code.contains(&word.to_lowercase()))
    });
    assert!(!found.is_empty(), "nothing has {words:?}");

    found.retain(|source| !places.iter().any(|place| source.is_in(place)));
    let strays: Vec<_> = found.iter().map(|source| &source.name).collect();
    assert!(
        strays.is_empty(),
        "{words:?} belong in {places:?}, and are in {strays:?}"
    );
}

#[test]
fn each_concern_stays_in_its_module() {
    assert_only_in(
        &["agents/"],
        &["claude", "codex", "gemini", "opencode", "aider", "copilot"],
    );
    assert_only_in(&["workspace/git"], &[r#"Command::new("git")"#]);
    assert_only_in(&["cli/"], &["clap::"]);
    assert_only_in(&["core/sys/"], &["unsafe "]);
    // No command's output is built by hand. These speak in the formats of agents, of old brokers
    // and of rules.
    assert_only_in(
        &["agents/", "channel/released", "rules/memory"],
        &["json!("],
    );
}

#[test]
fn there_is_one_of_each() {
    // Who is calling.
    assert_only_in(
        &["core/call/caller"],
        &["from_command_line(&", "/exe\", self"],
    );
    // Waiting for a lock. The others try once, to see whether a lock is held.
    assert_only_in(
        &[
            "core/store/lock",
            "core/ledger/runs",
            "workspace/discard",
            "doctor",
        ],
        &[".try_lock"],
    );
    // Reading lines of JSON. The proxy reads lines of HTTP.
    assert_only_in(&["core/store/lines", "net/"], &["read_until("]);
    // A worktree's name.
    assert_only_in(&["core/repo/checkout"], &["root.file_name()"]);
    // The umask belongs to all threads, so it is touched only before there is a second.
    assert_only_in(
        &["run/outputs"],
        &["umask(Mode", "stat::umask", "libc::umask"],
    );
}

#[test]
fn no_two_types_share_a_name() {
    let mut places: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for source in sources() {
        for line in source.code().lines() {
            let declared = ["struct ", "enum ", "trait ", "type "]
                .iter()
                .find_map(|keyword| line.split_once(keyword));
            let Some((before, rest)) = declared else {
                continue;
            };
            // An indented `type` belongs to a trait.
            if before.is_empty() || before.starts_with("pub") {
                places
                    .entry(first_word(rest))
                    .or_default()
                    .push(source.name.clone());
            }
        }
    }
    assert!(places.contains_key("Jail"));

    places.retain(|_, files| files.len() > 1);
    assert!(places.is_empty(), "{places:#?}");
}

#[test]
fn each_file_says_what_it_is_for_and_keeps_to_the_line_width() {
    for path in [rust_files("src"), rust_files("tests")].concat() {
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.starts_with("//! "), "{} has no header", path.display());

        // rustfmt leaves long comments and strings as they are.
        for (index, line) in text.lines().enumerate() {
            assert!(
                line.chars().count() <= 100,
                "{}:{}",
                path.display(),
                index + 1
            );
        }
    }
}
