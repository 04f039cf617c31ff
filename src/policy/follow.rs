//! `[[follow]]`: the hosts and the variables that a user's own settings for a program name.
//!
//! Settings come in many formats, so each table has a regular expression for the values that it
//! wants. A commented line counts for nothing.

use std::path::PathBuf;

use regex_lite::Regex;

use super::entry::PolicySource;
use super::file::{Text, WrittenFollow};
use super::listing::{reachable_files, reachable_text};
use crate::core::base::{Error, Result};
use crate::spec::host::hosts_in_urls;

const COMMENT_MARKS: [&str; 3] = ["#", ";", "//"];

/// One table, whose files are read only if its limit is in force.
pub struct Followed {
    files: Vec<PathBuf>,
    hosts: Option<Regex>,
    variables: Option<Regex>,
}

impl Followed {
    pub fn read(table: &WrittenFollow, source: &PolicySource<'_>) -> Result<Self> {
        let mut files = Vec::new();
        for entry in &table.files {
            files.extend(source.paths_of(entry)?.into_iter().map(|file| file.path));
        }

        let compile = |pattern: &Text| {
            Regex::new(pattern.get_ref()).map_err(|error| {
                Error::config(format!("this is no regular expression: {error}"))
                    .at(source.file.place_of(pattern))
            })
        };
        Ok(Self {
            files,
            hosts: table.hosts.as_ref().map(compile).transpose()?,
            variables: table.variables.as_ref().map(compile).transpose()?,
        })
    }

    pub fn hosts(&self) -> Result<Vec<String>> {
        let values = self.values(self.hosts.as_ref())?;
        Ok(values.iter().flat_map(|text| hosts_in_urls(text)).collect())
    }

    /// A value that is no plain name is left out, since it would be taken for a glob.
    pub fn variables(&self) -> Result<Vec<String>> {
        let mut names = self.values(self.variables.as_ref())?;
        names.retain(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        Ok(names)
    }

    /// What the pattern's groups match in the files.
    fn values(&self, pattern: Option<&Regex>) -> Result<Vec<String>> {
        let Some(pattern) = pattern else {
            return Ok(Vec::new());
        };

        let mut values = Vec::new();
        for file in &self.files {
            for file in reachable_files(file)? {
                let text = without_comments(&reachable_text(&file)?);
                for found in pattern.captures_iter(&text) {
                    let groups = found.iter().skip(1).flatten();
                    values.extend(groups.map(|group| group.as_str().to_owned()));
                }
            }
        }
        Ok(values)
    }
}

fn without_comments(text: &str) -> String {
    let mut lines = Vec::new();
    for line in text.lines() {
        let is_comment = |mark: &&str| line.trim_start().starts_with(mark);
        if !COMMENT_MARKS.iter().any(is_comment) {
            lines.push(line.split_once(" #").map_or(line, |(setting, _)| setting));
        }
    }
    lines.join("\n")
}
