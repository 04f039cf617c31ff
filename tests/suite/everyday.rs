//! What ordinary programs need beyond the worktree: `/tmp`, caches and variables; and hints that
//! work when followed.

use serde_json::json;

use crate::lab::{Lab, column};
use crate::needs::needs;

/// A lab whose `$STRAY` is an unused name directly in `/tmp`, which is removed with it.
struct Stray(Lab, String);

impl Stray {
    fn new() -> Self {
        let lab = Lab::new();
        let path = format!(
            "/tmp/stray-{}",
            lab.root.file_name().unwrap().to_str().unwrap()
        );
        Self(lab.with("STRAY", &path), path)
    }
}

impl Drop for Stray {
    fn drop(&mut self) {
        self.0.sh(r#"rm -rf "$STRAY"*"#);
    }
}

#[test]
fn a_worktrees_jails_own_what_they_made_in_tmp() {
    needs!(PYTHON);
    let Stray(lab, path) = &Stray::new();
    let run = lab.jail(
        "",
        r#"mkdir "$STRAY"
        echo 1 > "$STRAY/f"
        touch "$STRAY.gone"
        rm "$STRAY.gone"
        echo 2 > moved
        mv moved "$STRAY.moved"
        python3 -c 'import os, socket, tempfile
socket.socket(1).bind(os.environ["STRAY"] + ".socket"); tempfile.TemporaryFile(dir="/tmp")'"#,
    );

    assert_eq!(
        (run.code, run.each("path")),
        (Some(0), vec![]),
        "{}",
        run.stderr
    );
    assert_eq!(
        run.report["left_in_tmp"],
        json!(["", ".moved", ".socket"].map(|suffix| format!("{path}{suffix}")))
    );

    lab.works(
        r#"wtjail check "$STRAY/f"
        chmod +x "$STRAY/f"
        sed -i s/2/3/ "$STRAY.moved"
        rm "$STRAY.socket""#,
    );

    lab.works(
        r#"mv "$STRAY/f" taken
        rm -r "$STRAY"
        echo 4 >> "$STRAY.moved"
        mv "$STRAY.moved" "$STRAY""#,
    );

    lab.sh(r#"test -x taken; same "$(xargs < "$STRAY")" '3 4'"#);
}

#[test]
fn anothers_entry_in_tmp_is_refused_with_whose_it_is() {
    let Stray(lab, _) = &Stray::new();
    lab.sh(r#"wtjail --worktree "$SIB" -- sh -c 'echo theirs > "$STRAY"'"#);

    for attempt in [
        "echo mine >",
        "rm",
        "chmod +x",
        "touch own; mv own",
        "ln -sf b",
    ] {
        lab.refuses(&format!(r#"{attempt} "$STRAY""#), "$STRAY")
            .hints("a jail in the worktree wt-other");
    }

    lab.sh(r#"same "$(cat "$STRAY")" theirs; test ! -x "$STRAY"; rm "$STRAY""#);

    // The name was ours once, and the file is not.
    lab.works(r#"echo mine > "$STRAY""#)
        .sh(r#"rm "$STRAY"; sleep 0.02; echo users > "$STRAY""#);

    lab.refuses(r#"echo mine > "$STRAY""#, "$STRAY")
        .hints("is the user's");
    lab.works(r#"ln -s "$OUT" "$STRAY.link""#)
        .refuses(r#"touch "$STRAY.link/new""#, "$OUT/new");
    lab.sh(r#"same "$(cat "$STRAY")" users"#);
}

#[test]
fn a_home_in_tmp_gets_the_hints_of_a_home() {
    let Stray(lab, _) = &Stray::new();
    let said = lab.sh(r#"mkdir "$STRAY"
        HOME=$STRAY exits 1 wtjail -- touch "$STRAY/f" 2>&1
        test ! -e "$STRAY/f""#);
    assert!(
        said.contains("--allow") && !said.contains("another name"),
        "{said}"
    );
}

#[test]
fn a_scratch_worktree_in_tmp_is_still_ours_in_the_next_run() {
    let Stray(lab, _) = &Stray::new();
    lab.works(r#"git worktree add -q -b scratch "$STRAY""#);
    lab.works(r#"(cd "$STRAY"; commit); git worktree remove "$STRAY""#);
}

#[test]
fn strict_and_a_read_list_gain_nothing() {
    let Stray(lab, path) = &Stray::new();
    lab.sh(
        "mkdir -p ~/.cache/tool ~/.m2/repository; echo x | tee ~/.cache/tool/f ~/.m2/repository/f",
    );

    let run = lab.jail("--policy strict", r#"touch "$STRAY" ~/.cache/tool/g"#);
    assert_eq!(
        run.each("path"),
        [path.clone(), lab.expand("$HOME/.cache/tool/g")]
    );

    lab.works(r#"echo earlier > "$STRAY""#).works_with(
        "--policy ci",
        r#"for file in "$STRAY" ~/.cache/tool/f ~/.m2/repository/f; do
            exits 1 cat "$file" 2> /dev/null
        done
        echo now > "$STRAY.new"; same "$(cat "$STRAY.new")" now"#,
    );
}

#[test]
fn the_cache_directory_is_granted_directly_except_for_tokens() {
    let lab = Lab::new()
        .given("mkdir -p ~/.cache/huggingface; echo made-up > ~/.cache/huggingface/token");
    lab.sh(r#"says 'cache/new by mkdir: Pass' env WTJAIL_LOG=debug wtjail -- mkdir ~/.cache/new"#);
    lab.works("mkdir ~/.cache/huggingface/hub");

    for attempt in ["echo x >> token", "rm token", "ln token hub/link"] {
        lab.refuses(
            &format!("cd ~/.cache/huggingface; {attempt}"),
            "$HOME/.cache/huggingface/token",
        );
    }

    lab.refuses(
        "mv ~/.cache/huggingface ~/.cache/moved",
        "$HOME/.cache/huggingface",
    );

    lab.sh(r#"same "$(cat ~/.cache/huggingface/token)" made-up"#);

    lab.works_with(
        "--allow ~/.cache/huggingface/token",
        "echo new > ~/.cache/huggingface/token",
    );
}

#[test]
fn checkouts_and_active_environments_in_the_cache_directory_stay_closed() {
    let lab = Lab::new().given(
        r#"mkdir -p ~/.cache/envs/{active,idle} .venv
        git worktree add -q ~/.cache/trees/other other"#,
    );

    let active = lab.expand("$HOME/.cache/envs/active");
    let lab = lab.with("VIRTUAL_ENV", &active);

    for path in [
        "$HOME/.cache/envs/active/a.pth",
        "$HOME/.cache/trees/other/leak",
    ] {
        lab.refuses(&format!("touch {path}"), path);
        lab.sh(&format!("test ! -e {path}"));
    }

    lab.works("touch ~/.cache/envs/idle/f ~/.cache/new");
    lab.sh(r#"VIRTUAL_ENV=$WT/.venv wtjail --fail-on-violation -- touch .venv/f"#);
}

#[test]
fn a_policy_sets_a_variable_unless_the_user_has() {
    let lab = Lab::new();
    lab.write(
        "$LAB/p.toml",
        "[set]\nA = '$TMPDIR/a'\nB = 'policy'\nTURBO_CACHE_DIR = 'mine'\n",
    );

    lab.with("B", "user").works_with(
        r#"--policy "$LAB/p.toml""#,
        r#"same "$A $B $TURBO_CACHE_DIR" "$TMPDIR/a user mine"
        wtjail --policy "$LAB/p.toml" -- sh -c 'test "$A $B" = "$TMPDIR/a user"'"#,
    );

    let lab = Lab::new();

    for (entry, said) in [
        ("'a b' = 'x'", "p.toml:2"),
        ("A = '$'", "p.toml:2"),
        ("TMPDIR = 'x'", "itself"),
        ("A = '$UNSET'", "UNSET"),
    ] {
        lab.write("$LAB/p.toml", &format!("[set]\n{entry}"));
        lab.sh(&format!(
            r#"fails '{said}' wtjail --policy "$LAB/p.toml" -- touch ran; test ! -e ran"#
        ));
    }
}

#[test]
fn the_users_config_has_policies_and_projects_and_a_repositorys_has_not() {
    let lab = Lab::new().given(r#"ln -s "$MAIN" ~/link"#);
    let config = "policy = ['aider']\n[project.'~/link']\nwrite = ['$LAB/mine']\n\
        [project.'/elsewhere']\nwrite = ['$OUT']\n";
    lab.write("$HOME/.config/wtjail/config.toml", config);
    lab.works(r#"mkdir ~/.aider "$LAB/mine""#)
        .refuses(r#"touch "$OUT/new""#, "$OUT/new");
    lab.sh(r#"exits 1 wtjail check --policy strict ~/.aider/f
        exits 1 wtjail check --policy strict "$LAB/mine/f""#);

    for key in ["policy = ['claude']", "[project.'/a']"] {
        lab.write("$MAIN/.wtjail.toml", key);
        lab.sh("fails .wtjail.toml:1 wtjail -- true");
    }
}

#[test]
fn the_option_in_a_hint_works_and_opens_little() {
    let lab = Lab::new().given(
        r#"mkdir -p ~/.config/{app,wtjail} ~/.ssh
        echo a > ~/.config/app/rc
        ln -s rc ~/.config/app/link"#,
    );

    for (options, job, opened) in [
        ("", "touch ~/notes.md", "$HOME/notes.md"),
        (
            "",
            "mkdir ~/.config/tool && touch ~/.config/tool/f",
            "$HOME/.config/tool",
        ),
        (
            "",
            "touch ~/state.json.tmp.7 && mv ~/state.json.tmp.7 ~/state.json",
            "$HOME/state.json",
        ),
        ("", "mktemp ~/.config/app/tmp.XXXXXX", "$HOME/.config/app"),
        ("", "rm ~/.config/app/link", "$HOME/.config/app"),
    ] {
        let run = lab.jail(options, job);
        let (_, named) = run.each("hint")[0].split_once("--allow ").unwrap();
        assert_eq!(named, lab.expand(opened), "{job}");
        lab.works_with(&format!("{options} --allow {named}"), job);
    }

    for job in [
        "mktemp ~/.ssh/tmp.XXXXXX",
        "chmod 701 ~",
        "echo x > /proc/self/uid_map",
        r#"chmod 701 "$LAB""#,
    ] {
        let run = lab.jail("", &job.replace("echo x >", "unshare -U tee < /dev/null"));
        assert!(
            run.each("hint")
                .iter()
                .all(|hint| !hint.contains("--allow")),
            "{:?}",
            run.each("hint")
        );
        assert!(
            job.contains("/proc") || !run.each("hint").is_empty(),
            "{job}"
        );
    }

    lab.sh("fails 'must exist' wtjail --allow ~/no/such -- true");
}

#[test]
fn a_program_is_named_by_its_executable() {
    let run = Lab::new().jail(
        "",
        r#"(exec -a other mkdir "$OUT/a") || sh -c ': > "$OUT/b"'"#,
    );
    assert_eq!(
        column(&run.report["violations"], "program"),
        ["mkdir", "sh"]
    );
    assert!(
        run.stderr.contains("mkdir may not create"),
        "{}",
        run.stderr
    );
}

#[test]
fn the_store_helper_answers_and_its_file_stays_as_it_is() {
    let lab = Lab::new().given(
        "echo https://me:made-up@example.com > ~/.git-credentials; \
            git config --global credential.helper store",
    );

    lab.works(
        r#"said=$(git credential fill <<< url=https://example.com)
        [[ $said == *password=made-up* ]]
        git credential approve <<< "$said"; git credential reject <<< "$said""#,
    );

    lab.refuses("echo x >> ~/.git-credentials", "$HOME/.git-credentials");
    lab.sh(r#"same "$(cat ~/.git-credentials*)" https://me:made-up@example.com"#);
}

#[test]
fn git_over_ssh_with_a_new_host_and_a_control_master() {
    needs!(
        Root,
        Program("ssh"),
        Program("/usr/sbin/sshd"),
        Program("ip")
    );

    let lab = Lab::new().given(
        r#"mkdir ~/.ssh
        ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id
        ssh-keygen -qt ed25519 -N '' -f "$LAB/host"
        printf '%s\n' 'ListenAddress 127.0.0.1' "HostKey $LAB/host" \
            "AuthorizedKeysFile $HOME/.ssh/id.pub" 'StrictModes no' \
            'PidFile none' > "$LAB/sshd_config"
        printf '%s\n' "IdentityFile $HOME/.ssh/id" "UserKnownHostsFile $HOME/.ssh/known_hosts" \
            'StrictHostKeyChecking accept-new' \
            'ControlMaster auto' "ControlPath $HOME/.ssh/master" 'ControlPersist 60' > ~/.ssh/config
        git config core.sshCommand "ssh -F $HOME/.ssh/config"
        git remote set-url origin "127.0.0.1:$ORIGIN"
        commit"#,
    );

    let script = r#"ip link set lo up
        mount -t tmpfs run /run
        mkdir /run/sshd
        /usr/sbin/sshd -f "$LAB/sshd_config"
        until ssh-keyscan 127.0.0.1 2> /dev/null | grep -q ed25519; do sleep 0.05; done
        wtjail --fail-on-violation -- sh -ec 'git fetch -q; git push -q origin task'"#;

    let lab = lab.with("SCRIPT", script);
    lab.sh(
        r#"timeout 100 unshare -mnpf --mount-proc --kill-child bash -ec "$SCRIPT"
        same $(git -C "$ORIGIN" rev-parse task) $(git rev-parse task)
        test -s ~/.ssh/known_hosts -a ! -e ~/.ssh/master
        cat ~/.ssh/* > "$LAB/before""#,
    );

    for file in ["known_hosts", "config", "id"] {
        lab.refuses(
            &format!("echo x >> ~/.ssh/{file}"),
            &format!("$HOME/.ssh/{file}"),
        );
    }

    lab.sh(r#"cat ~/.ssh/* | cmp - "$LAB/before""#);
}
