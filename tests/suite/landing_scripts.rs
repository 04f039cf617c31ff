//! What a script learns from `wtjail land`, and how it ends a check.

use serde_json::Value;

use crate::lab::Lab;
use crate::needs::needs;
use crate::workspaces_ready::operate;

#[test]
fn each_refusal_has_its_code_and_names_the_real_obstacle() {
    needs!(Program("jq"));
    operate(
        &Lab::new(),
        r#"why() {
            exits 1 wtjail land --json "${@:3}" > "$LAB/json" 2> "$LAB/said"
            same "$(jq -r .code "$LAB/json")" "$1"; says "$2" cat "$LAB/said"
        }
        wtjail new idle; why nothing_to_land 'no commit that' idle
        work job 'echo job > b'; job=$(wtjail path job)
        why check_failed 'the check `false` failed' job --check false
        wtjail log --json --run "$(jq -r .check_run "$LAB/json")" | jq -e '.[0].run.kind == "check"'
        echo x > "$job/loose"; why uncommitted loose job; rm "$job/loose"
        echo draft > b; why blocked 'work in' job; git commit -qam mine
        why conflict 'conflicts with main in b' job; jq -e '.check_run == null' "$LAB/json"
        exits 1 git -C "$job" merge main; why uncommitted 'a merge' job; git -C "$job" merge --abort

        wtjail --new job -- sh -c 'touch up.log; sleep 100' &
        await -e "$job/up.log"; why running 'wtjail stop job' job; wtjail stop job

        git push -q origin other:refs/heads/stable; work fix 'echo x > fix' --base origin/stable
        why blocked 'no such local branch' fix
        eval "$(sed -n 's/.*make it:  //p' "$LAB/said")"
        wtjail land --json fix | jq -e '.landed and .code == null'; git cat-file -e stable:fix"#,
    );
}

#[test]
fn each_run_says_what_it_was_for() {
    let lab = Lab::new();
    operate(
        &lab,
        r#"config 'post_create = [": up"]' 'pre_remove = [": down"]' 'check = ": check"'
        work job 'echo x > f'; wtjail land job"#,
    );

    let runs = lab.sh_json("wtjail log --json");
    let kinds_of = |word: &str| -> Vec<&Value> {
        let runs = runs.as_array().unwrap().iter();
        let runs = runs.filter(|run| run["command"].to_string().contains(word));
        runs.map(|run| &run["run"]["kind"]).collect()
    };
    assert_eq!(kinds_of("echo x"), ["command"]);
    assert_eq!(kinds_of(": up"), ["setup"; 2]);
    assert_eq!(kinds_of(": check"), ["check"]);
    assert_eq!(kinds_of(": down"), ["teardown"; 2]);
}

#[test]
fn a_check_shows_in_list_and_ends_by_stop_or_timeout() {
    operate(
        &Lab::new(),
        r#"work job 'echo x > f'; export UP=$OUT/up
        says 'timed out' wtjail land job --check 'sleep 100' --timeout 0.2s; same $last 1

        for settings in 'check = "touch $UP; sleep 100"' \
            $'post_create = ["touch $UP; sleep 100"]\ncheck = "true"'
        do
            config "$settings"; wtjail land job --allow "$OUT" 2> "$LAB/said" & landing=$!
            await -e "$UP"; rm "$UP"
            says checking wtjail list; says '"checking": true' wtjail list --json
            wtjail stop job; exits 1 wait $landing
            says '`wtjail stop` ended its check' cat "$LAB/said"
        done
        exits 1 grep checking <(wtjail list); exits 1 wtjail stop job; test ! -e f
        same "$(ls -A ~/.worktrees/app)" job"#,
    );
}

#[test]
fn with_json_an_error_is_json_too() {
    let lab = Lab::new();
    for (command, kind, words) in [
        (
            "land --json wt-othr",
            "repository",
            "the nearest is wt-other",
        ),
        (
            "changes wt-othr --json",
            "repository",
            "the nearest is wt-other",
        ),
        ("new --json 'a b'", "usage", "a b"),
        ("list --json --nonsense", "usage", "--nonsense"),
    ] {
        let error = &lab.sh_json(&format!("exits 125 wtjail {command}"))["error"];
        assert_eq!(error["kind"], kind, "{command}");
        assert!(error["message"].to_string().contains(words), "{error}");
        assert!(error["remedies"].is_array());
    }
    lab.sh(r#"same "$(exits 125 wtjail --worktree none -- echo --json)" ''"#);
}

#[test]
fn worktree_takes_a_name_where_no_such_path_is() {
    operate(
        &Lab::new(),
        r#"job=$(wtjail new job); same "$(wtjail --worktree job -- pwd)" "$job"
        fails 'the nearest is job' wtjail --worktree jbo -- true
        ln -s "$SIB" job; same "$(wtjail --worktree job -- pwd -P)" "$SIB"
        says 'allow [OPTIONS] <NAME> [PATH]' wtjail allow --help"#,
    );
}
