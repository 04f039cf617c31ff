//! `check`, `snapshot`, `drift`, `violations`, `policy show` and `doctor`.

use crate::lab::Lab;

#[test]
fn check_agrees_with_the_jail() {
    Lab::new().sh(r#"mkdir ~/.npm; ln -s "$MAIN/absent" dangling
        for path in b src/new dangling ../app/b "$SIB/f" "$OUT/f" .git ~/.npm/f ~/.bashrc /dev/null "$MAIN/.git/"{config,hooks/x,refs/heads/main,worktrees/wt/x}; do
            wtjail -q -- sh -c ': >> "$0"' "$path" 2> /dev/null && jail=0 || jail=1
            exits $jail wtjail check "$path" > /dev/null
            exits $jail wtjail --no-drift -- wtjail check "$path" > /dev/null
        done
        wtjail check no/such/directory; wtjail check --allow "$OUT" "$OUT/f"; wtjail --allow "$OUT" -- sh -c 'cd "$MAIN"; wtjail check "$OUT/f" "$TMPDIR/f"'
        cd "$MAIN"; fails 'main checkout' wtjail check b
        exits 1 wtjail check --json --worktree "$WT" b "$WT/b" > "$LAB/said"
        jq -e '.allowed == false and [.violations[].path] == [env.MAIN + "/b"]' "$LAB/said""#);
}

#[test]
fn snapshot_and_drift_stand_in_for_a_launch() {
    Lab::new().sh(r#"wtjail snapshot > "$MAIN/s"; wtjail drift "$MAIN/s"; mv "$MAIN/s" "$LAB"; wtjail snapshot > "$LAB/s"
        git -C "$MAIN" switch -q other; touch "$MAIN/"$'caf\xe9'; exits 1 wtjail drift --json - < "$LAB/s" > "$LAB/said"
        jq -e '.meta_root_state_drift and .drift.head_ref.after == "refs/heads/other" and (.drift.paths | length) == 1' "$LAB/said"
        wtjail snapshot > "$LAB/s"; cd "$OUT"; wtjail drift "$LAB/s"
        git init -q; fails 'another repository' wtjail drift "$LAB/s"; cd "$WT"
        head -c 60 "$LAB/s" > cut; fails 'not a whole snapshot' wtjail drift cut
        jq 'del(.head_ref)' "$LAB/s" > cut; fails 'not a whole snapshot' wtjail drift cut
        jq '.version = 2' "$LAB/s" > cut; fails 'version 2' wtjail drift cut; fails 'limit of 256 MiB' wtjail drift /dev/zero"#);
}

#[test]
fn a_jailed_command_can_ask_why() {
    Lab::new().sh(r#"says "the same file in this worktree is $WT/x" wtjail -q -- sh -c 'touch "$MAIN/x" 2> /dev/null; env -i $(command -v wtjail) violations'
        wtjail -- wtjail violations --json | jq -e '.violations == []'; fails 'not inside a jail' wtjail violations"#);
}

#[test]
fn policy_show_names_each_grants_file() {
    Lab::new().sh(r#"echo "write = ['$OUT']" > p.toml; export CLAUDE_CONFIG_DIR=$LAB/claude
        has() { jq -e --arg value "$1" --arg source "$2" 'any(.kind == "write" and .value == $value and .source == $source)' "$LAB/said"; }
        wtjail policy show --json --policy p.toml -- claude > "$LAB/said"
        has "$OUT" "$WT/p.toml"; has "$LAB/claude" 'built-in claude'; has ~/.npm 'built-in default'; has "$WT" 'the worktree'
        wtjail policy show --json --policy strict -- claude > "$LAB/said"; exits 1 has "$LAB/claude" 'built-in claude'
        cd "$OUT"; says /dev/shm wtjail policy show"#);
}

#[test]
fn doctor_tries_each_layer_and_leaves_nothing() {
    Lab::new().sh(r#"wtjail doctor --json > "$LAB/said"; wtjail -- wtjail doctor; same "$(ls -A "$TMPDIR") $(ls -A | xargs)" " .git .gitignore b src"
        jq -e '.ok and (["landlock", "listener", "memory", "yama", "file_system"] - [.checks[] | select(.status == "ok").name] == [])' "$LAB/said""#);
}
