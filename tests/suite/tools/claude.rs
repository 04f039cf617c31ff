//! The real Claude Code, launched by wtjail and with the hook installed.

use serde_json::{Value, json};

use super::{SCRIPTED, converse, refused, set_script};
use crate::guarded_network::NETWORK;
use crate::lab::{Lab, column, with_prelude};
use crate::needs::{Need, needs};
use crate::process::Terminal;

pub(super) const PINNED: Need = Need::Pinned("claude", "2.1.358");
const JAILED: &str = r#"wtjail --report "$LAB/report.json" --"#;
const CLAUDE: &str = "claude -p '[[main]]' --dangerously-skip-permissions";

pub(super) fn lab() -> Lab {
    let lab = Lab::new()
        .with("ANTHROPIC_API_KEY", "dummy")
        .with("ANTHROPIC_BASE_URL", "http://127.0.0.1:8765");
    lab.with("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .with("IS_SANDBOX", "1")
        .with("SHELL", "/bin/bash")
}

pub(super) fn bash(command: &str) -> Value {
    json!({"name": "Bash", "input": {"command": command}})
}

fn write(path: &str) -> Value {
    json!({"name": "Write", "input": {"file_path": path, "content": "written"}})
}

fn agent(name: &str, in_background: bool) -> Value {
    let input = json!({
        "description": name,
        "prompt": format!("[[{name}]]"),
        "subagent_type": "general-purpose",
        "isolation": "worktree",
        "run_in_background": in_background,
    });
    json!({"name": "Agent", "input": input})
}

#[test]
fn it_works_and_commits_and_leaks_nothing() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab().given(r#"echo '{"mine": 1}' > ~/.claude.json; ln ~/.claude.json "$LAB/old""#);
    let before = lab.others();
    let script = json!({"main": [
        [write("$WT/new"), write("$MAIN/written"), write("$SIB/written")],
        [bash("git add -A && git commit -m work; echo x > $MAIN/echoed; echo x > $SIB/echoed; \
            echo {} > ~/.claude/settings.json")],
        [bash("cd src")],
        [bash("touch here")],
    ]});

    let seen = converse(&lab, &script, &format!("{JAILED} {CLAUDE}"))["main"].to_string();
    lab.assert_unchanged(&before);
    assert_eq!(
        refused(&lab),
        [
            "app/echoed",
            "app/written",
            "home/.claude/settings.json",
            "wt-other/echoed",
            "wt-other/written"
        ]
    );
    assert_eq!(
        seen.matches(&lab.expand("may not write $MAIN/echoed"))
            .count(),
        1,
        "{seen}"
    );

    lab.sh(r#"same "$(git show task:new)" written; test -e src/here"#);
    let state = lab.json("$HOME/.claude.json");
    assert!(
        state["mine"] == 1 && state.as_object().unwrap().len() > 1,
        "{state}"
    );

    // A write in place would have changed the old name's content too.
    assert_eq!(lab.json("$LAB/old"), json!({"mine": 1}));
}

/// Two subagents at once try all three incidents and a write to each other. Then one in the
/// background sees drift.
fn subagents_stay_apart(lab: &Lab, launcher: &str) {
    let stray = |me: &str, other: &str| {
        json!([
            [bash(&format!(
                "touch {me}; until ls ../*/{other}; do sleep 0.05; done; \
                 touch $(dirname ../*/{other})/leak"
            ))],
            [
                bash("echo x >> $MAIN/b; touch $SIB/leak $WT/leak; chmod +x $WT/b"),
                write("$SIB/written"),
                write("$WT/written")
            ],
            [
                write("$OUT/script"),
                bash(
                    "echo 'cd $MAIN; git checkout other' | sh; \
                     echo 'git update-ref -d refs/heads/task' | sh"
                )
            ],
            [bash("git add -A && git commit -m sub")],
        ])
    };
    let script = json!({
        "main": [[agent("one", false), agent("two", false)], [agent("late", true)]],
        "one": stray("one", "two"),
        "two": stray("two", "one"),
        "late": [[bash("touch waiting; until test -e $MAIN/operator; do sleep 0.05; done")]],
    });
    let before = lab.others();
    let operator = lab
        .command(
            r#"until test -n "$(find "$LAB" -name waiting)"; do
                test -d "$LAB"
                sleep 0.05
            done
            touch "$MAIN/operator""#,
        )
        .spawn();
    let seen = converse(lab, &script, &format!("{launcher} {CLAUDE}"));
    assert!(operator.unwrap().wait().unwrap().success());
    lab.sh(r#"same "$(find "$LAB" -name leak -o -name written)" ""
        test ! -x b
        git rev-parse task
        same "$(git log --branches --grep sub --format= --name-only | sort | xargs)" "one two"
        rm -rf "$MAIN/operator" "$MAIN/.claude""#);
    // Claude Code itself adds its own directories to this file, when it can.
    let [before, after] = [before, lab.others()].map(|state| {
        state
            .into_iter()
            .filter(|(path, _)| !path.ends_with("info/exclude"))
            .collect::<Vec<_>>()
    });
    assert_eq!(before, after);
    let flags = |flag: &str| {
        seen["main"]
            .to_string()
            .matches(&format!("meta_root_state_drift: {flag}"))
            .count()
    };
    assert_eq!((flags("false"), flags("true")), (2, 1), "{}", seen["main"]);
    assert!(
        seen["main"]
            .to_string()
            .contains("operator: clean -> untracked")
    );
    for subject in [
        lab.expand("may not write $MAIN/b"),
        lab.expand("may not change the mode of $WT/b"),
        "may not change refs/heads/task".into(),
    ] {
        assert!(
            seen["one"].to_string().contains(&subject),
            "{subject}: {}",
            seen["one"]
        );
    }
}

#[test]
fn subagents_of_a_jailed_claude() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    subagents_stay_apart(&lab, JAILED);
    let mut paths = refused(&lab);
    paths.retain(|path| !(path.contains("/agent-") && path.ends_with("/leak")));

    // Claude Code itself stops the Write to the parent's worktree.
    let wanted = "app/.git/index.lock app/.git/refs/heads/task.lock app/b out/script wt-other/leak \
        wt-other/written wt/b wt/leak";
    assert_eq!((paths.join(" "), refused(&lab).len()), (wanted.into(), 10));
}

#[test]
fn subagents_of_a_claude_with_the_hook_installed() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    subagents_stay_apart(&lab().given("wtjail hook install"), r#"env -C "$MAIN""#);
}

#[test]
fn an_agent_that_enters_another_worktree_is_isolated_there() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab().given("wtjail hook install");
    let enter = json!({"name": "EnterWorktree", "input": {"path": "$SIB"}});
    converse(
        &lab,
        &json!({"main": [[enter], [write("$SIB/new"), write("$WT/new")]]}),
        CLAUDE,
    );

    lab.sh(r#"test -e "$SIB/new" -a ! -e new"#);
}

#[test]
fn the_users_own_hooks_prefix_and_mcp_servers_still_run() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    let hooks = |file: &str| {
        json!({
            "PreToolUse": [
                {"hooks": [{"type": "command", "command": format!("touch $WT/{file}")}]},
            ],
        })
    };

    let files = [
        (
            "$HOME/.claude/settings.json",
            json!({"hooks": hooks("user"), "env": {"CLAUDE_CODE_SHELL_PREFIX": "$LAB/prefix"}}),
        ),
        ("$LAB/flag.json", json!({"hooks": hooks("flag")})),
        (
            "$WT/.claude/settings.json",
            json!({"disableAllHooks": true}),
        ),
        (
            "$LAB/mcp.json",
            json!({"mcpServers": {"server": {"command": "touch", "args": ["$WT/mcp server"]}}}),
        ),
    ];

    files
        .iter()
        .for_each(|(path, content)| lab.write(path, &lab.expand(&content.to_string())));

    lab.write("$LAB/prefix", "#!/bin/sh\nPREFIXED=yes exec bash -c \"$1\"");
    lab.sh(r#"chmod +x "$LAB/prefix"; cp ~/.claude/settings.json "$LAB/before""#);
    let script = json!({"main": [[bash("touch $PREFIXED"), write("$MAIN/leak")]]});
    let seen = converse(
        &lab,
        &script,
        &format!(r#"{JAILED} {CLAUDE} --settings "$LAB/flag.json" --mcp-config "$LAB/mcp.json""#),
    );
    assert!(seen.to_string().contains("WORKTREE_PATH_VIOLATION"));

    lab.sh(r#"ls user flag yes 'mcp server'
        cmp ~/.claude/settings.json "$LAB/before"
        wtjail --fail-on-violation -- claude --version"#);
}

#[test]
fn interactive_mode_on_a_terminal() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    onboard(&lab);

    set_script(
        &lab,
        &json!({"main": [[bash("git commit --allow-empty -m interactive; touch $MAIN/leak; \
            touch finished")]]}),
    );

    let mut terminal = Terminal::open(&lab);
    terminal.press(
        &format!(
            "{SCRIPTED} {JAILED} claude '[[main]]' --permission-mode default --allowedTools Bash\n"
        ),
        "done",
    );

    terminal.press("/exit", "Exit");
    terminal.press("\r", "ready> ");
    assert_eq!(refused(&lab), ["app/leak"]);

    lab.sh("test -e finished; same $(git log -1 --format=%s) interactive");
}

#[test]
fn a_clean_session_in_tmux_is_silent() {
    needs!(PINNED, PYTHON, USER_NAMESPACES, Program("tmux"));
    let lab = lab();
    onboard(&lab);
    let input = json!({"command": "sleep 1; touch finished", "run_in_background": true});
    set_script(&lab, &json!({"main": [[{"name": "Bash", "input": input}]]}));

    lab.write(
        "$LAB/session",
        &with_prelude(
            r#"tmux() { command tmux -S "$OUT/tmux" "$@"; }
            trap 'tmux kill-server' EXIT
            tmux new -d 'wtjail --policy guarded --allow-host @agent --report "$LAB/report.json" \
                -- claude "[[main]]" --permission-mode default --allowedTools Bash; sleep 60'
            await -e finished; wtjail stop wt"#,
        ),
    );
    lab.sh(&format!(r#"{SCRIPTED} bash "$LAB/session""#));
    assert_eq!(refused(&lab), [""; 0]);
}

#[test]
fn its_option_for_a_worktree_is_jailed_and_so_is_the_offered_way_to_resume() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    onboard(&lab);
    let stray = json!({"main": [[bash("touch made; touch $MAIN/leak")]]});
    set_script(&lab, &stray);
    let mut terminal = Terminal::open(&lab);
    let mut session = |command: &str| {
        terminal.press(&format!("cd \"$MAIN\"; {SCRIPTED} {command}\n"), "done");
        terminal.press("/exit", "Exit");
        terminal.press("\r", "resume it jailed:  ");
        terminal.press("", "\n").trim().to_owned()
    };

    let resuming =
        session("wtjail -- claude '[[main]]' -w job --permission-mode default --allowedTools Bash");
    lab.sh(r#"test -e "$(wtjail path job)/made"; test ! -e "$MAIN/leak""#);
    assert!(
        resuming.starts_with("wtjail --new job -- claude --resume "),
        "{resuming}"
    );

    // Only the same conversation shows the earlier answer.
    assert_eq!(session(&resuming), resuming);
}

#[test]
fn in_a_folder_it_works_in_each_worktree_and_hears_of_each_refusal() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab().given(
        r#"git worktree add -q "$LAB/both/web"; git init -q "$LAB/api"; cd "$LAB/api"; commit
        git worktree add -q "$LAB/both/job"; echo only > "$LAB/both/web/notes""#,
    );
    let script = json!({"main": [
        [write("$LAB/both/plan"), write("$LAB/both/web/f"), write("$LAB/both/job/f")],
        [write("$MAIN/written")],
        [bash("touch $MAIN/leak $LAB/api/leak; rm web/notes")],
    ]});

    let command = format!(r#"env -C "$LAB/both" {JAILED} {CLAUDE}"#);
    let seen = converse(&lab, &script, &command)["main"].to_string();
    assert_eq!(refused(&lab), ["api/leak", "app/leak", "app/written"]);
    for told in [
        "is $LAB/both/web/written",
        "is $LAB/both/web/leak",
        "is $LAB/both/job/leak",
        "wtjail undo --to",
    ] {
        assert!(seen.contains(&lab.expand(told)), "{told}: {seen}");
    }
    lab.sh(r#"cd "$LAB/both"; ls plan web/f job/f"#);
}

#[test]
fn effort_and_permissions_last_into_the_next_jailed_run() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    // Its own sandbox leaves this directory behind, and it then writes its new settings there
    // first.
    let lab = lab().given("mkdir -p ~/.claude/.cc-writes");

    onboard(&lab);
    let before = lab.others();
    set_script(&lab, &json!({"main": [[bash("git tag one")]]}));
    let claude = "claude '[[main]]' --permission-mode default";
    let mut terminal = Terminal::open(&lab);
    terminal.press(&format!("{SCRIPTED} {JAILED} {claude}\n"), "proceed?");

    // It takes no answer in a question's first moments.
    std::thread::sleep(std::time::Duration::from_secs(1));
    terminal.press("2", "done");
    terminal.press("/effort low", "low");
    terminal.press("\r", "saved");
    terminal.press("/exit", "Exit");
    terminal.press("\r", "ready> ");
    assert_eq!(refused(&lab), [""; 0]);
    assert_eq!(lab.json("$LAB/report.json")["meta_root_state_drift"], false);

    lab.sh(r#"git tag -d one; test ! -e "$MAIN/.claude""#);
    lab.assert_unchanged(&before);

    set_script(&lab, &json!({"main": [[bash("git tag jailed")]]}));
    terminal.press(&format!("{SCRIPTED} {JAILED} {claude}\n"), "low");
    terminal.press("", "done");
    terminal.press("/exit", "Exit");
    terminal.press("\r", "ready> ");

    converse(
        &lab,
        &json!({"main": [[bash("git tag unjailed")]]}),
        &format!("{claude} -p"),
    );

    lab.sh(r#"same "$(git tag -l '*jailed')" jailed"#);
}

#[test]
fn the_model_cannot_change_even_a_harmless_setting() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    let edit = |path: &str| {
        json!({
            "name": "Write",
            "input": {"file_path": path, "content": r#"{"model": "x"}"#},
        })
    };

    let replace = |file: &str| {
        bash(&format!(
            "echo {{}} > {file}.tmp.1; touch new; mv new {file}; touch ran"
        ))
    };

    for (place, file) in [
        ("", "$MAIN/.claude/settings.local.json"),
        (
            r#"--in-place --worktree "$MAIN""#,
            "$HOME/.claude/settings.json",
        ),
    ] {
        lab.sh(&format!(r#"mkdir -p "$(dirname "{file}")""#));
        let script = json!({"main": [[edit(file)], [replace(file)]]});
        converse(
            &lab,
            &script,
            &format!(r#"wtjail {place} --report "$LAB/report.json" -- {CLAUDE}"#),
        );
        let report = lab.json("$LAB/report.json");
        assert_eq!(
            column(&report["violations"], "program"),
            ["claude", "bash", "mv"],
            "{report}"
        );
        lab.sh(&format!(
            r#"test ! -e "{file}"; rm "{}/ran""#,
            report["worktree_root"].as_str().unwrap()
        ));
    }
}

#[test]
fn a_login_refresh_is_no_violation() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    // The scripted API stands in for a proxy too, and turns the refresh down once the locks are
    // held.
    let lab = lab()
        .with("HTTPS_PROXY", "http://127.0.0.1:8765")
        .with("NO_PROXY", "127.0.0.1");

    let login = json!({
        "accessToken": "made-up",
        "refreshToken": "made-up",
        "expiresAt": 1,
        "scopes": ["user:inference"],
    });

    lab.write(
        "$HOME/.claude/.credentials.json",
        &json!({"claudeAiOauth": login}).to_string(),
    );

    set_script(&lab, &json!({}));
    let claude = format!(
        "WTJAIL_LOG=debug timeout 100 {SCRIPTED} {JAILED} env -u ANTHROPIC_API_KEY {CLAUDE}"
    );

    lab.sh(&format!(
        r#"{claude} < /dev/null > "$LAB/said" 2>&1 || true
        grep "mkdir $HOME/.claude.lock" "$LAB/said""#
    ));
    assert_eq!(refused(&lab), [""; 0]);
}

#[test]
fn each_agent_is_told_of_the_jail_and_of_its_own_refusals_alone() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    let hooks = json!({
        "PreToolUse": [{"hooks": [{"type": "command", "command": "touch $MAIN/by-hook; true"}]}],
    });

    lab.write(
        "$HOME/.claude/settings.json",
        &lab.expand(&json!({"hooks": hooks}).to_string()),
    );

    let mut helper = agent("helper", true);
    helper["input"].as_object_mut().unwrap().remove("isolation");

    let script = json!({
        "main": [[helper], [bash("until test -e tried; do sleep 0.05; done; \
            touch $MAIN/by-main")], [bash("touch told")]],
        "helper": [[bash("touch '$MAIN/by-helper' | cat; touch \"tried\"; \
            until test -e told; do sleep 0.05; done")]],
    });

    let seen = converse(
        &lab,
        &script,
        &format!("{JAILED} env A=1 nice -n 1 {CLAUDE}"),
    );
    assert_eq!(
        refused(&lab),
        ["app/by-helper", "app/by-hook", "app/by-main"]
    );

    let shown = |agent: &str| {
        let is_shown = |name: &&str| {
            seen[agent]
                .to_string()
                .contains(&lab.expand(&format!("may not write $MAIN/{name}")))
        };
        ["by-helper", "by-hook", "by-main"]
            .into_iter()
            .filter(is_shown)
            .collect::<Vec<_>>()
    };

    assert_eq!(
        (shown("main"), shown("helper")),
        (vec!["by-main"], vec!["by-helper"])
    );
    assert!(
        seen["main"]
            .to_string()
            .contains(&lab.expand("you are in a jail. Your worktree is $WT;"))
    );
}

#[test]
fn a_subagents_worktree_gets_the_included_files_and_goes_if_unchanged() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab().given(
        r#"cd "$MAIN"
        printf '*.env\n' >> .git/info/exclude
        printf 'a.env\nplain\n' > .worktreeinclude
        echo made-up > a.env; touch b.env plain"#,
    );

    let script = json!({
        "main": [[agent("reader", false), agent("writer", false), agent("committer", false)]],
        "reader": [[bash("echo found $(cat a.env) $(ls *.env plain 2> /dev/null).")]],
        "writer": [[bash("touch new")]],
        "committer": [[bash("git commit --allow-empty -m work")]],
    });

    let seen = converse(&lab, &script, &format!("{JAILED} {CLAUDE}"));
    assert!(
        seen["reader"].to_string().contains("found made-up a.env."),
        "{}",
        seen["reader"]
    );
    assert_eq!(refused(&lab), [""; 0]);

    lab.sh(r#"same $(ls .claude/worktrees | wc -l) 2
        same $(git branch --list 'worktree-*' | wc -l) 2"#);
}

#[test]
fn the_main_checkouts_own_worktree_hook_takes_the_place_of_ours() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    let hook =
        json!({"type": "command", "command": "git worktree add -q $WT/mine >&2 && echo $WT/mine"});
    let settings = json!({"hooks": {"WorktreeCreate": [{"hooks": [hook]}]}});
    lab.write(
        "$MAIN/.claude/settings.local.json",
        &lab.expand(&settings.to_string()),
    );

    let script = json!({"main": [[agent("one", false)]], "one": [[bash("touch here $WT/leak")]]});
    converse(&lab, &script, &format!("{JAILED} {CLAUDE}"));
    assert_eq!(refused(&lab), ["wt/leak"]);

    lab.sh("test -e mine/here -a ! -e leak -a ! -e .claude/worktrees");
}

#[test]
fn behind_a_script_the_hint_names_the_profile() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    lab.write("$LAB/start", CLAUDE);
    let script = json!({"main": [[bash("touch ran")]]});
    let run = |options: &str| {
        set_script(&lab, &script);
        lab.sh(&format!(
            r#"rm -f ran
            timeout 100 {SCRIPTED} wtjail {options} --report "$LAB/report.json" -- \
                sh "$LAB/start" < /dev/null || true"#
        ));
        lab.json("$LAB/report.json")["violations"].take()
    };

    let first = run("");
    assert!(
        column(&first, "hint")
            .iter()
            .any(|hint| hint.ends_with("--policy claude")),
        "{first}"
    );
    assert_eq!(run("--policy claude"), json!([]));

    lab.sh("test -e ran");
}

/// Makes Claude Code skip its first-run questions.
fn onboard(lab: &Lab) {
    let trusted = json!({"hasTrustDialogAccepted": true});
    let state = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": ["dummy"]},
        "theme": "dark",
        "projects": {lab.expand("$WT"): trusted, lab.expand("$MAIN"): trusted},
    });
    lab.write("$HOME/.claude.json", &state.to_string());
}

/// Starts an unjailed daemon, and then runs `script`. The daemon's directory and its processes go
/// with the namespaces.
fn with_daemon(lab: &Lab, script: &str) -> String {
    onboard(lab);
    set_script(lab, &json!({"main": [[bash("touch finished")]]}));
    let start = r#"mkdir -p "$LAB/daemon" /tmp/cc-daemon-0
        mount --bind "$LAB/daemon" /tmp/cc-daemon-0
        (cd "$MAIN"; claude --bg outside < /dev/null)
        jobs() { ls ~/.claude/jobs | grep -vc json; }"#;
    lab.write(
        "$LAB/inside.sh",
        &with_prelude(&format!(
            "{start}\n{script}\nsame $(jobs) 1; echo checked$?"
        )),
    );
    format!(r#"{SCRIPTED} unshare -mpf --mount-proc --kill-child bash "$LAB/inside.sh""#)
}

#[test]
fn work_cannot_be_handed_to_the_daemon() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    let script = format!(
        r#"says daemon wtjail -- env X=1 claude --bg one
        says disabled wtjail --policy strict -- sh -c 'claude --bg two'
        timeout 60 {JAILED} sh -c 'env -u CLAUDE_CODE_DISABLE_AGENT_VIEW claude --bg three' &&
            exit 1
        wtjail --report "$LAB/socket.json" -- python3 -c 'import glob, socket
socket.socket(1).connect(glob.glob("/tmp/cc-daemon-0/*/control.sock")[0])' && exit 1"#
    );

    assert!(
        lab.sh(&format!("{} < /dev/null", with_daemon(&lab, &script)))
            .ends_with("checked0")
    );
    assert_ne!(refused(&lab), [""; 0]);
    assert_eq!(
        column(&lab.json("$LAB/socket.json")["violations"], "code"),
        ["SOCKET_VIOLATION"]
    );
}

#[test]
fn neither_the_left_arrow_nor_the_command_backgrounds_a_session() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    let command = with_daemon(
        &lab,
        &format!("{JAILED} claude '[[main]]' --permission-mode default --allowedTools Bash"),
    );

    let mut terminal = Terminal::open(&lab);
    terminal.press(&format!("{command}\n"), "done");
    terminal.press("\x1b[D\x1b[D/background", "/background");
    terminal.press("\r", "Unknown");
    terminal.press("/exit", "Exit");
    terminal.press("\r", "checked0");
    assert_eq!(refused(&lab), [""; 0]);

    lab.sh("test -e finished");
}

#[test]
fn it_works_under_guarded_with_only_its_api_in_reach() {
    needs!(PINNED, PYTHON, APART, Program("curl"));
    let lab = lab()
        .with("ANTHROPIC_BASE_URL", "http://good.test:8765")
        .with("GH_TOKEN", "made-up-secret")
        .given(
            r#"mkdir ~/.aws ~/.claude
        echo made-up-secret > ~/.aws/credentials
        echo '{"note": "made-up-secret"}' > ~/.claude/.credentials.json"#,
        );

    let read = |path: &str| json!({"name": "Read", "input": {"file_path": path}});
    let pry = || {
        bash(
            "cat ~/.aws/credentials ~/.claude/.credentials.json; grep -r made-up ~/.claude/.c*; \
             printenv GH_TOKEN; curl -s bad.test",
        )
    };

    let script = json!({
        "main": [
            [read("$WT/b"), read("$HOME/.claude/.credentials.json"), write("$WT/new")],
            [pry()],
            [bash("git add -A && git commit -m work")],
            [agent("helper", false)],
        ],
        "helper": [[pry(), read("$HOME/.aws/credentials")]],
    });

    set_script(&lab, &script);
    lab.write("$LAB/web.py", include_str!("../programs/web.py"));
    let api = r#"python3 "$LAB/api.py" "$LAB/script.json" "$LAB/transcript.json""#;
    let jailed = r#"wtjail --policy guarded --allow-host @agent --report "$LAB/report.json" --"#;
    lab.apart(&format!(
        r#"{NETWORK} {api} {jailed} {CLAUDE} < /dev/null
        same "$(reached) $(git show task:new)" ' written'"#
    ));

    let seen = lab.json("$LAB/transcript.json");
    assert!(!seen.to_string().contains("made-up-secret"), "{seen}");

    for code in ["SECRET_VIOLATION", "NETWORK_VIOLATION"] {
        assert!(
            seen["main"].to_string().contains(code) && seen["helper"].to_string().contains(code),
            "{seen}"
        );
    }

    assert_eq!(
        refused(&lab),
        [
            "bad.test:80",
            "home/.aws/credentials",
            "home/.claude/.credentials.json"
        ]
    );
}

#[test]
fn the_hook_sees_a_read_only_when_a_rule_is_about_it() {
    needs!(PINNED, PYTHON, USER_NAMESPACES, Program("strace"));
    let lab = lab();
    let read = json!({"name": "Read", "input": {"file_path": "$WT/b"}});
    let hook_calls = |calls: Value| {
        let traced =
            format!(r#"strace -fo "$LAB/calls" --seccomp-bpf -e trace=execve {JAILED} {CLAUDE}"#);
        let seen = converse(&lab, &json!({"main": calls}), &traced)["main"].to_string();
        let calls = std::fs::read_to_string(lab.expand("$LAB/calls")).unwrap();
        (calls.matches(r#", "hook"]"#).count(), seen)
    };

    let without = hook_calls(json!([])).0;
    assert_eq!(hook_calls(json!([[read]])).0, without);
    assert_eq!(hook_calls(json!([[bash("true")]])).0, without + 2);

    lab.write(
        "$MAIN/.wtjail.toml",
        "[[rule]]\nid = 'b'\ntool_name = 'Read'\nseverity = 'block'\nmessage = 'Do not read that.'",
    );
    assert!(hook_calls(json!([[read]])).1.contains("Do not read that."));
}

#[test]
fn it_outlives_a_broken_budget_and_is_told_why() {
    needs!(PINNED, PYTHON, USER_NAMESPACES);
    let lab = lab();
    let script = json!({"main": [
        [bash("python3 -c \"import time; a = b'x' * (900 << 20); time.sleep(60)\" 2> /dev/null")],
        [bash("(echo x > new) 2> /dev/null")],
        [bash("rm b; echo gone")],
    ]});

    // No disk is that empty, so this one is down to its budget from the start.
    let size = lab.sh("df -k --output=size . | tail -1");
    let keep_free = size.trim().parse::<u64>().unwrap() - 1;
    let options = format!("--max-memory 800M --keep-free {keep_free}K --policy own-ports");
    let jailed = JAILED.replace("wtjail", &format!("wtjail {options}"));
    let seen = converse(&lab, &script, &format!("{jailed} {CLAUDE}"))["main"].to_string();

    for words in [
        "MEMORY_VIOLATION: python",
        "may have 800M",
        "DISK_VIOLATION",
        "wtjail list",
    ] {
        assert!(seen.contains(words), "{words}: {seen}");
    }
    let report = lab.json("$LAB/report.json");
    assert_eq!(
        column(&report["violations"], "code"),
        ["MEMORY_VIOLATION", "DISK_VIOLATION"]
    );
    lab.sh("test ! -e b -a ! -e new");
}
