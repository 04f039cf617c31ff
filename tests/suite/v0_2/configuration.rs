//! The keys that 0.2 added to policies and to the two config files.

use crate::lab::{Lab, column};
use crate::samples::install;

/// Asserts that `wtjail policy show OPTIONS` has each of the entries, given as kind and value.
#[track_caller]
fn assert_shows(lab: &Lab, options: &str, expected: &[(&str, &str)]) {
    let shown = lab.sh_json(&format!("wtjail policy show --json {options}"));
    let kinds = column(&shown, "kind");
    let entries: Vec<_> = kinds.into_iter().zip(column(&shown, "value")).collect();

    for (kind, value) in expected {
        let value = lab.expand(value);
        assert!(
            entries.contains(&(kind, &value)),
            "no {kind} {value} in {entries:?}"
        );
    }
}

#[test]
fn a_policy_file() {
    let lab = Lab::new()
        .with("MADE_UP_TOKEN", "1")
        .with("KEPT_TOKEN", "1")
        .given(
            "mkdir ~/tool ~/shared ~/secrets
            touch ~/secrets/{key,key.pub,opened}",
        );
    lab.write("$LAB/policy.toml", fixture!("policy.toml"));
    let option = r#"--policy "$LAB/policy.toml""#;

    assert_shows(
        &lab,
        option,
        &[
            ("shared", "$HOME/shared"),
            ("protect", "$HOME/tool/*.sh"),
            ("closed", "$HOME/daemon.sock"),
            ("server", "$HOME/server.sock"),
            ("push", "own"),
            ("hosts", "localhost example.invalid @agent"),
            ("hide", "$HOME/secrets (for tac)"),
            (
                "hide",
                "private.log, where another checkout ignores it (for tac)",
            ),
            ("reserve", "$HOME/tool/history (deleting, for tee)"),
            ("reserve", "$HOME/tool/plugins (writing, for tee)"),
        ],
    );

    let run = lab.jail(
        option,
        r#"same "${MADE_UP_TOKEN-}/$KEPT_TOKEN/$TOOL_NAME" /1/tool-wt
        cat ~/secrets/{key.pub,opened}
        exits 1 cat ~/secrets/key
        echo discarded > ~/update-check"#,
    );
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    assert_eq!(run.each("path"), [lab.expand("$HOME/secrets/key")]);
    lab.sh("test ! -e ~/update-check");
}

#[test]
fn the_users_config() {
    let lab = Lab::new().given("mkdir ~/datasets ~/everywhere ~/here");
    let dir = "$HOME/.config/wtjail";
    install(
        &lab,
        &format!("{dir}/config.toml"),
        fixture!("config.toml"),
        &[],
    );
    for name in ["everywhere", "here"] {
        let policy = format!(r#"write = ["~/{name}"]"#);
        lab.write(&format!("{dir}/policies/{name}.toml"), &policy);
    }

    assert_shows(&lab, "", &[("hosts", "localhost example.invalid")]);
    lab.sh(
        "wtjail --fail-on-violation -- touch ~/{datasets,everywhere,here}/f
        wtjail --fail-on-violation -- git branch -D other",
    );

    // The tally's time is that of the last pruning, and one is due after a day.
    lab.sh(r#"echo draft | tee old new
        wtjail -- rm old
        sleep 1.1
        touch -d 2001-01-01 "$MAIN"/.git/wtjail/checkpoints/$UID/since-pruning
        wtjail -- rm new

        same "$(wtjail checkpoints | grep -c 'rm old' || true)" 0"#);
}

#[test]
fn the_repositorys_config() {
    let lab = Lab::new();
    lab.write("$MAIN/.wtjail.toml", fixture!("repo.wtjail.toml"));

    assert_shows(&lab, "", &[("push", "own")]);
}
