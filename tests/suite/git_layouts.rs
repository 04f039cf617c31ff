//! Repositories as people have them. In each a commit works, `main` is safe, and drift is seen.

use crate::drift::during;
use crate::git_works::UPSTREAM_MOVES;
use crate::lab::Lab;

/// A lab whose repository `make` has made again, from `$ORIGIN`.
fn remade(make: &str) -> Lab {
    Lab::new().given(UPSTREAM_MOVES).given(&format!(
        r#"cd "$LAB"
        rm -rf "$MAIN" "$WT" "$SIB"
        {make}
        git -C "$MAIN" worktree add -q -b task "$WT""#
    ))
}

#[track_caller]
fn holds(lab: &Lab) {
    lab.works("commit; git switch -q -c mine/x; commit; git switch -q task; git branch -D mine/x");
    lab.refuses("git update-ref refs/heads/main HEAD", "refs/heads/main");
    assert_eq!(
        during(lab, "git update-ref HEAD task")["branch_head"]["after"],
        lab.sh("git rev-parse task")
    );
}

#[test]
fn bare_with_worktrees() {
    let lab = remade(r#"mkdir "$MAIN"; git clone -q --bare "$ORIGIN" "$MAIN/.git""#);
    holds(&lab);
    lab.refuses("git sparse-checkout set src", "extensions.worktreeconfig")
        .hints("outside the jail");
}

#[test]
fn nested_in_the_meta_root() {
    let lab = Lab::new().given(r#"git worktree move "$WT" "$MAIN/trees""#);
    let inner = lab.expand("$MAIN/trees");
    let lab = lab.with("WT", &inner);
    let run = lab.jail("", "commit; touch ../leak");
    assert_eq!(
        (run.each("zone"), &run.report["meta_root_state_drift"]),
        (vec!["meta_root"], &false.into())
    );

    lab.sh("test ! -e ../leak; same $(git rev-list --count task) 2");
}

#[test]
fn relative_links() {
    holds(&Lab::new().given(
        r#"echo 'gitdir: ../app/.git/worktrees/wt' > .git
        echo ../../../../wt/.git > "$MAIN/.git/worktrees/wt/gitdir""#,
    ));
}

#[test]
fn a_separate_git_dir() {
    let lab = remade(r#"git clone -q --separate-git-dir "$LAB/store" "$ORIGIN" "$MAIN""#);
    assert_eq!(
        lab.refuses(r#"touch "$MAIN/f""#, "$MAIN/f").each("zone"),
        ["meta_root"]
    );
    assert_eq!(during(&lab, "touch new")["paths"][0]["path"], "new");

    holds(&lab);
}

#[test]
fn shallow_and_then_deepened() {
    let lab = remade(
        r#"(cd up; commit; commit; git push -q); git clone -q --depth 1 "file://$ORIGIN" "$MAIN""#,
    );
    assert_eq!(
        lab.jail(
            "",
            "git fetch -q --deepen 1; same $(git rev-list --count HEAD) 2; git fetch -q --unshallow"
        )
        .each("path"),
        [""; 0]
    );

    lab.sh("same $(git rev-list --count HEAD) 4");
    holds(&lab);
}

#[test]
fn a_partial_clone_fetches_what_it_lacks() {
    let lab = remade(
        r#"git -C "$ORIGIN" config uploadpack.allowFilter true
        (cd up; git rm -q up7; commit; git push -q)
        git clone -q --filter=blob:none "file://$ORIGIN" "$MAIN""#,
    );

    lab.works("same $(git show HEAD~:up7) 7; git fetch -q");
    holds(&lab);
}

#[test]
fn shared_between_users() {
    let lab = Lab::new().given("git config core.sharedRepository group");
    holds(&lab);
    lab.works("echo x >> b; git stash -q; git stash drop -q; git branch -q -u origin/main")
        .sh(r#"same $(stat -c %a "$MAIN/.git/refs/heads/task") 664"#);
}

#[test]
fn objects_borrowed_from_another_repository() {
    holds(&remade(r#"git clone -q --shared "$ORIGIN" "$MAIN""#));
}
