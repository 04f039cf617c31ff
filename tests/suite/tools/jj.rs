//! Jujutsu workspaces, with and without git metadata.

use serde_json::{Value, json};

use crate::drift::during;
use crate::lab::{Lab, column};
use crate::needs::{Need, needs};

const PINNED: Need = Need::Pinned("jj", "0.40");
const PLAIN: &str = r#"jj workspace add --name task "$WT""#;
const WITH_GIT: &str = r#"git worktree add -q --detach "$WT"
    jj workspace add --name task "$WT.new"
    mv "$WT.new/.jj" "$WT"
    rm -r "$WT.new"
    echo '/*' > "$WT/.jj/.gitignore""#;

fn labs() -> impl Iterator<Item = Lab> {
    [
        ("--colocate", PLAIN),
        ("--colocate", WITH_GIT),
        ("--no-colocate", PLAIN),
    ]
    .into_iter()
    .map(|(colocation, add)| {
        Lab::new()
            .with("JJ_USER", "Test")
            .with("JJ_EMAIL", "test@example.com")
            .given(&format!(
                r#"cd "$LAB"
            rm -rf "$MAIN" "$WT" "$SIB"
            jj git clone {colocation} "$ORIGIN" "$MAIN"
            cd "$MAIN"
            {add}
            jj workspace add "$SIB""#
            ))
    })
}

#[test]
fn everyday_commands_work_and_changes_are_true() {
    needs!(PINNED);
    for lab in labs() {
        let run = lab.jail(
            "",
            "echo x > done
            jj commit -m done
            echo y >> b
            jj describe -m more
            jj new
            jj squash
            jj bookmark create mine -r @-
            jj rebase -d main
            jj new
            jj undo
            echo z > pending
            jj status
            jj diff
            jj log
            jj op log
            jj git fetch",
        );
        assert_eq!(
            (run.code, run.each("path")),
            (Some(0), vec![]),
            "{}",
            run.stderr
        );
        assert_eq!(
            (
                &run.report["meta_root"],
                &run.report["meta_root_state_drift"]
            ),
            (&lab.expand("$MAIN").into(), &false.into())
        );
        assert_eq!(
            (
                &run.report["changes"]["files"],
                &run.report["changes"]["commits"]
            ),
            (&json!(["b", "done", "pending"]), &json!(2))
        );
        assert!(
            run.report["enforcement"]["notes"][0]
                .as_str()
                .unwrap()
                .contains("operation log")
        );
        assert_eq!(
            lab.sh_json("wtjail changes --json")["files"],
            json!(["b", "done", "pending"])
        );
        assert!(
            column(&lab.sh_json("wtjail list --json"), "path")
                .contains(&lab.expand("$SIB").as_str())
        );
    }
}

#[test]
fn the_main_workspace_is_protected_and_watched() {
    needs!(PINNED);
    for lab in labs() {
        let run = lab.jail(
            "",
            r#"touch "$MAIN/leak" || touch "$SIB/leak" || jj -R "$MAIN" new 'root()'"#,
        );
        assert_eq!(run.each("zone")[..2], ["meta_root", "sibling_worktree"]);
        lab.sh(r#"test -e "$MAIN/b" -a ! -e "$MAIN/leak" -a ! -e "$SIB/leak""#);
        assert_eq!(during(&lab, "touch b; jj status"), Value::Null);
        assert_eq!(
            during(&lab, "echo x >> b; jj status")["paths"],
            json!([{"path": "b", "before": "clean", "after": "modified"}])
        );
        assert_ne!(
            during(&lab, "jj commit -m operator")["branch_head"],
            Value::Null
        );
    }
}
