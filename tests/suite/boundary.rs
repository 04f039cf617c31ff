//! Where a jail can write, and what it is told when it cannot.

use serde_json::json;

use crate::lab::Lab;
use crate::needs::needs;

#[test]
fn an_edit_by_absolute_path_does_not_land_in_the_meta_root() {
    let lab = Lab::new();
    let run = lab.refuses(
        r#"for _ in 1 2; do echo x >> "$MAIN/src/a" || :; done"#,
        "$MAIN/src/a",
    );

    let wanted = json!([{
        "code": "WORKTREE_PATH_VIOLATION",
        "path": lab.expand("$MAIN/src/a"),
        "worktree_root": lab.expand("$WT"),
        "zone": "meta_root",
        "operation": "open",
        "program": "bash",
        "count": 2, "allow": null,
        "hint": lab.expand("the same file in this worktree is $WT/src/a"),
    }]);

    assert_eq!(run.report["violations"], wanted);
    assert!(
        run.stdout.is_empty()
            && run.stderr.contains("WORKTREE_PATH_VIOLATION")
            && !run.stderr.contains('\x1b')
    );
}

#[test]
fn the_meta_roots_branch_is_not_switched_under_the_operator() {
    let lab = Lab::new().given(r#"echo wip >> "$MAIN/b""#);
    for script in [
        r#"git -C "$MAIN" checkout other"#,
        r#"cd "$MAIN"; git switch other"#,
        r#"git -C "$MAIN" reset --hard"#,
    ] {
        lab.refuses(script, "$MAIN/.git/index.lock")
            .hints("run git in this worktree");
    }
}

#[test]
fn files_do_not_leak_into_a_sibling_or_anywhere_else() {
    let lab = Lab::new();
    assert_eq!(
        lab.refuses(r#"touch "$WT-other/test.py""#, "$SIB/test.py")
            .each("zone"),
        ["sibling_worktree"]
    );

    lab.refuses(r#"touch "$OUT/f""#, "$OUT/f")
        .hints(&lab.expand("--allow $OUT"));
    let late = lab.start("", r#"cat; touch "$LAB/late/f""#);
    lab.sh(r#"git worktree add -q "$LAB/late""#);
    assert_eq!(lab.end(late).each("zone"), ["sibling_worktree"]);
}

fn with_links_up() -> Lab {
    Lab::new().given(r#"ln -s "$MAIN" up; ln -s "$MAIN/new" dangling; mkdir "$MAIN/empty""#)
}

#[track_caller]
fn is_refused_as(lab: &Lab, script: &str, path: &str, operation: &str) {
    assert_eq!(
        lab.refuses(script, &format!("$MAIN/{path}"))
            .each("operation"),
        [operation],
        "{script}"
    );
}

#[test]
fn every_kind_of_change_is_refused_by_its_resolved_path() {
    let lab = with_links_up();
    for (script, path, operation) in [
        ("echo x > src/../../app/b", "b", "open"),
        ("echo x > dangling", "new", "open"),
        ("exec 7< up/b; echo x > /proc/self/fd/7", "b", "open"),
        ("setsid -w sh -c 'sh -c \"echo x > up/b\"'", "b", "open"),
        ("rm up/b", "b", "unlink"),
        ("rmdir up/empty", "empty", "rmdir"),
        ("mkdir up/new", "new", "mkdir"),
        ("mkfifo up/new", "new", "mknod"),
        ("ln -s b up/new", "new", "symlink"),
        ("ln b up/new", "new", "link"),
        ("mv up/b taken", "b", "rename"),
        ("mv b up/new", "new", "rename"),
        ("chmod +x up/b", "b", "chmod"),
    ] {
        is_refused_as(&lab, script, path, operation);
    }
}

#[test]
fn calls_that_no_utility_makes_are_refused_too() {
    needs!(PYTHON);
    let lab = with_links_up();

    for (code, path, operation) in [
        (
            r#"os.fchmod(os.open("up/b", os.O_RDONLY), 0o700)"#,
            "b",
            "chmod",
        ),
        (r#"os.chown("up/b", 12345, -1)"#, "b", "chown"),
        (r#"os.utime("up/b", (1, 1))"#, "b", "utimes"),
        (r#"os.truncate("up/b", 0)"#, "b", "truncate"),
        (r#"os.open("up/b", os.O_RDONLY | os.O_TRUNC)"#, "b", "open"),
        (
            r#"socket.socket(socket.AF_UNIX).bind("up/new")"#,
            "new",
            "bind",
        ),
    ] {
        is_refused_as(
            &lab,
            &format!("python3 -c 'import os, socket; {code}'"),
            path,
            operation,
        );
    }
}

#[test]
fn setting_an_extended_attribute_is_refused() {
    needs!(Probe(
        "python3 and extended attributes in TMPDIR",
        r#"python3 -c 'import os; os.setxattr(".", "user.x", b"1")'"#
    ));

    let lab = with_links_up();
    is_refused_as(
        &lab,
        r#"python3 -c 'import os; os.setxattr("up/b", "user.x", b"1")'"#,
        "b",
        "setxattr",
    );

    lab.sh(r#"python3 -c 'import os; assert "user.x" not in os.listxattr("up/b")'"#);
}

#[test]
fn setting_a_files_flags_is_refused() {
    needs!(Probe(
        "chattr and file flags in TMPDIR",
        "touch f; chattr +d f; lsattr f"
    ));

    let lab = with_links_up();
    let before = lab.sh("lsattr up/b");
    is_refused_as(&lab, "chattr +d up/b", "b", "chattr");
    assert_eq!(lab.sh("lsattr up/b"), before);
}

#[test]
fn ordinary_work_is_no_violation() {
    let lab = Lab::new().given(r#"touch -d 2001-01-01 "$MAIN/b""#);
    lab.works(
        r#"mkdir -p d/e "$MAIN/src" /usr
        echo x > d/e/f
        mv d/e/f g
        ln g d/h
        ln -s g l
        rm -r d
        rm -f "$OUT/absent"
        chmod 751 b
        touch -d 2001-01-01 b
        (umask 077; touch private)
        cp -a "$MAIN/src" copy
        tar c src | tar x -C "$TMPDIR"
        mkfifo "$TMPDIR/p"
        echo x > "$TMPDIR/p" &
        cat "$TMPDIR/p" > /dev/null
        flock "$OUT/keep" true
        git -C "$MAIN" status -s
        git -C "$MAIN" diff
        exec 7< src
        echo x > /proc/self/fd/7/t
        chmod 600 /proc/self/fd/7/t
        echo > /dev/stderr
        echo x > /dev/shm/$$
        rm /dev/shm/$$
        same "$WTJAIL_WORKTREE $WTJAIL_META_ROOT" "$WT $MAIN""#,
    )
    .sh(
        r#"same "$(stat -c %a b private src/t | xargs)" "751 600 600"
        same "$(ls -A "$TMPDIR")" """#,
    );
}

#[test]
fn pythons_bytecode_cache_is_no_violation() {
    needs!(PYTHON);
    let lab = Lab::new().given(r#"echo 'x = 1' > "$OUT/module.py""#);
    lab.works("PYTHONPATH=$OUT python3 -c 'import module'");
}

#[test]
fn a_call_that_would_fail_anyway_keeps_its_error_and_is_not_reported() {
    Lab::new().works(
        r#"says 'File exists' mkdir "$MAIN/src"
        says 'No such file' rm "$MAIN/absent"
        says 'not empty' rmdir "$MAIN/src"
        says 'No such file' touch "$OUT/no/such"
        says 'cross-device' ln "$MAIN/b" mine"#,
    );
}

#[test]
fn a_log_outside_can_be_reopened_as_dev_stdout() {
    Lab::new().sh(
        r#"wtjail --fail-on-violation -- sh -c 'echo a >> /dev/stdout
                echo b >> /dev/stderr' >> "$OUT/log" 2>&1
            same "$(xargs < "$OUT/log")" "a b""#,
    );
}

#[test]
fn the_worktree_is_found_from_anywhere_whatever_git_dir_says() {
    Lab::new().sh(r#"ln -s "$WT/src" "$LAB/link"
        cd "$LAB/link"
        GIT_DIR="$MAIN/.git" GIT_WORK_TREE="$MAIN" wtjail -- sh -c 'touch here
            echo "$WTJAIL_WORKTREE $(git branch --show-current)"' > "$LAB/said"
        same "$(cat "$LAB/said")" "$WT task"
        test -e "$WT/src/here"
        cd "$MAIN"
        says 'outside the worktree' wtjail --worktree ../wt -- touch pinned
        test -e "$WT/pinned"
        git -C "$WT" worktree add -q inner
        cd "$WT/inner"
        same "$(wtjail -- printenv WTJAIL_WORKTREE)" "$WT/inner"
        exits 1 wtjail -- touch "$WT/leak"
        exits 1 wtjail --worktree "$WT" -- touch "$WT/inner/leak"
        test ! -e "$WT/leak" -a ! -e "$WT/inner/leak""#);
}

#[test]
fn grants_open_what_they_name_and_no_more() {
    let lab = Lab::new().given(
        r#"echo old > ~/state.json
        echo "write = ['~/state.json', '~/.cache/tool/']" > "$LAB/p.toml""#,
    );

    lab.works_with(
        r#"--policy "$LAB/p.toml""#,
        "mkdir ~/state.json.lock
        echo new > ~/state.json.tmp.1
        mv ~/state.json.tmp.1 ~/state.json
        rmdir ~/state.json.lock
        mkdir -p ~/.cache/tool/a
        echo x > ~/.cache/tool/a/f",
    );

    lab.sh(r#"same "$(cat ~/state.json)" new
        exits 1 wtjail --policy "$LAB/p.toml" -- touch ~/state.json2
        wtjail --no-drift --allow "$MAIN/src" --allow "$SIB" -- touch "$MAIN/src/new" "$SIB/new"
        exits 1 wtjail --allow "$MAIN/src" -- touch "$MAIN/new"
        exits 1 wtjail --allow "$SIB" -- rm "$SIB/.git"
        mkdir -p ~/.npm ~/.cargo/bin
        wtjail -- touch ~/.npm/f
        exits 1 wtjail --policy strict -- touch ~/.npm/g
        exits 1 wtjail -- touch ~/.cargo/bin/git
        exits 1 wtjail -- touch ~/.cargo/config.toml
        test -e "$SIB/.git"
        test ! -e ~/state.json2 -a ! -e "$MAIN/new" -a ! -e ~/.npm/g
        test ! -e ~/.cargo/bin/git -a ! -e ~/.cargo/config.toml"#);
}

#[test]
fn the_report_and_the_events_reach_their_places() {
    let lab = Lab::new();
    let jail = lab.start(
        r#"--events "$LAB/events""#,
        r#"commit done; echo x > pending; touch "$OUT/f" || cat"#,
    );

    lab.sh(r#"await -s "$LAB/events""#);
    assert_eq!(lab.json("$LAB/events")["path"], lab.expand("$OUT/f"));

    let report = lab.end(jail).report;
    assert_eq!(
        report["changes"],
        json!({"branch": "task", "commits": 1, "files": ["done", "pending"]})
    );
    assert_eq!(
        (&report["version"], &report["enforcement"]["mode"]),
        (&json!(1), &json!("broker"))
    );
    assert_eq!(report["exit"], json!({"code": 0, "signal": null}));

    lab.sh(r#"exits 127 wtjail --report-fd 5 -- no-such-program 5> "$LAB/fd""#);
    assert_eq!(lab.json("$LAB/fd")["exit"]["code"], 127);

    lab.sh(
        r#"exits 123 wtjail --fail-on-violation -- sh -c 'touch "$OUT/f"; true'
        exits 7 wtjail --fail-on-violation -- sh -c 'touch "$OUT/f"; exit 7'
        same "$(exits 1 wtjail -q -- sh -c 'touch "$OUT/f" 2> /dev/null' 2>&1)" ""
        test ! -e "$OUT/f""#,
    );
}

#[test]
fn the_list_of_violations_is_bounded() {
    let run = Lab::new().jail("", r#"touch "$OUT"/{1..1200} 2> /dev/null"#);
    assert_eq!(
        run.each("operation").len() as u64 + run.report["violations_dropped"].as_u64().unwrap(),
        1200
    );
    assert!((1..=1000).contains(&run.each("path").len()) && run.stderr.lines().count() < 20);
}

#[test]
fn odd_names_work_and_are_escaped() {
    let lab = Lab::new().given(r#"git worktree add -q -b odd "$LAB/"$'caf\xe9 x'"#);
    let run = lab.jail(
        r#"-q --worktree "$LAB/"$'caf\xe9 x'"#,
        r#"commit $'\xff'; touch "$MAIN/"$'\xfe'"#,
    );
    assert_eq!(run.each("path"), [lab.expand(r"$MAIN/\xfe")]);
    assert_eq!(run.report["changes"]["files"], json!([r"\xff"]));

    let run = lab.jail("", r#"touch "$MAIN/"$'a\n\e[2J' 2> /dev/null || :"#);
    assert!(
        run.stderr.contains(r"a\n\u{1b}[2J") && !run.stderr.contains('\x1b'),
        "{}",
        run.stderr
    );
}

#[test]
fn a_debugger_can_write_its_own_programs_memory() {
    needs!(CC, Program("gdb"));
    let lab = Lab::new().given("echo 'int n; int main(void) { return n; }' > p.c; cc -g p.c");
    lab.works(
        "says 'exited with code 07' gdb -q -batch -ex 'break main' -ex run -ex 'set var n = 7' -ex \
         continue ./a.out",
    );
}

#[test]
fn wtjails_own_memory_cannot_be_written() {
    let run = Lab::new().jail("", "exec 5<> /proc/$PPID/mem");
    assert!(
        run.code == Some(1) && run.stderr.contains("Permission denied"),
        "{}",
        run.stderr
    );
}
