//! Shims, an agent's own option for a worktree, and the closing lines, with stand-ins for agents.

use crate::lab::Lab;
use crate::needs::needs;
use crate::process::Terminal;

/// `$OUT/bin` is on PATH, and `$SHIMS` is not.
fn lab_with(name: &str, script: &str) -> Lab {
    let lab = Lab::new();
    lab.write(
        &format!("$OUT/bin/{name}"),
        &format!("#!/bin/sh\n{script}\n"),
    );
    let (path, shims) = (
        lab.expand("$OUT/bin:$PATH"),
        lab.expand("$HOME/.local/share/wtjail/shims"),
    );
    lab.with("PATH", &path)
        .with("SHIMS", &shims)
        .given(r#"chmod +x "$OUT"/bin/*"#)
}

const STRAYS: &str = r#"pwd > where; touch "$MAIN/leak" 2> /dev/null; exit 7"#;

#[test]
fn streams_arguments_signals_and_status_pass_through() {
    needs!(Program("jq"));
    let script = r#"printf '[%s]' "$@"; cat; echo err >&2; touch "$MAIN/leak" 2> /dev/null
        grep SigIgn /proc/self/status; case $1 in die) kill -TERM $$;; esac; exit 7"#;
    lab_with("tool", script).sh(r#"
        shim=$(wtjail shim tool); same "$shim" "$SHIMS/tool"
        words=('a b' '' '$(x)' -- --help $'\xff')
        exits 7 "$shim" "${words[@]}" <<< in > "$LAB/jailed" 2> "$LAB/err"
        test ! -e "$MAIN/leak"; same "$(head -1 "$LAB/err")" err
        exits 7 tool "${words[@]}" <<< in > "$LAB/bare"; cmp "$LAB/bare" "$LAB/jailed"
        exits 143 "$shim" die < /dev/null
        wtjail log --json | jq -e '.[0] | .exit.signal == 15 and .command == ["tool", "die"]'"#);
}

#[test]
fn a_signal_to_the_shim_reaches_the_program() {
    let script = "trap 'echo got > got; exit 3' TERM; touch up; while :; do sleep 0.05; done";
    lab_with("tool", script).sh(r#"
        "$(wtjail shim tool)" & await -e up; kill -TERM $!; exits 3 wait $!; test -s got"#);
}

#[test]
fn it_finds_the_program_anew_and_never_itself() {
    lab_with("tool", "echo old").sh(r#"
        wtjail shim tool; ln -s "$SHIMS" "$LAB/alias"; mkdir "$OUT/copy" "$OUT/new"
        cp "$SHIMS/tool" "$OUT/copy"
        PATH=$SHIMS:$LAB/alias:$OUT/copy:$SHIMS:$OUT/new:$PATH; same "$(tool)" old

        sed s/old/new/ "$OUT/bin/tool" > "$OUT/new/tool"; chmod +x "$OUT/new/tool"
        rm "$OUT/bin/tool"; same "$(tool)" new

        # A version manager's stand-in looks the name up again, past its own directory.
        mv "$OUT/new/tool" "$OUT/bin"
        printf '#!/bin/sh\nexec "$(PATH=$(echo "$PATH" | sed "s|$OUT/new:||") command -v tool)"\n' \
            > "$OUT/new/tool"; chmod +x "$OUT/new/tool"; same "$(tool)" new

        printf '#!/bin/sh\nexec "$SHIMS/tool"\n' > "$OUT/new/tool"
        fails 'keeps calling the shim' tool
        rm "$OUT"/{new,bin}/tool; says 'only its shim' tool; same $last 127"#);
}

#[test]
fn without_wtjail_it_runs_nothing() {
    lab_with("tool", STRAYS).sh(r#"
        mkdir "$OUT/it's here"; cp "$LAB/bin/wtjail" "$OUT/it's here"
        "$OUT/it's here/wtjail" shim tool; PATH=$SHIMS:$PATH; exits 7 tool; rm where
        rm -r "$OUT/it's here"; fails 'is gone' env tool; test ! -e where
        says 'which is gone' wtjail doctor

        # The link on PATH outlasts an upgrade that moves the binary.
        wtjail shim tool; grep -qF "$LAB/bin/wtjail" "$SHIMS/tool""#);
}

#[test]
fn outside_a_worktree_only_a_question_is_answered_and_that_cannot_write() {
    let script = r#"echo answer; touch where "$MAIN/leak" ~/leak 2> /dev/null; exit 0"#;
    lab_with("tool", script).sh(r#"
        shim=$(wtjail shim tool)
        for dir in "$MAIN" "$OUT" "$HOME"; do
            cd "$dir"
            for question in -v --version 'sub --help'; do same "$("$shim" $question)" answer; done
            for other in '' version '-p x --help'; do fails 'ran no tool' "$shim" $other; done
            test ! -e where
        done
        test ! -e "$MAIN/leak"; test ! -e ~/leak; same "$(ls "$TMPDIR")" ''"#);
}

#[test]
fn an_agent_gets_a_question_with_no_option_added() {
    lab_with("claude", r#"echo "$*""#).sh(r#"
        shim=$(wtjail shim claude)
        for dir in "$MAIN" "$WT"; do cd "$dir"; same "$("$shim" -v)" -v; done
        "$shim" -p x | grep -q -e --settings"#);
}

#[test]
fn outside_run_is_not_for_a_worktree_that_is_broken() {
    lab_with("tool", STRAYS).sh(r#"
        shim=$(wtjail shim tool --outside run); exits 7 "$shim"; test ! -e "$MAIN/leak"
        rm where; rm -r "$MAIN/.git/worktrees/wt"; fails broken "$shim"; test ! -e where
        cd "$MAIN"; exits 7 "$shim"; test -e leak"#);
}

#[test]
fn its_options_hold_from_any_directory_and_under_wtjail_itself() {
    needs!(Program("jq"));
    let script = r#"touch "$OUT/a b/f" "$OUT/second/f" 2> /dev/null; echo "[$MY_TOKEN]""#;
    lab_with("tool", script).sh(r#"
        mkdir "$OUT/a b" "$OUT/second"; export MY_TOKEN=made-up
        printf 'version = 1\nextends = ["guarded"]\n' > "$OUT/mine.toml"
        (cd "$OUT"; wtjail shim tool --policy mine.toml --allow 'a b'); PATH=$SHIMS:$PATH
        same "$(tool)" '[]'; rm "$OUT/a b/f"; test ! -e "$OUT/second/f"

        for command in tool "$SHIMS/tool" 'env A=1 tool'; do
            same "$(wtjail --allow "$OUT/second" -- $command)" '[]'; rm "$OUT"/{'a b',second}/f
        done
        cd "$MAIN"; same "$(wtjail --in-place -- tool)" '[]'

        fails 'no policy or file' wtjail shim tool --policy nonsense; same "$(cd "$WT"; tool)" '[]'
        fails 'without a directory' wtjail shim ../x; fails 'itself runs' wtjail shim git"#);
}

#[test]
fn called_in_a_jail_it_keeps_that_jails_grants_unless_it_has_a_policy() {
    lab_with(
        "tool",
        r#"touch "$OUT/bin.f" made; touch "$SIB/leak" 2> /dev/null; true"#,
    )
    .sh(r#"
        wtjail shim tool; PATH=$SHIMS:$PATH
        wtjail --allow "$OUT/bin.f" -- sh -ec tool; rm "$OUT/bin.f" made; test ! -e "$SIB/leak"
        cd "$MAIN"; wtjail --in-place --allow "$OUT/bin.f" -- sh -ec tool; rm "$OUT/bin.f" made

        wtjail shim tool --policy strict
        says "$OUT/bin.f" wtjail --in-place --allow "$OUT/bin.f" -- sh -ec tool
        test -e made; test ! -e "$OUT/bin.f""#);
}

#[test]
fn no_jail_changes_a_shim() {
    lab_with("tool", "true").sh(r#"
        shim=$(wtjail shim tool); cp "$shim" "$LAB/before"
        for attempt in 'echo > "$SHIMS/tool"' 'rm "$SHIMS/tool"' 'chmod -x "$SHIMS/tool"' \
            'touch "$SHIMS/git"' 'mv "$SHIMS" "$SHIMS.old"' 'mv ~/.local/share ~/.local/old'
        do says _VIOLATION wtjail --allow ~/.local -- sh -c "$attempt"; done
        fails 'inside a jail' wtjail --allow ~/.local -- wtjail shim --remove tool
        cmp "$shim" "$LAB/before"; test -x "$shim"; same "$(ls "$SHIMS")" tool

        wtjail shim --remove tool; test ! -e "$shim"; exits 1 wtjail shim --remove tool
        echo mine > "$shim"; fails 'not a shim' wtjail shim tool
        exits 1 wtjail shim --remove tool; same "$(cat "$shim")" mine"#);
}

#[test]
fn doctor_says_whether_the_shims_are_first() {
    needs!(Program("jq"));
    lab_with("tool", "true").sh(r#"
        check() { wtjail doctor --json | jq -r ".checks[] | select(.name == \"shims\") | $1"; }
        same "$(check .status)" ok; wtjail shim tool; PATH=$PATH:$SHIMS
        same "$(check .status)" limited
        eval "$(check '.remedies[0]' | sed 's/.*:  //')"
        same "$(check .detail)" 'first on PATH: tool'"#);
}

#[test]
fn the_agents_own_option_names_the_worktree() {
    let script = r#"pwd > "$WT/where"; touch "$SIB/leak" 2> /dev/null; true"#;
    lab_with("codex", script).sh(r#"
        shim=$(wtjail shim codex); cd "$SIB"
        for option in '--cd ../wt/src' --cd="$WT" "-C $WT"; do
            "$shim" exec $option; same "$(cat "$WT/where")" "$SIB"; rm "$WT/where"
        done
        test ! -e leak; fails 'main checkout' "$shim" exec --cd "$MAIN"; test ! -e "$WT/where""#);
}

#[test]
fn the_agents_option_for_a_worktree_makes_a_workspace() {
    lab_with(
        "claude",
        &format!(r#"shift 2; echo "$*" > words; {STRAYS}"#),
    )
    .sh(r#"
        shim=$(wtjail shim claude --outside run); cd "$MAIN"
        exits 7 wtjail -- claude --worktree one -p x
        same "$(cat "$(wtjail path one)/words")" '-p x'
        exits 7 "$shim" -p -w two x; same "$(cat "$(wtjail path two)/words")" '-p x'
        exits 7 "$shim" --worktree=one; same "$(cat "$(wtjail path one)/words")" ''
        exits 7 "$shim" -w -p x; says claude- wtjail list
        test ! -e leak; test ! -e where
        fails 'cannot name a workspace' "$shim" -w a/b
        fails 'main checkout' wtjail -- claude -- --worktree x"#);
}

#[test]
fn a_conversation_ends_with_lines_that_resume_it_jailed_and_land_it() {
    let script = r#"shift 2; echo "[$*]"; touch "$OUT/granted" "$MAIN/leak" 2> /dev/null
        test -e done && exit; touch done; git add done; git commit -qm done; touch loose"#;
    let lab = lab_with("claude", script);
    let mut terminal = Terminal::open(&lab);
    let mut run = |line: &str| terminal.press(&format!("{line}; echo over$?\n"), "over0");
    let offered = |screen: &str, label: &str| {
        let (_, rest) = screen.split_once(label).expect(screen);
        rest.lines().next().unwrap().trim().to_owned()
    };

    let screen =
        run(r#"cd "$MAIN"; wtjail --new job --base main --allow "$OUT/granted" -- claude"#);
    assert!(
        screen.contains("job has 1 commit and 1 uncommitted file"),
        "{screen}"
    );
    lab.sh(r#"rm "$OUT/granted" "$(wtjail path job)/loose""#);

    let screen = run(&offered(&screen, "resume it jailed:"));
    assert!(screen.contains("[--continue]"), "{screen}");
    for silent in [
        "-- claude -p x",
        "-- claude mcp list",
        "-- claude < /dev/null",
        "-q -- claude",
        "-- true",
    ] {
        let screen = run(&format!("wtjail --new job {silent}"));
        assert!(!screen.contains("resume"), "{silent}: {screen}");
    }

    run(&offered(&screen, "land it:"));
    lab.sh(r#"test -e "$OUT/granted"; test -e "$MAIN/done"; test ! -e "$MAIN/leak""#);
}
