//! What the files at the top of the main checkout's commit say about building it, for `wtjail
//! init`.
//!
//! A file counts only if it is committed, since a workspace would lack it otherwise.

use std::path::Path;

use regex_lite::Regex;
use serde::Deserialize;

use super::venv;
use crate::core::base::text::from_bytes;
use crate::core::base::{Context, Result};
use crate::core::repo::Repo;
use crate::policy::builtin;

/// `../NAME`, at the start of a path.
const BESIDE: &str = r#"(?:^|[\s"':=])\.\./([\w@+-][\w.@+-]*)"#;

/// `policies/install.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Conventions {
    /// The commands of one group are alternatives, and the first that fits is taken.
    groups: Vec<Vec<Convention>>,
    checks: Vec<Convention>,
    manifests: Vec<String>,
    environments: Vec<String>,
    environment_makers: Vec<String>,
    environment_check: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Convention {
    files: Vec<String>,
    matching: Option<String>,
    command: String,
}

pub(super) struct Manifests<'a> {
    main: &'a Path,
    tree: gix::Tree<'a>,
    conventions: Conventions,
}

impl<'a> Manifests<'a> {
    pub fn of(repo: &'a Repo, objects: &'a gix::Repository) -> Result<Self> {
        let failed = || "cannot read the main checkout's commit";
        let tree = match repo.refs.head_id(&repo.common)? {
            Some(head) => objects
                .find_commit(head)
                .context(failed)?
                .tree()
                .context(failed)?,
            None => objects.empty_tree(),
        };
        let conventions = toml::from_str(builtin::INSTALL)
            .context(|| "the built-in list of lock files is damaged")?;
        let main = repo.main_checkout();
        Ok(Self {
            main,
            tree,
            conventions,
        })
    }

    pub fn install_commands(&self) -> Result<Vec<String>> {
        let mut commands = Vec::new();
        for group in &self.conventions.groups {
            commands.extend(self.first_fitting(group)?);
        }
        Ok(commands)
    }

    pub fn check(&self) -> Result<Option<String>> {
        if let Some(command) = self.first_fitting(&self.conventions.checks)? {
            return Ok(Some(command));
        }
        let program = &self.conventions.environment_check;
        let environments = self.environments().into_iter();
        let mut programs = environments.map(|name| format!("{name}/{program}"));
        Ok(programs.find(|path| self.main.join(path).is_file()))
    }

    /// The main checkout's virtual environments that no install command would make again.
    pub fn environments(&self) -> Vec<String> {
        let conventions = &self.conventions;
        if conventions
            .environment_makers
            .iter()
            .any(|file| self.has(file))
        {
            return Vec::new();
        }
        let mut names = conventions.environments.clone();
        names.retain(|name| !self.has(name) && self.main.join(name).join(venv::MARKER).is_file());
        names
    }

    /// Each `../NAME` that a manifest has, if it is a directory beside the main checkout.
    pub fn dependencies_beside(&self) -> Result<Vec<String>> {
        let beside = compile(BESIDE)?;
        let mut found = Vec::new();
        for file in &self.conventions.manifests {
            let text = self.text_of(file)?;
            for (_, [name]) in beside.captures_iter(&text).map(|found| found.extract()) {
                let dir = self.main.with_file_name(name);
                if dir.is_dir() && dir != self.main {
                    found.push(format!("../{name}"));
                }
            }
        }
        found.sort();
        found.dedup();
        Ok(found)
    }

    fn first_fitting(&self, choices: &[Convention]) -> Result<Option<String>> {
        for choice in choices {
            if !choice.files.iter().all(|file| self.has(file)) {
                continue;
            }
            if let (Some(pattern), Some(file)) = (&choice.matching, choice.files.first())
                && !compile(pattern)?.is_match(&self.text_of(file)?)
            {
                continue;
            }
            return Ok(Some(choice.command.clone()));
        }
        Ok(None)
    }

    fn has(&self, file: &str) -> bool {
        self.tree.find_entry(file).is_some()
    }

    /// It is empty for a file that is not there.
    fn text_of(&self, file: &str) -> Result<String> {
        let Some(entry) = self
            .tree
            .find_entry(file)
            .filter(|entry| entry.mode().is_blob())
        else {
            return Ok(String::new());
        };
        let blob = entry.object().context(|| format!("cannot read {file}"))?;
        Ok(from_bytes(&blob.data))
    }
}

fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).context(|| "a built-in pattern is damaged")
}
