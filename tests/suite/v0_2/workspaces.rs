//! What is stored about a workspace: its record, its ports, its hidden paths and its landing.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::digest;
use crate::lab::Lab;
use crate::samples::install;

/// A lab with the workspace `job`, which has the same commit as the one in the sample landing.
fn with_finished_job() -> Lab {
    Lab::new().given(
        r#"cd "$(wtjail new job --no-fetch)"
        echo landed > src/a
        echo new > c
        git add -A
        git commit -qm work"#,
    )
}

#[test]
fn a_workspace_record_with_its_default_branch_and_whether_wtjail_made_its_branch() {
    let lab = with_finished_job();
    let record = "$MAIN/.git/wtjail/workspaces/job.json";
    install(&lab, record, fixture!("workspace.json"), &[]);

    lab.sh(r#"cd "$MAIN"
        wtjail land job

        same "$(git show other:c)" new
        same "$(git rev-parse main)" "$(git rev-parse v1)"
        exits 1 git rev-parse -q --verify job"#);
}

#[test]
fn a_landing_that_was_killed_after_it_moved_the_branch() {
    let lab = with_finished_job().given(
        r#"cd "$MAIN"
        git update-ref refs/heads/main job
        ln -s "$MAIN/.git/wtjail/landing-v1/advance.json" .git/index.lock"#,
    );
    let old = fs::metadata(lab.expand("$MAIN/src/a")).unwrap();
    let found = json!([old.ino(), old.size(), old.ctime(), old.ctime_nsec()]);
    let dir = "$MAIN/.git/wtjail/landing-v1";
    let advance = format!("{dir}/advance.json");
    let record = format!("{dir}/{}.json", digest(&lab, "job"));
    install(
        &lab,
        &advance,
        fixture!("landing/advance.json"),
        &[("$FOUND", found)],
    );
    install(&lab, &record, fixture!("landing/worktree.json"), &[]);
    lab.write(&format!("{dir}/staging/files/src/a"), "landed\n");
    lab.write(&format!("{dir}/staging/files/c"), "new\n");

    // The workspace is gone too, so only the record can say that the branch is to be deleted.
    lab.sh(r#"cd "$MAIN"
        git worktree remove ~/.worktrees/app/job
        says 'landed on main' wtjail land job

        same "$(cat src/a c | xargs)" 'landed new'
        same "$(git status -s)" ''
        test ! -L .git/index.lock
        same "$(ls -A .git/wtjail/landing-v1)" ''
        exits 1 git rev-parse -q --verify job"#);
}

#[test]
fn the_ports_in_the_users_state_or_in_the_repositorys() {
    for dir in ["$HOME/.local/state/wtjail", "$MAIN/.git/wtjail"] {
        let lab = Lab::new();
        install(
            &lab,
            &format!("{dir}/ports.json"),
            fixture!("ports.json"),
            &[],
        );

        assert_eq!(lab.sh("wtjail -- printenv WTJAIL_PORT"), "29800");
    }
}

#[test]
fn the_files_that_hide_shared_paths_go_with_their_workspace() {
    let lab = Lab::new().given(
        r#"cd "$(wtjail new job --no-fetch)"
        ln -s "$MAIN/shared.env" .
        git config "includeIf.gitdir:$MAIN/.git/worktrees/job.path" \
            "$MAIN/.git/wtjail/hidden/job.config""#,
    );
    let dir = "$MAIN/.git/wtjail/hidden";
    install(
        &lab,
        &format!("{dir}/job.config"),
        fixture!("hidden/job.config"),
        &[],
    );
    install(
        &lab,
        &format!("{dir}/job.ignore"),
        fixture!("hidden/job.ignore"),
        &[],
    );

    lab.sh(r#"cd "$MAIN"
        same "$(wtjail -q --new job -- git status -s)" ''
        wtjail remove job

        same "$(ls -A .git/wtjail/hidden)" ''
        exits 1 grep includeIf .git/config"#);
}

#[test]
fn the_link_from_a_separate_git_directory_to_its_main_checkout() {
    // wtjail also looks in the neighbouring directories, so the main checkout moves further away.
    let lab = Lab::new().given(
        r#"cd "$MAIN"
        git init -q --separate-git-dir "$LAB/store"
        git worktree repair
        mv "$MAIN" "$OUT/app"
        mkdir "$LAB/store/wtjail"
        ln -s "$OUT/app" "$LAB/store/wtjail/main-checkout""#,
    );

    let run = lab.jail("", "true");

    assert_eq!(run.report["meta_root"], lab.expand("$OUT/app"));
}
