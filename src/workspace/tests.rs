//! Tests of finding workspaces, and of what is kept when something cannot be read.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::branch::{BranchFate, delete_branch, full_name};
use super::git::{in_main_checkout, output};
use super::interrupted::is_blank;
use super::loss::{Loss, losses};
use super::record::WorkspaceRecord;
use super::{NameMatch, Notes, Workspaces};
use crate::core::base::text::show;
use crate::core::repo::Repo;
use crate::discover;
use crate::policy::config::WorkspaceSettings;

/// A repository named `app` with one commit, whose workspaces are in `all/app`.
struct TestProject {
    _dir: TempDir,
    top: PathBuf,
    workspaces: Workspaces,
}

impl TestProject {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        let main = top.join("app");
        fs::create_dir_all(main.join(".git/objects")).unwrap();
        fs::create_dir_all(main.join(".git/refs")).unwrap();
        fs::write(main.join(".git/HEAD"), "ref: refs/heads/main\n").unwrap();
        let config = "[user]\nname = Test\nemail = test@example.com\n";
        fs::write(main.join(".git/config"), config).unwrap();

        let repo = discover::find(&main).unwrap().repo;
        let settings = WorkspaceSettings {
            dir: Some(show(top.join("all"))),
            ..WorkspaceSettings::default()
        };
        let workspaces = Workspaces::of(repo, settings, Notes::Hidden).unwrap();

        let project = Self {
            _dir: dir,
            top,
            workspaces,
        };
        project.git(&["commit", "--allow-empty", "-m", "first"]);
        project
    }

    fn repo(&self) -> &Repo {
        &self.workspaces.repo
    }

    fn git(&self, arguments: &[&str]) {
        let mut git = in_main_checkout(self.repo());
        git.env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.env("GIT_CONFIG_NOSYSTEM", "1");
        output(git.args(arguments)).unwrap();
    }

    fn add_worktree(&self, relative: &str) -> PathBuf {
        let root = self.top.join(relative);
        self.git(&["worktree", "add", "--detach", &show(&root)]);
        root
    }

    fn write_record(&self, name: &str, content: &str) {
        let dir = self.repo().common.join("wtjail/workspaces");
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join(format!("{name}.json")), content).unwrap();
    }

    fn usable(&self, name: &str) -> PathBuf {
        self.workspaces.find(name).unwrap().usable().unwrap().root
    }

    fn unusable(&self, name: &str) -> Vec<PathBuf> {
        match self.workspaces.find(name).unwrap() {
            NameMatch::Usable(checkout) => panic!("found {}", show(&checkout.root)),
            NameMatch::Unusable(roots) => roots,
        }
    }
}

/// Puts a symlink that leads to itself at `path`. Not even root can look through that.
fn make_unreadable(path: &Path) {
    symlink(path, path).unwrap();
}

#[test]
fn a_workspace_wins_over_another_worktree_of_its_name() {
    let project = TestProject::new();
    let other = project.add_worktree("elsewhere/task");
    assert_eq!(project.usable("task"), other);

    let workspace = project.add_worktree("all/app/task");
    assert_eq!(project.usable("task"), workspace);
}

#[test]
fn a_name_that_cannot_be_used_leads_to_the_roots_that_have_it() {
    let project = TestProject::new();
    let first = project.add_worktree("a/twin");
    let second = project.add_worktree("b/twin");
    let unfinished = project.add_worktree("all/app/slow");
    let record = r#"{"version":1,"path":"/gone","branch":"slow","stage":"setup"}"#;
    project.write_record("slow", record);

    assert_eq!(project.unusable("twin"), [first, second]);
    assert_eq!(project.unusable("slow"), [unfinished]);
    assert_eq!(project.unusable("app"), [project.top.join("app")]);
    assert!(project.unusable("nothing").is_empty());
}

#[test]
fn a_newer_record_is_told_from_a_damaged_one() {
    let project = TestProject::new();
    let name = "task".parse().unwrap();

    project.write_record("task", r#"{"version":2}"#);
    let newer = WorkspaceRecord::read(project.repo(), &name).err().unwrap();
    assert!(newer.message.ends_with("is from a newer wtjail"));

    project.write_record("task", "{");
    let damaged = WorkspaceRecord::read(project.repo(), &name).err().unwrap();
    assert!(damaged.message.starts_with("cannot read"));
}

#[test]
fn a_branch_stays_if_a_workspace_with_an_unreadable_record_may_land_on_it() {
    let project = TestProject::new();
    project.git(&["branch", "base"]);
    project.add_worktree("all/app/child");
    project.write_record("child", "damaged");
    let refs = &project.repo().refs;
    let branch = full_name(b"base");
    let tip = refs.id_of(&branch).unwrap().unwrap();

    let name = "base".parse().unwrap();
    let fate = delete_branch(&project.workspaces, &name, &branch, tip).unwrap();

    let reason = "another workspace may have been made from it";
    assert_eq!(fate, BranchFate::Kept(reason));
    assert_eq!(refs.id_of(&branch).unwrap(), Some(tip));
}

#[test]
fn a_worktree_whose_index_cannot_be_looked_at_is_not_blank() {
    let project = TestProject::new();
    let root = project.add_worktree("all/app/task");
    let index = project.repo().common.join("worktrees/task/index");
    fs::remove_file(&index).unwrap();
    assert!(is_blank(project.repo(), &root).unwrap());

    make_unreadable(&index);
    assert!(is_blank(project.repo(), &root).is_err());
}

#[test]
fn a_merge_state_that_cannot_be_looked_at_is_a_loss() {
    let project = TestProject::new();
    let root = project.add_worktree("all/app/task");
    assert!(losses(project.repo(), &root).unwrap().is_empty());

    make_unreadable(&project.repo().common.join("worktrees/task/MERGE_HEAD"));
    let found = losses(project.repo(), &root).unwrap();
    assert!(matches!(found[..], [Loss::Unknown(_)]));
}
