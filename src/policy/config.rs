//! The user's `config.toml` and the meta-root's `.wtjail.toml`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::file::Text;
use super::toml_file::TomlFile;
use crate::model::{Error, Result, env};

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
    /// Taken out before this is read. It is here so that a misspelling of it gets the right suggestion.
    #[serde(rename = "rule")]
    _rule: Option<IgnoredAny>,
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
    /// Grants that the user wants in every jail.
    pub user_write: Option<(TomlFile, Vec<Text>)>,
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
        let mut config = Self::default();
        let mut first_mistake = None;
        let files = [
            (user_dir().map(|dir| dir.join("config.toml")), Author::User),
            (meta_root.map(|root| root.join(REPO_FILE)), Author::Repository),
        ];
        for (path, author) in files {
            let file = path.map_or(Ok(None), |path| TomlFile::read(&path));
            let merged = file.and_then(|file| file.map_or(Ok(()), |file| config.merge(file, author, take)));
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
        let parsed = DeTable::parse(&file.text).ok().map(|table| split_rules(&file, table, take));
        let mut written = match parsed {
            Some(written) => written?,
            None => {
                blank_broken_rules(&mut file, take);
                split_rules(&file, DeTable::parse(&file.text).map_err(|error| file.explain(&error))?, take)?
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
        match written.write {
            Some(write) if author == Author::User => self.user_write = Some((file, write.into_inner())),
            Some(write) => {
                return Err(Error::config("`write` is not allowed here: a repository's file cannot widen the jail")
                    .remedy("put it in your own config.toml, or in a policy that you pass with --policy")
                    .at(file.place(write.span().start)));
            }
            None => {}
        }
        Ok(())
    }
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
    ConfigFile::deserialize(toml::de::Deserializer::from(table)).map_err(|error| file.explain(&error))
}

/// Bad syntax inside a rule costs that rule alone. The lines of the rest keep their numbers.
fn blank_broken_rules(file: &mut TomlFile, take: &mut dyn FnMut(&TomlFile, WrittenRule<'_>)) {
    let (mut kept, mut line) = (String::new(), 1);
    for (section, is_rule) in sections(&file.text) {
        let length = section.matches('\n').count();
        match DeTable::parse(section).err().filter(|_| is_rule) {
            None => kept.push_str(section),
            Some(error) => {
                let id =
                    section.lines().find_map(|line| line.trim().strip_prefix("id")?.trim_start().strip_prefix('='));
                let id = id.unwrap_or("without an id").trim().trim_matches(['"', '\'']);
                let offset = error.span().map_or(0, |span| span.start).min(section.trim_end().len());
                let line = line + section.bytes().take(offset).filter(|&byte| byte == b'\n').count();
                take(
                    file,
                    Err(Error::config(format!("{}:{line}: rule {id}: {}", file.name, error.message().trim_end()))),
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
        let code = Some(line.trim_start()).filter(|code| code.starts_with('[')).and_then(|code| code.split('#').next());
        let header = code.map(|code| code.trim().trim_matches(['[', ']', ' ']));
        if let Some(name) = header.filter(|name| !name.starts_with("rule.") && name.starts_with(char::is_alphabetic)) {
            sections.push((&text[start..at], is_rule));
            (start, is_rule) = (at, name == "rule");
        }
        at += line.len();
    }
    sections.push((&text[start..], is_rule));
    sections
}
