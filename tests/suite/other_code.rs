//! Code of another checkout that an environment leads to: in a launch, and in a landing's check.

use crate::fleet::WORK;
use crate::lab::Lab;
use crate::needs::needs;

/// A project, and a virtual environment in which the main checkout is installed as editable.
const EDITABLE: &str = r#"cd "$MAIN"; echo __pycache__ >> .gitignore
    echo 'ok = True' | tee src/app.py src/same.py > /dev/null; git add -A; git commit -qm app
    python3 -m venv --without-pip "$OUT/venv"; site=$(echo "$OUT"/venv/lib/*/site-packages)
    echo "$MAIN/src" > "$site/app.pth"; PATH=$OUT/venv/bin:$PATH
"#;

#[test]
fn a_check_cannot_pass_on_an_older_copy_compiled_or_not() {
    needs!(PYTHON);
    Lab::new().sh(&format!(
        r#"{WORK} {EDITABLE} work job 'echo "ok = False" > src/app.py' --base main
        refused() {{
            says 'the check tried to read' wtjail land job --check "$1"; same $last 1
            same "$(cat src/app.py)" 'ok = True'
        }}
        refused 'python -c "import app; assert app.ok"'
        python -c 'import app'; refused 'python -c "import app; assert app.ok"'
        refused 'python -c "import app" || echo skipped'
        export PYTHONPYCACHEPREFIX=$OUT/cache; python -c 'import app'
        refused 'python -c "import app; assert app.ok"'

        wtjail land job --allow-read src/app.py --check 'python -c "import app, same"'"#
    ));
}

#[test]
fn a_check_reads_the_workers_files_only_where_they_are_the_merged_ones() {
    Lab::new().sh(&format!(
        r#"{WORK} work job 'echo theirs > b'; export JOB=$(wtjail path job); commit src/a
        echo 'cat "$JOB/b"' > operators-script
        says "tried to read $JOB/src/a" wtjail land job --check 'cat "$JOB/src/a"'; same $last 1
        wtjail land job --check 'sh "$MAIN/operators-script"'"#
    ));
}

#[test]
fn a_check_has_every_file_although_the_main_checkout_is_sparse() {
    Lab::new().sh(&format!(
        r#"{WORK} work job 'mkdir far; echo x > far/f'
        git sparse-checkout set --sparse-index src; git sparse-checkout set src
        wtjail land job --check 'test -s far/f && test -z "$(git ls-files -t | grep ^S)"'"#
    ));
}

#[test]
fn the_user_and_the_agent_are_told_what_leads_to_another_checkout() {
    needs!(PYTHON);
    Lab::new().sh(&format!(
        r#"{EDITABLE} cd "$WT"
        start='{{"hook_event_name": "SessionStart", "session_id": "s", "cwd": "'$WT'"}}'
        tells() {{
            says "$1 leads to $MAIN/src" wtjail --report "$LAB/report" -- true
            says "$1 leads to" cat "$LAB/report"
            says "$1 leads to" wtjail -q -- wtjail hook <<< "$start"
        }}
        tells app.pth; same "$(cd "$MAIN"; wtjail --in-place -- true 2>&1)" ""
        rm "$site/app.pth"; echo "MAPPING = {{'app': '$MAIN/src/app'}}" > "$site/__editable__a.py"
        tells __editable__a.py; rm "$site/__editable__a.py"
        PYTHONPATH=$MAIN/src tells PYTHONPATH

        mkdir -p "$MAIN"/node_modules/{{@own,dep}}; ln -s "$MAIN/node_modules" .
        ln -s dep "$MAIN/node_modules/alias"; same "$(PYTHONPATH=src wtjail -- true 2>&1)" ""
        ln -s ../../src "$MAIN/node_modules/@own/lib"; tells @own/lib"#
    ));
}
