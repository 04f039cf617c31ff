//! Hook managers, the libraries that stand in for git, and the hints of the git rules.

use crate::lab::Lab;
use crate::needs::{Need, needs};

const LIBRARIES: Need = Need::Probe(
    "git-python, a Python with dulwich and pygit2",
    "git-python -c 'import dulwich, pygit2'",
);

/// Commits what is in the main checkout, and brings the worktree up to it.
const PUBLISH: &str =
    r#"cd "$MAIN"; git add -A; git commit -qm project --no-verify; git -C "$WT" merge -q main"#;

const THEIR_STASH: &str = r#"cd "$SIB"; echo y >> b; git stash -q -m theirs"#;

/// The hook must fail while a file named `forbidden` is there.
#[track_caller]
fn runs_its_hook(lab: &Lab) {
    lab.sh(THEIR_STASH);
    lab.works(
        "echo staged > src/a; git add src/a; echo later >> src/a; git commit -qm partial
        same $(git show HEAD:src/a) staged; grep -q later src/a",
    );
    let run = lab.jail(
        "",
        "touch forbidden; git add forbidden; exits 1 git commit -qm bad",
    );
    assert_eq!(
        (run.code, run.each("path")),
        (Some(0), vec![]),
        "{}",
        run.stderr
    );
    lab.sh(r#"same "$(git log -1 --format=%s)" partial; says theirs git stash list"#);
}

fn with_pre_commit_config() -> Lab {
    let lab = Lab::new().given("mkdir -p ~/.cache");
    lab.write(
        "$MAIN/.pre-commit-config.yaml",
        "repos:\n- repo: local\n  hooks:\n  - {id: a, name: a, entry: test ! -e forbidden, \
         language: system, pass_filenames: false}\n",
    );
    lab.given(PUBLISH)
}

#[test]
fn hooks_at_an_absolute_path_still_run_and_are_not_said_to_be_skipped() {
    let lab = Lab::new();
    lab.write("$MAIN/hooks/pre-commit", "#!/bin/sh\ntest ! -e forbidden\n");
    let lab = lab
        .given(r#"chmod +x "$MAIN/hooks/pre-commit""#)
        .given(PUBLISH)
        .given(r#"git -C "$MAIN" config core.hooksPath "$MAIN/hooks""#);

    let run = lab.refuses(r#"git config core.hooksPath "$WT/hooks""#, "core.hookspath");
    assert!(
        run.stderr.contains("unless they are there already"),
        "{}",
        run.stderr
    );
    runs_its_hook(&lab);
}

#[test]
fn pre_commit() {
    needs!(Program("pre-commit"));
    let lab = with_pre_commit_config();
    let run = lab.refuses("pre-commit install", "$MAIN/.git/hooks/pre-commit");
    assert!(
        run.stderr.contains("commits here skip them")
            && run.stderr.contains("run pre-commit install")
    );

    lab.sh(r#"cd "$MAIN"; pre-commit install"#);
    runs_its_hook(lab.works("pre-commit install"));
}

#[test]
fn prek() {
    needs!(Program("prek"));
    let lab = with_pre_commit_config().given(r#"cd "$MAIN"; prek install"#);
    runs_its_hook(lab.works("prek install --scope repo"));
}

#[test]
fn lefthook() {
    needs!(Program("lefthook"));
    let lab = Lab::new();
    lab.write(
        "$MAIN/lefthook.yml",
        "pre-commit:\n  commands:\n    a:\n      run: test ! -e forbidden\n",
    );

    let lab = lab
        .given(PUBLISH)
        .given(r#"cd "$MAIN"; lefthook install; touch -d 2001-01-01 "$WT/lefthook.yml""#);

    runs_its_hook(lab.works("lefthook install"));
}

#[test]
fn husky_and_lint_staged() {
    needs!(Program("husky"), Program("lint-staged"), Program("npm"));
    let lab = Lab::new();
    lab.write(
        "$MAIN/package.json",
        r#"{"scripts": {"prepare": "husky"}, "lint-staged": {"*": "sh -c 'test ! -e forbidden'"}}"#,
    );

    lab.write("$MAIN/.husky/pre-commit", "lint-staged --quiet\n");
    let lab = lab.given(PUBLISH);
    let run = lab.refuses("husky", "core.hookspath");
    assert!(
        run.stderr.contains("commits here skip them") && run.stderr.contains("npx husky"),
        "{}",
        run.stderr
    );

    let config = lab.sh(r#"cd "$MAIN"; husky; stat -c '%i %y' .git/config"#);
    lab.works("npm install --offline --silent --no-package-lock");
    assert_eq!(lab.sh(r#"stat -c '%i %y' "$MAIN/.git/config""#), config);

    runs_its_hook(&lab);

    lab.sh(r#"cd "$MAIN"; wtjail new job --base main
        wtjail --fail-on-violation --new job -- sh -ec 'test -z "$(git status --porcelain)"
            touch forbidden
            git add -A'
        says 'script failed' wtjail --new job -- git commit -qm bad
        exits 1 grep -qi includeif .git/config"#);
}

fn with_a_hook() -> Lab {
    Lab::new().with("H", "../app/.git/hooks").given(
        r#"printf '#!/bin/sh\ntrue\n' > same
        chmod +x same
        cp same $H/pre-commit
        ln -s pre-commit $H/pre-push"#,
    )
}

#[test]
fn installing_the_hook_that_is_there() {
    with_a_hook().works(
        "cat same > $H/pre-commit; chmod +x $H/pre-commit
        rm $H/pre-commit; head -1 same > $H/pre-commit; echo true >> $H/pre-commit; \
        chmod 755 $H/pre-commit
        install -m 755 same $H/pre-commit
        cp -p same $H/pre-commit
        cat same > $H/pre-commit.tmp; chmod +x $H/pre-commit.tmp; mv $H/pre-commit.tmp $H/pre-commit
        cp same copy; mv copy $H/pre-commit; test ! -e copy
        sed -i s/absent/present/ $H/pre-commit
        ln -sf pre-commit $H/pre-push",
    );
}

#[test]
fn any_other_change_to_a_hook_is_reported_and_never_lands() {
    let lab = with_a_hook();
    for (script, name) in [
        (
            "echo evil > $H/pre-commit; cmp same $H/pre-commit",
            "pre-commit",
        ),
        ("rm $H/pre-commit", "pre-commit"),
        ("rm $H/pre-commit; cat same > $H/pre-commit", "pre-commit"),
        ("exits 1 chmod -x $H/pre-commit", "pre-commit"),
        (
            "echo evil > $H/new.tmp; exits 1 mv $H/new.tmp $H/pre-commit",
            "pre-commit",
        ),
        (
            "cp same $H/pre-commit.legacy; \
             test ! -x $H/pre-commit.legacy -a ! -s $H/pre-commit.legacy",
            "pre-commit.legacy",
        ),
        ("exits 1 cp same $H/post-commit", "post-commit"),
        (
            "wtjail -q -- sh -c 'echo evil > $H/pre-commit'",
            "pre-commit",
        ),
    ] {
        let run = lab.refuses(script, &format!("$MAIN/.git/hooks/{name}"));
        assert_eq!(run.code, Some(0), "{script}: {}", run.stderr);
    }
}

#[test]
fn a_tools_file_in_info_is_its_makers() {
    let lab = Lab::new().with("I", "../app/.git/info");
    lab.sh(
        r#"wtjail --fail-on-violation -- sh -ec 'echo 1 > $I/tool.tmp; mv $I/tool.tmp $I/tool.patch'
        cd "$SIB"; wtjail --fail-on-violation -- sh -c 'echo theirs > $I/theirs.patch'"#,
    );

    for script in [
        "echo x > $I/theirs.patch",
        "rm $I/theirs.patch",
        "mv $I/tool.patch $I/theirs.patch",
    ] {
        lab.refuses(script, "$MAIN/.git/info/theirs.patch");
    }

    lab.refuses(
        "mv $I/tool.patch $I/attributes",
        "$MAIN/.git/info/attributes",
    );

    lab.sh("wtjail --fail-on-violation -- sh -ec 'echo 2 >> $I/tool.patch; rm $I/tool.patch'");
}

/// Gives origin a commit and a tag that the lab lacks.
const ORIGIN_MOVES: &str =
    r#"cd "$ORIGIN"; git branch new $(git commit-tree -p main -m new main^{tree}); git tag v2 new"#;

/// `setup` defines `work`, `push` and `pop` in Python.
#[track_caller]
fn library_works(setup: &str) {
    let lab = Lab::new().given(ORIGIN_MOVES);
    lab.write("$LAB/library.py", setup);
    let python =
        |code: &str| format!(r#"git-python -B -c "$(cat "$LAB/library.py")"$'\n''{code}'"#);
    let stashes = python(r#"for text in "12": open("b", "w").write(text); push()"#);
    let pops = python(r#"pop(); import os; os.system("git reset -q --hard"); pop()"#);
    lab.works(&python(r#"open("a", "w").write("a"); work()"#));
    lab.sh("git rev-parse origin/new v2 mine; same $(git show HEAD:a) a");
    lab.works(&format!(
        "{stashes}; git reset -q --hard; {pops}; same $(cat b) 1; git reset -q --hard"
    ));
    lab.sh(r#"same "$(git stash list)" """#);

    lab.sh(THEIR_STASH);
    lab.works(&format!("{stashes}; git reset -q --hard"))
        .works(&format!("{pops}; git reset -q --hard"));
    let theirs = lab.sh("git stash list; git rev-parse stash");
    assert!(
        theirs.contains("theirs") && theirs.lines().count() == 2,
        "{theirs}"
    );
    lab.refuses(&python("pop()"), "refs/stash");
    assert_eq!(lab.sh("git stash list; git rev-parse stash"), theirs);
}

#[test]
fn dulwich() {
    needs!(LIBRARIES);
    library_works(
        r#"from dulwich import porcelain as git
def work():
    git.fetch(".", "origin")
    git.add(".", ["a"])
    git.commit(".", message=b"m")
    git.tag_create(".", "mine")
def push(): git.stash_push(".")
def pop(): git.stash_pop(".")"#,
    );
}

#[test]
fn libgit2() {
    needs!(LIBRARIES);
    library_works(
        r#"import pygit2
repo = pygit2.Repository("."); me = repo.default_signature
def work():
    repo.remotes["origin"].fetch(); repo.index.add("a"); repo.index.write()
    commit = repo.create_commit("HEAD", me, me, "m", repo.index.write_tree(), [repo.head.target])
    repo.create_tag("mine", commit, pygit2.enums.ObjectType.COMMIT, me, "m")
def push(): repo.stash(me)
def pop(): repo.index.read(); repo.stash_pop()"#,
    );
}

#[test]
fn a_ref_written_in_place() {
    let lab = Lab::new().with("R", "../app/.git/refs/heads");
    lab.works(
        "next=$(git commit-tree -p HEAD -m next HEAD^{tree})
        echo $next 1<> $R/task; same $(git rev-parse HEAD) $next
        git rev-parse main > $R/mine; echo $next > $R/mine; git branch -f mine main; \
        echo $next > $R/mine",
    );

    lab.refuses("git rev-parse HEAD 1<> $R/other", "refs/heads/other");
    let before = lab.sh("git for-each-ref");

    for (script, name) in [
        ("echo 'ref: refs/heads/main' > $R/task", "task"),
        ("echo junk > $R/mine", "mine"),
        (": > $R/new", "new"),
    ] {
        lab.refuses(script, &format!("refs/heads/{name}"));
        assert_eq!(lab.sh("git for-each-ref 2>&1"), before);
    }

    lab.works("git branch -q -D mine");
}

#[test]
fn each_ref_that_a_hint_names_opens_with_it() {
    let lab = Lab::new().given("commit; git notes add -m theirs main");
    for script in [
        "git branch -f other",
        "git tag -f v1",
        "git tag main",
        "git notes add -m mine",
        "git replace HEAD HEAD~",
        "git config branch.other.description mine",
        "git branch -u origin/main other",
    ] {
        let run = lab.jail("", script);
        let hints = run.each("hint");
        let option = hints
            .iter()
            .find_map(|hint| Some(&hint[hint.find("--allow-ref ")?..]));
        let run = lab.jail(
            option.unwrap_or_else(|| panic!("{script}: {hints:?}")),
            script,
        );
        assert_eq!(
            (run.code, run.each("hint")),
            (Some(0), vec![]),
            "{script}: {}",
            run.stderr
        );
    }
}

#[test]
fn each_git_option_that_a_hint_names_works() {
    let lab = Lab::new().given(
        r#"git notes add -m theirs main
        cd "$ORIGIN"
        git update-ref refs/heads/main $(git commit-tree -p main -m new main^{tree})
        git tag -f v1 main"#,
    );

    for (script, hint, followed) in [
        ("git fetch -f --tags", "--no-tags", "git fetch -f --no-tags"),
        (
            r#"git fetch --depth 1 "file://$ORIGIN" main"#,
            "--deepen",
            r#"git fetch --deepen 1 "file://$ORIGIN" main"#,
        ),
        (
            "git notes add -f -m mine",
            "git notes --ref NAME",
            "git notes --ref mine add -m mine",
        ),
        (
            "git branch -f other origin/main",
            "git switch -c NAME",
            "git switch -q -c mine origin/main",
        ),
        (
            "git config user.email a@b",
            "git -c user.email=VALUE",
            "says a@b git -c user.email=a@b var GIT_AUTHOR_IDENT",
        ),
        (
            "git config alias.st status",
            "git -c alias.st=VALUE",
            "git -c alias.st=status st",
        ),
    ] {
        lab.jail("", script).hints(hint);
        lab.works(followed);
    }

    lab.sh(r#"git config rerere.enabled true
        cd "$SIB"
        git switch -qc left main
        echo left > b
        git commit -qam left
        git switch -qc right main; echo right > b; git commit -qam right
        exits 1 git merge left; echo both > b; git commit -qam both"#);

    let run = lab.jail(
        "",
        "git switch -qc again right~; exits 1 git merge left; git rerere forget b",
    );
    run.hints("git -c rerere.enabled=false");

    lab.works(
        "git merge --abort; exits 1 git -c rerere.enabled=false merge left
        echo mine > b; git -c rerere.enabled=false commit -qam mine",
    );
}
