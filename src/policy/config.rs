//! The user's `config.toml` and the main checkout's `.wtjail.toml`, merged.
//!
//! The repository's file comes with its code, so nothing in it may widen a jail.

use std::path::{Path, PathBuf};

use toml::Spanned;

use super::builtin;
use super::config_file::{ConfigFile, Project, TakeRule};
use super::expand::expand;
use super::file::Text;
use super::toml_file::TomlFile;
use crate::core::base::bytes::as_path;
use crate::core::base::glob::ref_glob;
use crate::core::base::{Error, Result};
use crate::env;
use crate::spec::Retention;

pub use super::config_file::{WorkspaceSettings, WrittenRule};

pub const REPO_FILE: &str = ".wtjail.toml";
pub(super) const USER_FILE: &str = "config.toml";

/// The directory of the user's config file and policies.
pub fn user_dir() -> Option<PathBuf> {
    Some(config_home()?.join("wtjail"))
}

fn config_home() -> Option<PathBuf> {
    env::directory_or("XDG_CONFIG_HOME", ".config")
}

/// Where git looks for settings outside the repository. Git fails if one of these files exists
/// and cannot be read.
pub fn git_settings() -> impl Iterator<Item = PathBuf> {
    let mut files = Vec::new();
    files.extend(env::directory_or("GIT_CONFIG_GLOBAL", ".gitconfig"));
    if let Some(dir) = config_home() {
        files.extend(["git/config", "git/ignore", "git/attributes"].map(|name| dir.join(name)));
    }
    files.push(env::directory("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into()));
    files.into_iter()
}

/// What the user's config adds to each jail in this repository.
pub struct UserGrants {
    /// The config file, so that an error can name an entry's line.
    pub file: TomlFile,
    pub policies: Vec<Text>,
    pub write: Vec<Text>,
    pub hosts: Option<Vec<Text>>,
}

/// Whose a config file is. Only the user's may widen the jail.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    User,
    Repository,
}

#[derive(Default)]
pub struct Config {
    /// The repository's settings, over the user's.
    pub workspace: WorkspaceSettings,
    pub user_grants: Option<UserGrants>,
    /// The built-in policies that the repository asks for.
    pub repository_policies: Vec<String>,
    pub retention: Retention,
    /// Globs over refs, as `--allow-ref` takes them.
    pub allowed_refs: Vec<String>,
    /// The main checkout whose `[project]` table applies.
    main_checkout: Option<PathBuf>,
}

impl Config {
    /// Reads the config files without their rules.
    pub fn load(main_checkout: Option<&Path>) -> Result<Self> {
        match Self::load_with_rules(main_checkout, &mut |_, _| ()) {
            (config, None) => Ok(config),
            (_, Some(mistake)) => Err(mistake),
        }
    }

    /// Reads the config files, and hands each rule to `take_rule`.
    ///
    /// Returns what could be read, and the first mistake outside a rule.
    pub fn load_with_rules(
        main_checkout: Option<&Path>,
        take_rule: TakeRule<'_>,
    ) -> (Self, Option<Error>) {
        let mut config = Self {
            main_checkout: main_checkout.map(Path::to_owned),
            ..Self::default()
        };

        let mut first_mistake = None;
        if let Some(dir) = user_dir() {
            let merged = config.merge_path(&dir.join(USER_FILE), Author::User, take_rule);
            first_mistake = merged.err();
        }
        if let Some(root) = main_checkout {
            let merged = config.merge_path(&root.join(REPO_FILE), Author::Repository, take_rule);
            first_mistake = first_mistake.or(merged.err());
        }
        (config, first_mistake)
    }

    fn merge_path(&mut self, path: &Path, author: Author, take_rule: TakeRule<'_>) -> Result<()> {
        match TomlFile::read(path)? {
            Some(file) => self.merge(file, author, take_rule),
            None => Ok(()),
        }
    }

    /// Adds one file, and hands each of its rules to `take_rule`.
    pub fn merge(
        &mut self,
        mut file: TomlFile,
        author: Author,
        take_rule: TakeRule<'_>,
    ) -> Result<()> {
        let mut written = ConfigFile::parse(&mut file, take_rule)?;
        file.check_version(written.version.take())?;

        let earlier = std::mem::take(&mut self.workspace);
        self.workspace = std::mem::take(&mut written.workspace).over(earlier);

        match author {
            Author::User => self.merge_users(file, written),
            Author::Repository => self.merge_repositorys(&file, written),
        }
    }

    fn merge_repositorys(&mut self, file: &TomlFile, mut written: ConfigFile) -> Result<()> {
        for name in entries(written.policy.take()) {
            check_narrowing(name.get_ref()).map_err(|error| error.at(file.place_of(&name)))?;
            self.repository_policies.push(name.into_inner());
        }

        if let Some(list) = &written.write {
            return Err(widening_key("write").at(file.place_of(list)));
        }
        if let Some(path) = written.project.keys().next() {
            return Err(widening_key("project").at(file.place_of(path)));
        }
        if let Some(table) = &written.checkpoints {
            return Err(widening_key("checkpoints").at(file.place_of(table)));
        }
        Ok(())
    }

    fn merge_users(&mut self, file: TomlFile, written: ConfigFile) -> Result<()> {
        let mut grants = UserGrants {
            file,
            policies: entries(written.policy),
            write: entries(written.write),
            hosts: None,
        };

        for (key, project) in written.project {
            let path = project_path(key.get_ref())
                .map_err(|error| error.at(grants.file.place_of(&key)))?;
            if self.main_checkout == Some(path) {
                self.add_project(project, &mut grants)?;
            }
        }
        if let Some(table) = written.checkpoints {
            self.retention = table.get_ref().read(&grants.file)?;
        }

        self.user_grants = Some(grants);
        Ok(())
    }

    fn add_project(&mut self, project: Project, grants: &mut UserGrants) -> Result<()> {
        grants.write.extend(project.write);
        grants.policies.extend(project.policy);
        if let Some(hosts) = project.hosts {
            grants.hosts.get_or_insert_default().extend(hosts);
        }
        for glob in &project.refs {
            self.allowed_refs
                .push(grants.file.parse_value(glob, ref_glob)?);
        }
        Ok(())
    }
}

/// The entries of a list that may have been left out.
fn entries(list: Option<Spanned<Vec<Text>>>) -> Vec<Text> {
    list.map_or_else(Vec::new, Spanned::into_inner)
}

/// Checks that a repository's file may ask for the policy `name`.
fn check_narrowing(name: &str) -> Result<()> {
    if builtin::NARROWING.contains(&name) {
        return Ok(());
    }
    let message = format!(
        "the policy `{name}` is not allowed here: a repository's file cannot widen the jail"
    );
    let allowed = builtin::NARROWING.join(", ");
    let remedy = format!("it may name {allowed}; put any other in your own config.toml");
    Err(Error::config(message).remedy(remedy))
}

/// The error for a key that only the user's file may have.
fn widening_key(key: &str) -> Error {
    let message = format!("`{key}` is not allowed here: a repository's file cannot widen the jail");
    Error::config(message)
        .remedy("put it in your own config.toml, or in a policy that you pass with --policy")
}

/// The main checkout that a `[project."PATH"]` table is for.
pub(super) fn project_path(written: &str) -> Result<PathBuf> {
    // A key that stands for nothing gives an empty path, which is refused as relative.
    let expanded = expand(written, &env::variable)?.unwrap_or_default();
    let path = as_path(&expanded).to_owned();
    if path.is_relative() {
        return Err(
            Error::config(format!("`{written}` is not the path of a main checkout"))
                .remedy("write it in full, as in [project.\"~/src/app\"]"),
        );
    }
    // One config may serve several machines, so the checkout need not exist on this one.
    Ok(path.canonicalize().unwrap_or(path))
}
