//! Which paths a hint may offer, by the lists in `policies/hints.toml`.
//!
//! It goes by this process's variables, which are the user's.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::builtin;
use super::entry::PolicySource;
use super::file::Text;
use super::profiles::profile_policies;
use super::resolver::PathResolver;
use super::toml_file::TomlFile;
use crate::core::base::text::show;
use crate::core::base::{Ignore, Result};
use crate::core::terms::Grant;
use crate::env;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenLists {
    never: Vec<Text>,
    program_directories: Vec<String>,
    of_many_tools: Vec<Text>,
    too_wide: Vec<Text>,
}

pub struct Offerable {
    never: Vec<Grant>,
    program_directories: Vec<String>,
    of_many_tools: Vec<Grant>,
    too_wide: Vec<Grant>,
    pub home: Option<PathBuf>,
}

impl Offerable {
    /// Returns `None` if the lists cannot be read, and then nothing is offered.
    pub fn get() -> Option<&'static Self> {
        static LISTS: LazyLock<Option<Offerable>> =
            LazyLock::new(|| Offerable::read().ignore("reading what a hint may offer"));
        LISTS.as_ref()
    }

    fn read() -> Result<Self> {
        let file = TomlFile::built_in("hints", builtin::HINTS);
        let written: WrittenLists = file.parse()?;
        let source = PolicySource::built_in(&file, "hints");
        let mut resolver = PathResolver::default();
        let mut lists = Self {
            never: resolver.grants(&written.never, &source)?,
            program_directories: written.program_directories,
            of_many_tools: resolver.grants(&written.of_many_tools, &source)?,
            too_wide: resolver.grants(&written.too_wide, &source)?,
            home: env::directory("HOME").and_then(|home| resolver.resolve(&home).ok()),
        };

        lists.too_wide.extend_from_slice(&lists.of_many_tools);
        for (_, profile) in profile_policies() {
            lists.never.extend_from_slice(&profile.protect);
            lists.too_wide.extend_from_slice(&profile.write);
        }
        Ok(lists)
    }

    /// Whether the resolved `path` may be offered, as far as these lists go.
    pub fn allows(&self, path: &Path) -> bool {
        let mut lists = self.never.iter().chain(&self.too_wide);
        let is_above_an_entry = lists.any(|entry| entry.path().starts_with(path));
        let is_in_an_entry = self.never.iter().any(|entry| entry.holds(path));

        let below_home = self
            .home
            .as_ref()
            .and_then(|home| path.strip_prefix(home).ok());
        let has_programs = self.program_directories.iter().any(|name| {
            below_home
                .unwrap_or(path)
                .iter()
                .any(|part| part == name.as_str())
                || path.join(name).is_dir()
        });
        !is_above_an_entry && !is_in_an_entry && !has_programs
    }

    pub fn holds_many_tools(&self, dir: &Path) -> bool {
        let mut known = self.of_many_tools.iter();
        known.any(|many| many.path().starts_with(dir))
    }

    /// The directory or the file of the one tool that `path` belongs to, if its place tells.
    pub fn tool_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|entry| {
            let (Some(dir), Some(name)) = (entry.parent(), entry.file_name()) else {
                return false;
            };
            self.of_many_tools.iter().any(|many| many.path() == dir)
                || (self.home.as_deref() == Some(dir) && show(name).starts_with('.'))
        })
    }
}
