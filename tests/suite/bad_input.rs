//! Each mistake exits 125 before anything runs, and names its cause.

use serde_json::Value;

use crate::lab::Lab;
use crate::needs::needs;

#[test]
fn a_place_that_is_no_worktree() {
    Lab::new().sh(r#"cd "$OUT"
        fails 'not in a git repository' wtjail -- touch ran
        cd "$MAIN"
        fails '--new NAME' wtjail -- touch ran
        fails --in-place wtjail -- touch ran
        fails blank wtjail --worktree ' ' -- touch ran
        fails --worktree wtjail --worktree '' -- touch ran
        fails "$LAB/absent" wtjail --worktree "$LAB/absent" -- touch ran
        cd "$ORIGIN"
        fails 'git directory' wtjail --in-place -- touch ran
        cd "$SIB"
        rm -r "$MAIN/.git/worktrees/wt-other"
        fails 'is broken' wtjail -- touch ran
        echo "gitdir: $MAIN/.git/worktrees/wt" > .git
        fails 'on record at' wtjail -- touch ran
        same "$(find "$LAB" -name ran)" """#);
}

#[test]
fn options_that_are_wrong_or_contradict_each_other() {
    let lab = Lab::new();

    for (options, cause) in [
        (r#"--allow "$LAB/absent/file""#, "must exist"),
        (r#"--allow "$LAB""#, "above a checkout"),
        (r#"--allow "$MAIN""#, "git directory"),
        (r#"--report "$LAB/no/such""#, "--report"),
        (r#"--report "$LAB""#, "--report"),
        (r#"--events "$LAB/no/such""#, "--events"),
        ("--report-fd 33", "--report-fd"),
        ("--report-fd -1", "--report-fd"),
        ("--timeout soon", "--timeout"),
        ("--timeout -1", "--timeout"),
        ("--timeout 0", "--timeout"),
        ("--allow-port 70000", "--allow-port"),
        ("--allow-port 0", "--allow-port"),
        ("--net some", "--net"),
        ("--orphans adopt", "--orphans"),
        ("--allow-ref main", "refs/heads/main"),
        ("--touches ../x", "--touches"),
        ("--policy strcit", "`strict`"),
        ("--fail-on-drift --no-drift", "--no-drift"),
        ("--fail-on-drift --in-place", "--in-place"),
        ("--fail-on-violation --landlock-only", "--landlock-only"),
        ("--new a --in-place", "--new"),
        ("--new a/b", "--new"),
        ("--base main", "--new"),
        ("--nonsense", "--nonsense"),
    ] {
        lab.sh(&format!(
            "fails '{cause}' wtjail {options} -- touch ran; test ! -e ran"
        ));
    }

    lab.sh(r#"fails 'wtjail -- COMMAND' wtjail touch ran
        test ! -e ran
        fails 'similar subcommand is:  wtjail list' wtjail lsit
        exits 125 wtjail --quiet lsit 2> "$LAB/said"; exits 1 grep similar "$LAB/said"
        fails Usage wtjail
        says --new wtjail --help
        same $last 0
        same "$(ls -A "$TMPDIR")" """#);
}

#[test]
fn a_mistake_in_a_policy_has_its_file_and_line() {
    let lab = Lab::new();
    for (text, cause) in [
        (
            "# mine\nwirte = []",
            "p.toml:2: unknown key `wirte`; the nearest known key is `write`",
        ),
        ("write = '/x'", "p.toml:1"),
        ("write = [\n'']", "p.toml:2: a path is blank"),
        ("write = ['$UNSET/x']", "UNSET"),
        ("extends = ['p.toml']", "cycle"),
        ("version = 2", "version 2"),
        ("[limits]\nmemory = 'lots'", "limits.memory"),
        (&"#".repeat(2 << 20), "limit of 1 MiB"),
    ] {
        lab.write("$LAB/p.toml", text);
        lab.sh(&format!(
            r#"fails '{cause}' wtjail --policy "$LAB/p.toml" -- touch ran; test ! -e ran"#
        ));
    }
}

#[test]
fn a_policy_from_another_editor_just_works() {
    let lab = Lab::new();
    lab.write(
        "$LAB/p.toml",
        "\u{feff}extends = [\"strict\"]\r\nwrite = [\"~/data/\"]\r\n",
    );

    lab.works_with(r#"--policy "$LAB/p.toml""#, "mkdir ~/data; touch ~/data/f");
}

#[test]
fn only_the_users_own_config_can_widen_the_jail() {
    Lab::new().sh(r#"echo "write = ['$OUT']" > .wtjail.toml
        exits 1 wtjail -- touch "$OUT/f"
        mv .wtjail.toml "$MAIN"
        fails 'cannot widen' wtjail -- touch "$OUT/f"
        test ! -e "$OUT/f"
        mkdir -p ~/.config/wtjail
        mv "$MAIN/.wtjail.toml" ~/.config/wtjail/config.toml
        wtjail -- touch "$OUT/f"
        printf '[workspace]\nsymlink = []\n' > "$MAIN/.wtjail.toml"
        fails '.wtjail.toml:2: unknown key `symlink`' wtjail -- true"#);
}

/// Runs wtjail under a real seccomp filter that takes one feature of the kernel away.
#[test]
fn a_kernel_that_lacks_a_layer_stops_the_launch() {
    needs!(PYTHON);
    let lab = Lab::new();
    lab.write("$LAB/without.py", include_str!("programs/without.py"));

    lab.sh(r#"without() { python3 "$LAB/without.py" "$@"; }
        fails 'Landlock is not available' without landlock wtjail -- touch ran
        fails Landlock without landlock wtjail --landlock-only -- touch ran
        fails --landlock-only without listener wtjail -- touch ran
        test ! -e ran
        exits 1 without listener wtjail doctor
        says 'cannot get a seccomp listener' without listener wtjail doctor
        exits 1 without landlock wtjail doctor --json > "$LAB/doctor"
        without listener wtjail --landlock-only -- touch ran
        test -e ran"#);

    let doctor = lab.json("$LAB/doctor");
    assert_eq!(
        (&doctor["ok"], doctor.get("landlock_abi")),
        (&Value::Bool(false), Some(&Value::Null))
    );
}
