//! A real repository and made-up events for the hook's unit tests. No broker is involved.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::sessions::Sessions;
use crate::agents::hooks::{HookEvent, Moment};
use crate::channel::protocol::JailInfo;
use crate::core::base::files::digest;
use crate::spec::{Policy, Spec};

const SESSION: &str = "session";

/// A main checkout, a linked worktree and a jail's TMPDIR, side by side in `top`.
pub struct HookScene {
    _dir: TempDir,
    pub top: PathBuf,
    pub main: PathBuf,
    pub worktree: PathBuf,
    pub tmpdir: PathBuf,
}

impl HookScene {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        let scene = Self {
            _dir: dir,
            main: top.join("main"),
            worktree: top.join("task"),
            tmpdir: top.join("tmp"),
            top,
        };

        fs::create_dir(&scene.main).unwrap();
        fs::create_dir(&scene.tmpdir).unwrap();
        scene.git(&["init", "--quiet", "--initial-branch=main"]);
        scene.git(&["commit", "--quiet", "--allow-empty", "--message=first"]);
        scene.add_worktree("task");
        scene
    }

    pub fn add_worktree(&self, name: &str) -> PathBuf {
        self.git(&["worktree", "add", "--quiet", &format!("../{name}")]);
        self.top.join(name)
    }

    fn git(&self, arguments: &[&str]) {
        let status = Command::new("git")
            .args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
            .args(arguments)
            .current_dir(&self.main)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .status()
            .unwrap();
        assert!(status.success(), "git {arguments:?}");
    }

    /// A jail of the checkout at `root`, with an empty policy.
    pub fn jail_of(&self, root: &Path) -> JailInfo {
        JailInfo {
            root: root.into(),
            spec: Spec::with_policy(Policy::default()),
            tmpdir: Some(self.tmpdir.as_path().into()),
            removed_variables: Vec::new(),
            run: None,
        }
    }

    /// Sessions whose state is in `state_dir`.
    pub fn sessions(&self) -> Sessions {
        Sessions::new(Some(&self.jail_of(&self.main)))
    }

    pub fn state_dir(&self) -> PathBuf {
        self.tmpdir.join(".wtjail/agents-v1")
    }

    /// The symlink that records where the subagent `id` started.
    pub fn subagent_link(&self, id: &str) -> PathBuf {
        let session = self
            .state_dir()
            .join("sessions")
            .join(digest(SESSION.as_bytes()));
        session.join(digest(id.as_bytes()))
    }
}

pub fn event(moment: Moment, subagent: Option<&str>, cwd: &Path) -> HookEvent {
    HookEvent {
        moment,
        wire_name: String::new(),
        transcript: None,
        session: SESSION.into(),
        subagent: subagent.map(str::to_owned),
        cwd: cwd.to_owned(),
    }
}
