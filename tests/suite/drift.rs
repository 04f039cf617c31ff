//! The flag is true exactly when the main checkout's HEAD ref, dirty state or branch head changed.

use serde_json::{Value, json};

use crate::lab::{Lab, formats, git_has};
use crate::needs::needs;

/// The report's `drift`, after `operator` has run in the main checkout during a jail.
#[track_caller]
pub fn during(lab: &Lab, operator: &str) -> Value {
    let jail = lab.start("", "cat");
    lab.sh(&format!("cd \"$MAIN\"; {operator}"));
    let report = lab.end(jail).report;
    let is_unchanged = report["drift"]
        == json!({
            "head_ref": null,
            "branch_head": null,
            "paths": [],
            "commits": [],
            "only_commits": false,
        });
    assert_eq!(
        report["meta_root_state_drift"], !is_unchanged,
        "{operator}: {report}"
    );
    if is_unchanged {
        Value::Null
    } else {
        report["drift"].clone()
    }
}

#[test]
fn each_of_the_three_conditions_in_every_format() {
    for lab in formats() {
        let switched = json!({
            "head_ref": {"before": "refs/heads/main", "after": "refs/heads/other"},
            "branch_head": null,
            "paths": [],
            "commits": [],
            "only_commits": false,
        });
        assert_eq!(during(&lab, "git switch -q other"), switched);
        let moved = during(&lab, "commit");
        assert_eq!(
            (&moved["head_ref"], &moved["paths"]),
            (&Value::Null, &json!([]))
        );
        assert_eq!(moved["branch_head"]["after"], lab.sh("git rev-parse other"));
        assert_eq!(
            during(&lab, "echo x >> b")["paths"],
            json!([{"path": "b", "before": "clean", "after": "modified"}])
        );
        assert_eq!(
            during(&lab, "git switch -q --detach")["head_ref"]["after"],
            Value::Null
        );
        assert_eq!(during(&lab, "git gc -q"), Value::Null);
    }
}

#[test]
fn every_change_of_dirty_state_is_named() {
    let lab = Lab::new();
    for (operator, path, before, after) in [
        ("mkdir new; echo a > new/f", "new/f", "clean", "untracked"),
        ("echo b > new/f", "new/f", "untracked", "untracked"),
        ("git add new", "new/f", "untracked", "staged"),
        ("rm src/a", "src/a", "clean", "deleted"),
        ("git restore src/a", "src/a", "deleted", "clean"),
        ("chmod +x b", "b", "clean", "modified"),
        (
            "cp -p b b.log; echo six > b; touch -r b.log b",
            "b",
            "modified",
            "modified",
        ),
        ("ln -s b link", "link", "clean", "untracked"),
    ] {
        assert_eq!(
            during(&lab, operator)["paths"],
            json!([{"path": path, "before": before, "after": after}]),
            "{operator}"
        );
    }
}

#[test]
fn nothing_else_is_drift() {
    let lab = Lab::new().given(
        r#"cd "$MAIN"
        echo '*.txt text eol=crlf' > .gitattributes
        printf 'a\r\n' > dos.txt
        commit
        echo x >> b
        echo y > untracked
        mkdir -p ~/.config/git
        echo '*.swp' > ~/.config/git/ignore
        echo mine >> .git/info/exclude"#,
    );
    for operator in [
        "touch b untracked src/a dos.txt",
        "echo x > build.log; touch a.swp mine; mkdir empty; git status -s",
        r#"cd "$SIB"; commit; git branch new; git tag v2"#,
        "git worktree add -q nested/here; echo x > nested/here/f",
        "cp b b.log; echo other > b; cp b.log b",
        "git update-index --index-version 4",
        "git update-index --split-index",
    ] {
        assert_eq!(during(&lab, operator), Value::Null, "{operator}");
    }
}

#[test]
fn a_submodules_changes_count() {
    let lab =
        Lab::new().given(r#"cd "$MAIN"; git submodule add -q "$ORIGIN" lib; git commit -qm lib"#);
    assert_eq!(during(&lab, "touch lib/b"), Value::Null);
    assert_eq!(during(&lab, "echo x >> lib/b")["paths"][0]["path"], "lib");
}

#[test]
fn a_snapshot_writes_nothing_and_runs_nothing() {
    let lab = Lab::new().given(
        r#"cd "$MAIN"
        echo '* filter=f' > .git/info/attributes
        echo x >> b
        touch src/a
        git config filter.f.clean 'touch "$OUT/ran"; cat'
        git config core.fsmonitor 'touch "$OUT/ran"'"#,
    );
    lab.sh(r#"cp -p "$MAIN/.git/index" index
        wtjail --fail-on-drift --report "$LAB/r" -- true
        test ! -e "$OUT/ran"
        cmp index "$MAIN/.git/index""#);
}

#[test]
fn a_failed_snapshot_is_null_and_never_false() {
    let lab = Lab::new();
    let jail = lab.start("--fail-on-drift", "cat");
    lab.sh(r#"echo garbage > "$MAIN/.git/index""#);
    let run = lab.end(jail);
    assert_eq!(
        (run.code, &run.report["meta_root_state_drift"]),
        (Some(123), &Value::Null)
    );
    assert!(
        run.report["enforcement"]["notes"][0]
            .as_str()
            .unwrap()
            .contains("index")
    );
    assert_eq!(
        lab.jail("--no-drift", "true").report["meta_root_state_drift"],
        Value::Null
    );
}

#[test]
fn wtjails_own_files_are_not_drift() {
    Lab::new().sh(
        r#"wtjail --fail-on-drift --report "$MAIN/report" --events "$MAIN/events" -- \
                sh -c 'touch "$OUT/f"
                true'
            test -s "$MAIN/report" -a -s "$MAIN/events""#,
    );
}

#[test]
fn the_command_may_remove_the_directory_that_it_started_in() {
    let lab =
        Lab::new().given(r#"cd src; wtjail --fail-on-drift --report ../r.log -- rm -r "$WT/src""#);
    assert_eq!(lab.json("$WT/r.log")["changes"]["files"], json!(["src/a"]));
}

#[test]
fn odd_untracked_paths_do_not_spoil_a_snapshot() {
    let lab = Lab::new();
    let descend =
        "for _ in $(seq 25); do long=$(printf %0200d 0); mkdir -p $long; cd -P $long; done";
    let deep = during(
        &lab,
        &format!("{descend}; echo hidden > .gitignore; touch hidden; ln -s hidden link"),
    );
    assert_eq!(deep["paths"].as_array().unwrap().len(), 2);

    lab.sh(r#"cd "$MAIN"
        mkdir closed listed piped secret
        touch {closed,listed,piped,secret}/f secret/.gitignore
        mkfifo piped/.gitignore src/.gitattributes
        echo x >> src/a
        chmod 0 closed secret/.gitignore
        chmod 400 listed"#);

    assert_eq!(during(&lab, "true"), Value::Null);

    lab.sh(r#"chmod 700 "$MAIN"/{closed,listed}"#);
}

#[test]
fn removing_a_nested_workspace_is_not_drift() {
    let lab = Lab::new();
    lab.write("$MAIN/.wtjail.toml", "[workspace]\ndir = 'trees'");

    lab.sh(r#"path=$(wtjail new job --no-fetch)
        mkdir "$path/many"
        (cd "$path/many"; seq 5000 | xargs touch)
        wtjail snapshot > "$LAB/before"
        wtjail remove --force job &
        while kill -0 $! 2> /dev/null; do wtjail drift "$LAB/before"; done
        wait $!"#);
}

#[test]
fn ignore_files_that_a_condition_includes_are_heeded() {
    for lab in formats() {
        lab.sh(r#"echo '*.tmp' > ~/ignore
            git config --file ~/inner core.excludesFile '~/ignore'
            git config --file ~/outer include.path inner"#);
        let by_worktree = git_has(56).then_some(["worktree:$MAIN", "worktree/i:APP"]);
        for condition in by_worktree.into_iter().flatten().chain(["onbranch:ma*"]) {
            lab.sh(&format!(
                r#"git config --global "includeIf.{condition}.path" outer"#
            ));
            assert_eq!(
                during(&lab, r#"echo x >> a.tmp; same "$(git status -s)" """#),
                Value::Null
            );
            lab.sh(&format!(
                r#"git config --global --remove-section "includeIf.{condition}""#
            ));
        }
        lab.sh("git config --global includeIf.onbranch:other.path outer");
        assert_eq!(during(&lab, "echo x >> a.tmp")["paths"][0]["path"], "a.tmp");
    }
}

#[test]
fn an_untracked_file_is_read_once_and_a_second_edit_still_counts() {
    needs!(Program("strace"));
    let lab = Lab::new().given(
        r#"cd "$MAIN"
        echo 1 > small
        head -c 2M /dev/zero > large
        sleep 0.05
        cd "$WT"
        wtjail -- true"#,
    );

    lab.sh(r#"strace -fo "$LAB/calls" -e trace=openat wtjail -- true
        grep -q app/.git/index "$LAB/calls"
        exits 1 grep 'small\|large' "$LAB/calls""#);
    assert_eq!(during(&lab, "touch small large"), Value::Null);

    for file in ["small", "large"] {
        let same_size_and_time = format!(
            r#"cp -p {file} "$LAB/was"
            printf x | dd of={file} conv=notrunc
            touch -r "$LAB/was" {file}"#
        );
        assert_eq!(during(&lab, &same_size_and_time)["paths"][0]["path"], file);
    }

    lab.sh(
        r#"file=$(echo "$MAIN"/.git/wtjail/hashes-v1/*/untracked); wtjail snapshot > "$LAB/s"
        printf damaged | dd of="$file" seek=44 bs=1 conv=notrunc; wtjail drift "$LAB/s""#,
    );
}
