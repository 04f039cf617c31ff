//! What a test needs beyond git, bash, a base system's utilities and Landlock ABI 2.
//!
//! A test that lacks something says so and skips. With `WTJAIL_TEST_ALL` set, as under `ci/test`,
//! it fails instead. `WTJAIL_TEST_EXCUSED` lists what such a pass may lack all the same, out of
//! `newer-git`, `root` and `examples`. `newest-git` is the part of `newer-git` that is past 2.45.

use std::collections::BTreeSet;
use std::io::Write;
use std::panic::Location;
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;

use crate::lab::{binary, git_has};

#[derive(Clone, Copy)]
pub enum Need<'a> {
    /// A program on PATH.
    Program(&'static str),
    /// A program whose `--version` is this one, or starts with these components.
    Pinned(&'static str, &'static str),
    /// A description, and a bash script that succeeds in an empty directory when the thing is
    /// there.
    Probe(&'static str, &'static str),
    /// Git 2.N or later.
    Git(u32),
    /// This Landlock ABI or a later one.
    Landlock(u64),
    Root,
    /// An example, which plain `cargo test` builds and `cargo test --test suite` does not.
    Built(&'a std::path::Path),
}

pub const PYTHON: Need = Need::Probe(
    "python3 (3.9 or later)",
    "python3 -c 'import ctypes, sys; assert sys.version_info >= (3, 9)'",
);
pub const CC: Need = Need::Probe(
    "a C compiler, cc",
    "echo 'int main(void) { return 0; }' > p.c; cc -pthread p.c",
);
pub const USER_NAMESPACES: Need = Need::Probe("user namespaces", "unshare -rn true");

/// For `Lab::apart`.
pub const APART: Need = Need::Probe(
    "user namespaces, ip and jq",
    "unshare -rmnpf --mount-proc ip link set lo up; jq -n .",
);

/// Returns from the test unless it has all of these: `needs!(PYTHON, Program("gdb"), Landlock(4))`.
macro_rules! needs {
    ($($need:expr),+ $(,)?) => {{
        #[allow(unused_imports)]
        use $crate::needs::{Need::*, *};
        if !$crate::needs::are_met(&[$($need),+], "skipped") {
            return;
        }
    }};
}
pub(crate) use needs;

/// Like `needs!`, for a part of a test: `if has(Need::Git(45)) { ... }`.
#[track_caller]
pub fn has(need: Need) -> bool {
    are_met(&[need], "skipped part of")
}

#[track_caller]
pub fn are_met(needs: &[Need], verb: &str) -> bool {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let lacking: Vec<_> = needs.iter().filter(|need| !need.is_met()).collect();
    if lacking.is_empty() {
        return true;
    }
    let what = lacking
        .iter()
        .map(|need| need.describe())
        .collect::<Vec<_>>()
        .join(" and ");
    let may_skip = std::env::var_os("WTJAIL_TEST_ALL").is_none()
        || lacking.iter().all(|need| need.is_excused());
    assert!(
        may_skip,
        "this test needs {what}, and WTJAIL_TEST_ALL forbids skipping it"
    );
    // A test's thread has its name, unless libtest runs it on the main one.
    let thread = std::thread::current();
    let test = thread
        .name()
        .filter(|name| *name != "main")
        .map_or(Location::caller().to_string(), str::to_owned);
    let line = format!("{verb} {test}: it needs {what}\n");
    if SAID.lock().unwrap().insert(line.clone()) {
        // libtest would swallow `eprintln!`.
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    false
}

impl Need<'_> {
    fn is_met(self) -> bool {
        match self {
            Self::Program(name) => probe(&format!("type -P {name}")).is_some(),
            Self::Pinned(name, version) => {
                probe(&format!("{name} --version")).is_some_and(|said| {
                    said.split([' ', '-', '\n'])
                        .any(|word| format!("{word}.").starts_with(&format!("{version}.")))
                })
            }
            Self::Probe(_, script) => probe(script).is_some(),
            Self::Git(minor) => git_has(minor),
            Self::Landlock(abi) => landlock_abi() >= abi,
            Self::Built(path) => path.exists(),
            Self::Root => nix::unistd::geteuid().is_root(),
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Program(what) | Self::Probe(what, _) => what.into(),
            Self::Pinned(name, version) => format!("{name} {version}"),
            Self::Git(minor) => format!("git 2.{minor} or later"),
            Self::Landlock(abi) => format!("Landlock ABI {abi} or later"),
            Self::Root => "root".into(),
            Self::Built(path) => path.display().to_string(),
        }
    }

    fn is_excused(self) -> bool {
        let names: &[&str] = match self {
            Self::Git(..=45) => &["newer-git"],
            Self::Git(_) => &["newer-git", "newest-git"],
            Self::Root => &["root"],
            Self::Built(_) => &["examples"],
            _ => return false,
        };
        std::env::var("WTJAIL_TEST_EXCUSED")
            .is_ok_and(|excused| excused.split(' ').any(|word| names.contains(&word)))
    }
}

/// What `script` prints, if it succeeds. As in a lab, HOME is empty, which some version managers'
/// shims cannot bear.
fn probe(script: &str) -> Option<String> {
    let dir = tempfile::tempdir().unwrap();
    let mut bash = Command::new("bash");
    bash.args(["-eo", "pipefail", "-c", script])
        .current_dir(&dir)
        .env_clear();
    bash.env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", dir.path());
    // Corepack's stand-ins for pnpm and yarn would download the real ones.
    let done = bash.env("COREPACK_ENABLE_NETWORK", "0").output().unwrap();
    done.status
        .success()
        .then(|| String::from_utf8_lossy(&done.stdout).into_owned())
}

fn landlock_abi() -> u64 {
    let said = probe(&format!(
        "'{}' doctor --json || true",
        binary().replace('\'', r"'\''")
    ))
    .unwrap();
    serde_json::from_str::<Value>(&said).unwrap()["landlock_abi"]
        .as_u64()
        .expect("the kernel has no Landlock")
}
