//! The broker's fast lane passes nothing that the whole road would serve or refuse.
//!
//! A debug build checks that for every call of every test. This holds a release build to it too.

use std::collections::BTreeSet;

use crate::lab::Lab;
use crate::needs::needs;

/// What came of the calls on `path`, without repeats.
#[track_caller]
fn outcomes(lab: &Lab, options: &str, path: &str) -> String {
    lab.write("$LAB/calls.py", include_str!("programs/plain_calls.py"));
    let run = lab.jail(options, &format!(r#"python3 "$LAB/calls.py" {path}"#));
    assert_eq!(run.code, Some(0), "{}", run.stderr);

    let last_words = run
        .stdout
        .lines()
        .filter_map(|line| line.rsplit(' ').next());
    Vec::from_iter(last_words.collect::<BTreeSet<_>>()).join(" ")
}

#[test]
fn no_way_of_naming_a_secret_gets_past_it() {
    needs!(PYTHON);
    let lab = Lab::new().given(
        r#"mkdir ~/.ssh ~/.aws ~/dotfiles; echo .env >> "$MAIN/.git/info/exclude"
        echo made-up | tee ~/.ssh/id ~/.ssh/id.pub ~/dotfiles/aws "$MAIN/.env" .env
        ln -s ~/.ssh/id link; ln -s ~/.ssh keys; ln -s ../dotfiles/aws ~/.aws/credentials"#,
    );
    let guarded = "--policy guarded";
    for (path, expected) in [
        ("$WT/b", "ok"),
        ("$WT/.env", "ok"),
        ("~/.ssh/id.pub", "ok"),
        ("~/.ssh/id", "EACCES"),
        ("$MAIN/.env", "EACCES"),
        ("~/dotfiles/aws", "EACCES"),
        ("$WT/link", "EACCES ELOOP"),
        ("$WT/keys/id", "EACCES ENOENT"),
    ] {
        assert_eq!(outcomes(&lab, guarded, path), expected, "{path}");
    }

    lab.sh("ln ~/.ssh/id twin");
    assert_eq!(outcomes(&lab, guarded, "$WT/twin"), "EACCES");
    assert_eq!(outcomes(&lab, guarded, "$WT/b"), "ok");
}

#[test]
fn a_new_directory_is_still_served_or_refused() {
    needs!(PYTHON);
    let lab = Lab::new().given(r#"ln -s "$MAIN" main"#);
    for (path, expected) in [
        ("$WT/src", "EEXIST"),
        ("$MAIN/src", "EEXIST"),
        ("$WT/new", "EEXIST ok"),
        ("$MAIN/.git/refs/heads/topic", "EEXIST ok"),
        ("$MAIN/new", "EACCES"),
        ("$WT/main/new", "EACCES ENOENT"),
    ] {
        assert_eq!(outcomes(&lab, "", path), expected, "{path}");
    }
    let report = lab.json("$LAB/report.json");
    assert_eq!(report["violations"][0]["path"], lab.expand("$MAIN/new"));
}
