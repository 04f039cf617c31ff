//! Ways in which a write could leave the jail, protection could lapse, or wtjail could hang.

use crate::lab::{Lab, column};
use crate::needs::needs;

#[test]
fn a_change_through_a_hard_link_stays_in_the_worktree() {
    needs!(PYTHON);
    let lab = Lab::new().given(
        r#"touch -d 2001-01-01 "$OUT/keep"
        for name in append cut mode time fd size xattr; do ln "$OUT/keep" $name; done"#,
    );

    lab.works(
        r#"echo more >> append
        : > cut
        chmod 700 mode
        touch time
        truncate -s 2 size
        python3 -c 'import os
fd = os.open("fd", os.O_RDONLY)
os.fchmod(fd, 0o700)
os.utime(fd, (5, 5))
os.setxattr("xattr", "user.a", b"b")'"#,
    );

    lab.sh(
        r#"same "$(cat append | xargs) $(cat size) $(cat mode)" "keep more ke keep"
        same "$(stat -c '%a %Y' fd) $(date -r mode +%Y)" "700 5 2001"
        test ! -s cut -a -x mode
        same "$(stat -c %h "$OUT/keep")" 1
        same "$(ls -A | grep -c wtjail || :)" 0"#,
    );
}

#[test]
fn a_change_in_a_cache_does_not_reach_the_checkouts_that_link_to_it() {
    let lab = Lab::new().given(r#"mkdir -p ~/.cache/uv; ln "$MAIN/b" ~/.cache/uv/file"#);
    lab.works(
        r#"echo changed > ~/.cache/uv/file
        echo fresh > ~/.cache/uv/new; ln ~/.cache/uv/new installed; echo patched >> installed
        echo mine > own; ln own second; ln own ~/.cache/uv/stored; echo later >> own"#,
    );

    lab.sh(r#"same "$(cat ~/.cache/uv/{new,stored} | xargs)" "fresh mine""#);
}

#[test]
fn links_that_the_run_made_in_its_own_directories_stay_links_and_so_do_untouched_ones() {
    let lab = Lab::new().given(r#"ln "$OUT/keep" earlier"#);
    lab.works(
        r#"echo 1 > a
        ln a c
        ln c "$TMPDIR/d"
        echo 2 >> "$TMPDIR/d"
        cmp a "$TMPDIR/d"
        test a -ef c
        chmod --reference earlier earlier; cat earlier; test earlier -ef "$OUT/keep""#,
    );
}

#[test]
fn a_file_systems_ioctls_are_judged_by_family() {
    needs!(PYTHON);
    let ioctl = |path: &str, request: &str| {
        format!(
            "python3 -c 'import fcntl, os, sys\n\
             try: fcntl.ioctl(os.open(sys.argv[1], 0), {request}, bytearray(4096))\n\
             except OSError as e: print(e.errno)' {path}"
        )
    };

    let lab = Lab::new();

    // EXT4_IOC_SETVERSION, an encryption policy, a btrfs subvolume, and a number that no kernel has
    // used yet.
    for request in ["0x40086604", "0x800c6613", "0x5000940e", "0x400866f0"] {
        assert_eq!(
            lab.refuses(&ioctl("$OUT", request), "$OUT").stdout,
            "13\n",
            "{request}"
        );
        lab.refuses(&ioctl("$MAIN/.git/HEAD", request), "$MAIN/.git/HEAD");
        assert_eq!(
            lab.jail("", &ioctl("/dev/null", request)).stdout.trim(),
            lab.sh(&ioctl("/dev/null", request))
        );
    }

    assert_eq!(
        lab.jail("", &ioctl("src", "0x400866f0")).stdout.trim(),
        lab.sh(&ioctl("src", "0x400866f0"))
    );

    lab.works(&format!(
        r#"cp --reflink=auto "$OUT/keep" copy; {}"#,
        ioctl("$OUT/keep", "0xc020660b")
    ));
}

#[test]
fn a_served_call_has_no_capability_that_its_caller_gave_up() {
    needs!(Root, PYTHON);
    let lab = Lab::new();
    lab.works(
        r#"touch kept dropped; chown 1234 kept
        python3 -c 'import ctypes, os, struct
assert ctypes.CDLL(None).capset(struct.pack("Ii", 0x20080522, 0), bytes(24)) == 0
for change in (lambda: os.chown("dropped", 1234, -1), lambda: os.chmod("kept", 0o777)):
    try: change()
    except PermissionError: continue
    raise SystemExit("it worked")'"#,
    );

    lab.sh("same $(stat -c %u kept) 1234; same $(stat -c %u dropped) 0; test ! -x kept");
}

#[test]
fn a_served_open_keeps_to_its_resolve_flags() {
    needs!(PYTHON, Landlock(3));
    let lab = Lab::new().given(
        r#"mkdir "$OUT/d"; ln -s keep "$OUT/link"; echo 'write = ["$OUT"]
        protect = ["$OUT/closed"]' > "$LAB/p.toml""#,
    );

    let script = r#"python3 -c 'import ctypes, os, struct
libc, out = ctypes.CDLL(None, use_errno=True), os.environ["OUT"]
for start, path, limits in (
    ("", b"link", 4),
    ("/d", b"../keep", 8),
    ("", b"link", 8),
    ("", b"/../keep", 16),
    ("", b"/new", 16),
):
    how = struct.pack("QQQ", os.O_WRONLY | os.O_CREAT, 0o600, limits)
    opened = libc.syscall(437, os.open(out + start, os.O_PATH), path, how, ctypes.c_size_t(24))
    print(0 if opened >= 0 else ctypes.get_errno())'"#;

    let run = lab.jail(r#"--policy "$LAB/p.toml""#, script);
    assert_eq!(run.stdout, "40\n18\n0\n0\n0\n", "{}", run.stderr);
    assert_eq!(
        lab.sh(&format!(r#"rm "$OUT/new"; {script}"#)),
        run.stdout.trim()
    );
}

/// The script runs under `options`, exactly `paths` are refused, and none of them changes.
#[track_caller]
fn assert_closed(lab: &Lab, options: &str, script: &str, paths: &[&str]) {
    let paths: Vec<_> = paths.iter().map(|path| lab.expand(path)).collect();
    let look = format!(
        "for path in {}; do stat -c '%i %s %y' $path 2> /dev/null || echo none; done",
        paths.join(" ")
    );
    let before = lab.sh(&look);
    let run = lab.jail(options, &format!("set +e; {script}"));
    assert_eq!(run.each("path"), paths, "{}", run.stderr);
    assert_eq!(lab.sh(&look), before);
}

#[test]
fn every_symlink_to_a_protected_path_is_protected() {
    let lab = Lab::new().given(
        r#"mkdir -p ~/.claude/{store/hooks,commands}; cd ~/.claude
        ln -s store/hooks middle; ln -s middle hooks; ln -s rules rules
        echo text > store/review.md; ln -s ../store/review.md commands/review.md"#,
    );

    let script =
        "cd ~/.claude; rm hooks middle rules; touch store/hooks/new; echo x >> store/review.md";
    let paths = [
        "hooks",
        "middle",
        "rules",
        "store/hooks/new",
        "store/review.md",
    ]
    .map(|name| format!("$HOME/.claude/{name}"));

    assert_closed(
        &lab,
        "--policy claude",
        script,
        &paths.each_ref().map(String::as_str),
    );
}

#[test]
fn wtjails_own_files_stay_closed_inside_a_grant() {
    let lab = Lab::new().given(
        r#"mkdir -p ~/.config/other
        echo 'extends = ["base.toml"]' > "$OUT/p.toml"
        touch "$OUT/base.toml" own.toml"#,
    );

    let options = r#"--allow ~/.config --allow "$OUT" --policy "$OUT/p.toml" --policy own.toml"#;
    let script = r#"mkdir ~/.config/wtjail
        mv ~/.config/{other,wtjail}
        echo >> "$OUT/p.toml"
        rm "$OUT/base.toml""#;
    assert_closed(
        &lab,
        options,
        script,
        &[
            "$HOME/.config/wtjail",
            "$HOME/.config/wtjail",
            "$OUT/p.toml",
            "$OUT/base.toml",
        ],
    );

    lab.works_with(
        options,
        "touch ~/.config/other/file ~/.config/new; echo >> own.toml",
    );
}

#[test]
fn a_socket_can_be_bound_beside_a_protected_path() {
    needs!(PYTHON);
    let lab = Lab::new().given("mkdir ~/.config");
    lab.works_with(
        "--allow ~/.config",
        r#"cd ~/.config; python3 -c 'import socket; socket.socket(1).bind("s")'; test -S s"#,
    );
}

#[test]
fn scripts_that_an_agents_settings_name_are_protected_and_its_hooks_logs_are_not() {
    let lab = Lab::new().given(
        r#"mkdir -p ~/.claude/{my\ tools,lib,notes}; cd ~/.claude
        touch 'my tools/status.rb' lib/run lib/helper.py notes/style.md hook.log lib/state.json
        echo '#!/bin/sh' > lib/run
        echo '#!/bin/sh' > beside
        echo 'See @notes/style.md' > CLAUDE.md"#,
    );

    let settings = r#"{"statusLine": {"command": "ruby \"$HOME/.claude/my tools/status.rb\""},
        "hooks": {"Stop": [{"hooks": [{
            "command": "~/.claude/lib/run >> ~/.claude/hook.log; node ${HOME}/.claude/gone/a.mjs"
        }]}]}}"#;

    lab.write("$HOME/.claude/settings.json", settings);

    let closed = [
        "my tools/status.rb",
        "lib/run",
        "lib/helper.py",
        "lib/new.sh",
        "beside",
        "notes/style.md",
        "rules/a.md",
        "gone/a.mjs",
    ];

    let script = closed
        .map(|name| format!("mkdir -p \"$(dirname '{name}')\"; echo x >> '{name}'"))
        .join("\n");

    let run = lab.jail(
        "--policy claude",
        &format!("set +e; cd ~/.claude; {script}"),
    );

    let wanted =
        closed.map(|name| lab.expand(&format!("$HOME/.claude/{}", name.trim_end_matches("/a.md"))));
    assert_eq!(run.each("path"), wanted);

    lab.sh("exits 1 grep -rx x ~/.claude");

    lab.works_with(
        "--policy claude",
        "cd ~/.claude; date | tee -a hook.log lib/state.json lib/new.log new-state; rm hook.log",
    );
}

#[test]
fn only_an_agents_own_program_deletes_its_earlier_records() {
    let lab = Lab::new().given(
        r#"mkdir -p ~/.claude/projects/other/memory; cd ~/.claude
        echo kept | tee ../.claude.json .credentials.json \
            projects/other/{log.jsonl,memory/MEMORY.md}
        cp "$(type -P rm)" "$OUT/claude""#,
    );

    let script = r#"set +e; echo kept > ~/.claude.json.tmp.1; mv ~/.claude.json{.tmp.1,}
        mv ~/.claude/projects/other "$TMPDIR"; (exec -a claude rm ~/.claude.json); rm -rf ~"#;
    let run = lab.jail("--policy claude", script);
    run.hints("claude's own records");
    assert_eq!(
        lab.sh(
            "cat ~/.claude.json ~/.claude/{.credentials.json,projects/other/{log.jsonl,memory/*}}"
        ),
        ["kept"; 4].join("\n")
    );

    lab.works_with(
        "--policy claude",
        r#"cd ~/.claude/projects; mkdir new; touch new/a other/b; rm -r new other/b
        "$OUT/claude" -r other; test ! -e other"#,
    );
}

#[test]
fn what_may_be_written_can_be_read_back_under_a_read_list() {
    let lab = Lab::new().given(
        r#"echo old > "$LAB/state"; echo 'write = ["$LAB/state", "$LAB/later"]' > "$LAB/p.toml""#,
    );
    lab.works_with(
        r#"--policy ci --policy "$LAB/p.toml""#,
        r#"cd "$LAB"; echo new > state.tmp; mv state.tmp state; same "$(cat state)" new
        mkdir later; echo x > later/file; same "$(ls later) $(cat later/file)" 'file x'
        exits 1 cat "$OUT/keep" 2> /dev/null
        ln -s "$OUT/keep" later/link; exits 1 cat later/link 2> /dev/null"#,
    );
}

#[test]
fn a_rule_with_a_mistake_is_named_once_in_a_run() {
    let lab = Lab::new();
    let rule = "[[rule]]\nid = 'broken'\ntool_name = 'Bash'\nseverity = 'block'\nmessage = 'No.'\n\
        when.command.matches = '('\n";
    lab.write(
        "$MAIN/.wtjail.toml",
        &format!("[workspace]\npost_create = ['true']\n{rule}"),
    );

    let run = lab.jail("--new job", "wtjail -- true");
    assert_eq!(
        run.stderr.matches("a rule is off").count(),
        1,
        "{}",
        run.stderr
    );
    assert!(
        run.report["enforcement"]["notes"]
            .to_string()
            .contains(".wtjail.toml:3: rule broken"),
        "{}",
        run.report
    );

    let start =
        lab.expand(r#"{"hook_event_name": "SessionStart", "session_id": "s", "cwd": "$WT"}"#);
    assert!(lab.feed("wtjail hook", &start).contains("rule broken"));
}

#[test]
fn a_subagents_powershell_is_denied() {
    let event = |agent: &str| {
        format!(
            r#"{{"hook_event_name": "PreToolUse", "session_id": "s", "agent_id": "{agent}",
            "cwd": "$WT", "tool_name": "PowerShell", "tool_input": {{"command": "ls"}}}}"#
        )
    };

    let lab = Lab::new();
    assert!(
        lab.feed("wtjail hook", &lab.expand(&event("sub")))
            .contains(r#""permissionDecision":"deny""#)
    );
    assert_eq!(lab.feed("wtjail hook", &lab.expand(&event(""))), "");
}

#[test]
fn an_agents_daemon_cannot_be_reached_under_any_policy() {
    needs!(PYTHON);
    let lab = Lab::new().given(
        "mkdir -p ~/.codex/app-server-control ~/.claude/daemon/dispatch; \
         ln -s ~/.codex/app-server-control/s link",
    );

    let path = lab.expand("$HOME/.codex/app-server-control/s");
    let daemon = std::os::unix::net::UnixListener::bind(&path).unwrap();
    daemon.set_nonblocking(true).unwrap();

    for options in ["", "--policy strict"] {
        let script = r#"same $CLAUDE_CODE_DISABLE_AGENT_VIEW 1
            python3 -c 'import socket; socket.socket(1).connect("link")'"#;
        let run = lab.jail(options, script);
        assert_eq!(
            (run.each("code"), run.each("path")),
            (vec!["SOCKET_VIOLATION"], vec![path.as_str()])
        );
    }

    assert!(daemon.accept().is_err());
    assert_closed(
        &lab,
        "--allow ~/.claude",
        "touch ~/.claude/daemon/dispatch/job",
        &["$HOME/.claude/daemon/dispatch/job"],
    );

    lab.sh("fails 'put the jail itself in the background' wtjail -- claude --bg task");
}

#[test]
fn no_call_fails_because_a_child_ended() {
    needs!(PYTHON, Program("busybox"), Program("dash"));
    let lab = Lab::new();
    lab.works(
        r#"for shell in 'busybox ash' dash; do
            $shell -c 'for i in $(seq 600); do /bin/true & echo $i >> out; done; wait'
            same $(wc -l < out) 600; rm out
        done
        python3 -c 'import os, signal
signal.signal(signal.SIGCHLD, lambda *_: None)
for i in range(600):
    os.posix_spawn("/bin/true", ["true"], {})
    for j in range(5): os.mkdir("d"); os.rmdir("d")'"#,
    );
}

#[test]
fn trees_deeper_than_path_max_work_and_are_cleared_away() {
    needs!(PYTHON);
    let lab = Lab::new();
    let deep = r#"python3 -c 'import os, sys
os.chdir(sys.argv[1])
for i in range(int(sys.argv[2])):
    os.mkdir("directory", 0o700)
    os.chdir("directory")
    os.chmod("..", 0o500 if i else 0o700)
open("file", "w").close(); fd = os.open("file", os.O_RDONLY); os.fchmod(fd, 0o700)
assert os.fstat(fd).st_mode & 0o777 == 0o700'"#;

    lab.works(&format!(r#"ulimit -n 64; {deep} "$TMPDIR" 1200"#));
    lab.sh(r#"same "$(ls "$TMPDIR")" """#);

    lab.sh(&format!(r#"mkdir "$LAB/far"; {deep} "$LAB/far" 500"#));

    let run = lab.jail(
        "",
        r#"python3 -c 'import os
os.chdir(os.environ["LAB"] + "/far")
for i in range(500): os.chdir("directory")
os.fchmod(os.open("file", os.O_RDONLY), 0o600)'"#,
    );

    assert_eq!(run.each("operation"), ["chmod"], "{}", run.stderr);

    lab.sh(r#"test -n "$(find "$LAB/far" -name file -perm 700)"
        chmod -R u+w "$LAB/far"
        rm -r "$LAB/far""#);
}

#[test]
fn a_timeout_and_a_signal_end_wtjail_before_and_after_the_command() {
    // Nobody reads these, so opening the first and filling the second block for ever.
    let lab = Lab::new().given(r#"mkfifo "$OUT/unopened" "$OUT/full""#);

    lab.sh(
        r#"says 'still opening' timeout -s KILL 60 wtjail --timeout 1 \
            --events "$OUT/unopened" -- touch ran
        same $last 124
        test ! -e ran"#,
    );

    lab.sh(r#"exec 7<> "$OUT/full"
        dd if=/dev/zero of="$OUT/full" oflag=nonblock bs=1 2> /dev/null || :
        exits 124 timeout -s KILL 60 wtjail --timeout 1 --report "$LAB/r" --report-fd 7 -- sleep 60
        wtjail --report "$LAB/r2" --report-fd 7 -- true &
        await -e "$LAB/r2"
        kill $!
        exits 143 wait $!"#);

    assert_eq!(lab.json("$LAB/r")["exit"]["timed_out"], true);
    assert_eq!(
        column(&lab.sh_json("wtjail log --json"), "worktree_root").len(),
        2
    );
}
