//! The other tests rely on these: a lab's checks can fail, and a skip is seen.

use std::process::{Command, Output};

use crate::lab::Lab;
use crate::needs::needs;

#[test]
fn a_script_stops_at_any_failure() {
    let lab = Lab::new();
    for (step, said) in [
        ("false | cat", "line 2 failed"),
        (r#"same "$(false)" """#, "line 2 failed: false"),
        (r#"same "$(false; true)$(true)" """#, "line 2 failed: false"),
        (r#"test ! -e "$(false)/absent""#, "line 2 failed: false"),
        (r#"test -z "$(exits 1 true)""#, "line 2: exit 0, not 1"),
        (r#"test ! -e "$MISSPELT/absent""#, "MISSPELT"),
        ("same $(true) $(true)", "line 2: same takes two words"),
        ("same a b", "line 2: 'a' is not 'b'"),
        ("exits 0 $(true)", "line 2: no command"),
        ("says '' true", "line 2: no ''"),
        ("fails a echo a", "line 2: exit 0, not 125"),
    ] {
        for rest in ["", "\necho went on"] {
            let script = format!("echo began\n{step}{rest}");
            let bare = lab.command(&script).output().unwrap();
            assert!(
                !bare.status.success() && bare.stdout == b"began\n",
                "{step}: {bare:?}"
            );
            let run = lab.jail("", &script);
            assert!(
                run.code != Some(0) && run.stdout == "began\n",
                "{step}: {}",
                run.stdout
            );
            assert!(run.stderr.contains(said), "{step}: {}", run.stderr);
        }
    }
}

/// Runs one test of this suite again, under `env` with `options`.
fn again(test: &str, options: &[&str]) -> Output {
    let mut env = Command::new("env");
    env.env_remove("WTJAIL_TEST_ALL")
        .env_remove("WTJAIL_TEST_EXCUSED")
        .env(INNER, "1")
        .args(options);
    let done = env
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", test])
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&done.stdout).contains("running 1 test\n"),
        "{done:?}"
    );
    done
}

/// Set in a test that `again` runs.
const INNER: &str = "WTJAIL_TEST_INNER";

#[test]
fn a_script_inherits_no_signal_state() {
    if std::env::var_os(INNER).is_some() {
        assert_eq!(Lab::new().sh("env --list-signal-handling true 2>&1"), "");
        return;
    }

    let done = again(
        "harness::a_script_inherits_no_signal_state",
        &["--ignore-signal=INT,QUIT", "--block-signal=USR1"],
    );
    assert!(done.status.success(), "{done:?}");
}

#[test]
fn a_skip_is_printed_or_forbidden() {
    const NAME: &str = "harness::a_skip_is_printed_or_forbidden";

    if std::env::var_os(INNER).is_some() {
        needs!(Program("bash"), Git(999));
        panic!("it did not skip");
    }

    for (options, may_skip) in [
        (&[][..], true),
        (&["WTJAIL_TEST_ALL=1"], false),
        (&["WTJAIL_TEST_ALL=1", "WTJAIL_TEST_EXCUSED=root"], false),
        (
            &["WTJAIL_TEST_ALL=1", "WTJAIL_TEST_EXCUSED=root newer-git"],
            true,
        ),
    ] {
        let done = again(NAME, options);
        let is_printed =
            String::from_utf8_lossy(&done.stderr).contains(": it needs git 2.999 or later\n");
        assert_eq!(
            (done.status.success(), is_printed),
            (may_skip, may_skip),
            "{options:?}: {done:?}"
        );
    }
}
