//! The `includeIf` sections that git follows in a checkout and gix does not.
//!
//! gix does not know `worktree:`, finds no branch under reftable, and tests `gitdir:` against the
//! common dir. So the config that gix read is copied here, with those files added in their places.

use std::path::Path;

use gix::bstr::ByteSlice;
use gix::config::File;
use gix::config::file::SectionRef;
use gix::glob::wildmatch::Mode;

use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::files::resolve;
use crate::core::base::{Context, Ignore, Result, glob};
use crate::core::repo::refs::RefTarget;
use crate::core::repo::{Checkout, path_from_setting, read_config};

/// Git's own limit is a depth of 10. This one also ends a circle of files that each include
/// several.
const MAX_FILES: usize = 100;

fn failed() -> &'static str {
    "cannot read git's settings"
}

/// Adds the files that git would include in `checkout` to the config of `repo`.
pub fn follow(checkout: &Checkout, repo: &mut gix::Repository) -> Result<()> {
    if !has_conditional_includes(repo) {
        return Ok(());
    }

    let mut config = repo.config_snapshot_mut();
    let mut expanded = ExpandedConfig {
        checkout,
        config: File::new(config.meta_owned()),
        files_read: 0,
    };
    expanded.add(&config, None)?;

    *config = expanded.config;
    config.commit().context(failed)?;
    Ok(())
}

fn has_conditional_includes(repo: &gix::Repository) -> bool {
    let config = repo.config_snapshot();
    config.plumbing().sections_by_name("includeIf").is_some()
}

struct ExpandedConfig<'a> {
    checkout: &'a Checkout,
    config: File,
    files_read: usize,
}

impl ExpandedConfig<'_> {
    /// Adds `part` and all that it includes. `read_from` is its file, or `None` if gix read it and
    /// so has already followed its plain includes.
    fn add(&mut self, part: &File, read_from: Option<&Path>) -> Result<()> {
        for section in part.sections() {
            self.config
                .push_section(section.to_owned())
                .context(failed)?;

            let file = read_from.or(section.meta().path.as_deref());
            let dir = file.and_then(Path::parent).unwrap_or(Path::new("/"));
            let is_plain_include = read_from.is_some() && is_named(&section, b"include");
            if !is_plain_include && !self.is_condition_met(&section, dir) {
                continue;
            }

            for written in section.values("path") {
                self.include(&dir.join(path_from_setting(&written)))?;
            }
        }
        Ok(())
    }

    /// Like git, it skips a file that is not there.
    fn include(&mut self, path: &Path) -> Result<()> {
        if !path.is_file() || self.files_read >= MAX_FILES {
            return Ok(());
        }
        self.files_read += 1;
        self.add(&read_config(path)?, Some(path))
    }

    /// Whether `section` is an `includeIf` that applies here. `dir` holds its file.
    fn is_condition_met(&self, section: &SectionRef<'_>, dir: &Path) -> bool {
        if !is_named(section, b"includeIf") {
            return false;
        }
        let header = section.header();
        let Some(condition) = header.subsection_name() else {
            return false;
        };
        let Some((kind, pattern)) = condition.split_once_str(":") else {
            return false;
        };
        let (kind, case) = match kind.strip_suffix(b"/i") {
            Some(kind) => (kind, Mode::IGNORE_CASE),
            None => (kind, Mode::empty()),
        };

        match kind {
            b"worktree" => matches(&anchored(pattern, dir), of_path(&self.checkout.root), case),
            b"gitdir" => matches(&anchored(pattern, dir), of_path(self.git_dir()), case),
            b"onbranch" => self
                .branch()
                .is_some_and(|name| matches(&[b"refs/heads/", pattern].concat(), &name, case)),
            _ => false,
        }
    }

    fn git_dir(&self) -> &Path {
        let common = &self.checkout.repo.common;
        self.checkout.git_dir().unwrap_or(common)
    }

    /// As in git, a HEAD that cannot be read is on no branch.
    fn branch(&self) -> Option<Bytes> {
        let head = self.checkout.repo.refs.head(self.git_dir());
        match head.ignore("reading HEAD")?.target {
            RefTarget::Symbolic(name) => Some(name),
            RefTarget::Id(_) => None,
        }
    }
}

fn is_named(section: &SectionRef<'_>, name: &[u8]) -> bool {
    section.header().name().eq_ignore_ascii_case(name)
}

/// Makes `pattern` one for whole resolved paths. `dir` holds the config file.
fn anchored(pattern: &[u8], dir: &Path) -> Vec<u8> {
    match (pattern, std::env::home_dir()) {
        ([b'~', b'/', rest @ ..], Some(home)) => pattern_below(&home, rest),
        ([b'.', b'/', rest @ ..], _) => pattern_below(dir, rest),
        ([b'/', ..], _) => pattern.to_vec(),
        _ => [b"**/", pattern].concat(),
    }
}

fn pattern_below(dir: &Path, rest: &[u8]) -> Vec<u8> {
    let dir = resolve(dir).unwrap_or_else(|_| dir.to_owned());
    let literal_dir = glob::escape(of_path(&dir));
    [&literal_dir[..], b"/", rest].concat()
}

/// A pattern that ends in a slash matches everything below it.
fn matches(pattern: &[u8], text: &[u8], case: Mode) -> bool {
    let mut pattern = pattern.to_vec();
    if pattern.ends_with(b"/") {
        pattern.extend(b"**");
    }

    let mode = case | Mode::NO_MATCH_SLASH_LITERAL;
    gix::glob::wildmatch(pattern.as_bstr(), text.as_bstr(), mode)
}
