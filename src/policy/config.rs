//! The user's `config.toml` and the meta-root's `.wtjail.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::builtin;
use super::expand::expand;
use super::file::Text;
use super::toml_file::TomlFile;
use crate::core::base::bytes::as_path;
use crate::core::base::glob::ref_glob;
use crate::core::base::{Error, Result};
use crate::env;
use crate::spec::Retention;
use crate::spec::retention::WrittenRetention;

pub const REPO_FILE: &str = ".wtjail.toml";

pub fn user_dir() -> Option<PathBuf> {
    Some(env::directory_or("XDG_CONFIG_HOME", ".config")?.join("wtjail"))
}

/// Where git looks for settings outside the repository. It fails if one of them exists and cannot be read.
pub fn git_settings() -> impl Iterator<Item = PathBuf> {
    let places = [
        env::directory_or("GIT_CONFIG_GLOBAL", ".gitconfig"),
        env::directory_or("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("git/config")),
        env::directory_or("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("git/ignore")),
        env::directory_or("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("git/attributes")),
        env::directory("GIT_CONFIG_SYSTEM").or(Some("/etc/gitconfig".into())),
    ];
    places.into_iter().flatten()
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkspaceSettings {
    pub dir: Option<String>,
    pub project: Option<String>,
    pub default_branch: Option<String>,
    pub symlinks: Option<Vec<String>>,
    pub copy: Option<Vec<String>>,
    pub post_create: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    version: Option<Spanned<u32>>,
    workspace: WorkspaceSettings,
    write: Option<Spanned<Vec<Text>>>,
    policy: Option<Spanned<Vec<Text>>>,
    project: BTreeMap<Text, Project>,
    checkpoints: Option<Spanned<WrittenRetention>>,
    /// Taken out before this is read. It is here so that a misspelling of it gets the right suggestion.
    #[serde(rename = "rule")]
    _rule: Option<IgnoredAny>,
}

/// What the user wants for one repository alone.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Project {
    write: Vec<Text>,
    policy: Vec<Text>,
    refs: Vec<Text>,
    hosts: Option<Vec<Text>>,
}

/// What the user's config adds to each jail in this repository.
pub struct UserGrants {
    pub file: TomlFile,
    pub policies: Vec<Text>,
    pub write: Vec<Text>,
    pub hosts: Option<Vec<Text>>,
}

/// One `[[rule]]` as it was parsed, or the reason why it could not be.
pub type WrittenRule<'a> = Result<Spanned<DeValue<'a>>>;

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
    /// As `--allow-ref` takes them.
    pub allowed_refs: Vec<String>,
    /// Which `[project]` table applies.
    meta_root: Option<PathBuf>,
}

impl Config {
    pub fn load(meta_root: Option<&Path>) -> Result<Self> {
        match Self::load_with_rules(meta_root, &mut |_, _| ()) {
            (config, None) => Ok(config),
            (_, Some(mistake)) => Err(mistake),
        }
    }

    /// Hands each file's rules to `take`.
    /// Returns what could be read, and the first mistake outside a rule.
    pub fn load_with_rules(
        meta_root: Option<&Path>,
        take: &mut dyn FnMut(&TomlFile, WrittenRule<'_>),
    ) -> (Self, Option<Error>) {
        let mut config = Self {
            meta_root: meta_root.map(Path::to_owned),
            ..Self::default()
        };
        let mut first_mistake = None;
        let files = [
            (user_dir().map(|dir| dir.join("config.toml")), Author::User),
            (
                meta_root.map(|root| root.join(REPO_FILE)),
                Author::Repository,
            ),
        ];
        for (path, author) in files {
            let file = path.map_or(Ok(None), |path| TomlFile::read(&path));
            let merged =
                file.and_then(|file| file.map_or(Ok(()), |file| config.merge(file, author, take)));
            first_mistake = first_mistake.or(merged.err());
        }
        (config, first_mistake)
    }

    pub fn merge(
        &mut self,
        mut file: TomlFile,
        author: Author,
        take: &mut dyn FnMut(&TomlFile, WrittenRule<'_>),
    ) -> Result<()> {
        let parsed = DeTable::parse(&file.text)
            .ok()
            .map(|table| split_rules(&file, table, take));
        let mut written = match parsed {
            Some(written) => written?,
            None => {
                blank_broken_rules(&mut file, take);
                split_rules(
                    &file,
                    DeTable::parse(&file.text).map_err(|error| file.explain(&error))?,
                    take,
                )?
            }
        };
        file.check_version(written.version.take())?;
        let (mine, theirs) = (&mut self.workspace, written.workspace);
        mine.dir = theirs.dir.or(mine.dir.take());
        mine.project = theirs.project.or(mine.project.take());
        mine.default_branch = theirs.default_branch.or(mine.default_branch.take());
        mine.symlinks = theirs.symlinks.or(mine.symlinks.take());
        mine.copy = theirs.copy.or(mine.copy.take());
        mine.post_create = theirs.post_create.or(mine.post_create.take());
        if author == Author::Repository {
            for name in written.policy.map(Spanned::into_inner).unwrap_or_default() {
                if !builtin::NARROWING.contains(&name.get_ref().as_str()) {
                    return Err(Error::config(format!(
                        "the policy `{}` is not allowed here: a repository's file cannot widen the jail",
                        name.get_ref()
                    ))
                    .remedy(format!(
                        "it may name {}; put any other in your own config.toml",
                        builtin::NARROWING.join(" and ")
                    ))
                    .at(file.place(name.span().start)));
                }
                self.repository_policies.push(name.into_inner());
            }
            let project = written.project.keys().next().map(Spanned::span);
            let widening = [
                ("write", written.write.map(|list| list.span())),
                ("project", project),
                ("checkpoints", written.checkpoints.map(|table| table.span())),
            ];
            return widening.into_iter().find_map(|(key, span)| Some((key, span?))).map_or(Ok(()), |(key, span)| {
                Err(Error::config(format!("`{key}` is not allowed here: a repository's file cannot widen the jail"))
                    .remedy("put it in your own config.toml, or in a policy that you pass with --policy")
                    .at(file.place(span.start)))
            });
        }
        let [mut write, mut policies] = [written.write, written.policy]
            .map(|list| list.map(Spanned::into_inner).unwrap_or_default());
        let mut hosts: Option<Vec<Text>> = None;
        for (path, project) in written.project {
            if Some(
                project_path(path.get_ref())
                    .map_err(|error| error.at(file.place(path.span().start)))?,
            ) == self.meta_root
            {
                write.extend(project.write);
                policies.extend(project.policy);
                project
                    .hosts
                    .into_iter()
                    .for_each(|more| hosts.get_or_insert_default().extend(more));
                for glob in project.refs {
                    let mistake = |why| {
                        Error::config(format!("`{}`: {why}", glob.get_ref()))
                            .at(file.place(glob.span().start))
                    };
                    self.allowed_refs
                        .push(ref_glob(glob.get_ref()).map_err(mistake)?);
                }
            }
        }
        self.retention = written
            .checkpoints
            .map(Spanned::into_inner)
            .unwrap_or_default()
            .read(&file)?;
        self.user_grants = Some(UserGrants {
            file,
            policies,
            write,
            hosts,
        });
        Ok(())
    }
}

/// The main checkout that a `[project."PATH"]` table is for. It need not exist on this machine.
pub(super) fn project_path(written: &str) -> Result<PathBuf> {
    let path = as_path(&expand(written, &env::variable)?.unwrap_or_default()).to_owned();
    if path.is_relative() {
        return Err(
            Error::config(format!("`{written}` is not the path of a main checkout"))
                .remedy("write it in full, as in [project.\"~/src/app\"]"),
        );
    }
    Ok(path.canonicalize().unwrap_or(path))
}

fn split_rules(
    file: &TomlFile,
    mut table: Spanned<DeTable<'_>>,
    take: &mut dyn FnMut(&TomlFile, WrittenRule<'_>),
) -> Result<ConfigFile> {
    if let Some(rules) = table.get_mut().remove("rule") {
        let span = rules.span();
        match rules.into_inner() {
            DeValue::Array(rules) => rules.into_iter().for_each(|rule| take(file, Ok(rule))),
            single => take(file, Ok(Spanned::new(span, single))),
        }
    }
    ConfigFile::deserialize(toml::de::Deserializer::from(table))
        .map_err(|error| file.explain(&error))
}

/// Bad syntax inside a rule costs that rule alone. The lines of the rest keep their numbers.
fn blank_broken_rules(file: &mut TomlFile, take: &mut dyn FnMut(&TomlFile, WrittenRule<'_>)) {
    let (mut kept, mut line) = (String::new(), 1);
    for (section, is_rule) in sections(&file.text) {
        let length = section.matches('\n').count();
        match DeTable::parse(section).err().filter(|_| is_rule) {
            None => kept.push_str(section),
            Some(error) => {
                let id = section.lines().find_map(|line| {
                    line.trim()
                        .strip_prefix("id")?
                        .trim_start()
                        .strip_prefix('=')
                });
                let id = id
                    .unwrap_or("without an id")
                    .trim()
                    .trim_matches(['"', '\'']);
                let offset = error
                    .span()
                    .map_or(0, |span| span.start)
                    .min(section.trim_end().len());
                let line = line
                    + section
                        .bytes()
                        .take(offset)
                        .filter(|&byte| byte == b'\n')
                        .count();
                take(
                    file,
                    Err(Error::config(format!(
                        "{}:{line}: rule {id}: {}",
                        file.name,
                        error.message().trim_end()
                    ))),
                );
                kept.push_str(&"\n".repeat(length));
            }
        }
        line += length;
    }
    file.text = kept;
}

/// The text between one table's header and the next, and whether it is a `[[rule]]` with its sub-tables.
fn sections(text: &str) -> Vec<(&str, bool)> {
    let mut sections = Vec::new();
    let (mut start, mut at, mut is_rule) = (0, 0, false);
    for line in text.split_inclusive('\n') {
        let code = Some(line.trim_start())
            .filter(|code| code.starts_with('['))
            .and_then(|code| code.split('#').next());
        let header = code.map(|code| code.trim().trim_matches(['[', ']', ' ']));
        if let Some(name) = header
            .filter(|name| !name.starts_with("rule.") && name.starts_with(char::is_alphabetic))
        {
            sections.push((&text[start..at], is_rule));
            (start, is_rule) = (at, name == "rule");
        }
        at += line.len();
    }
    sections.push((&text[start..], is_rule));
    sections
}
