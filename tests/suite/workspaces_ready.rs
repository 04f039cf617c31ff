//! A new workspace works as the main checkout does, starts where it should, and leaves nothing.

use crate::fleet::WORK;
use crate::lab::Lab;
use crate::needs::needs;

/// `config LINE...` writes the `[workspace]` table.
const CONFIG: &str = r#"mkdir -p ~/.config/git; echo .wtjail.toml > ~/.config/git/ignore
    config() { printf '%s\n' '[workspace]' "$@" > "$MAIN/.wtjail.toml"; }
"#;

/// The submodule `lib`, with `lib/deep` inside it. Their remotes are gone afterwards.
const SUBMODULES: &str = r#"for name in deep lib; do
        git init -q "$LAB/remotes/$name"; (cd "$LAB/remotes/$name"; commit $name.txt)
    done
    (cd "$LAB/remotes/lib"; git submodule -q add "$LAB/remotes/deep" deep; git commit -qm deep)
    git submodule -q add --name 'the lib' "$LAB/remotes/lib" lib
    git submodule -q update --init --recursive
    git commit -qm lib; git push -q origin main; mv "$LAB/remotes" "$LAB/gone"
"#;

#[track_caller]
pub fn operate(lab: &Lab, script: &str) -> String {
    lab.sh(&format!("{WORK} {CONFIG} {script}"))
}

#[test]
fn submodules_come_from_the_main_checkout_at_any_depth() {
    let script = r#"settings=$(git config --local --list; git -C lib config --local --list)
        job=$(wtjail new job 2> "$LAB/said"); same "$(cat "$LAB/said")" ''
        cmp lib/deep/deep.txt "$job/lib/deep/deep.txt"
        same "$(git -C "$job" status -s)" ''
        same "$(git -C "$job" submodule status --recursive | cut -c-41)" \
            "$(git submodule status --recursive | cut -c-41)"
        same "$(git -C "$job/lib" remote get-url origin)" "$LAB/remotes/lib"
        same "$(git config --local --list; git -C lib config --local --list)" "$settings"

        work job 'echo x > f'
        wtjail land job --keep --check 'test -s lib/deep/deep.txt'
        find "$job" -mindepth 1 -maxdepth 1 ! -name .git -exec rm -r {} +
        wtjail restore job; test -s "$job/lib/deep/deep.txt"
        wtjail remove job; wtjail restore job; test -s "$job/lib/deep/deep.txt"

        config 'submodules = false'; same "$(ls -A "$(wtjail new without)/lib")" ''
        git -C lib/deep fsck --no-progress"#;
    operate(&Lab::new(), &format!("{SUBMODULES} {script}"));
}

#[test]
fn a_commit_that_only_the_workers_submodule_holds_is_checked_and_not_lost() {
    let script = r#"work job 'cd lib; echo new > lib.txt; git commit -qam new; cd ..'
        wtjail land job --check 'grep -q new lib/lib.txt' 2> "$LAB/said"; wtjail exists job
        eval "$(sed -n 's/.*to keep it:  //p; s/.*is settled:  //p' "$LAB/said")"
        exits 1 wtjail exists job; git submodule -q update; grep -q new lib/lib.txt"#;
    operate(&Lab::new(), &format!("{SUBMODULES} {script}"));
}

#[test]
fn a_submodule_that_cannot_be_had_is_a_warning_whose_hint_works() {
    let script = r#"git clone -q "$LAB/gone/lib" "$LAB/remotes/lib"
        git clone -q "$LAB/gone/deep" "$LAB/remotes/deep"
        (cd "$LAB/remotes/lib"; commit later)
        git update-index --cacheinfo "160000,$(git -C "$LAB/remotes/lib" rev-parse HEAD),lib"
        git commit -qm later
        job=$(wtjail new job --base main 2> "$LAB/said")
        eval "$(sed -n 's/.*submodule lib is left out.*to fetch it:  //p' "$LAB/said")"
        test -s "$job/lib/later" -a -s "$job/lib/deep/deep.txt"

        git submodule -q deinit -f lib
        same "$(wtjail new quiet --base main 2>&1 > /dev/null)" ''
        config 'submodules = true'
        says 'the main checkout does not have it' wtjail new all --base main; same $last 0"#;
    operate(&Lab::new(), &format!("{SUBMODULES} {script}"));
}

#[test]
fn files_that_git_crypt_encrypts_are_readable_and_land_encrypted() {
    needs!(Program("git-crypt"));
    operate(
        &Lab::new(),
        r#"git-crypt init; echo 's filter=git-crypt diff=git-crypt' > .gitattributes
        echo plain > s; git add -A; git commit -qm s; git push -q origin main
        work job 'grep -q plain s; echo more >> s'
        wtjail remove job; grep -q more "$(wtjail restore job)/s"
        wtjail land job --check 'grep -q more s'
        same "$(cat s)" $'plain\nmore'
        exits 1 grep -qa plain <(git cat-file blob main:s)"#,
    );
}

#[test]
fn worktreeinclude_names_the_ignored_files_that_are_copied() {
    operate(
        &Lab::new(),
        r#"mkdir conf; echo x | tee src/a.log other.log conf/c.log draft > /dev/null
        printf '%s\r\n' '# Local settings' 'src/*.log' conf/ draft > .worktreeinclude
        job=$(wtjail new job)
        same "$(cd "$job"; git status -s --ignored -uall | xargs)" '!! conf/c.log !! src/a.log'
        echo y > "$job/src/a.log"; same "$(cat src/a.log)" x
        work job 'echo x > f'; wtjail land job --check 'test -s conf/c.log'"#,
    );
}

#[test]
fn a_dependency_beside_the_checkout_is_linked_and_stays_closed() {
    operate(
        &Lab::new(),
        r#"config 'symlinks = ["../out", "../nothing"]'
        says '`../nothing` is left out' wtjail new one
        work two 'grep -q keep ../out/keep; if touch ../out/x; then exit 1; fi; echo x > f'
        exits 1 wtjail remove out
        same "$(wtjail list --json | grep -c '"out"' || :)" 0
        wtjail land two --check 'grep -q keep ../out/keep'
        wtjail remove one; test ! -e ~/.worktrees/app; same "$(ls "$OUT")" keep

        for entry in 'symlinks = ["../../out"]' 'symlinks = ["../out/keep"]' 'copy = ["../out"]'; do
            config "$entry"; fails 'not a path inside' wtjail new bad
        done"#,
    );
}

#[test]
fn a_copied_virtual_environment_runs_the_workspaces_code() {
    needs!(PYTHON, Probe("venv", "python3 -m venv --without-pip v"));
    operate(
        &Lab::new(),
        r#"echo 'who = "main"' > src/app.py; printf '%s\n' .venv __pycache__ >> .gitignore
        commit; git push -q origin main
        python3 -m venv --without-pip .venv
        echo "$MAIN/src" > "$(echo .venv/lib/*/site-packages)/__editable__.app.pth"
        printf '%s\n' '#!'"$MAIN/.venv/bin/python" 'import app, sys' 'print(app.who, sys.prefix)' \
            > .venv/bin/tool
        chmod +x .venv/bin/tool

        for dir in plain 'with space'; do
            config 'copy = [".venv"]' "dir = '$LAB/$dir'"
            job=$(wtjail new job 2> "$LAB/said"); echo 'who = "job"' > "$job/src/app.py"
            same "$(wtjail --new job -- bash -c '. .venv/bin/activate; tool' 2>&1)" "job $job/.venv"
            wtjail remove --force --delete-branch job
        done
        same "$(.venv/bin/tool)" "main $MAIN/.venv""#,
    );
}

#[test]
fn new_settings_reach_a_workspace_once_and_replace_nothing() {
    operate(
        &Lab::new(),
        r#"echo x > a.log; echo x > b.log; mkdir d.log; echo x > d.log/f
        config 'copy = ["a.log", "d.log"]' 'post_create = ["echo 1 >> ran.log"]'
        job=$(wtjail new job); echo mine > "$job/a.log"; rm "$job/d.log/f"

        config 'copy = ["a.log", "d.log"]' 'symlinks = ["b.log"]' \
            'post_create = ["echo 1 >> ran.log", "echo 2 >> ran.log"]'
        wtjail --new job -- true; wtjail --new job -- true
        same "$(cd "$job"; cat a.log b.log ran.log d.log/* 2> /dev/null | xargs || :)" 'mine x 1 2'

        config 'post_create = ["false"]'
        fails 'post_create `false` failed' wtjail --new job -- true; test -s "$job/a.log""#,
    );
}

#[test]
fn init_proposes_what_it_finds() {
    let script = r#"mkdir .venv; touch .venv/pyvenv.cfg .worktreeinclude; echo .venv >> .gitignore
        echo 'dep = { path = "../out" }, far = "../../x", none = "../none"' > Cargo.toml
        printf 'test:\n\ttest -s ../out/keep -a -e .venv -a -s lib/lib.txt\n' > Makefile
        commit; git push -q origin main
        says '.venv, 1 submodule, the files in .worktreeinclude' wtjail init
        same "$(grep -E '^(symlinks|copy|check)' .wtjail.toml)" "$(printf '%s\n' \
            'symlinks = ["../out"]' 'copy = [".venv"]' 'check = "make test"')"
        work job 'echo x > f'; wtjail land job
        says 'check: sh -c' wtjail log"#;
    needs!(Program("make"));
    operate(&Lab::new(), &format!("{SUBMODULES} {script}"));
}

#[test]
fn pre_remove_runs_jailed_once_the_workspace_is_sure_to_go() {
    operate(
        &Lab::new(),
        r#"export LOG=$OUT/log; allow=(--allow "$OUT")
        config 'pre_remove = ["touch $MAIN/leak; echo $WTJAIL_NAME $WTJAIL_PORT >> $LOG"]'
        port=$(wtjail --new a -- sh -c 'echo x > loose; echo $WTJAIL_PORT')
        exits 1 wtjail remove a "${allow[@]}"; test ! -e "$LOG"
        rm "$(wtjail path a)/loose"; wtjail remove a "${allow[@]}"
        same "$(cat "$LOG")" "a $port"; test ! -e leak; rm "$LOG"

        work b 'echo x > f'
        exits 1 wtjail land b --check false "${allow[@]}"
        wtjail land b --check true "${allow[@]}"
        same "$(cut -d' ' -f1 "$LOG" | xargs)" 'b-check b-check b'; rm "$LOG"

        config 'post_create = ["false"]' 'pre_remove = ["echo $WTJAIL_NAME >> $LOG"]'
        exits 125 wtjail new c "${allow[@]}"; same "$(cat "$LOG")" c"#,
    );
}

#[test]
fn a_workspace_whose_pre_remove_fails_stays_unless_forced() {
    operate(
        &Lab::new(),
        r#"config 'pre_remove = ["false"]'; work job 'echo x > f'
        says 'pre_remove `false` failed' wtjail remove job; same $last 1; wtjail exists job
        says 'pre_remove `false` failed' wtjail land job; same $last 0; wtjail exists job
        says 'pre_remove `false` failed' wtjail remove --force job; same $last 0
        exits 1 wtjail exists job"#,
    );
}

#[test]
fn base_applies_or_says_that_it_did_not() {
    operate(
        &Lab::new(),
        r#"work a 'echo a > a'; wtjail land a
        config 'post_create = ["echo set up >&2"]'
        b=$(wtjail new b 2> "$LAB/said"); test ! -e "$b/a"
        says 'main is 1 commit ahead' head -1 "$LAB/said"
        eval "$(sed -n 's/.*for this one:  //p' "$LAB/said")"; test -s "$b/a"
        same "$(wtjail --new b -- true 2>&1)" ''

        wtjail new c; wtjail remove c; wtjail --new c --base main -- test -s a
        work d 'echo d > d'; says 'was not applied' wtjail --new d --base main -- test ! -e a
        same $last 0
        echo x > "$(wtjail new e)/loose"
        says 'uncommitted work' wtjail restore e --base main
        says 'was not applied' wtjail new other --base main
        same "$(git rev-parse other)" "$(git rev-parse v1)"

        config 'base = "main"'; wtjail --new f -- test -s a
        config 'base = "nowhere"'; fails 'workspace.base `nowhere`' wtjail new g"#,
    );
}

#[test]
fn a_remote_branch_of_the_same_name_is_pointed_out_and_lands_on_the_default() {
    operate(
        &Lab::new(),
        r#"(cd "$SIB"; commit theirs; git push -q origin HEAD:refs/heads/job)
        wtjail new job 2> "$LAB/said"
        eval "$(sed -n 's/.*to take it up:  //p' "$LAB/said")"
        work job 'test -s theirs; echo x > mine'
        says '"commits": 2' wtjail changes job --json
        says '"ahead": 2' wtjail list --json
        wtjail land job; test -s theirs -a -s mine"#,
    );
}

#[test]
fn list_and_changes_agree_and_a_squash_on_the_remote_is_merged() {
    let lab = Lab::new();
    operate(
        &lab,
        r#"(cd "$SIB"; commit upstream; git push -q origin HEAD:main); git fetch -q
        work job 'echo 1 > f; git add f; git commit -qm one; echo 2 > f'"#,
    );
    let row = crate::fleet::row(&lab, "job");
    assert_eq!((&row["ahead"], &row["merged"]), (&2.into(), &false.into()));
    assert_eq!(lab.sh_json("wtjail changes job --json")["commits"], 2);

    lab.sh(r#"cd "$SIB"; git merge -q --squash job; git commit -qm s
        git push -q origin HEAD:main"#);
    assert_eq!(crate::fleet::row(&lab, "job")["merged"], true);
    operate(
        &lab,
        "before=$(git rev-parse main); wtjail remove --merged --delete-branch
        exits 1 wtjail exists job; same $(git rev-parse main) $before",
    );
}
