//! What undo saves where a name, a time or a pause would mislead, and what it leaves out.

use crate::lab::Lab;
use crate::needs::needs;

const NESTED: &str = r#"git init -q "$LAB/inner"; mkdir "$LAB/inner/lib"
    echo held > "$LAB/inner/lib/x"; git -C "$LAB/inner" add -A; git -C "$LAB/inner" commit -qm x
"#;

#[test]
fn a_file_that_git_calls_unchanged_is_saved_if_a_checkout_would_differ() {
    let lab = Lab::new().given(
        r#"git config filter.strip.clean 'sed /^OUT/d'; git config core.safecrlf false
        printf '%s\n' '*.nb filter=strip' '*.txt text' '*.dos eol=crlf' > .gitattributes
        printf 'code\nOUT\n' > a.nb; printf 'a\r\nb\n' > mixed.txt; printf 'a\n' > unix.dos
        git add -A; git commit -qm files; mkdir "$LAB/was"; cp a.nb mixed.txt unix.dos "$LAB/was""#,
    );

    for file in ["a.nb", "mixed.txt", "unix.dos"] {
        lab.sh(&format!(
            r#"same "$(wtjail -- rm {file} 2>&1)" ""; wtjail undo; cmp {file} "$LAB/was/{file}""#
        ));
    }
}

#[test]
fn small_ignored_directories_are_saved_and_generated_ones_are_not() {
    let lab = Lab::new().given(
        "printf '%s\n' notes data node_modules > .gitignore; git commit -qam ignore
        mkdir -p notes data node_modules/a env; echo plan > notes/plan; echo x > node_modules/a/x
        seq 501 | split -l1 -a3 - data/; echo '*' > env/.gitignore; echo x > env/pyvenv.cfg",
    );

    lab.works("rm -r node_modules env");
    lab.sh("exits 1 wtjail undo");
    let run = lab.jail("", "rm -r notes data");

    let notes = run.report["enforcement"]["notes"].to_string();
    assert!(notes.contains("data was not saved for undo"), "{notes}");
    lab.sh(r#"wtjail undo; same "$(cat notes/plan)" plan; test ! -e data"#);
}

#[test]
fn a_move_to_an_ignored_name_is_saved_once_and_told_only_if_that_goes_too() {
    let lab = Lab::new().given("echo '*.old' >> .gitignore; git commit -qam x; echo new > src/n");

    lab.sh(
        r#"same "$(wtjail -- mv src src.old 2>&1)" ""; mv src.old src
        says '`mv src src.old` took' wtjail -- sh -ec 'mv src src.old; rm -r src.old'
        wtjail undo; same "$(cat src/a src/n | xargs)" 'one new'; test ! -e src.old

        wtjail -- sh -ec 'mv src src.old; echo edited > src.old/n; rm -r src.old'
        wtjail undo; same "$(cat src.old/n)" edited"#,
    );
}

#[test]
fn a_write_through_another_name_is_saved_even_after_a_move() {
    Lab::new().sh(r#"echo first > src/n
        wtjail -- sh -ec 'ln src/n "$TMPDIR/n"; mv src moved; echo second > "$TMPDIR/n"'
        same "$(cat moved/n)" second; wtjail undo; same "$(cat moved/n)" first"#);
}

#[test]
fn a_name_that_was_dropped_does_not_make_anothers_link_the_jails_own() {
    let lab = Lab::new();
    let mut jail = lab.start(
        r#"--allow "$OUT""#,
        r#"cd "$OUT"; echo first > draft; ln draft f; rm draft; touch ready; read -r || :
        echo second > f"#,
    );

    lab.sh(r#"await -e "$OUT/ready"; ln "$OUT/f" "$SIB/f""#);
    jail.stdin = None;

    assert_eq!(lab.end(jail).code, Some(0));
    assert_eq!(lab.sh(r#"cat "$OUT/f" "$SIB/f""#), "second\nfirst");
}

#[test]
fn an_open_file_stays_saved_until_the_jail_ends() {
    let lab = Lab::new().given("echo changed > late; echo never > idle; echo x > other");

    lab.works(
        r#"exec 7<> late; (exec 8<> idle); rm other
        wtjail undo; test -e other; exits 1 wtjail undo 2> /dev/null
        echo written >&7"#,
    );

    lab.sh(
        r#"wtjail undo; same "$(cat late)" changed; exits 1 wtjail undo
        same "$(wtjail checkpoints | grep -c idle || :)" 0"#,
    );
}

#[test]
fn a_submodule_has_its_own_ignore_rules_in_a_run_and_in_a_removal() {
    Lab::new().sh(&format!(
        r#"{NESTED} cd "$MAIN"; echo lib/ >> .gitignore; git submodule -q add "$LAB/inner" sub
        printf '[workspace]\nsubmodules = false' > .wtjail.toml
        git commit -qam sub; cd "$(wtjail new job --base main)"; git submodule -q update --init
        seq 600 | split -l1 -a3 - sub/lib/; echo work >> sub/lib/x
        wtjail -- git -C sub checkout -q .; wtjail undo; same "$(tail -1 sub/lib/x)" work

        git -C sub add lib/x; echo more >> sub/lib/x
        cd "$MAIN"; wtjail remove --force job; cd "$(wtjail restore job)"
        wtjail undo; same "$(tail -1 sub/lib/x)" more; test ! -e sub/.git; git status -s
        wtjail undo; same "$(tail -1 sub/lib/x)" work"#
    ));
}

#[test]
fn gits_own_work_in_nested_and_bare_repositories_is_no_loss() {
    let lab = Lab::new().given(&format!(r#"{NESTED} git clone -q "$LAB/inner" earlier"#));

    lab.works(
        r#"git clone -q --bare earlier bare.git; git init -q --bare new.git; cd earlier
        commit one; git push -q ../bare.git HEAD; git push -q ../new.git HEAD
        git worktree add -q ../linked; git worktree remove ../linked
        git rm -q one; git commit -qm gone; git switch -q --detach HEAD~; git gc -q
        git -C ../bare.git gc -q"#,
    );

    assert_eq!(lab.sh("wtjail checkpoints"), "");
}

#[test]
fn a_programs_own_scratch_files_are_no_loss_and_anothers_are() {
    needs!(PYTHON);
    let lab = Lab::new();
    lab.write(
        "$LAB/scratch.py",
        "import os, sqlite3, tempfile\n\
         with tempfile.NamedTemporaryFile(dir='.', buffering=0) as file: file.write(b'x')\n\
         with tempfile.TemporaryDirectory(dir='.') as top: print(1, file=open(top + '/f', 'w'))\n\
         sqlite3.connect('new.db').execute('create table t(x)')\n",
    );

    lab.works(r#"python3 "$LAB/scratch.py"; : > empty; rm empty"#);
    assert_eq!(lab.sh("wtjail checkpoints"), "");

    lab.works(r#"name=$(mktemp -p .); echo work > "$name"; rm "$name""#);
    lab.sh("wtjail undo; same $(cat tmp.*) work");
}

#[test]
fn damage_is_named_and_spoils_no_later_save() {
    Lab::new().sh(r#"store="$MAIN/.git/wtjail/checkpoints/$UID"
        echo work > n; wtjail -q -- rm n; wtjail undo
        for blob in "$store"/blobs/*; do echo junk > "$blob"; done
        wtjail -q -- rm n; wtjail undo; same "$(cat n)" work

        echo other > m; wtjail -q -- rm m n
        id=$(wtjail checkpoints | awk 'NR == 2 { print $1 }')
        file=$(echo "$store"/worktrees/*/"$id".jsonl)
        sed -i '/"path":"m"/s/file/junk"/' "$file"
        says "checkpoint $id is damaged" wtjail undo; test -e n -a ! -e m
        : > "$file"
        says "$id.jsonl is damaged" wtjail undo; fails "is damaged" wtjail undo --to "$id""#);
}

#[test]
fn what_is_deleted_again_after_an_undo_from_outside_is_saved_again() {
    needs!(PYTHON);
    let lab = Lab::new().given("echo work > n");
    let mut jail = lab.start(
        "",
        r#"exec python3 -c 'import os, sys; os.unlink("n"); sys.stdin.read(); os.unlink("n")'"#,
    );

    lab.sh("await ! -e n; wtjail undo");
    jail.stdin = None;

    assert_eq!(lab.end(jail).code, Some(0));
    lab.sh(r#"wtjail undo; same "$(cat n)" work"#);
}

#[test]
fn a_removal_keeps_the_workspace_if_it_cannot_save_and_names_what_it_leaves_out() {
    let lab = Lab::new();
    lab.write(
        "$HOME/.config/wtjail/config.toml",
        "[checkpoints]\nmax_size = '1K'\n",
    );

    lab.sh(
        r#"cd "$MAIN"; printf '%s\n' notes data dist >> .git/info/exclude
        job=$(wtjail new job); mkdir "$job"/{notes,data,dist}; seq 999 > "$job/notes/plan"
        touch "$job"/{data,dist}/{0..500}
        says 'notes/plan was not saved' wtjail remove job; same $last 1; test -s "$job/notes/plan"

        rm ~/.config/wtjail/config.toml
        same "$(wtjail remove job 2>&1)" \
            'wtjail: data was not saved for undo: it is ignored, and is large'
        wtjail restore job; wtjail undo job; test -s "$job/notes/plan""#,
    );
}
