//! What the saver keeps of a real worktree, and in which checkpoints.

use nix::fcntl::AT_FDCWD;

use super::saver::Destruction;
use super::{
    CheckpointSaver, Content, Harm, OwnSaver, Pace, RunningCommand, StagedVersion, Store, Taker,
    WorktreePlace,
};
use crate::report::EventKind;
use crate::spec::Retention;
use crate::status::repo_for_tests::SampleRepo;

struct SavedRepo {
    repo: SampleRepo,
    store: Store,
    saver: CheckpointSaver,
}

impl SavedRepo {
    fn with(files: &[(&str, &str)]) -> Self {
        Self::limited(files, Retention::default())
    }

    fn limited(files: &[(&str, &str)], retention: Retention) -> Self {
        let repo = SampleRepo::with(files);
        let store = Store::of(&repo.path(".git"), retention);
        let saver = CheckpointSaver::new(&repo.checkout(), store.clone(), None, Default::default());
        Self { repo, store, saver }
    }

    fn save(&mut self, command: &RunningCommand, path: &str, harm: Harm) {
        let absolute = self.repo.path(path);
        let place = WorktreePlace {
            dir: AT_FDCWD,
            name: absolute.as_os_str(),
            path: path.as_bytes(),
        };
        let destruction = Destruction {
            command,
            harm,
            moving: None,
        };
        self.saver.save(place, destruction);
    }

    /// Each checkpoint as `CAUSE: FILES`, oldest first. A file that git holds is in parentheses.
    fn checkpoints(&mut self) -> Vec<String> {
        self.saver.groups.settle();

        let mut lines = Vec::new();
        for checkpoint in self.store.list(&self.repo.root).unwrap().checkpoints {
            let mut files = Vec::new();
            for entry in checkpoint.files() {
                files.push(match entry.content {
                    Content::Committed { .. } => format!("({})", entry.path),
                    _ => entry.path.to_string(),
                });
            }
            files.sort();
            lines.insert(
                0,
                format!("{}: {}", checkpoint.header.cause, files.join(" ")),
            );
        }
        lines
    }
}

fn command(line: &str, pace: Pace) -> RunningCommand {
    RunningCommand {
        identity: (1, 1),
        line: line.into(),
        pace,
        taker: if line.starts_with("git") {
            Taker::Git
        } else {
            Taker::Program
        },
    }
}

fn rm() -> RunningCommand {
    command("rm", Pace::Deleting)
}

#[test]
fn committed_files_make_no_checkpoint_until_something_is_lost_with_them() {
    let mut saved = SavedRepo::with(&[("d/clean", "one")]);
    saved.save(&rm(), "d", Harm::Removes);
    assert!(saved.checkpoints().is_empty());

    saved.repo.write("d/new", "two");
    saved.save(&rm(), "d", Harm::Removes);
    assert_eq!(saved.checkpoints(), ["rm: (d/clean) d/new"]);
}

#[test]
fn build_output_and_locks_are_left_out_but_a_small_ignored_file_is_saved() {
    let mut saved = SavedRepo::with(&[(".gitignore", "node_modules/\n*.local\n")]);
    saved.repo.write("d/node_modules/lib.js", "one");
    saved.repo.write("d/large.local", &"x".repeat(2 << 20));
    saved.repo.write("d/large.data", &"x".repeat(2 << 20));
    saved.repo.write("d/small.local", "one");
    saved.repo.write("d/empty.lock", "");

    saved.save(&rm(), "d", Harm::Removes);

    let expected = ["rm: d/large.data d/small.local"];
    assert_eq!(saved.checkpoints(), expected);
    assert!(!saved.saver.watches(b".git/index"));
    assert!(saved.saver.watches(b".github/ci.yml"));
}

#[test]
fn a_stashed_file_is_a_loss_unless_git_takes_it() {
    let mut saved = SavedRepo::with(&[("a", "one")]);
    saved.repo.write("a", "two");
    saved.repo.git("stash -q");
    saved.repo.git("stash apply -q");

    saved.save(&command("git stash", Pace::Deleting), "a", Harm::Removes);
    saved.save(&rm(), "a", Harm::Removes);

    assert_eq!(saved.checkpoints(), ["rm: a"]);
}

#[test]
fn git_in_a_nested_repository_loses_only_what_that_does_not_hold() {
    let mut saved = SavedRepo::with(&[("a", "one")]);
    saved.repo.git("clone -q . nested");
    saved.repo.write("nested/new", "two");

    saved.save(
        &command("git pull", Pace::Deleting),
        "nested",
        Harm::Removes,
    );

    assert_eq!(saved.checkpoints(), ["git pull: nested/new"]);
}

#[test]
fn a_deletion_keeps_its_checkpoint_while_an_overtaken_editor_gets_a_new_one() {
    let mut saved = SavedRepo::with(&[]);
    let editor = command("vi", Pace::Editing);

    for (command, path) in [(&rm(), "a"), (&editor, "b"), (&rm(), "c"), (&editor, "d")] {
        saved.repo.write(path, "one");
        saved.save(command, path, Harm::Replaces);
    }

    assert_eq!(saved.checkpoints(), ["rm: a c", "vi: b", "vi: d"]);
}

#[test]
fn only_another_version_of_a_file_starts_another_checkpoint() {
    let mut saved = SavedRepo::with(&[]);

    for content in ["one", "one", "two"] {
        saved.repo.write("a", content);
        saved.save(&rm(), "a", Harm::Replaces);
    }

    assert_eq!(saved.checkpoints(), ["rm: a", "rm: a"]);
}

#[test]
fn a_file_that_was_opened_for_writing_is_kept_only_if_it_changed() {
    let mut saved = SavedRepo::with(&[]);
    let database = command("sqlite3", Pace::Editing);
    saved.repo.write("db", "one");

    saved.save(&database, "db", Harm::MayOverwrite);
    assert!(saved.checkpoints().is_empty());

    saved.save(&database, "db", Harm::MayOverwrite);
    saved.repo.write("db", "two");
    assert_eq!(saved.checkpoints(), ["sqlite3: db"]);
}

#[test]
fn discarded_work_is_told_once_and_only_while_it_is_gone() {
    let mut saved = SavedRepo::with(&[("a", "one")]);
    saved.repo.write("a", "two");
    saved.save(&command("git reset", Pace::Discarding), "a", Harm::Removes);
    assert!(saved.saver.groups.take_news().is_empty());

    saved.repo.write("a", "one");
    let found = saved.store.list(&saved.repo.root).unwrap();
    let expected = [format!(
        "`git reset` took uncommitted work in 1 file; to bring it back:  wtjail undo --to {}",
        found.checkpoints[0].header.id
    )];

    assert_eq!(saved.saver.groups.take_news(), expected);
    assert!(saved.saver.groups.take_news().is_empty());
    // The tests do not run in that repository, so the summary names the worktree too.
    let with_place = format!("{} {}", expected[0], saved.repo.root.display());
    assert_eq!(saved.saver.close(), [with_place]);
}

#[test]
fn files_that_do_not_fit_are_named_and_then_counted() {
    let retention = Retention {
        max_size: 2,
        ..Retention::default()
    };
    let mut saved = SavedRepo::limited(&[], retention);
    for number in 0..12 {
        saved.repo.write(&number.to_string(), "large");
        saved.save(&rm(), &number.to_string(), Harm::Removes);
    }

    let notes = saved.saver.close();

    assert_eq!(
        notes[0],
        "0 was not saved for undo: one checkpoint may not be larger than checkpoints.max_size"
    );
    assert_eq!(notes[10..], ["and 2 more files not saved"]);
    let last = saved.saver.unsaved.take_events().pop();
    assert!(matches!(last, Some(EventKind::Note { text }) if text.starts_with("11 was not saved")));
}

#[test]
fn removing_a_worktree_saves_its_staged_versions_apart_and_nothing_committed() {
    let mut saved = SavedRepo::with(&[("a", "one"), ("clean", "one")]);
    saved.repo.write("a", "two");
    saved.repo.git("add a");
    saved.repo.write("a", "three");
    let staged = saved.repo.git("rev-parse :a").parse().unwrap();

    let staged = StagedVersion {
        path: b"a"[..].into(),
        blob: staged,
        git_dir: saved.repo.path(".git"),
    };

    let mut saver = OwnSaver::new(&saved.repo.checkout(), saved.store.clone(), true);
    saver.save_staged("remove (the staged versions)", &staged);
    saver.save("remove", b"");
    assert!(saver.finish().failures.is_empty());

    let expected = ["remove (the staged versions): a", "remove: a"];
    assert_eq!(saved.checkpoints(), expected);
}

#[test]
fn an_ignored_directory_is_saved_up_to_500_entries_and_named_beyond() {
    let mut saved = SavedRepo::with(&[(".gitignore", "notes/\n")]);
    for number in 0..501 {
        saved.repo.write(&format!("notes/{number}"), "one");
    }
    saved.save(&rm(), "notes/0", Harm::Removes);
    saved.repo.remove("notes/0");

    // It stays large for the process that is deleting it.
    saved.save(&rm(), "notes/1", Harm::Removes);
    assert!(saved.checkpoints().is_empty());
    let events = saved.saver.unsaved.take_events();
    let expected = "notes was not saved for undo: it is ignored, and is large";
    assert!(matches!(&events[..], [EventKind::Note { text }] if text == expected));

    saved.saver.selector.regions.process.id += 1;
    saved.save(&rm(), "notes/1", Harm::Removes);
    assert_eq!(saved.checkpoints(), ["rm: notes/1"]);
}

#[test]
fn a_generated_directory_is_left_out_only_if_it_is_ignored_and_untracked() {
    let mut saved = SavedRepo::with(&[("target/kept", "one")]);
    saved.repo.write(".gitignore", "target/\n");
    saved.repo.write("env/.gitignore", "*\n");
    saved.repo.write("env/pyvenv.cfg", "");

    assert!(!saved.saver.watches(b"env/bin/python"));
    assert!(!saved.saver.watches(b"crate/target/debug"));
    assert!(saved.saver.watches(b"target/kept"));
    assert!(saved.saver.watches(b"node_modules/a"));

    // Without the index it cannot be told what is tracked.
    saved.repo.write(".git/index", &"damaged ".repeat(20));
    // One process's last look at the index holds for a millisecond.
    std::thread::sleep(std::time::Duration::from_millis(5));
    assert!(saved.saver.watches(b"crate/target/debug"));
}

#[test]
fn opening_a_file_again_and_again_leaves_one_checkpoint() {
    let mut saved = SavedRepo::with(&[]);
    saved.repo.write("db", "one");
    for line in ["first", "second", "third"] {
        saved.save(&command(line, Pace::Editing), "db", Harm::MayOverwrite);
        saved.saver.groups.close_all();
    }

    saved.repo.write("db", "two");

    assert_eq!(saved.checkpoints(), ["third: db"]);
}
