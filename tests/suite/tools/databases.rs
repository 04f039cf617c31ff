//! The example in the manual of a database for each workspace, with a real server.

use crate::lab::Lab;
use crate::needs::needs;

#[test]
fn each_workspace_has_a_postgresql_database_that_goes_with_it() {
    needs!(
        APART,
        Probe("PostgreSQL", "ls /usr/lib/postgresql/*/bin/initdb")
    );
    let manual = include_str!("../../../docs/workspaces.md");
    let (_, example) = manual
        .split_once("## A database for each workspace")
        .unwrap();
    let (_, example) = example.split_once("```toml\n").unwrap();
    let lab = Lab::new();
    lab.write("$MAIN/.wtjail.toml", example.split_once("```").unwrap().0);

    lab.apart(
        r#"cd "$MAIN"; programs=(/usr/lib/postgresql/*/bin); PATH=${programs[0]}:$PATH
        export PGHOST=127.0.0.1 PGUSER=dev
        as_user() { unshare --map-user=65534 "$@"; }
        as_user initdb --no-sync --auth trust -U dev "$OUT/data"
        as_user pg_ctl -D "$OUT/data" -o '-k "" -F' -l "$OUT/log" start
        createdb app; psql -qc 'create table t as select 1' app
        databases() { psql -Atc 'select datname from pg_database' app | grep ^app | sort; }

        allowed --policy guarded --new job -- sh -ec 'psql -qc "drop table t" "app_$WTJAIL_NAME"
            echo x > f; git add f; git commit -qm f'
        wtjail new other-one; same "$(databases | xargs)" 'app app_job app_other-one'
        wtjail land job --check 'psql -c "table t" "app_$WTJAIL_NAME"'
        wtjail remove other-one; same "$(databases)" app"#,
    );
}
