//! A real repository in a temporary directory, for unit tests.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::core::repo::Checkout;
use crate::discover::checkout_at;

pub struct SampleRepo {
    _dir: TempDir,
    pub root: PathBuf,
}

impl SampleRepo {
    /// A repository whose branch `main` has one commit, with these paths and contents.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap().join("repo");
        fs::create_dir(&root).unwrap();
        let repo = Self { _dir: dir, root };

        // The code under test reads the machine's git config, so these override it.
        repo.git("init -q -b main");
        repo.git("config core.excludesFile /nonexistent");
        repo.git("config core.attributesFile /nonexistent");
        repo.git("config core.autocrlf false");
        repo.git("config core.ignoreCase false");
        repo.git("config user.name Tester");
        repo.git("config user.email tester@example.test");

        for (path, content) in files {
            repo.write(path, content);
        }
        repo.commit("first");
        repo
    }

    /// Runs git with these words, and returns what it printed.
    pub fn git(&self, words: &str) -> String {
        let output = Command::new("git")
            .args(words.split(' '))
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .output()
            .unwrap();

        assert!(output.status.success(), "git {words}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    pub fn commit(&self, subject: &str) {
        self.git("add -A");
        self.git(&format!("commit -q --allow-empty -m {subject}"));
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn write(&self, relative: &str, content: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn remove(&self, relative: &str) {
        fs::remove_file(self.path(relative)).unwrap();
    }

    pub fn checkout(&self) -> Checkout {
        checkout_at(&self.root).unwrap().unwrap()
    }
}
