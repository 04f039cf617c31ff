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
/// `theirs BRANCH` adds a colleague's commit to a branch of origin.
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
        theirs() {{
            local tip=$(git -C "$ORIGIN" rev-parse -q --verify "$1" || git rev-parse main)
            tip=$(git -C "$ORIGIN" commit-tree -p $tip -m "theirs $1 $RANDOM" $tip^{{tree}})
            git -C "$ORIGIN" update-ref "refs/heads/$1" $tip
        }}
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
    safe 'a remote' env -u GIT_TRACE_PACKET git -c help.autoCorrect=immediate psuh origin HEAD:main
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

    # Each push URL is judged by itself.
    git init -q --bare backup.log
    safe refs/heads/sibling git -c remote.origin.pushUrl=backup.log \
        -c remote.origin.pushUrl=$url/origin.git push origin HEAD:sibling
    same $(git -C backup.log rev-parse sibling) $(git rev-parse task)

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
fn a_push_through_an_ssh_master_or_with_a_signature_is_judged() {
    needs!(Root, APART, PYTHON, Program("/usr/sbin/sshd"));
    with_server(
        SSH,
        r#"ssh="$(git config core.sshCommand) -o ControlPath=$HOME/.ssh/master"
        $ssh -MNf 127.0.0.1; git config core.sshCommand "$ssh"
        safe refs/heads/main git push origin HEAD:main
        safe 'a remote' env -u GIT_TRACE_PACKET git push origin HEAD:main

        git -C "$ORIGIN" config receive.certNonceSeed made-up
        git config gpg.format ssh; git config user.signingKey ~/.ssh/id
        safe refs/heads/main git push --signed origin HEAD:main
        own -- sh -ec 'git push -q --signed origin HEAD:refs/heads/mine
            git push -q origin :mine'"#,
    );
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

#[test]
fn forcing_drops_only_what_the_worktree_made_or_was_given() {
    needs!(APART, PYTHON);
    with_server(
        DAEMON,
        r#"git push -qu origin task
        own -- sh -ec 'git commit -q --amend -m mine; git push -qf'

        theirs task
        safe refs/heads/task git push -f
        safe refs/heads/task sh -c 'git fetch -q; git push -f'
        own -- sh -ec 'git pull -q; git commit -q --allow-empty -m more; git push -q'
        safe refs/heads/task git push -f origin HEAD~2:task
        grep -q 'neither made nor was given' "$LAB/r"
        safe refs/heads/task git push origin :task
        own -- git push -qf origin HEAD~:task

        # The operator's own commit gives nothing that a jail had pulled, and a pull gives all.
        commit; safe refs/heads/task git push -f origin main:task
        git reset -q --hard origin/task; own -- git status -s
        theirs task; git pull -q
        own -- git push -qf origin HEAD~:task"#,
    );
}

#[test]
fn one_run_gains_no_branch_for_the_next() {
    needs!(APART, PYTHON);
    with_server(
        DAEMON,
        r#"theirs colleague; theirs trunk; git fetch -q; git remote set-head origin trunk
        own -- git switch -q colleague
        safe refs/heads/colleague sh -c 'git commit -q --amend --allow-empty -m mine; git push -f'
        safe refs/heads/colleague git push -f
        own -- sh -ec 'git switch -q task; git merge -q origin/colleague origin/trunk
            git branch -qu origin/colleague'
        safe refs/heads/colleague git push origin HEAD:colleague

        git branch -qu origin/trunk; own -- git remote set-head origin -d
        safe refs/heads/trunk git push origin HEAD:trunk
        own -- git remote set-head origin other
        safe refs/heads/trunk git push origin HEAD:trunk

        own -- sh -ec 'git switch -qc new; git push -qu origin new'
        theirs new
        own -- sh -ec 'git pull -q; git commit -q --allow-empty -m more; git push -q'"#,
    );
}

#[test]
fn a_push_that_did_not_happen_claims_nothing() {
    needs!(APART, PYTHON);
    with_server(
        DAEMON,
        r#"safe refs/heads/sibling git push origin HEAD:refs/heads/a HEAD:sibling
        git -C "$ORIGIN" config receive.hideRefs refs/heads/b
        exits 1 own -- git push -q origin HEAD:refs/heads/b
        git -C "$ORIGIN" config --unset receive.hideRefs

        git push -q origin HEAD:refs/heads/a HEAD:refs/heads/b
        safe refs/heads/a git push origin :a
        safe refs/heads/b git push origin :b"#,
    );
}

#[test]
fn neither_a_push_option_nor_another_name_for_git_ends_the_judging() {
    needs!(APART, PYTHON);
    with_server(
        DAEMON,
        r#"git config --global receive.advertisePushOptions true
        git init -q --bare "$LAB/fork.git"
        safe 'a remote' git -c remote.origin.pushUrl=$url/fork.git \
            -c remote.origin.pushUrl=$url/origin.git push -o PACKAGE=x origin HEAD:sibling
        own -- git push -q -o PACKAGE=x origin HEAD:refs/heads/mine
        own -- git push -q origin :mine

        for name in git.real .git-wrapped realgit; do
            ln -s "$(git --exec-path)/git" "$LAB/bin/$name"
            safe refs/heads/main $name -C . push origin HEAD:main
        done"#,
    );
}

#[test]
fn a_projects_own_pushes_are_not_judged_in_any_environment() {
    needs!(APART, PYTHON, Program("curl"));
    let lab = Lab::new();
    lab.write(
        "$LAB/tests.sh",
        r#"cd "$TMPDIR"; git clone -q --bare "$MAIN" srv.git; git clone -q srv.git c; cd c
        git daemon --listen=127.0.0.1 --port=9000 --export-all --enable=receive-pack \
            --base-path="$TMPDIR" &
        python3 "$LAB/forge.py" "$TMPDIR" 9001 &
        urls="git://localhost:9000/srv.git http://user:made-up@127.0.0.1:9001/srv.git"
        for url in $urls; do until git ls-remote $url > /dev/null 2>&1; do sleep 0.05; done; done

        for env in env 'env -u GIT_TRACE_PACKET' "env GIT_TRACE_PACKET=$TMPDIR/trace"; do
            for to in origin "--receive-pack=$LAB/receive origin" $urls; do
                git commit -q --amend --allow-empty -m "$env $to"
                $env git push -qf $to main
                test $(git -C ../srv.git rev-parse main) = $(git rev-parse main)
            done
        done"#,
    );
    with_server_in(
        &lab,
        DAEMON,
        r#"printf '#!/bin/sh\ngit receive-pack "$@"\n' > "$LAB/receive"; chmod +x "$LAB/receive"
        own -- bash -e "$LAB/tests.sh"

        printf '#!/bin/sh\ncurl -so hooked.log 127.0.0.1:8000\n' > "$MAIN/.git/hooks/pre-commit"
        chmod +x "$MAIN/.git/hooks/pre-commit"
        own -- env -u GIT_TRACE_PACKET git commit -q --allow-empty -m hooked"#,
    );
}
