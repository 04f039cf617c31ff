//! `push = "own"`, against real servers.

use crate::lab::Lab;
use crate::needs::{Need, has, needs};

pub const DAEMON: &str = r#"git daemon --listen=127.0.0.1 --export-all --enable=receive-pack \
        --base-path="$LAB" 2> /dev/null &
    url=git://127.0.0.1"#;
const HTTP: &str = r#"url=http://127.0.0.1:8000"#;
const HTTPS: &str = r#"openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
        -subj /CN=forge \
        -addext subjectAltName=IP:127.0.0.1 -keyout "$LAB/key" -out "$LAB/certificate" 2> /dev/null
    cat "$LAB/key" "$LAB/certificate" > "$LAB/both"
    python3 "$LAB/forge.py" "$LAB" 8443 "$LAB/both" &
    echo https://user:made-up@127.0.0.1:8443 >> ~/.git-credentials
    git config http.sslCAInfo "$LAB/certificate"
    url=https://127.0.0.1:8443"#;
const SSH: &str = r#"mkdir ~/.ssh
    ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id
    ssh-keygen -qt ed25519 -N '' -f "$LAB/host"
    printf '%s\n' 'ListenAddress 127.0.0.1' "HostKey $LAB/host" \
        "AuthorizedKeysFile $HOME/.ssh/id.pub" 'StrictModes no' \
        'PidFile none' > "$LAB/sshd_config"
    mount -t tmpfs run /run; mkdir /run/sshd; /usr/sbin/sshd -f "$LAB/sshd_config"
    known_hosts="-o UserKnownHostsFile=$HOME/.ssh/known_hosts -o StrictHostKeyChecking=accept-new"
    git config core.sshCommand "ssh -i $HOME/.ssh/id $known_hosts"
    url=ssh://127.0.0.1$LAB"#;

fn with_server(server: &str, script: &str) {
    with_server_in(&Lab::new(), server, script);
}

/// Starts a server, makes it origin, and runs `script`.
///
/// In the script, `safe REF COMMAND...` requires that the ref is refused and the remote unchanged.
pub fn with_server_in(lab: &Lab, server: &str, script: &str) {
    lab.write("$LAB/forge.py", include_str!("programs/forge.py"));
    lab.apart(&format!(
        r#"python3 "$LAB/forge.py" "$LAB" 8000 &
        echo http://user:made-up@127.0.0.1:8000 > ~/.git-credentials
        git config credential.helper store
        {server}
        git remote set-url origin $url/origin.git
        git -C "$ORIGIN" config receive.denyDeleteCurrent ignore
        until git ls-remote -q origin && git ls-remote -q http://127.0.0.1:8000/origin.git; do
            sleep 0.05
        done &> /dev/null
        git push -q origin sibling; commit
        own() {{ allowed --policy guarded "$@"; }}
        remote() {{ git -C "$ORIGIN" rev-parse -q --verify "$1"; }}
        safe() {{
            local before=$(git -C "$ORIGIN" for-each-ref; git -C "$ORIGIN" count-objects)
            denied "$1" --policy guarded -- "${{@:2}}"
            jq -e '.exit.code != 0 and .violations[0].code == "PUSH_VIOLATION"' "$LAB/r"
            same "$(git -C "$ORIGIN" for-each-ref; git -C "$ORIGIN" count-objects)" "$before"
        }}
        {script}"#
    ));
}

/// What has to hold over every transport.
const THE_RULE: &str = r#"printf '#!/bin/sh\ncat >> pushes.log\n' > "$MAIN/.git/hooks/pre-push"
    chmod +x "$MAIN/.git/hooks/pre-push"
    own -- sh -ec 'git push -qu origin task
        git commit -q --amend -m other
        git push -q --force-with-lease
        git push -q origin HEAD:refs/heads/mine HEAD:refs/heads/größe; git fetch -q'
    same $(remote task) $(git rev-parse task); grep -q refs/heads/mine pushes.log
    own -- git push -qf origin HEAD~:größe :mine; exits 1 remote mine

    safe refs/heads/main git push origin HEAD:main
    says 'PUSH_VIOLATION: refs/heads/main is the default branch' wtjail -q --policy guarded -- \
        git push origin HEAD:main
    safe refs/heads/other git push --no-verify -f origin @:other HEAD:refs/heads/new
    safe refs/heads/sibling "$(command -v git)" \
        -C "$MAIN" push --no-verify $url/origin.git --delete sibling
    safe refs/tags/v1 git -c alias.up='push origin +HEAD:refs/tags/v1' up
    safe refs/heads/main git -c help.autoCorrect=immediate psuh origin HEAD:main
    safe 'a remote' env -u GIT_TRACE_PACKET git push origin HEAD:main
    safe refs/heads/main sh -c 'git clone -q --mirror . "$TMPDIR/m"
        cd "$TMPDIR/m"
        git branch -f main task
        git branch -f other task
        git config include.path "$MAIN/.git/config"; git push --mirror $0' $url/origin.git
    jq -e '[.violations[].ref] | contains(["refs/heads/main", "refs/heads/other"])' "$LAB/r"

    # What was created on one remote gives no right on another, and what somebody else has
    # moved is theirs.
    git init -q --bare "$LAB/fork.git"
    own -- git push -q $url/fork.git other
    safe refs/heads/other git push origin HEAD:other
    git -C "$ORIGIN" update-ref refs/heads/größe task
    own -- git push -q origin HEAD:refs/heads/moved
    git -C "$ORIGIN" update-ref refs/heads/moved main
    safe refs/heads/moved git push origin HEAD:moved

    own --allow-ref refs/heads/other -- git push -q origin HEAD:other
    same $(remote other) $(git rev-parse task)
    says '--policy guarded' allowed -- git push -q origin HEAD:main
    same $(remote main) $(git rev-parse task)"#;

#[test]
fn the_rule_holds_over_the_git_protocol() {
    needs!(APART, PYTHON);
    with_server(DAEMON, THE_RULE);
}

#[test]
fn the_rule_holds_over_http() {
    needs!(APART, PYTHON);
    with_server(HTTP, THE_RULE);
}

#[test]
fn the_rule_holds_over_https() {
    needs!(APART, PYTHON, Program("openssl"));
    with_server(HTTPS, THE_RULE);
}

#[test]
fn the_rule_holds_over_ssh() {
    needs!(Root, APART, PYTHON, Program("/usr/sbin/sshd"));
    let own_command = r#"safe refs/heads/sibling \
        env GIT_SSH_COMMAND="$(git config core.sshCommand)" git push origin :sibling"#;
    with_server(SSH, &format!("{own_command}; {THE_RULE}"));
}

#[test]
fn git_lfs_uploads_its_files_over_each_transport() {
    needs!(APART, PYTHON, Program("git-lfs"));
    let script = r#"git config lfs.url http://127.0.0.1:8000/origin.git/info/lfs
        git lfs install --force > /dev/null
        own -- sh -ec 'git lfs track "*.bin"
            echo large > a.bin
            git add -A
            git commit -qm lfs
            git push -qu origin task'
        same "$(cat "$LAB/uploaded")" large"#;

    with_server(DAEMON, script);
    with_server(HTTP, script);
    if has(Need::Program("openssl")) {
        with_server(HTTPS, script);
    }

    if has(Need::Root) && has(Need::Program("/usr/sbin/sshd")) {
        with_server(SSH, script);
    }
}

#[test]
fn an_upstream_may_only_move_forward_and_the_default_branch_not_at_all() {
    needs!(APART, PYTHON);
    with_server(
        DAEMON,
        r#"git config push.default upstream; git branch -qu origin/main
        safe refs/heads/main sh -c 'git remote set-head origin other; git push'
        safe refs/heads/main git push
        git remote set-head origin main; git branch -qu origin/other
        own -- git push -q; same $(remote other) $(git rev-parse task)
        safe refs/heads/other git push -f origin HEAD~:other
        safe refs/heads/other git push origin :other
        safe refs/heads/sibling sh -c 'git branch -u origin/sibling; git push'
        git -C "$ORIGIN" branch release main; git fetch -q
        safe refs/heads/release sh -c 'git switch -q release
            git merge -q task
            git push origin release'
        safe refs/tags/main git push origin HEAD:refs/tags/main"#,
    );
}

#[test]
fn scratch_repositories_are_free_and_an_inner_jail_can_narrow() {
    needs!(APART, PYTHON);
    with_server(
        DAEMON,
        r#"own -- sh -ec 'git clone -q --bare . "$TMPDIR/r"
            git push -q "$TMPDIR/r" HEAD:main
            git push -q "file://$TMPDIR/r" :other'
        echo 'push = "own"' > own.toml; before=$(remote main)
        denied refs/heads/main -- wtjail --policy own.toml -- git push origin HEAD:main
        (ulimit -n 512
            says 'cannot be checked' wtjail --policy guarded -- git push origin HEAD:main)
        same $(remote main) $before"#,
    );
}
