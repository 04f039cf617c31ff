//! `--max-memory`, `--keep-free` and `no-cloud`.

use crate::lab::Lab;
use crate::needs::needs;

/// `hog MEGABYTES SECONDS` takes that much, and holds it.
const HOG: &str = r#"hog() { python3 -c "import time; a = b'x' * ($1 << 20); time.sleep($2)"; }"#;

/// The current directory becomes a worktree on a disk of 64 MiB, with the whole repository.
const SMALL_DISK: &str = r#"mkdir "$LAB/small"
    mount -t tmpfs -o size=64M,nr_inodes=4000 none "$LAB/small"; cd "$LAB/small"
    git clone -q "$ORIGIN" app; git -C app worktree add -q ../wt; cd wt
    free() { df -m --output=avail . | tail -1; }
    slowly() { while head -c 1M /dev/zero; do sleep 0.01; done; }; export -f slowly
"#;

#[test]
fn the_largest_process_ends_and_the_command_lives() {
    needs!(PYTHON);
    let script = format!(
        "{HOG}; hog 40 100 & small=$!; exits 137 hog 200 100; kill -0 $small
        wtjail violations || :"
    );
    let run = Lab::new().jail("--max-memory 150M", &script);

    assert_eq!(
        (run.code, run.each("code")),
        (Some(0), vec!["MEMORY_VIOLATION"]),
        "{}",
        run.stderr
    );
    assert!(run.stdout.contains("may have 150M"), "{}", run.stdout);
    assert!(run.each("program")[0].starts_with("python"));
}

#[test]
fn many_small_processes_count_together_and_a_command_alone_counts_too() {
    needs!(PYTHON);
    let lab = Lab::new();
    let many = format!(
        "{HOG}; for n in 1 2 3 4; do
        (exits 137 hog 50 100; touch ended) & done; await -e ended"
    );
    let run = lab.jail("--max-memory 150M", &many);
    assert_eq!(
        (run.code, run.each("code")),
        (Some(0), vec!["MEMORY_VIOLATION"])
    );

    let alone = "exec python3 -c \"import time; a = b'x' * (200 << 20); time.sleep(100)\"";
    assert_eq!(
        lab.jail("--max-memory 150M", alone).report["exit"]["signal"],
        9
    );
}

#[test]
fn shared_pages_count_once_and_a_files_pages_not_at_all() {
    needs!(PYTHON);
    let script = r#"truncate -s 300M large.log; python3 -c 'import mmap, os, time
own = b"x" * (80 << 20)
pages = mmap.mmap(os.open("large.log", os.O_RDONLY), 0, prot=mmap.PROT_READ)
pages.find(b"x")
for _ in range(3): os.fork()
time.sleep(2.5)'"#;
    Lab::new().works_with("--max-memory 200M", script);
}

#[test]
fn one_large_file_ends_its_writer_and_can_be_deleted() {
    needs!(APART, PYTHON);
    Lab::new().apart(&format!(
        r#"{SMALL_DISK} echo work > draft
        denied "DISK_VIOLATION $PWD/large" --keep-free 40M -- bash -c '
            (sleep 100 > quiet) & python3 -c "import os, time
while os.write(1, bytes(1 << 20)): time.sleep(0.02)" > large
            echo $? $(kill -0 $! && echo lives)' > "$LAB/said"
        same "$(cat "$LAB/said")" '137 lives'; test $(free) -gt 10 -a $(free) -lt 40

        denied "DISK_VIOLATION $PWD/draft" --keep-free 40M -- sh -c 'echo lost > draft'
        same "$(cat draft)" work
        allowed --keep-free 40M -- git rm -q b
        says 'down to what must stay free' allowed --keep-free 40M -- rm large
        test $(free) -gt 60; allowed --keep-free 40M -- touch again"#
    ));
}

#[test]
fn many_small_files_stop_at_the_budget_of_bytes_or_of_inodes() {
    needs!(APART);
    Lab::new().apart(&format!(
        r#"{SMALL_DISK} fill() {{
            says 'No space left' denied DISK_VIOLATION --keep-free 32M -- sh -c \
                "mkdir d; n=0; while head -c $1 /dev/zero > d/\$n; do n=\$((n + 1)); done"
        }}
        fill 500K; test $(free) -ge 31
        allowed --keep-free 32M -- rm -r d; test $(free) -gt 55
        fill 0; test $(df --output=iavail . | tail -1) -ge 1990"#
    ));
}

#[test]
fn a_jail_is_not_blamed_for_what_others_write() {
    needs!(APART);
    Lab::new().apart(&format!(
        r#"{SMALL_DISK} mkfifo "$LAB/go"
        allowed --keep-free 40M -- sh -c 'exec > own.log
            read _ < "$LAB/go"; echo line; sleep 0.3' &
        await -e own.log; slowly 2> /dev/null | head -c 50M > ../other || :
        echo > "$LAB/go"; wait $!"#
    ));
}

#[test]
fn a_budget_that_cannot_be_read_or_kept_is_an_error() {
    let lab = Lab::new();
    lab.write(
        "$LAB/p.toml",
        "[limits]\ntotal_memory = '8G'\nfree_disk = '1K'",
    );
    lab.write("$LAB/bad.toml", "[limits]\nfree_disk = 'plenty'");
    lab.sh(r#"for option in --max-memory --keep-free; do
            for size in '' 0 -1G lots 1e9 1,5G 50%; do
                fails 'a size such as' wtjail $option "$size" -- touch ran
            done
            fails 'cannot enforce' wtjail --landlock-only $option 1G -- touch ran
            fails 'started without it' wtjail -- wtjail $option 1G -- touch ran
        done
        fails 'limits.free_disk = plenty' wtjail --policy "$LAB/bad.toml" -- touch ran
        test ! -e ran

        wtjail policy show --policy "$LAB/p.toml" --max-memory 9G --keep-free 2K > shown
        grep 'total_memory = 8589934592' shown; grep 'free_disk = 2048' shown
        wtjail --max-memory 1G -- wtjail --max-memory 2G -- true"#);
}

#[test]
fn no_cloud_hides_credentials_from_their_own_tools() {
    let lab = Lab::new()
        .with("AWS_SESSION_TOKEN", "made-up")
        .with("AWS_REGION", "here")
        .given(
            r#"mkdir ~/.aws ~/.kube "$OUT/bin"
        echo made-up | tee ~/.aws/credentials ~/.kube/config ~/.terraformrc
        for tool in aws kubectl terraform; do cp /bin/cat "$OUT/bin/$tool"; done"#,
        );
    for (tool, file) in [
        ("aws", ".aws/credentials"),
        ("kubectl", ".kube/config"),
        ("terraform", ".terraformrc"),
    ] {
        let script = format!(r#""$OUT/bin/{tool}" ~/{file}"#);
        assert_eq!(lab.jail("--policy guarded", &script).stdout, "made-up\n");
        for options in ["--policy no-cloud", "--policy guarded --policy no-cloud"] {
            let run = lab.jail(options, &script);
            assert_eq!(
                (run.stdout.as_str(), run.each("code")),
                ("", vec!["SECRET_VIOLATION"])
            );
        }
    }
    lab.works_with(
        "--policy no-cloud",
        r#"same "${AWS_SESSION_TOKEN-}$AWS_REGION" here"#,
    );
}
