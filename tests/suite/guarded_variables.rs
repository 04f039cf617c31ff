//! What is said of removed variables, and what is stored of their values.

use serde_json::json;

use crate::lab::Lab;
use crate::needs::needs;

const SECRET: &str = "made-up-0123456789-abcdefghijklmnopqrstuvwxyz-0123456789";

#[test]
fn a_variable_that_a_file_sets_again_is_not_called_removed() {
    needs!(Program("zsh"));
    let lab = Lab::new()
        .with("DEPLOY_TOKEN", "1")
        .with("NPM_TOKEN", "1")
        .with("SYSTEM_ACCESSTOKEN", "1")
        .with("GOOGLE_CREDENTIALS_JSON", "1");
    lab.write(
        "$HOME/.zshenv",
        "# export SYSTEM_ACCESSTOKEN=1\r\n[ -f ~/keys ] && . \"$HOME/keys\"\n",
    );
    lab.write("$HOME/keys", "export DEPLOY_TOKEN=again\n");
    lab.write(
        "$MAIN/.claude/settings.local.json",
        r#"{"env": {"NPM_TOKEN": "1"}}"#,
    );

    let run = lab.jail("--policy guarded", "zsh -c 'echo $DEPLOY_TOKEN'");
    let enforcement = &run.report["enforcement"];
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("again\n", ""));
    assert_eq!(
        enforcement["removed_variables"],
        json!(["GOOGLE_CREDENTIALS_JSON", "SYSTEM_ACCESSTOKEN"])
    );
    for note in [
        "DEPLOY_TOKEN was removed, but $HOME/keys sets it",
        "NPM_TOKEN was removed, but $MAIN/.claude/settings.local.json sets it",
    ] {
        let notes = enforcement["notes"].to_string();
        assert!(notes.contains(&lab.expand(note)), "{notes}");
    }
}

#[test]
fn the_agent_is_told_at_its_start_and_the_user_after_a_failure() {
    Lab::new().with("NPM_TOKEN", SECRET).sh(
        r#"says '--allow-env NPM_TOKEN' wtjail --policy guarded -- sh -c 'test "$NPM_TOKEN"'
        same "$(wtjail --policy guarded --allow-env NPM_TOKEN -- sh -c 'test "$NPM_TOKEN"' 2>&1)" ""
        same "$(wtjail --policy guarded -- true 2>&1)" ""
        says 'were removed: NPM_TOKEN' wtjail --policy guarded -- wtjail hook \
            <<< '{"hook_event_name": "SessionStart", "session_id": "s"}'"#,
    );
}

#[test]
fn the_key_that_an_agents_config_names_is_kept() {
    Lab::new()
        .with("A_KEY", "a")
        .with("B_KEY", "b")
        .sh(r#"mkdir ~/.codex
        seen() { wtjail --policy guarded --policy codex -- sh -c 'echo $A_KEY$B_KEY'; }
        for config in '[model_providers.a]\r\nenv_key="A_KEY" # env_key = "B_KEY"\r\n' \
            "\xef\xbb\xbf# env_key = 'B_KEY'\nmodel_providers = { a = { env_key = 'A_KEY' } }"; do
            printf "$config" > ~/.codex/config.toml; same "$(seen)" a
        done
        echo 'env_key = "*"' > ~/.codex/config.toml; same "$(seen)" """#);
}

#[test]
fn no_part_of_a_value_is_stored() {
    let long = format!("made-up-0123{}", "x".repeat(9000));
    Lab::new().with("A_TOKEN", SECRET).with("B_TOKEN", &long).sh(
        r#"guarded() { wtjail --policy guarded --report "$OUT/r$((++runs))" "$@" 2>> "$OUT/said"; }
        runs=0
        for value in $A_TOKEN $B_TOKEN; do
            echo only > n; guarded -- git -c a.b=$value clean -qfd
        done
        says 'git -c a.b=$B_TOKEN' wtjail checkpoints

        guarded -- sh -c 'touch started.log; until test -e done.log; do sleep 0.02; done' &
        await -e started.log
        git -C "$MAIN" commit -q --allow-empty -m "use $A_TOKEN"; touch "$MAIN/$A_TOKEN" done.log
        wait $!
        grep -q 'use $A_TOKEN' "$OUT/said"
        exits 1 grep -r made-up-0123 "$OUT" "$MAIN/.git/wtjail/log" \
            "$MAIN/.git/wtjail/checkpoints""#,
    );
}
