//! A jail's journal, and the requests that pass between the operator and a running jail.
//!
//! A jail goes on running after an upgrade, so each side has to understand the other's release.

use std::fs::File;

use nix::unistd::geteuid;

use super::private_dir;
use crate::lab::Lab;
use crate::samples::install;

/// The name of the mailbox in the sample journal's address.
const MAILBOX: &str = "00bdb8b384";

/// Installs the journal of a jail that switched to its new branch `mine`, and returns its path.
fn install_journal(lab: &Lab) -> String {
    let journal = lab.expand("$MAIN/.git/wtjail/runs/0123456789");
    let values = [("$USER_ID", geteuid().as_raw().into())];
    install(lab, &journal, fixture!("journal"), &values);
    journal
}

/// Makes the sample's jail seem to be running, until the result is dropped.
fn pretend_to_run(lab: &Lab) -> File {
    let journal = File::open(install_journal(lab)).unwrap();
    journal.lock().unwrap();
    journal
}

fn mailbox(lab: &Lab, name: &str) -> String {
    format!("{}/{name}", private_dir(lab, "requests-v1"))
}

#[test]
fn a_killed_jails_own_branch_stays_its_own() {
    // No ledger has this branch, so only the journal's `on_branch` line can say whose it is.
    let lab = Lab::new().given(
        r#"git switch -q -c mine
        mkdir -m 700 "$TMPDIR/wtjail-232b53aee9""#,
    );
    let journal = install_journal(&lab);

    lab.works("commit");

    lab.sh(&format!(
        r#"test ! -e "{journal}"
        same "$(ls -A "$TMPDIR")" """#
    ));
}

#[test]
fn an_older_jail_is_sent_the_request_that_it_expects_and_its_answers_are_read() {
    let lab = Lab::new().given("mkdir ~/datasets");
    let mailbox = mailbox(&lab, MAILBOX);
    let lab = lab.with("MAILBOX", &mailbox);
    install(&lab, "$LAB/request", fixture!("requests/request"), &[]);
    install(&lab, "$LAB/yes", fixture!("requests/answer-yes"), &[]);
    install(&lab, "$LAB/no", fixture!("requests/answer-no"), &[]);
    let _running = pretend_to_run(&lab);

    lab.sh(r#"answer() {
            for _ in $(seq 500); do
                request=$(compgen -G "$MAILBOX/*.request") && break
                sleep 0.02
            done
            mv "$request" "$LAB/sent"
            cp "$1" "$LAB/answer"
            mv "$LAB/answer" "${request%.request}.answer"
        }

        answer "$LAB/yes" &
        says 'for 1 running jail' wtjail allow wt ~/datasets --ref refs/heads/other
        wait $!

        answer "$LAB/no" &
        fails 'start it again with --allow' wtjail allow wt ~/datasets --ref refs/heads/other
        wait $!"#);

    assert_eq!(lab.json("$LAB/sent"), lab.json("$LAB/request"));
}

#[test]
fn an_older_jail_is_asked_to_stop_at_its_address() {
    let lab = Lab::new();
    let stop = format!("{}/stop", mailbox(&lab, MAILBOX));
    let running = pretend_to_run(&lab);

    let operator = lab.command("wtjail stop wt").spawn().unwrap();
    lab.sh(&format!(r#"await -e "{stop}""#));
    drop(running);

    assert!(operator.wait_with_output().unwrap().status.success());
}

#[test]
fn a_jail_obeys_an_older_wtjails_request_and_stop() {
    let lab = Lab::new().given("mkdir ~/datasets");
    let mut jail = lab.start(
        "--timeout 60",
        "await -e go.log
        touch ~/datasets/f
        git branch -D other
        touch done.log
        read -r _",
    );
    let _stdin = jail.stdin.take();
    let header = lab.sh_json(r#"head -n 1 "$MAIN"/.git/wtjail/runs/*"#);
    let mailbox = mailbox(&lab, header["run"]["address"]["name"].as_str().unwrap());
    install(&lab, "$LAB/request", fixture!("requests/request"), &[]);
    install(&lab, "$LAB/yes", fixture!("requests/answer-yes"), &[]);

    lab.sh(&format!(
        r#"mkdir "{mailbox}"
        mv "$LAB/request" "{mailbox}/0123456789.request"
        await -e "{mailbox}/0123456789.answer"
        same "$(cat "{mailbox}/0123456789.answer")" "$(cat "$LAB/yes")"

        touch go.log
        await -e done.log
        test -e ~/datasets/f
        exits 1 git rev-parse -q --verify other"#
    ));
    lab.write(&format!("{mailbox}/stop"), fixture!("requests/stop"));

    let run = lab.end(jail);
    assert_eq!(run.code, Some(124));
    assert!(run.stderr.contains("`wtjail stop` ended"), "{}", run.stderr);
}
