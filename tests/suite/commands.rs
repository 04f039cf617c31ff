//! `check`, `snapshot`, `drift`, `violations`, `policy show` and `doctor`.

use serde_json::{Value, json};

use crate::lab::{Lab, column};

#[test]
fn check_agrees_with_the_jail() {
    let lab = Lab::new();
    lab.sh(r#"mkdir ~/.npm
        ln -s "$MAIN/absent" dangling
        for path in b src/new dangling ../app/b "$SIB/f" "$OUT/f" .git ~/.npm/f ~/.bashrc \
            /dev/null "$MAIN/.git/"{config,hooks/pre-commit,refs/heads/main,worktrees/wt/x}; do
            try='if true >> "$0"; then echo 0; else echo 1; fi'
            jail=$(wtjail -q -- sh -c "$try" "$path" 2> /dev/null)
            exits $jail wtjail check "$path" > /dev/null
            exits $jail wtjail --no-drift -- wtjail check "$path" > /dev/null
        done
        wtjail check no/such/directory
        wtjail check --allow "$OUT" "$OUT/f"
        wtjail --allow "$OUT" -- sh -c 'cd "$MAIN"; wtjail check "$OUT/f" "$TMPDIR/f"'
        cd "$MAIN"
        fails 'main checkout' wtjail check b"#);

    let said = lab.sh_json(r#"cd "$MAIN"; exits 1 wtjail check --json --worktree "$WT" b "$WT/b""#);
    assert_eq!(said["allowed"], false);
    assert_eq!(column(&said["violations"], "path"), [lab.expand("$MAIN/b")]);
}

#[test]
fn snapshot_and_drift_stand_in_for_a_launch() {
    let lab = Lab::new();
    lab.sh(r#"wtjail snapshot > "$MAIN/s"
        wtjail drift "$MAIN/s"
        mv "$MAIN/s" "$LAB"
        wtjail snapshot > "$LAB/s"
        git -C "$MAIN" switch -q other
        touch "$MAIN/"$'caf\xe9'"#);

    let said = lab.sh_json(r#"exits 1 wtjail drift --json - < "$LAB/s""#);
    assert_eq!(said["meta_root_state_drift"], true);
    assert_eq!(said["drift"]["head_ref"]["after"], "refs/heads/other");
    assert_eq!(column(&said["drift"]["paths"], "path"), [r"caf\xe9"]);

    lab.sh(r#"wtjail snapshot > "$LAB/s"
        cd "$OUT"
        wtjail drift "$LAB/s"
        git init -q
        fails 'another repository' wtjail drift "$LAB/s"
        cd "$WT"
        head -c 60 "$LAB/s" > cut
        fails 'not a whole snapshot' wtjail drift cut
        fails 'limit of 256 MiB' wtjail drift /dev/zero"#);

    let [mut partial, mut newer] = [lab.json("$LAB/s"), lab.json("$LAB/s")];
    partial.as_object_mut().unwrap().remove("head_ref").unwrap();

    lab.feed(
        "fails 'not a whole snapshot' wtjail drift -",
        &partial.to_string(),
    );

    newer["version"] = 2.into();
    lab.feed("fails 'version 2' wtjail drift -", &newer.to_string());
}

#[test]
fn a_jailed_command_can_ask_why() {
    let lab = Lab::new();
    lab.sh(
        r#"says "the same file in this worktree is $WT/x" wtjail -q -- \
            sh -c 'touch "$MAIN/x" 2> /dev/null
            env -i $(command -v wtjail) violations'
        fails 'not inside a jail' wtjail violations"#,
    );

    assert_eq!(
        lab.sh_json("wtjail -- wtjail violations --json")["violations"],
        json!([])
    );
}

#[test]
fn policy_show_names_each_grants_file() {
    let lab = Lab::new().given(r#"echo "write = ['$OUT']" > p.toml"#);
    let show = |policy: &str| {
        lab.sh_json(&format!(
            "CLAUDE_CONFIG_DIR=$LAB/claude wtjail policy show --json --policy {policy} -- claude"
        ))
    };

    let grants = |shown: &Value, path: &str, source: &str| {
        let is_wanted = |entry: &Value| {
            entry["value"] == lab.expand(path) && entry["source"] == lab.expand(source)
        };
        shown
            .as_array()
            .unwrap()
            .iter()
            .any(|entry| entry["kind"] == "write" && is_wanted(entry))
    };

    let shown = show("p.toml");
    assert!(grants(&shown, "$OUT", "$WT/p.toml"), "{shown}");
    assert!(grants(&shown, "$LAB/claude", "built-in claude"), "{shown}");
    assert!(grants(&shown, "$HOME/.npm", "built-in default"), "{shown}");
    assert!(grants(&shown, "$WT", "the worktree"), "{shown}");

    let strict = show("strict");
    assert!(grants(&strict, "$WT", "the worktree"), "{strict}");
    assert!(
        !grants(&strict, "$LAB/claude", "built-in claude"),
        "{strict}"
    );

    lab.sh(r#"cd "$OUT"; says /dev/shm wtjail policy show"#);
}

#[test]
fn doctor_tries_each_layer_and_leaves_nothing() {
    let lab = Lab::new();
    let said = lab.sh_json("wtjail doctor --json");
    assert_eq!(said["ok"], true);

    let checks: Vec<_> = column(&said["checks"], "name")
        .into_iter()
        .zip(column(&said["checks"], "status"))
        .collect();

    for name in ["landlock", "listener", "memory", "yama", "file_system"] {
        assert!(checks.contains(&(name, "ok")), "{name}: {said}");
    }

    lab.sh(r#"wtjail -- wtjail doctor
        same "$(ls -A "$TMPDIR")" ""
        same "$(ls -A | xargs)" ".git .gitignore b src""#);
}
