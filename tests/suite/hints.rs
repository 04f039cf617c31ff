//! The options that a violation offers. `Lab::refuses` also follows the hint of each refusal.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::needs::needs;
use crate::workspaces_ready::operate;

/// The script is refused, all that is offered is `expected`, and with that it works.
#[track_caller]
fn offers(lab: &Lab, options: &str, script: &str, expected: &str) {
    let offered = lab.jail(options, script).offered();
    assert_eq!(offered, Some(lab.expand(expected)), "{script}");

    let run = lab.jail(&format!("{options} {}", lab.expand(expected)), script);
    assert_eq!((run.code, run.each("path")), (Some(0), vec![]), "{script}");
}

#[test]
fn one_more_try_is_enough() {
    let lab = Lab::new().given(
        r#"mkdir -p ~/.old/logs ~/.config/tool/a ~/.kit/bin ~/.kit/state/a ~/notes "$OUT"/{d,e,f}
        touch "$OUT"/d/{1,2} "$OUT/e/1" ~/.toolrc"#,
    );
    for (script, expected) in [
        ("mkdir -p ~/.new/logs; touch ~/.new/x", "--allow $HOME/.new"),
        ("touch ~/.old/logs/$$; touch ~/.old/x", "--allow $HOME/.old"),
        (
            "cd ~/.config/tool; touch a/$$; touch b",
            "--allow $HOME/.config/tool",
        ),
        ("mkdir -p ~/.local/share/t", "--allow $HOME/.local/share/t"),
        (
            "touch ~/.kit/state/a/$$; touch ~/.kit/state/b",
            "--allow $HOME/.kit/state",
        ),
        ("echo x > ~/.toolrc", "--allow $HOME/.toolrc"),
        ("touch ~/notes/today", "--allow $HOME/notes/today"),
        ("sed -i s/e/a/ $OUT/keep", "--allow $OUT"),
        ("rm -r $OUT/d", "--allow $OUT/d"),
        ("mv $OUT/e/1 $OUT/f/2", "--allow $OUT/e --allow $OUT/f"),
        ("git push -q origin HEAD:refs/heads/new", "--allow $ORIGIN"),
        ("git branch -qD other", "--allow-ref refs/heads/other"),
        ("mkdir -p ~/.codex/sessions/$$", "--policy codex"),
        ("touch ~/.codex/history.jsonl", "--policy codex"),
    ] {
        offers(&lab, "", script, expected);
    }
}

/// About one in 200 of the names that `mkstemp` and `mkdtemp` draw has only small letters.
#[test]
fn a_temporary_name_that_reads_like_a_word_is_offered_its_directory() {
    needs!(PYTHON);
    let lab = Lab::new().given("touch private; chmod 600 private");
    let make = |call: &str, path: &str| {
        format!(r#"python3 -c 'from os import *; from sys import argv; {call}' "{path}""#)
    };
    let mkstemp = "open(argv[1], O_RDWR | O_CREAT | O_EXCL, 0o600)";
    let mkdtemp = "mkdir(argv[1], 0o700)";

    for (script, expected) in [
        (make(mkstemp, "$OUT/sedamptrk"), "--allow $OUT"),
        (make(mkstemp, "$OUT/a-kq_wz_ab"), "--allow $OUT"),
        (make(mkdtemp, "$OUT/job.Amptrk"), "--allow $OUT"),
        // These are private too, but their names are chosen.
        ("cp private $OUT/copied".into(), "--allow $OUT/copied"),
        (make(mkdtemp, "$HOME/.signer"), "--allow $HOME/.signer"),
        (make(mkdtemp, "$HOME/papers"), "--allow $HOME/papers"),
    ] {
        offers(&lab, "", &script, expected);
    }

    let run = lab.jail("", &make(mkstemp, "$HOME/sedamptrk"));
    assert_eq!(run.each("path"), [lab.expand("$HOME/sedamptrk")]);
    assert_eq!(run.offered(), None);
}

#[test]
fn a_secret_and_a_server_are_offered_too() {
    needs!(PYTHON);
    let lab = Lab::new().given("mkdir ~/.aws; echo made-up > ~/.aws/credentials");
    let _server = std::os::unix::net::UnixListener::bind(lab.expand("$OUT/s")).unwrap();

    let read = "cat ~/.aws/credentials";
    offers(
        &lab,
        "--policy guarded",
        read,
        "--allow-read $HOME/.aws/credentials",
    );
    let dial = r#"python3 -c 'import socket as s, sys; s.socket(s.AF_UNIX).connect(sys.argv[1])' \
        "$OUT/s""#;
    offers(&lab, "--policy guarded", dial, "--allow $OUT/s");
}

#[test]
fn no_checkout_start_up_file_or_directory_of_programs_is_offered() {
    let lab = Lab::new().given(
        r#"git init -q "$LAB/api"; git init -q "$OUT/holder/repo"; touch "$OUT/holder/f"
        mkdir -p ~/.local/bin ~/.kit/bin ~/.config/fish/conf.d ~/.ssh ~/dotfiles ~/tools ~/.codex
        touch ~/dotfiles/zshrc; ln -s dotfiles/zshrc ~/.zshrc"#,
    );
    let path = lab.expand("$HOME/tools:$PATH");
    let lab = lab.with("PATH", &path);

    for script in [
        "touch $MAIN/x",
        "touch $SIB/x",
        "touch $LAB/api/x",
        "touch $LAB/api/.git/x",
        "sed -i 1d $OUT/holder/f",
        "mv $OUT/keep $MAIN/x",
        "git commit -q --allow-empty -m x; git update-ref refs/heads/main HEAD",
        "git update-ref refs/heads/sibling HEAD",
        "touch ~/.bashrc",
        "echo x >> ~/.zshrc",
        "git config --global a.b c",
        "touch ~/.config/fish/conf.d/x.fish",
        "touch ~/.ssh/authorized_keys",
        "touch ~/.codex/config.toml",
        "touch ~/.local/bin/x",
        "touch ~/.kit/bin/x",
        "touch ~/tools/x",
        "mktemp -p ~",
    ] {
        let run = lab.jail("", script);
        let violations = run.report["violations"].as_array().unwrap();
        assert_eq!(violations[0].get("allow"), Some(&Value::Null), "{script}");
        assert!(!run.stderr.contains("--allow"), "{script}: {}", run.stderr);
    }
}

#[test]
fn wtjail_allow_is_offered_only_while_the_jail_runs() {
    let lab = Lab::new();
    let jail = lab.start(
        "",
        r#"exits 1 touch "$OUT/x"; wtjail violations > said; cat"#,
    );
    lab.sh(r#"await -s said; says "wtjail allow wt $OUT/x" cat said"#);
    let run = lab.end(jail);

    let allow = json!(["--allow", lab.expand("$OUT/x")]);
    assert_eq!(run.report["violations"][0]["allow"], allow);
    let logged = lab.sh(&format!("wtjail log --run {}", run.report["run"]["id"]));
    for text in [run.stderr, logged] {
        assert!(text.contains(&lab.expand("or run with --allow $OUT/x")));
        assert!(!text.contains("wtjail allow"), "{text}");
    }
}

#[test]
fn a_refused_set_up_prints_a_command_that_works_without_its_workspace() {
    let script = r#"config 'post_create = ["touch $OUT/f"]'
        exits 125 wtjail new job 2> "$LAB/said"
        eval "$(grep -o 'wtjail allow.*' "$LAB/said")"; wtjail new job; test -e "$OUT/f""#;
    operate(&Lab::new(), script);

    let bare = Lab::new();
    let origin = bare.expand("$ORIGIN");
    operate(&bare.with("MAIN", &origin), script);
}
