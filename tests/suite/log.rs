//! Every run leaves a record, and `wtjail log` shows it.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::lab::{Lab, column, wait_until};
use crate::needs::needs;

const LOG: &str = r#"dir=$MAIN/.git/wtjail/log/$(id -u)"#;

fn runs(lab: &Lab, options: &str) -> Vec<Value> {
    lab.sh_json(&format!(r#"cd "$MAIN"; wtjail log --json {options}"#))
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn the_log_has_what_the_report_has() {
    let lab = Lab::new().given("wtjail -- true");
    let run = lab.jail("", r#"touch new "$MAIN/x" "$MAIN/x" || exit 7"#);
    let logged = runs(&lab, "");
    assert_eq!(logged.len(), 2);
    assert_eq!(logged[0], run.report);
    assert_eq!(run.report["run"]["state"], "ended");
    assert_eq!(run.report["run"]["name"], "wt");
    assert_eq!(
        (&logged[1]["command"], &logged[1]["changes"]),
        (&json!(["true"]), &Value::Null)
    );
    assert_eq!(runs(&lab, "wt").len(), 2);
    assert_eq!(runs(&lab, "wt-other").len(), 0);

    let id = run.report["run"]["id"].as_str().unwrap();
    assert_eq!(
        runs(&lab, &format!("--run {}", &id[..8])),
        std::slice::from_ref(&run.report)
    );

    lab.sh(&format!(
        r#"says "touch may not write $MAIN/x" wtjail log --run {id}
        says 'exit 7' wtjail log
        says 'no run' wtjail log --run zzz
        same $last 1"#
    ));
}

#[test]
fn a_log_of_version_1_is_still_understood() {
    let lab = Lab::new().given("wtjail -- true");
    let dir = lab.sh(&format!(r#"{LOG}; echo "$dir""#));
    lab.write(
        &format!("{dir}/8f5b677ed9.jsonl"),
        &lab.expand(include_str!("../fixtures/v1/log.jsonl")),
    );

    let run = &runs(&lab, "--run 8f5b677ed9")[0];
    assert_eq!(
        (&run["run"]["state"], &run["exit"]["code"]),
        (&json!("ended"), &json!(3))
    );
    assert_eq!(run["meta_root_state_drift"], false);
    assert_eq!(
        column(&run["violations"], "path"),
        [lab.expand("$MAIN/stray")]
    );
}

#[test]
fn a_run_is_there_while_it_runs_and_after_its_launcher_was_killed() {
    let lab = Lab::new();
    let mut jail = lab.start("", r#"touch "$MAIN/x" || cat"#);
    wait_until(|| runs(&lab, "")[0]["violations"] != json!([]));
    assert_eq!(runs(&lab, "")[0]["run"]["state"], "running");

    jail.kill().unwrap();
    jail.wait().unwrap();
    let lost = &runs(&lab, "")[0];
    assert_eq!(
        (&lost["run"]["state"], &lost["run"]["ended"]),
        (&json!("lost"), &Value::Null)
    );
    assert_eq!(column(&lost["violations"], "path"), [lab.expand("$MAIN/x")]);
}

#[test]
fn the_log_outlives_a_workspace_and_is_closed_to_jails_and_to_other_users() {
    let lab =
        Lab::new().given(r#"cd "$MAIN"; umask 0; wtjail --new job -- true; wtjail remove job"#);
    let file = lab.sh(&format!(
        r#"{LOG}
        same $(stat -c %a "$dir" "$dir"/*.jsonl | xargs | tr ' ' :) 700:600
        ls "$dir"/*.jsonl"#
    ));

    let before = std::fs::read(&file).unwrap();

    for attempt in ["rm", "truncate -s 0", "chmod 644", "touch -d 2001-01-01"] {
        lab.refuses(&format!("{attempt} {file}"), &file);
    }

    lab.sh(&format!(
        "fails 'keeps its log' wtjail --allow {file} -- true"
    ));
    assert_eq!(std::fs::read(&file).unwrap(), before);
    assert_eq!(runs(&lab, "job")[0]["command"], json!(["true"]));
}

#[test]
fn a_damaged_or_unwritable_log_costs_a_note() {
    let lab = Lab::new().given(&format!(
        r#"wtjail -- true
        {LOG}
        printf 'junk\n{{"cut' >> "$dir"/*.jsonl
        echo junk > "$dir/0000000000.jsonl"
        mkfifo "$dir/1111111111.jsonl""#
    ));

    let logged = runs(&lab, "");
    assert_eq!(logged.len(), 1);
    assert!(
        logged[0]["enforcement"]["notes"]
            .to_string()
            .contains("2 damaged lines"),
        "{}",
        logged[0]
    );

    lab.sh("says '0000000000.jsonl is damaged' wtjail log");

    lab.sh(&format!(r#"{LOG}; rm -r "$dir"; ln -s "$OUT" "$dir""#));
    let run = lab.jail("", "touch ran");
    assert_eq!(run.code, Some(0));
    assert!(
        run.stderr.contains("this run is not in the log"),
        "{}",
        run.stderr
    );

    lab.sh(r#"test -e ran; same "$(ls "$OUT")" keep"#);
}

#[test]
fn old_runs_go_and_so_do_those_beyond_the_size_but_never_a_running_one() {
    let lab = Lab::new().given("wtjail -- echo old");
    let jail = lab.start("", "cat");
    lab.sh(&format!(
        r#"{LOG}; touch -d '40 days ago' "$dir"/*; wtjail -- echo new"#
    ));

    let programs: Vec<_> = runs(&lab, "")
        .iter()
        .map(|run| run["command"][1].clone())
        .collect();
    assert_eq!(programs, ["new", "-c"]);

    lab.end(jail);

    lab.sh(&format!(
        r#"{LOG}
        for day in 1 2 3; do
            truncate -s 30M "$dir/000000000$day.jsonl"
            touch -d "$day days ago" "$dir/000000000$day.jsonl"
        done
        wtjail -- true
        test -e "$dir/0000000003.jsonl"
        touch -d '2 days ago' "$dir/since-pruning"
        wtjail -- true
        test -e "$dir/0000000002.jsonl" -a ! -e "$dir/0000000003.jsonl""#
    ));
}

#[test]
fn a_flood_of_refusals_is_counted_in_a_small_file() {
    let lab = Lab::new();
    let run = lab.jail(
        "-q",
        r#"for i in $(seq 6000); do
            { : > "$MAIN/same" || : > "$MAIN/$((i % 1200))" || :; } 2> /dev/null
        done"#,
    );

    assert_eq!(run.report["violations"][0]["count"], 6000);
    assert_eq!(runs(&lab, ""), [run.report]);

    lab.sh(&format!(
        r#"{LOG}; test $(stat -c %s "$dir"/*.jsonl) -lt 1500000"#
    ));
}

#[test]
fn a_jail_inside_a_jail_is_part_of_its_run() {
    let lab = Lab::new();
    let run = lab.jail(
        "",
        r#"wtjail --report inner.log -- touch "$MAIN/x" || wtjail -- true"#,
    );
    assert_eq!(
        lab.json("$WT/inner.log")["run"]["id"],
        run.report["run"]["id"]
    );
    assert_eq!(run.each("path"), [lab.expand("$MAIN/x")]);
    assert_eq!(runs(&lab, ""), [run.report]);
}

#[test]
fn follow_streams_every_workers_events() {
    let lab = Lab::new().given("wtjail -- echo earlier");
    let mut first = lab.start("", "cat");
    let mut follower = lab
        .command("exec wtjail log --follow --json")
        .spawn()
        .unwrap();

    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut expect = |name: &str, kind: &str| {
        let event: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        assert_eq!(
            (event["name"].as_str(), event["event"].as_str()),
            (Some(name), Some(kind))
        );
        event
    };

    expect("wt", "started");

    let pid = lab.sh(r#"cd "$SIB"; wtjail -q -- sh -c 'echo $$; exec mkdir "$MAIN/x"' || :"#);
    expect("wt-other", "started");
    let refused = expect("wt-other", "refused");
    assert_eq!(refused["path"], lab.expand("$MAIN/x"));
    assert_eq!(
        refused["caller"],
        json!({"pid": pid.parse::<u32>().unwrap(), "program": "mkdir"})
    );
    assert_eq!(expect("wt-other", "ended")["exit"]["code"], 1);

    first.kill().unwrap();
    first.wait().unwrap();
    expect("wt", "lost");
    drop(lines);
    assert!(
        follower.wait().unwrap().success(),
        "it should end with its reader"
    );
}

#[test]
fn following_one_run_ends_with_it() {
    let lab = Lab::new();
    let id = lab.jail("", "exit 3").report["run"]["id"].clone();
    let said = lab.sh(&format!("wtjail log --follow --run {id}"));
    assert!(
        said.contains("started bash") && said.ends_with("ended: exit 3"),
        "{said}"
    );
}

#[test]
fn the_summary_puts_checkouts_first_and_names_the_run_for_the_rest() {
    let lab = Lab::new();
    let run = lab.jail(
        "",
        r#"touch "$OUT"/{a,b,c,d,e,f} "$MAIN"/x{.tmp.1,.tmp.2,} 2> /dev/null || :"#,
    );
    assert_eq!(run.each("path").len(), 9);

    let first = run.stderr.lines().next().unwrap();
    assert!(
        first.contains(&lab.expand("touch may not write $MAIN/x (")),
        "{}",
        run.stderr
    );
    assert!(!run.stderr.contains(".tmp."), "{}", run.stderr);

    let id = run.report["run"]["id"].as_str().unwrap();
    assert!(
        run.stderr.contains(&format!(
            "and 2 more violations; in full:  wtjail log --run {id}"
        )),
        "{}",
        run.stderr
    );
}

#[test]
fn a_failed_launch_leaves_no_earlier_report_and_no_run() {
    let lab = Lab::new();
    lab.sh(
        r#"for mistake in "--allow=$LAB" --policy=nosuch --no-such-option --timeout=x \
            --worktree=/; do
            wtjail --report "$OUT/r" -- true
            test -s "$OUT/r"
            exits 125 wtjail $mistake --report "$OUT/r" -- true
            test ! -e "$OUT/r"
        done
        exits 125 wtjail --policy=nosuch --report "$OUT/keep" -- true
        same "$(cat "$OUT/keep")" keep"#,
    );

    assert_eq!(runs(&lab, "").len(), 5);
}

#[test]
fn diagnostics_show_each_decision() {
    Lab::new().sh(
        r#"said=$(WTJAIL_LOG=debug wtjail -- touch own "$MAIN/x" 2>&1 || :)
        grep -q "open $WT/own by touch: Pass" <<< "$said"
        grep -q "open $MAIN/x by touch: Deny" <<< "$said""#,
    );
}

#[test]
fn set_up_commands_get_the_whole_spec() {
    needs!(PYTHON);
    let lab = Lab::new();
    let set_up = r#"[workspace]
        post_create = [
            'git branch -D other',
            '! python3 -c "import socket; socket.socket()"',
            'touch "$OUT/made"',
        ]"#;

    lab.write("$MAIN/.wtjail.toml", set_up);

    lab.sh(
        r#"wtjail --new job --net none --allow-ref refs/heads/other --allow "$OUT" -- true
        test -e "$OUT/made"
        exits 1 git rev-parse -q --verify other"#,
    );
}
