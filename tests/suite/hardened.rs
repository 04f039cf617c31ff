//! What CI and containers rely on. `ci/containers` and `ci/kernels` try the same in real ones.

use serde_json::Value;

use crate::lab::Lab;
use crate::needs::{Need, has, needs};

/// A policy that limits reads lets only the system's programs run.
pub const SYSTEM_PROGRAMS: Need = Need::Probe(
    "git, bash and coreutils under /usr or /bin",
    r#"for name in git bash cat; do [[ $(realpath "$(type -P $name)") =~ ^/(usr|bin)/ ]]; done"#,
);

fn notes(report: &Value) -> String {
    report["enforcement"]["notes"].to_string()
}

#[test]
fn privileges_are_gone() {
    Lab::new().works(
        r#"grep -q 'NoNewPrivs:.1' /proc/self/status
        permitted=$(grep CapPrm /proc/self/status | cut -f2)
        same $(( 16#$permitted & ~0xb )) 0"#,
    );
}

#[test]
fn dangerous_calls_are_gone() {
    needs!(PYTHON);
    Lab::new().works(
        r#"python3 -c 'import ctypes; c = ctypes.CDLL(None, use_errno=True); io_uring_setup = 425
assert (c.syscall(io_uring_setup, 1, None), ctypes.get_errno()) == (-1, 1)'"#,
    );
}

#[test]
fn in_place_in_a_shallow_detached_checkout() {
    let lab = Lab::new().given(
        r#"git clone -q --depth 1 "file://$ORIGIN" "$LAB/ci"
        cd "$LAB/ci"
        git switch -q --detach"#,
    );

    // A runner's checkout is often another user's.
    if has(Need::Root) {
        lab.sh(r#"chown -R 12345 "$LAB/ci""#);
    }

    let in_place = r#"-q --in-place --worktree "$LAB/ci""#;
    let run = lab.jail(
        in_place,
        "commit; git switch -q -c job; commit; git tag done; echo x >> b; git stash -q",
    );
    assert_eq!(
        (
            run.code,
            run.each("path").len(),
            &run.report["meta_root_state_drift"]
        ),
        (Some(0), 0, &Value::Null),
        "{}",
        run.stderr
    );
    assert!(notes(&run.report).contains("best effort"));

    let run = lab.jail(
        in_place,
        r#"touch "$OUT/f" || touch .git/hooks/pre-push || git config core.hooksPath x"#,
    );
    assert_eq!(run.each("zone"), ["outside", "git_dir", "git_dir"]);

    lab.sh(r#"test ! -e "$OUT/f" -a ! -e "$LAB/ci/.git/hooks/pre-push"
        exits 1 grep -qi hookspath "$LAB/ci/.git/config"
        cd "$MAIN"
        wtjail --in-place -- git commit -q --allow-empty -m main
        same $(git rev-list --count main) 2"#);
}

#[test]
fn landlock_only_says_what_it_gives_up() {
    let lab = Lab::new();
    let run = lab.jail("--landlock-only", r#"commit; touch "$MAIN/leak""#);
    assert_eq!(
        (run.code, run.report["enforcement"]["mode"].as_str()),
        (Some(1), Some("landlock_only"))
    );
    assert!(
        notes(&run.report).contains("any ref can be moved")
            && run.stderr.contains("any ref can be moved")
    );

    lab.sh(r#"test ! -e "$MAIN/leak"; same $(git rev-list --count task) 2"#);
}

#[test]
fn a_timeout_ends_the_whole_tree() {
    let lab = Lab::new();
    let run = lab.jail(
        "--timeout 1 --orphans keep",
        "trap '' TERM; setsid sleep 1000 > /dev/null 2>&1 & echo $! > pid; sleep 1000",
    );
    assert_eq!(
        (run.code, &run.report["exit"]["timed_out"]),
        (Some(124), &Value::Bool(true))
    );

    lab.sh("test -s pid; exits 1 kill -0 $(cat pid); wtjail --timeout 10m -- true");
}

#[test]
fn the_network_can_be_closed_or_narrowed_to_ports() {
    needs!(
        PYTHON,
        USER_NAMESPACES,
        Probe(
            "IPv6",
            "unshare -rn grep -qx 0 /proc/sys/net/ipv6/conf/lo/disable_ipv6"
        )
    );

    let lab = Lab::new();
    lab.write("$LAB/network.py", include_str!("programs/network.py"));

    let reached = |options: &str| {
        lab.sh(&format!(
            r#"unshare -rn python3 "$LAB/network.py" wtjail {options} --"#
        ))
    };
    assert_eq!(reached(""), "pair tcp4:8001 tcp4:8002 tcp6:8001 udp4 udp6");
    assert_eq!(reached("--net none"), "pair");

    if has(Need::Landlock(4)) {
        assert_eq!(reached("--allow-port 8001"), "pair tcp4:8001 tcp6:8001");
    }
}

#[test]
fn a_policy_can_limit_reads_variables_and_resources() {
    needs!(SYSTEM_PROGRAMS);
    let lab = Lab::new().with("SECRET", "1").with("KEPT_ONE", "1");
    let policy = "read = ['/usr', '/lib*', '/bin', '/etc']\n\
        env = ['PATH', 'HOME', 'OUT', 'KEPT_*']\n[limits]\nopen_files = 50\nfile_size = '1M'";
    lab.write("$LAB/p.toml", policy);

    lab.works_with(
        r#"--policy "$LAB/p.toml""#,
        r#"commit
        says denied cat "$OUT/keep"
        same "${SECRET-}/$KEPT_ONE/$(ulimit -Hn)/$(ulimit -Hf)" /1/50/1024"#,
    );
}

#[test]
fn the_ci_policy_keeps_the_runner_out_of_reach() {
    needs!(SYSTEM_PROGRAMS);
    let lab = Lab::new()
        .given(r#"mkdir ~/.ssh "$LAB/runner"; echo key > ~/.ssh/id; touch "$LAB/runner/env""#);
    let file = lab.expand("$LAB/runner/env");
    let lab = lab.with("GITHUB_ENV", &file);
    let run = lab.jail(
        r#"--policy ci --allow "$LAB/runner""#,
        r#"commit
        says denied cat ~/.ssh/id
        touch "$LAB/runner/other"
        echo A=1 >> "$GITHUB_ENV" || :"#,
    );

    assert_eq!(
        (run.code, run.each("path")),
        (Some(0), vec![file.as_str()]),
        "{}",
        run.stderr
    );

    lab.sh(r#"same "$(cat "$GITHUB_ENV")" """#);
}

#[test]
fn the_ci_policy_closes_sockets_or_says_that_it_cannot() {
    needs!(SYSTEM_PROGRAMS, Program("/usr/bin/python3"));
    let lab = Lab::new();
    let _engine = std::os::unix::net::UnixListener::bind(lab.root.join("out/engine.sock")).unwrap();
    let connect =
        "import socket, sys; print(socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1]))";
    let run = lab.jail(
        "--policy ci",
        &format!(r#"/usr/bin/python3 -c '{connect}' "$OUT/engine.sock""#),
    );

    let (errno, is_noted) = if has(Need::Landlock(9)) {
        ("13", false)
    } else {
        ("0", true)
    };
    assert_eq!(
        (run.stdout.trim(), notes(&run.report).contains("socket")),
        (errno, is_noted),
        "{}",
        run.stderr
    );
    assert_eq!(run.each("path"), [""; 0]);
}

#[test]
fn github_gets_annotations_that_a_name_cannot_forge() {
    let lab = Lab::new().with("GITHUB_ACTIONS", "true");
    let jail = lab.start(
        "",
        r#"cat; touch "$OUT/"$'x\n::stop-commands::a%0A##[error]' 2> /dev/null || :"#,
    );

    lab.sh(r#"touch "$MAIN/::error::forged""#);
    let run = lab.end(jail);
    let commands: Vec<_> = run
        .stderr
        .lines()
        .filter_map(|line| line.trim_start().strip_prefix("::")?.split("::").next())
        .collect();
    assert_eq!(
        commands,
        [
            "error title=WORKTREE_PATH_VIOLATION",
            "warning title=meta_root_state_drift"
        ]
    );
    assert!(run.stderr.contains("a%250A") && !run.stderr.contains("##["));
}

#[test]
fn no_home_and_no_tmpdir() {
    Lab::new().sh(
        r#"env -u HOME TMPDIR=/no/such wtjail -- sh -c 'touch f "$TMPDIR/f"'
        fails HOME env -u HOME wtjail new job"#,
    );
}
