//! The modes of the files that the broker makes for a caller, and of those that wtjail keeps.
//!
//! The broker has wtjail's umask and not the caller's, so it has to work each mode out itself.

use crate::lab::Lab;
use crate::needs::{Need, needs};

const ACLS: Need = Need::Probe(
    "a file system with ACLs",
    r#"python3 -c 'import os; os.setxattr(".", "system.posix_acl_default", b"\2\0\0\0")'"#,
);

/// Gives each directory that it is passed the default ACL `user::rwx,group::rw-,other::r--`.
const SET_DEFAULT_ACL: &str = r#"
import os, struct, sys
entries = [struct.pack("<HHi", tag, bits, -1) for tag, bits in [(1, 7), (4, 6), (32, 4)]]
for directory in sys.argv[1:]:
    os.setxattr(directory, "system.posix_acl_default", struct.pack("<I", 2) + b"".join(entries))
"#;

/// Makes each kind of file in each place where a jail may, under the umask `$1`. The names start
/// with `$2`.
///
/// In the git directory, only the worktree's own entry may have FIFOs and unnamed files.
const CREATE_ALL: &str = r#"set -eu
    umask "$1"
    all='file exclusive existing directory fifo unnamed'
    for shared in /tmp "$HOME/shared"; do
        python3 "$LAB/create.py" "$shared" "${LAB##*/}-$2" $all
    done
    python3 "$LAB/create.py" "$MAIN/.git/worktrees/wt" "$2" $all
    python3 "$LAB/create.py" "$MAIN/.git/objects/pack" "tmp_$2" file exclusive existing
    python3 "$LAB/create.py" "$MAIN/.git/lfs/tmp" "$2" file exclusive existing directory
"#;

/// A lab in which `~/shared` follows the rule of `/tmp`. Unlike `/tmp`, it can be given an ACL.
fn lab_with_shared_directory() -> Lab {
    let lab = Lab::new().given(r#"mkdir -p ~/shared "$MAIN/.git/lfs/tmp""#);
    lab.write("$LAB/create.py", include_str!("programs/create.py"));
    lab.write("$LAB/create-all", CREATE_ALL);
    lab.write("$LAB/shared.toml", r#"shared = ["~/shared"]"#);
    lab
}

/// Asserts that a jail gives the same modes as the kernel does without one, and returns them.
/// wtjail's own umask is 027.
#[track_caller]
fn modes_under(lab: &Lab, umask: &str) -> String {
    let run = |launcher: &str, name: &str| {
        lab.sh(&format!(
            r#"trap 'rm -rf "/tmp/${{LAB##*/}}"-*' EXIT
            umask 027
            {launcher} bash "$LAB/create-all" {umask} {name}-{umask}-"#
        ))
    };

    let bare = run("", "bare");
    let jailed = run(
        r#"wtjail --fail-on-violation --policy "$LAB/shared.toml" --"#,
        "jailed",
    );

    assert_eq!(jailed, bare, "under umask {umask}");
    jailed
}

#[test]
fn a_served_create_gets_the_mode_that_the_callers_umask_gives() {
    needs!(PYTHON);
    let lab = lab_with_shared_directory();

    // The caller's is stricter than wtjail's, equal to it, looser, and some of each.
    for (umask, mode) in [("077", 600), ("027", 640), ("000", 666), ("052", 624)] {
        let modes = modes_under(&lab, umask);
        assert!(modes.starts_with(&format!("file 100{mode}\n")), "{modes}");
    }
}

#[test]
fn a_default_acl_takes_the_place_of_the_callers_umask() {
    needs!(PYTHON, ACLS);
    let lab = lab_with_shared_directory();
    lab.feed(
        r#"python3 - ~/shared "$MAIN"/.git/{worktrees/wt,objects/pack,lfs/tmp}"#,
        SET_DEFAULT_ACL,
    );

    for umask in ["077", "027", "000"] {
        let modes = modes_under(&lab, umask);
        assert!(modes.ends_with("directory 40764"), "{modes}");
    }
}

/// Makes files in the directory that it is passed, under a umask that leaves them no mode at all,
/// until `done.log` appears.
const CREATE_UNTIL_DONE: &str = r#"
import os, sys
os.umask(0o777)
path = f"{sys.argv[1]}/tmp_{os.getpid()}"
while not os.path.exists("done.log"):
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
    assert os.stat(path).st_mode & 0o777 == 0
    os.unlink(path)
"#;

#[test]
fn a_callers_umask_never_reaches_wtjails_own_files() {
    needs!(PYTHON);
    let lab = Lab::new();
    lab.write("$LAB/busy.py", CREATE_UNTIL_DONE);

    let run = lab.jail(
        "",
        r#"umask 022
        busy=()
        for _ in 1 2 3; do
            python3 "$LAB/busy.py" "$MAIN/.git/objects/pack" &
            busy+=($!)
        done

        for round in $(seq 10); do
            mkdir drafts
            for n in $(seq 8); do echo "$round $n" > drafts/$n; done
            rm -r drafts
            wtjail undo
            same "$(stat -c %a drafts drafts/* | uniq | xargs)" '755 644'
            echo "$round" >> drafts/1
            rm -r drafts
        done

        # This one call has many files saved, so another thread serves the other callers meanwhile.
        mkdir many
        for n in $(seq 1000); do echo "one of many: $n" > many/$n; done
        mv many "$TMPDIR"

        touch done.log
        for pid in "${busy[@]}"; do wait $pid; done"#,
    );
    assert_eq!(run.code, Some(0), "{}", run.stderr);

    lab.sh(r#"cd "$MAIN/.git/wtjail"
        test "$(ls checkpoints/$UID/blobs | wc -l)" -ge 1000
        same "$(find {checkpoints,log}/$UID -type f -printf '%m\n' | sort -u)" 600
        same "$(find checkpoints/$UID -type d -printf '%m\n' | sort -u)" 700
        same "$(find . ! -perm -600)" ''"#);
}
