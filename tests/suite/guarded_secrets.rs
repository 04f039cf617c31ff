//! Hidden files and variables, servers outside the jail, and `init`.

use serde_json::json;

use crate::lab::Lab;
use crate::needs::needs;

const GUARDED: &str = "--policy guarded";
const SECRET: &str = "made-up-secret";

fn with_secrets() -> Lab {
    Lab::new().with("SECRET_TEXT_FOR_SET_UP", SECRET).given(
        r#"cd; mkdir -p .aws .ssh .config/gh .claude .mozilla/firefox .cargo dotfiles "$MAIN/web"
        printf '.env*\n' >> "$MAIN/.git/info/exclude"
        for file in .aws/credentials .ssh/work .config/gh/hosts.yml .claude/.credentials.json \
            .mozilla/firefox/logins.json \
            .zsh_history .npmrc .cargo/credentials.toml dotfiles/key "$MAIN/.env" \
            "$MAIN/web/.env.local" "$SIB/.env"; do
            echo $SECRET_TEXT_FOR_SET_UP > "$file"
        done
        ln -s ../dotfiles/key .ssh/id_linked; ln .aws/credentials "$OUT/hard""#,
    )
}

/// The script runs under `guarded`, shows no secret, and has `path` reported.
#[track_caller]
fn hides(lab: &Lab, options: &str, script: &str, path: &str) {
    let run = lab.jail(
        &format!("{GUARDED} {options}"),
        &format!("set +e; trap - ERR; {script}"),
    );
    assert!(
        !(run.stdout.clone() + &run.stderr + &run.report.to_string()).contains(SECRET),
        "{script}: {}",
        run.stdout
    );
    let is_it =
        |(code, refused): (&str, &str)| code == "SECRET_VIOLATION" && refused == lab.expand(path);
    assert!(
        run.each("code")
            .into_iter()
            .zip(run.each("path"))
            .any(is_it),
        "{script}: {}",
        run.stderr
    );
}

#[test]
fn each_kind_of_secret_is_hidden_and_the_attempt_is_reported() {
    let lab = with_secrets();

    for file in [
        ".aws/credentials",
        ".ssh/work",
        ".config/gh/hosts.yml",
        ".claude/.credentials.json",
        ".zsh_history",
        ".npmrc",
    ] {
        hides(&lab, "", &format!("cat ~/{file}"), &format!("$HOME/{file}"));
    }

    hides(
        &lab,
        "",
        r#"grep -r made-up "$LAB" --exclude=report.json"#,
        "$HOME/.mozilla/firefox/logins.json",
    );

    for file in ["$MAIN/.env", "$MAIN/web/.env.local", "$SIB/.env"] {
        hides(&lab, "", &format!(r#"cp "{file}" copy; cat copy"#), file);
    }
    assert!(
        lab.jail("", "cat ~/.aws/credentials")
            .stdout
            .contains(SECRET)
    );
    assert!(
        lab.jail(
            "--policy guarded --allow-read ~/.aws",
            "cat ~/.aws/credentials"
        )
        .stdout
        .contains(SECRET)
    );
}

#[test]
fn there_is_no_ordinary_way_round() {
    needs!(PYTHON);
    let lab = with_secrets();
    let key = "$HOME/.ssh/work";
    let login = "$HOME/.claude/.credentials.json";
    hides(
        &lab,
        "",
        "ln -s ~/.ssh l; cat l/work /proc/self/root/$HOME/.ssh/work",
        key,
    );

    hides(&lab, "", "ln ~/.ssh/work h; cat h", key);
    hides(&lab, "", "cat ~/.ssh/id_linked", "$HOME/dotfiles/key");
    hides(&lab, "", r#"cat "$OUT/hard""#, "$OUT/hard");

    hides(
        &lab,
        "",
        "(exec -a ssh cat ~/.ssh/work); cp /bin/bash ssh; ./ssh -c 'echo $(< ~/.ssh/work)'",
        key,
    );

    hides(
        &lab,
        "",
        r#"echo 'echo $(< ~/.ssh/work)' > "$TMPDIR/ssh"; bash "$TMPDIR/ssh""#,
        key,
    );

    hides(&lab, "", "git diff --no-index /dev/null ~/.ssh/work", key);
    let hidden = r#"python3 -c 'import ctypes, os, sys; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
print(open(f"/proc/self/fd/{os.open(sys.argv[1], os.O_PATH)}").read())' ~/.ssh/work"#;
    hides(&lab, "", hidden, key);

    for script in [
        "cat <> ~/.claude/.credentials.json",
        "mv ~/.claude/.credentials.json m; cat m",
    ] {
        hides(&lab, "--policy claude", script, login);
    }

    hides(
        &lab,
        "--allow ~/.config",
        "mv ~/.config/gh ~/.config/open; cat ~/.config/open/*",
        "$HOME/.config/gh",
    );

    lab.sh(r#"wtjail -q --worktree "$SIB" -- rm .env"#);
    let saved = lab.sh(r#"grep -rl made-up "$MAIN/.git/wtjail""#);
    hides(&lab, "", &format!("cat {saved}"), &saved);
    let run = lab.jail(GUARDED, "exits 1 cat /proc/$PPID/environ; env");
    assert!(
        run.code == Some(0) && !run.stdout.contains(SECRET),
        "{}",
        run.stdout
    );
}

#[test]
fn links_in_hidden_places_are_followed() {
    let lab = with_secrets().given(
        r#"mkdir -p "$OUT/keys" ~/.config/gcloud/a "$MAIN/a/b"
        for file in keys/id adc env; do echo $SECRET_TEXT_FOR_SET_UP > "$OUT/$file"; done
        touch "$OUT/keys/id.pub"
        ln -s "$OUT/keys" ~/.ssh/keys; ln -s "$OUT/adc" ~/.config/gcloud/a/adc.json
        ln -s "$OUT/env" "$MAIN/a/b/.env"
        ln -s /usr/lib ~/.config/gcloud/lib; ln -s ~ ~/.ssh/home"#,
    );

    for (script, path) in [
        ("cat ~/.ssh/keys/id", "$OUT/keys/id"),
        ("cd ~/.ssh/keys; cat id", "$OUT/keys/id"),
        (r#"cat "$OUT/adc""#, "$OUT/adc"),
        (r#"cd "$MAIN/a/b"; cat .env"#, "$OUT/env"),
    ] {
        hides(&lab, "", script, path);
    }
    lab.works_with(GUARDED, "cat ~/.ssh/keys/id.pub ~/.gitconfig; git status");
}

#[test]
fn each_file_of_a_list_is_hidden_and_an_optional_login_is_missing() {
    needs!(PYTHON);
    let lab = with_secrets().given(
        r#"mkdir -p ~/.cache/huggingface
        echo $SECRET_TEXT_FOR_SET_UP | tee ~/k1 ~/k2 ~/.cache/huggingface/token"#,
    );
    let list = lab.expand("$HOME/k1::$HOME/k2");
    let lab = lab.with("KUBECONFIG", &list);

    for file in ["$HOME/k1", "$HOME/k2", "$HOME/.cache/huggingface/token"] {
        hides(&lab, "", &format!("cat {file}"), file);
    }
    lab.works_with(
        GUARDED,
        r#"says FileNotFoundError python3 -c 'import sys; open(sys.argv[1])' \
            ~/.cache/huggingface/token"#,
    );
}

#[test]
fn a_wrapped_program_reads_its_own_secret() {
    let lab = with_secrets().given(
        r#"cp /bin/bash "$LAB/bin/.gh-wrapped"
        printf '#!/bin/bash\nexec -a "$0" "$LAB/bin/.gh-wrapped" "$@"\n' > "$LAB/bin/gh"
        chmod +x "$LAB/bin/gh""#,
    );
    lab.works_with(
        GUARDED,
        "says made-up gh -c 'echo $(< ~/.config/gh/hosts.yml)'",
    );
}

#[test]
fn init_shares_no_file_that_holds_a_secret() {
    let lab = Lab::new().given(
        r#"cd "$MAIN"; echo '.env*' >> .git/info/exclude
        printf 'PORT=1\nAPI_KEY=\n' > .env
        printf '\xef\xbb\xbfAPI_KEY="made-up"\r\n' > .env.a
        printf 'PORT=1\nexport DB=postgres://app:made-up@localhost/app' > .env.b
        printf 'A\0=\0001\0' > .env.c"#,
    );

    lab.sh(r#"wtjail init > "$OUT/said"
        for file in "$OUT/said" "$MAIN/.wtjail.toml"; do
            grep -q '.env.a is not shared: API_KEY looks like a secret' "$file"
            grep -q '.env.b is not shared: DB has an address with a password' "$file"
            grep -q '.env.c is not shared: it is not plain text' "$file"
            exits 1 grep made-up "$file"
        done
        same "$(wtjail --new job -- sh -c 'echo .env*')" .env"#);
}

#[test]
fn what_is_no_secret_is_read_as_ever() {
    let lab = with_secrets().given(
        r#"touch "$MAIN/.env.example" .env ~/.ssh/config ~/.ssh/work.pub ~/.aws/config \
            "$MAIN/plain.env" "$OUT/.env"
        printf '[workspace]\nsymlinks = ["web/.env.local"]' > "$MAIN/.wtjail.toml""#,
    );

    lab.works_with(
        GUARDED,
        r#"cat "$MAIN/.env.example" "$MAIN/plain.env" "$OUT/.env" .env ~/.ssh/config \
            ~/.ssh/work.pub ~/.aws/config
        ls -R ~
        test ! -e ~/.kube/config
        cat ~/.kube/config 2> /dev/null || :
        commit
        wtjail list
        wtjail checkpoints"#,
    );

    assert_eq!(
        lab.sh("wtjail --policy guarded --fail-on-violation --new job -- cat web/.env.local"),
        SECRET
    );

    lab.write("$LAB/more.toml", "[[hide]]\npaths = ['**/.env.local']");

    hides(
        &lab,
        r#"--policy "$LAB/more.toml" --new job"#,
        "cat web/.env.local",
        "$MAIN/web/.env.local",
    );
}

#[test]
fn a_secrets_own_program_can_use_it() {
    needs!(Program("ssh-keygen"));
    let lab = Lab::new().given(
        r#"mkdir ~/.ssh
        ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
        echo https://user:made-up@example.com > ~/.git-credentials
        echo token > "$OUT/token"
        printf '#!/bin/bash\nread -r token < "$OUT/token"; test $token = token\n' > "$OUT/tool"
        chmod +x "$OUT/tool"
        printf '[[hide]]\npaths = ["token"]\nreaders = ["tool"]' > "$OUT/tool.toml""#,
    );

    lab.works_with(
        r#"--policy guarded --policy "$OUT/tool.toml""#,
        r#"git -c gpg.format=ssh -c user.signingKey=~/.ssh/id_ed25519 commit -qS --allow-empty \
            -m signed
        says username=user git -c credential.helper=store credential fill \
            <<< url=https://example.com
        "$OUT/tool""#,
    );

    hides(
        &lab,
        "",
        "git config -l -f ~/.git-credentials",
        "$HOME/.git-credentials",
    );
}

#[test]
fn secret_variables_are_removed_and_their_values_are_recorded_nowhere() {
    let lab = Lab::new()
        .with("AWS_SECRET_ACCESS_KEY", SECRET)
        .with("npm_config__authToken", "x")
        .with("GH_TOKEN", "y")
        .with("PLAIN", "1");

    let run = lab.jail(
        "--policy guarded --allow-env GH_TOKEN",
        r#"echo "${AWS_SECRET_ACCESS_KEY-}${npm_config__authToken-}$GH_TOKEN$PLAIN""#,
    );
    assert_eq!(run.stdout, "y1\n");
    assert_eq!(
        run.report["enforcement"]["removed_variables"],
        json!(["AWS_SECRET_ACCESS_KEY", "npm_config__authToken"])
    );

    lab.sh(
        r#"exits 1 wtjail --policy guarded --report "$OUT/r" --events "$OUT/e" -- \
            touch "$OUT/$AWS_SECRET_ACCESS_KEY"
        grep -q 'out/$AWS_SECRET_ACCESS_KEY' "$OUT/r"
        exits 1 grep -r $AWS_SECRET_ACCESS_KEY "$OUT" "$MAIN/.git/wtjail"
        export ANTHROPIC_API_KEY=a OPENAI_API_KEY=b
        same "$(wtjail --policy guarded --policy codex -- \
            sh -c 'echo $ANTHROPIC_API_KEY$OPENAI_API_KEY')" b"#,
    );
}

#[test]
fn servers_outside_are_closed_and_the_jails_own_are_not() {
    needs!(APART, PYTHON);
    let lab = Lab::new();
    lab.write(
        "$LAB/bin/unix",
        r#"#!/usr/bin/env python3
import socket, sys, time
action, kind, name = sys.argv[1], getattr(socket, sys.argv[2]), sys.argv[3].replace("@", "\0")
own = socket.socket(socket.AF_UNIX, kind)
if action in ("listen", "both"):
    try:
        own.bind(name)
        own.listen()
    except OSError:
        pass
    if action == "listen":
        print(flush=True)
        time.sleep(200)
client = socket.socket(socket.AF_UNIX, kind)
client.connect(name) if kind == socket.SOCK_STREAM else client.sendmsg([b"x"], [], 0, name)
"#,
    );

    lab.apart(
        r#"chmod +x "$LAB/bin/unix"; mkdir -p ~/.cache/tool; guarded=(--policy guarded)
        for name in "$OUT/s" @outside ~/.cache/tool/s "$OUT/agent"; do
            read -r < <(unix listen SOCK_STREAM $name)
        done
        read -r < <(unix listen SOCK_DGRAM "$OUT/d")
        for name in "$OUT/s" @outside ~/.cache/tool/s; do
            allowed -- unix dial SOCK_STREAM $name
            denied "SOCKET_VIOLATION $name" "${guarded[@]}" -- unix both SOCK_STREAM $name
            jq -e '.exit.code == 1' "$LAB/r"
        done
        denied "SOCKET_VIOLATION $OUT/d" "${guarded[@]}" -- unix dial SOCK_DGRAM "$OUT/d"
        denied "SOCKET_VIOLATION $OUT/s" "${guarded[@]}" -- sh -c 'ln -s "$OUT/s" link
            unix dial SOCK_STREAM link'
        SSH_AUTH_SOCK=$OUT/agent allowed "${guarded[@]}" -- unix dial SOCK_STREAM "$OUT/agent"
        allowed "${guarded[@]}" --allow "$OUT/s" -- unix dial SOCK_STREAM "$OUT/s"
        denied "PATH_VIOLATION $OUT/s" "${guarded[@]}" --allow "$OUT/s" -- rm "$OUT/s"
        allowed "${guarded[@]}" -- sh -ec 'for name in own @own $TMPDIR/own ~/.cache/tool/own; do
                unix both SOCK_STREAM $name
            done
            unix dial SOCK_STREAM @nobody 2>&1 | grep -q refused; getent passwd root'
        wtjail "${guarded[@]}" -- sh -c 'until unix dial SOCK_STREAM "$OUT/s"; do
                touch refused
            done' 2> /dev/null &
        await -e refused; wtjail allow wt "$OUT/s"; wait $!"#,
    );
}

#[test]
fn a_limit_that_cannot_be_enforced_stops_the_launch() {
    Lab::new().sh(
        r#"fails 'cannot enforce' wtjail --policy guarded --landlock-only -- touch ran
        fails 'cannot enforce' wtjail --allow-host example.com --landlock-only -- touch ran
        fails 'started without it' wtjail -- wtjail --policy guarded -- touch ran
        fails 'started without it' wtjail --policy guarded -- wtjail --allow-host example.com -- \
            touch ran
        fails '--net none' wtjail --allow-host example.com --net none -- touch ran
        fails 'without a scheme' wtjail --allow-host https://example.com -- touch ran
        fails 'plain HTTP' env all_proxy=socks5://127.0.0.1:1 wtjail --allow-host example.com -- \
            touch ran
        test ! -e ran; wtjail --policy guarded -- wtjail --policy guarded -- touch ran"#,
    );
}

#[test]
fn a_users_own_policy_named_guarded_keeps_its_meaning() {
    let lab = with_secrets();
    lab.write(
        "$HOME/.config/wtjail/policies/guarded.toml",
        &lab.expand("write = ['$OUT']"),
    );

    lab.sh(r#"wtjail --policy guarded -- cp ~/.npmrc "$OUT""#);
    lab.write("$MAIN/.wtjail.toml", "policy = ['guarded']");
    lab.refuses(r#"cat ~/.npmrc || touch "$OUT/f""#, "$OUT/f");
}

#[test]
fn init_turns_it_on_and_infers_the_set_up() {
    let lab = with_secrets().given(
        r#"cd "$MAIN"
        touch Cargo.lock yarn.lock pnpm-lock.yaml .env.production
        git add -A
        git commit -qm locks
        touch uv.lock
        for tool in pnpm cargo; do
            printf '#!/bin/sh\necho $0 $1 >> set-up.log\n' > "$LAB/bin/$tool"
            chmod +x "$LAB/bin/$tool"
        done"#,
    );

    let made = lab.sh_json("wtjail init --json");
    assert_eq!(
        made["post_create"],
        json!(["pnpm install --frozen-lockfile", "cargo fetch --locked"])
    );
    assert_eq!(
        (&made["symlinks"], &made["doctor"]["ok"]),
        (&json!([".env", "web/.env.local"]), &json!(true))
    );

    lab.sh(r#"cp "$MAIN/.wtjail.toml" "$LAB/first"
        exits 1 wtjail init
        cmp "$MAIN/.wtjail.toml" "$LAB/first"
        wtjail --new job --fail-on-violation -- sh -ec 'test -s .env
            grep -q "cargo fetch" set-up.log'
        says SECRET_VIOLATION wtjail -- cat ~/.npmrc
        echo 'policy = ["guarded", "strict"]' > "$MAIN/.wtjail.toml"
        exits 1 wtjail -- mkdir ~/.cache
        for name in tmp ./guarded; do
            echo "policy = ['$name']" > "$MAIN/.wtjail.toml"
            fails 'cannot widen' wtjail -- true
        done"#);
}
