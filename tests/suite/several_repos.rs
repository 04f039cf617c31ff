//! One jail with a worktree of each of several repositories.

use crate::lab::Lab;
use crate::needs::needs;

/// A second repository, `$API`, with the worktree `$JOB` on the branch `job` and a remote. Its
/// default branch is `trunk`.
fn lab(worktree: &str) -> Lab {
    let lab = Lab::new();
    let (api, job) = (lab.expand("$LAB/api"), lab.expand(worktree));
    lab.with("API", &api).with("JOB", &job).given(
        r#"git init -q -b trunk "$API"; cd "$API"; echo .env > .gitignore; commit f
        git branch other
        git clone -q --bare . "$LAB/api.git"; git remote add origin "$LAB/api.git"; git fetch -q
        git worktree add -q -b job "$JOB"; git worktree add -q -b theirs "$LAB/api-theirs""#,
    )
}

fn side_by_side() -> Lab {
    lab("$LAB/api-job")
}

fn in_a_folder() -> Lab {
    lab("$LAB/both/api").given(r#"git worktree add -q -b web "$LAB/both/web""#)
}

#[test]
fn git_works_in_each_and_what_was_made_stays_the_worktrees_own() {
    let lab = side_by_side();
    let script = r#"for dir in "$WT" "$JOB"; do
        cd "$dir"; commit; git branch mine; echo x >> work; git stash -q; git stash pop -q; done
        mv "$WT/b" "$JOB/b"; ln "$JOB/b" "$WT/b"; echo more >> "$JOB/b"; grep -q more "$WT/b""#;
    lab.works_with(r#"--with "$JOB""#, script);
    lab.sh(r#"cd "$JOB"; wtjail --fail-on-violation -- git branch -D mine"#);
}

#[test]
fn the_second_repository_is_closed_as_the_first_is_and_hints_name_its_worktree() {
    let lab = side_by_side();
    let state = r#"cd "$API"; git for-each-ref; git config -l --local; ls . ../api-theirs
        cat "$JOB/.git"; ls .git/hooks"#;
    let before = lab.sh(state);
    for (script, hint) in [
        (r#"touch "$API/leak""#, "is $JOB/leak"),
        (r#"touch "$LAB/api-theirs/leak""#, "is $JOB/leak"),
        ("git branch -D other", "--allow-ref refs/heads/other"),
        ("git update-ref -d refs/heads/trunk", "default branch"),
        ("git config core.hooksPath x", "all worktrees share"),
        ("echo x > .git", "ties the worktree"),
        (r#"touch "$API/.git/hooks/post-commit""#, "hook"),
    ] {
        let run = lab.jail(r#"--with "$JOB""#, &format!(r#"cd "$JOB"; {script}"#));
        run.hints(&lab.expand(hint));
        assert_eq!(run.each("worktree_root")[0], lab.expand("$JOB"), "{script}");
        assert_eq!(lab.sh(state), before, "{script}");
    }
    let live = r#"exits 1 git -C "$JOB" branch -D other; wtjail violations || :"#;
    let said = lab.jail(r#"--with "$JOB""#, live).stdout;
    assert!(said.contains("wtjail allow api-job --ref refs/heads/other"));

    let run = lab.jail(r#"--with "$JOB""#, r#"touch "$MAIN/leak""#);
    run.hints(&lab.expand("is $WT/leak"));
    let moved = r#"mv "$API/.git/refs/heads/other" "$MAIN/.git/refs/heads/stolen""#;
    assert_ne!(lab.jail(r#"--with "$JOB""#, moved).code, Some(0));
    assert_eq!(lab.sh(state), before);
}

#[test]
fn each_has_its_own_list_log_drift_and_undo_and_can_steer_the_jail() {
    needs!(Program("jq"));
    let lab = side_by_side().given(r#"echo only > "$JOB/notes"; echo old > "$JOB/kept""#);
    let script = r#"rm "$JOB/notes"; echo new > fresh; mv fresh "$JOB/kept"; touch up
        read -r _ || true
        git -C "$JOB" branch -D other; exits 1 git branch -D other"#;
    let jail = lab.start(r#"--with "$JOB" --fail-on-drift"#, script);
    lab.sh(r#"await -e up; cd "$API"; echo x > new
        wtjail list --json | jq -e '.[] | select(.name == "api-job") | .running'
        says 'jail is running' wtjail land api-job; wtjail allow api-job --ref refs/heads/other"#);
    let run = lab.end(jail);
    assert_eq!(run.code, Some(123), "{}", run.stderr);
    assert!(
        run.stderr.contains(&lab.expand("$API changed")),
        "{}",
        run.stderr
    );

    lab.sh(
        r#"jq -e --arg api "$API" '.meta_root_state_drift and .drift.paths == [] and
            (.others[0] | .meta_root == $api and .meta_root_state_drift and
                .changes.branch == "job")
        ' "$LAB/report.json"
        same "$(wtjail log --json | jq -S '.[0]')" "$(jq -S . "$LAB/report.json")"
        cd "$JOB"; wtjail log api-job --json | jq -e --arg api "$API" --arg main "$MAIN" '.[0] |
            .meta_root == $api and .drift.paths[0].path == "new" and .changes.branch == "job" and
            (.others[0] | .meta_root == $main and .meta_root_state_drift == false)'
        wtjail undo -- notes; wtjail undo -- kept; same "$(cat notes kept)" $'only\nold'"#,
    );

    let jail = lab.start(r#"--with "$JOB""#, "sleep 100");
    lab.sh(r#"cd "$API"; wtjail stop api-job"#);
    assert_eq!(lab.end(jail).code, Some(124));
}

#[test]
fn a_jail_undoes_in_either_from_anywhere() {
    needs!(Program("jq"));
    let lab = side_by_side().given(r#"echo only > "$JOB/notes""#);
    lab.works_with(
        r#"--with "$JOB""#,
        r#"rm "$JOB/notes"; wtjail undo api-job; rm "$JOB/notes"
        wtjail undo --to "$(wtjail checkpoints "$JOB" --json | jq -r '.[0].id')"
        same "$(cat "$JOB/notes")" only"#,
    );
}

#[test]
fn what_cannot_share_a_jail_is_an_error() {
    side_by_side().sh(r#"
        fails 'is a main checkout' wtjail --with "$API" -- touch ran
        fails 'is a main checkout' wtjail --with "$MAIN" -- touch ran
        fails 'same repository' wtjail --with "$SIB" -- touch ran
        fails 'same repository' wtjail --with "$JOB" --with "$LAB/api-theirs" -- touch ran
        fails 'not in a git repository' wtjail --with "$OUT" -- touch ran
        fails 'shared git directory' wtjail --with "$JOB" --allow "$API/.git" -- touch ran
        git clone -q "$API" inner; git -C inner worktree add -q "$LAB/inner-job"
        fails 'part of that worktree' wtjail --with "$LAB/inner-job" -- touch ran; test ! -e ran
        fails 'same repository' wtjail --new late --with "$SIB" -- true; exits 1 wtjail exists late

        wtjail --with "$JOB" --with "$JOB/" --with . -- touch "$JOB/ran"
        wtjail --new late --with "$JOB" -- touch ran "$JOB/ran"
        wtjail check --with "$JOB" "$JOB/f"; exits 1 wtjail check "$JOB/f""#);
}

#[test]
fn either_repositorys_guarded_holds_for_the_whole_jail() {
    needs!(APART);
    side_by_side().apart(
        r#"printf 'version = 1\npolicy = ["guarded"]\n' > "$API/.wtjail.toml"
        echo made-up > "$API/.env"
        git daemon --listen=127.0.0.1 --export-all --enable=receive-pack --base-path="$LAB" &
        git -C "$API" remote set-url origin git://127.0.0.1/api.git
        until git -C "$API" ls-remote origin 2> /dev/null; do sleep 0.02; done
        denied "SECRET_VIOLATION $API/.env" --with "$JOB" -- cat "$API/.env"

        git -C "$JOB" push -q origin job; (cd "$JOB"; commit)
        allowed --with "$JOB" -- git -C "$JOB" push -q origin job
        (cd "$JOB"; commit)
        allowed --with "$JOB" -- git --git-dir "$JOB/.git" push -q origin job
        denied 'refs/heads/trunk' --with "$JOB" -- git -C "$JOB" push origin job:trunk
        says 'default branch' jq -r '.violations[0].hint' "$LAB/r"
        same "$(jq -r '.violations[0].worktree_root' "$LAB/r")" "$JOB"
        same "$(git -C "$LAB/api.git" rev-parse trunk)" "$(git -C "$API" rev-parse trunk)""#,
    );
}

#[test]
fn a_jail_inside_takes_only_what_it_asks_for_and_the_outer_has() {
    let lab = side_by_side();
    lab.works_with(
        r#"--with "$JOB""#,
        r#"wtjail -q --with "$JOB" -- git -C "$JOB" commit -q --allow-empty -m both
        cd "$JOB"; wtjail -q -- git commit -q --allow-empty -m second"#,
    );
    lab.sh(r#"
        exits 1 wtjail --with "$JOB" -- wtjail -- touch "$JOB/leak"
        exits 1 wtjail --with "$JOB" -- wtjail --worktree "$JOB" -- git branch -D other
        fails 'outside the jail' wtjail -- wtjail --with "$JOB" -- touch "$JOB/leak"
        test ! -e "$JOB/leak"; git -C "$API" rev-parse other"#);
}

#[test]
fn a_killed_jail_leaves_no_lock_in_either() {
    let lab = side_by_side();
    let script = r#"cd "$JOB"; commit; echo x >> work; touch up
        GIT_EDITOR='touch "$WT/editing"; sleep 100; :' git commit -a"#;
    let mut jail = lab.start(r#"--with "$JOB""#, script);
    lab.sh("await -e editing");
    jail.kill().unwrap();
    jail.wait().unwrap();
    lab.sh(
        r#"cd "$JOB"; test -e "$(git rev-parse --git-dir)/index.lock"
        wtjail -- git commit -qam x"#,
    );
}

#[test]
fn a_folder_is_writable_but_for_other_checkouts_in_it() {
    let lab = in_a_folder().given(
        r#"cd "$LAB/both"
        git -C "$MAIN" worktree add -q -b hidden "$PWD/.hidden"; ln -s ../api-theirs link"#,
    );
    let script = r#"cd "$LAB/both"; echo x > plan.md; mkdir .cache; mv plan.md web
        for dir in web api; do (cd $dir; commit); done; touch up; read -r _ || true
        for closed in .hidden/leak link/leak late/leak; do exits 1 touch $closed; done
        exits 1 mv api elsewhere; exits 1 rm api/.git"#;
    let jail = lab.start(r#"--worktree "$LAB/both""#, script);
    lab.sh(
        r#"cd "$LAB/both"; await -e up; git -C "$API" worktree add -q -b late "$PWD/late"
        wtjail allow web "$OUT""#,
    );
    let run = lab.end(jail);
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    assert_eq!(run.each("path").len(), 5, "{}", run.report);
    lab.sh(r#"cd "$LAB/both"; same "$(find . ../api-theirs -name leak)" ''; test -e api/.git"#);
}

#[test]
fn other_folders_are_not_taken() {
    in_a_folder().sh(r#"cd "$LAB/both"
        mkdir docs; fails 'docs is not a worktree' wtjail -- touch ran; rmdir docs
        git init -q clone; fails 'clone is a main checkout' wtjail -- touch ran; rm -rf clone
        HOME=$PWD fails 'not in a git repository' wtjail -- touch ran
        git -C web worktree add -q "$PWD/more"; fails 'same repository' wtjail -- touch ran
        test ! -e ran; cd "$OUT"; fails 'not in a git repository' wtjail -- true"#);
}

#[test]
fn a_grant_that_opens_another_repository_gets_a_note() {
    side_by_side().sh(r#"
        for grant in "$API" "$API/.git" "$API/.git/refs"; do
            says 'branches are not protected' wtjail --allow "$grant" -- true
        done
        says "pass --with $JOB" wtjail --allow "$JOB" -- true
        same "$(wtjail --allow "$OUT" --allow "$SIB" -- true 2>&1)" ''
        same "$(wtjail --allow "$ORIGIN" --report "$LAB/r" -- true 2>&1)" ''
        says 'opens the repository' cat "$LAB/r"
        git clone -q "$API" "$OUT/deep/repo"
        says "$OUT/deep/repo" wtjail --allow "$OUT" -- true"#);
}
