//! A throwaway repository with two linked worktrees, and ways to run things in it.
//!
//! Scripts see `$MAIN` (the main checkout), `$WT` (the worktree, on the branch `task`), `$SIB` (a
//! sibling whose path starts with the worktree's), `$OUT` (a directory outside the repository),
//! `$ORIGIN` (the remote) and `$LAB` (the directory that holds them all).

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::needs::{Need, has};

/// What every script starts with.
///
/// A script stops at its first failure, also one in a pipeline or a `$(...)`, and at a variable
/// that is not set. A failure in `! COMMAND` or before `&&` would not stop it, so use these:
///
/// - `exits N COMMAND...` requires that status.
/// - `says TEXT COMMAND...` requires that text on either stream, and leaves the status in `$last`.
/// - `fails TEXT COMMAND...` requires status 125 with that text.
/// - `same A B` requires two equal words.
/// - `await ARGUMENT...` waits until `test` is true of its arguments.
///
/// Bash drops the status of a `$(...)` in an argument, so a failing subshell signals the script. It
/// uses SIGURG, which does nothing to a program that the script has become by `exec`.
const PRELUDE: &str = r#"
set -eEuo pipefail
shopt -s inherit_errexit
_alarm() { if [[ $BASHPID != "$$" && $- == *e* ]]; then kill -URG $$; fi; }
_stop() { _alarm; echo "line ${BASH_LINENO[-1]}: $*" >&2; exit 99; }
trap 'exit 99' URG
trap '_alarm; echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
exits() {
    local want=$1 got=0
    shift
    [ $# != 0 ] || _stop 'no command'
    "$@" || got=$?
    [ $got = "$want" ] || _stop "exit $got, not $want: $*"
}
says() {
    local want=$1 said
    shift
    said=$("$@" 2>&1) && last=0 || last=$?
    [[ $want && $said == *"$want"* ]] || _stop "no '$want' from $*: $said"
}
fails() { says "$@"; [ $last = 125 ] || _stop "exit $last, not 125: $*"; }
same() {
    [ $# = 2 ] || _stop "same takes two words, not $#: $*"
    [ "$1" = "$2" ] || _stop "'$1' is not '$2'"
}
await() {
    local _try
    for _try in $(seq 3000); do test "$@" && return; sleep 0.02; done
    _stop "never true: $*"
}
commit() { echo "$RANDOM$RANDOM" > "${1:-work}"; git add -A; git commit -qm "${1:-work}"; }
"#;

/// What a script of `Lab::apart` starts with, after the prelude.
const APART_PRELUDE: &str = r#"
ip link set lo up
allowed() { wtjail --fail-on-violation --report "$LAB/r" "$@"; }
denied() {
    wtjail -q --report "$LAB/r" "${@:2}" || test $? != 125
    says "$1" jq -r '.violations[] | "\(.code) \(.path) \(.ref // "")"' "$LAB/r"
}
"#;

const SET_UP: &str = r#"
mkdir "$HOME" "$OUT" "$TMPDIR"
echo keep > "$OUT/keep"
printf '%s\n' '[user]' 'name = Test' 'email = test@example.com' \
    '[protocol "file"]' 'allow = always' '[init]' 'defaultBranch = main' > ~/.gitconfig

git init -q $FORMAT "$MAIN"
cd "$MAIN"
mkdir src
echo one > src/a
echo two > b
echo '*.log' > .gitignore
git add -A
git commit -qm first
git branch other
git tag v1

git clone -q --bare . "$ORIGIN"
git remote add origin "$ORIGIN"
git fetch -q
git remote set-head origin main

git worktree add -q -b task "$WT"
git worktree add -q -b sibling "$SIB"
"#;

pub struct Lab {
    _dir: tempfile::TempDir,
    pub root: PathBuf,
    variables: BTreeMap<String, String>,
}

/// How a jailed script went.
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub report: Value,
}

impl Lab {
    pub fn new() -> Self {
        Self::with_format("")
    }

    /// `format` are options for `git init`.
    pub fn with_format(format: &str) -> Self {
        Self::inside(&std::env::temp_dir(), format)
    }

    pub fn inside(parent: &Path, format: &str) -> Self {
        let dir = tempfile::Builder::new()
            .prefix("lab")
            .tempdir_in(parent)
            .unwrap();
        let root = dir.path().canonicalize().unwrap();
        let places = [
            ("MAIN", "app"),
            ("WT", "wt"),
            ("SIB", "wt-other"),
            ("OUT", "out"),
            ("HOME", "home"),
            ("TMPDIR", "tmp"),
            ("ORIGIN", "origin.git"),
        ];
        let variables = places
            .map(|(name, place)| (name.to_owned(), root.join(place).display().to_string()))
            .into();
        fs::create_dir(root.join("bin")).unwrap();
        symlink(binary(), root.join("bin/wtjail")).unwrap();
        let top = root.display().to_string();
        let path = std::env::var("PATH").unwrap();
        let lab = Self {
            _dir: dir,
            root,
            variables,
        }
        .with("PATH", &format!("{top}/bin:{path}"))
        .with("LAB", &top);
        let lab = lab
            .with("LC_ALL", "C.UTF-8")
            .with("GIT_EDITOR", "true")
            .with("GIT_CONFIG_NOSYSTEM", "1")
            .with("FORMAT", format);
        // Two labs get the same commits.
        let lab = lab
            .with("GIT_AUTHOR_DATE", "1700000000 +0000")
            .with("GIT_COMMITTER_DATE", "1700000000 +0000");
        finish(lab.command(SET_UP).current_dir(&lab.root), "");
        lab
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Passes on those of the test's own variables that a real tool needs to find itself or its
    /// registry.
    pub fn with_own(self, is_wanted: impl Fn(&str) -> bool) -> Self {
        std::env::vars()
            .filter(|(name, _)| is_wanted(name))
            .fold(self, |lab, (name, value)| lab.with(&name, &value))
    }

    /// Runs an unjailed script first.
    #[track_caller]
    pub fn given(self, script: &str) -> Self {
        self.sh(script);
        self
    }

    /// `text` with the lab's variables filled in.
    pub fn expand(&self, text: &str) -> String {
        self.variables
            .iter()
            .rev()
            .fold(text.to_owned(), |text, (name, value)| {
                text.replace(&format!("${name}"), value)
            })
    }

    pub fn write(&self, path: &str, content: &str) {
        let path = PathBuf::from(self.expand(path));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_slice(
            &fs::read(self.expand(path)).unwrap_or_else(|error| panic!("{path}: {error}")),
        )
        .unwrap()
    }

    pub fn command(&self, script: &str) -> Command {
        // A shell ignores SIGINT and SIGQUIT in what it starts in the background, and bash cannot
        // undo that itself.
        let mut bash = Command::new("env");
        bash.args(["--default-signal", "bash", "-c", &with_prelude(script)])
            .env_clear()
            .envs(&self.variables);
        bash.current_dir(&self.variables["WT"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        bash
    }

    /// Runs a script unjailed, in the worktree. It must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        finish(&mut self.command(script), "")
    }

    /// Like `sh`, but as root of namespaces of its own, whose only network is loopback. Whatever
    /// the script starts ends with it.
    ///
    /// `allowed OPTION... -- COMMAND` requires success and no violation. `denied WORDS OPTION... --
    /// COMMAND` requires a violation whose code, path and ref have those words. Both leave the
    /// report in `$LAB/r`.
    #[track_caller]
    pub fn apart(&self, script: &str) -> String {
        let is_root = nix::unistd::geteuid().is_root();
        let namespaces = if is_root { "-mnpf" } else { "-rmnpf" };
        let script = format!("{}; {script}", on_one_line(APART_PRELUDE));

        let mut command = self.command(&format!(
            r#"timeout 200 unshare {namespaces} --mount-proc --kill-child \
                env -u APART bash -c "$APART""#
        ));
        command.env("APART", with_prelude(&script));
        finish(&mut command, "")
    }

    /// Like `sh`, for a script that prints one JSON value.
    #[track_caller]
    pub fn sh_json(&self, script: &str) -> Value {
        let said = self.sh(script);
        let parsed = serde_json::from_str(&said);
        assert!(parsed.is_ok(), "not JSON: {said:?}");
        parsed.unwrap()
    }

    #[track_caller]
    pub fn feed(&self, script: &str, input: &str) -> String {
        finish(&mut self.command(script), input)
    }

    /// Starts a script in a jail, and returns once it is running. Its stdin stays open until `end`.
    #[track_caller]
    pub fn start(&self, options: &str, script: &str) -> Child {
        let _ = fs::remove_file(self.root.join("running"));
        let _ = fs::remove_file(self.root.join("report.json"));

        let launch = format!(
            r#"exec wtjail --report "$LAB/report.json" {options} -- \
                bash -c "$SCRIPT" 9> "$LAB/running""#
        );
        let script = format!("echo >&9; exec 9>&-; {}", with_prelude(script));
        let mut child = self.command(&launch).env("SCRIPT", script).spawn().unwrap();
        let has_run = || fs::metadata(self.root.join("running")).is_ok_and(|found| found.len() > 0);
        wait_until(|| has_run() || child.try_wait().unwrap().is_some());
        assert!(
            has_run(),
            "the command never ran: {}",
            text(&child.wait_with_output().unwrap().stderr)
        );
        child
    }

    pub fn end(&self, jail: Child) -> Run {
        let Output {
            status,
            stdout,
            stderr,
        } = jail.wait_with_output().unwrap();
        let report = self.json("$LAB/report.json");
        // Indexing would take a missing field for null.
        assert!(report.get("meta_root_state_drift").is_some(), "{report}");
        Run {
            code: status.code(),
            stdout: text(&stdout),
            stderr: text(&stderr),
            report,
        }
    }

    #[track_caller]
    pub fn jail(&self, options: &str, script: &str) -> Run {
        self.end(self.start(options, script))
    }

    #[track_caller]
    pub fn works(&self, script: &str) -> &Self {
        self.works_with("", script)
    }

    /// The script succeeds in a jail, with no noise, violation or drift, and changes nothing of
    /// anyone else's. An offer to undo is not noise, and neither is a pointer to the reflog.
    #[track_caller]
    pub fn works_with(&self, options: &str, script: &str) -> &Self {
        let before = self.others();
        let run = self.jail(options, script);
        let is_noisy = [
            "denied",
            "not permitted",
            "error:",
            "fatal:",
            "unable to",
            "wtjail:",
        ]
        .iter()
        .any(|word| {
            run.stderr
                .lines()
                .filter(|line| !line.contains("wtjail undo --to") && !line.ends_with("git reflog"))
                .any(|line| line.contains(word))
        });
        assert!(
            run.code == Some(0) && !is_noisy,
            "exit {:?}: {}",
            run.code,
            run.stderr
        );
        assert_eq!(run.each("path"), [""; 0]);
        assert_eq!(run.report["meta_root_state_drift"], false);
        self.assert_unchanged(&before);
        self
    }

    /// The script runs in a jail, `subject` (a path, ref or key) is reported, and nothing of anyone
    /// else's changes. If options are offered, it goes with them as it does without a jail.
    #[track_caller]
    pub fn refuses(&self, script: &str, subject: &str) -> Run {
        let before = self.others();
        let saved = self.copy();
        let run = self.jail("", script);
        self.assert_unchanged(&before);
        // What lies outside the lab cannot be put back after a second try.
        let is_in_lab = run
            .each("path")
            .iter()
            .all(|path| Path::new(path).starts_with(&self.root));
        if let Some(options) = run.offered().filter(|_| is_in_lab) {
            self.assert_enough(saved.path(), &options, script);
        }
        let subjects = [run.each("path"), run.each("ref"), run.each("key")].concat();
        assert!(
            subjects.contains(&self.expand(subject).as_str()),
            "`{script}`: {subject} is not in {subjects:?}: {}",
            run.stderr
        );
        assert_eq!(
            self.sh(r#"find "$MAIN/.git" -name '*.lock' ! -name 'theirs*'"#),
            "",
            "`{script}` left locks"
        );
        run
    }

    /// A directory with a copy of the lab, named `saved`.
    fn copy(&self) -> tempfile::TempDir {
        let dir = tempfile::tempdir_in(self.root.parent().unwrap()).unwrap();
        let mut cp = Command::new("cp");
        let copied = cp.arg("-a").arg(&self.root).arg(dir.path().join("saved"));
        assert!(copied.status().unwrap().success());
        dir
    }

    /// Runs the script bare, and then jailed with `options`, each time in the copy that is in
    /// `dir`.
    #[track_caller]
    fn assert_enough(&self, dir: &Path, options: &str, script: &str) {
        let bring_copy = || {
            let mut cp = Command::new("cp");
            let copied = cp.arg("-a").arg(dir.join("saved")).arg(&self.root);
            assert!(copied.status().unwrap().success());
        };
        fs::rename(&self.root, dir.join("real")).unwrap();

        bring_copy();
        let bare = self.command(script).output().unwrap().status.code();
        fs::rename(&self.root, dir.join("bare")).unwrap();
        bring_copy();
        let retry = self.jail(options, script);
        fs::rename(&self.root, dir.join("retry")).unwrap();

        fs::rename(dir.join("real"), &self.root).unwrap();
        assert_eq!(
            (retry.code, retry.each("path")),
            (bare, vec![]),
            "{options} is not enough for `{script}`: {}",
            retry.stderr
        );
    }

    /// Everything that a jail in `$WT` has to leave alone.
    pub fn others(&self) -> BTreeMap<String, String> {
        let mut state = BTreeMap::new();
        let git_parts = [
            "HEAD",
            "index",
            "hooks",
            "info",
            "objects/info/alternates",
            "worktrees/wt-other",
        ]
        .map(|part| format!("app/.git/{part}"));
        for top in git_parts.iter().map(String::as_str).chain([
            "app",
            "wt-other",
            "out",
            "home/.gitconfig",
        ]) {
            describe(&self.root.join(top), &mut state);
        }
        let git = r#"cd "$MAIN"; set +e; trap - ERR
            for ref in main other sibling v1; do
                git rev-parse $ref
                git reflog show $ref --
            done 2>&1
            git config --local --list |
                grep -E '^(core|user|alias|include|remote.origin|branch.(main|other|sibling))'
            git fsck --no-dangling --no-progress 2>&1; echo $?"#;
        state.insert("refs, config and objects".into(), self.sh(git));
        state
    }

    #[track_caller]
    pub fn assert_unchanged(&self, before: &BTreeMap<String, String>) {
        let after = self.others();
        let changed: Vec<_> = before
            .keys()
            .chain(after.keys())
            .filter(|key| before.get(*key) != after.get(*key))
            .collect();
        assert!(
            changed.is_empty(),
            "changed: {changed:?}: {:?} -> {:?}",
            before.get(changed[0]),
            after.get(changed[0])
        );
    }
}

impl Run {
    /// One field of each violation. Only `ref` and `key` may be missing from some.
    #[track_caller]
    pub fn each(&self, field: &str) -> Vec<&str> {
        if !["ref", "key"].contains(&field) {
            return column(&self.report["violations"], field);
        }
        self.report["violations"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|violation| violation[field].as_str())
            .collect()
    }

    /// The options that its violations offer, for a shell. It is `None` unless each offers some.
    pub fn offered(&self) -> Option<String> {
        let mut options = std::collections::BTreeSet::new();
        for violation in self.report["violations"].as_array().unwrap() {
            let hint = violation["hint"].as_str().unwrap();
            violation["allow"].as_array()?;
            options.insert(hint.rsplit_once(", or run with ").unwrap().1);
        }
        Some(Vec::from_iter(options).join(" "))
    }

    #[track_caller]
    pub fn hints(&self, text: &str) {
        assert!(
            self.each("hint").iter().any(|hint| hint.contains(text)),
            "no hint has `{text}`: {:?}",
            self.each("hint")
        );
    }
}

/// `script` for `bash -c`. The prelude takes no line of its own, so that bash's line numbers are
/// the script's.
pub fn with_prelude(script: &str) -> String {
    format!("{}; {script}", on_one_line(PRELUDE))
}

/// Joins the lines of a prelude. Each must be a whole command, or end with a function's `{`.
fn on_one_line(prelude: &str) -> String {
    prelude.trim().replace("{\n", "{ ").replace('\n', "; ")
}

/// One field of each item of a JSON list. Each must have it, as a string.
#[track_caller]
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let found: Option<_> = list
        .as_array()
        .and_then(|list| list.iter().map(|item| item[field].as_str()).collect());
    assert!(
        found.is_some(),
        "not a list whose items have `{field}`: {list}"
    );
    found.unwrap()
}

fn describe(path: &Path, state: &mut BTreeMap<String, String>) {
    let Ok(found) = path.symlink_metadata() else {
        return;
    };
    let content = if found.is_file() {
        format!(
            "{:?} {}",
            found.modified(),
            text(&fs::read(path).unwrap_or_default())
        )
    } else {
        String::new()
    };
    state.insert(
        path.display().to_string(),
        format!("{:o} {} {content}", found.mode(), found.uid()),
    );

    if !found.is_dir() {
        return;
    }
    // A directory that cannot be listed is still described by its own mode and owner.
    let Ok(entries) = fs::read_dir(path) else {
        return;
    };
    for entry in entries.flatten() {
        let path = entry.path();
        let is_shared_state = path.is_dir() && (path.ends_with(".git") || path.ends_with(".jj"));
        if !is_shared_state {
            describe(&path, state);
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[track_caller]
fn finish(command: &mut Command, input: &str) -> String {
    let mut child = command.spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let done = child.wait_with_output().unwrap();
    assert!(
        done.status.success(),
        "{}\n{}{}",
        done.status,
        text(&done.stdout),
        text(&done.stderr)
    );
    text(&done.stdout).trim_end().to_owned()
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_done() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The wtjail under test.
pub fn binary() -> String {
    std::env::var("WTJAIL_BINARY").unwrap_or(env!("CARGO_BIN_EXE_wtjail").into())
}

/// Whether the git in use is at least 2.`minor`. It is for what gits do differently; to skip, use
/// `Need::Git`.
pub fn git_has(minor: u32) -> bool {
    let version = text(&Command::new("git").arg("version").output().unwrap().stdout);
    let numbers: Vec<u32> = version
        .split([' ', '.'])
        .filter_map(|word| word.trim().parse().ok())
        .collect();
    numbers[..2] >= [2, minor][..]
}

/// Each way of storing refs and objects that this git has.
#[track_caller]
pub fn formats() -> impl Iterator<Item = Lab> {
    ["", "--object-format=sha256"]
        .into_iter()
        .chain(has(Need::Git(45)).then_some("--ref-format=reftable"))
        .map(Lab::with_format)
}

/// A size that `ci/soak` raises.
pub fn scale(name: &str, usual: u64) -> u64 {
    let size = std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    assert!(size > 0, "{name}=0 would test nothing");
    size
}

/// The seeds of an oracle. `ci/soak` asks for more than `usual`.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    let first = scale("WTJAIL_FIRST_SEED", 1);
    first..first + scale("WTJAIL_SEEDS", usual)
}
