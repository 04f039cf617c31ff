//! The `includeIf` sections that git follows in a checkout and gix does not.
//!
//! gix does not know `worktree:`, finds no branch under reftable, and tests `gitdir:` against the common dir.

use std::path::Path;

use gix::bstr::ByteSlice;
use gix::config::File;
use gix::config::file::SectionRef;
use gix::glob::wildmatch::Mode;

use crate::core::base::bytes::of_path;
use crate::core::base::files::resolve;
use crate::core::base::{Context, Ignore, Result, glob};
use crate::core::repo::refs::RefTarget;
use crate::core::repo::{Checkout, read_config, with_home};

/// Git's own limit is 10 deep. This one also ends a circle of files that each include several.
const MAX_FILES: usize = 100;

pub fn follow(checkout: &Checkout, repo: &mut gix::Repository) -> Result<()> {
    if repo
        .config_snapshot()
        .plumbing()
        .sections_by_name("includeIf")
        .is_none()
    {
        return Ok(());
    }
    let mut config = repo.config_snapshot_mut();
    let mut whole = Whole {
        checkout,
        config: File::new(config.meta_owned()),
        files_read: 0,
    };
    whole.add(&config, None)?;
    *config = whole.config;
    config
        .commit()
        .map(drop)
        .context(|| "cannot read git's settings")
}

struct Whole<'a> {
    checkout: &'a Checkout,
    config: File,
    files_read: usize,
}

impl Whole<'_> {
    /// `file` is where `part` was read from, unless gix read it and so has followed its plain includes.
    fn add(&mut self, part: &File, file: Option<&Path>) -> Result<()> {
        for section in part.sections() {
            self.config
                .push_section(section.to_owned())
                .context(|| "cannot read git's settings")?;
            let dir = file
                .or(section.meta().path.as_deref())
                .and_then(Path::parent)
                .unwrap_or(Path::new("/"));
            let is_plain =
                file.is_some() && section.header().name().eq_ignore_ascii_case(b"include");
            if !is_plain && !self.is_met(&section, dir) {
                continue;
            }
            for path in section
                .values("path")
                .iter()
                .map(|written| dir.join(with_home(written)))
            {
                if path.is_file() && self.files_read < MAX_FILES {
                    self.files_read += 1;
                    self.add(&read_config(&path)?, Some(&path))?;
                }
            }
        }
        Ok(())
    }

    fn is_met(&self, section: &SectionRef<'_>, dir: &Path) -> bool {
        let header = section.header();
        let condition = header
            .subsection_name()
            .filter(|_| header.name().eq_ignore_ascii_case(b"includeIf"));
        let Some((kind, pattern)) = condition.and_then(|condition| condition.split_once_str(":"))
        else {
            return false;
        };
        let (kind, case) = kind
            .strip_suffix(b"/i")
            .map_or((kind, Mode::empty()), |kind| (kind, Mode::IGNORE_CASE));
        let Checkout { repo, root, .. } = self.checkout;
        let git_dir = self.checkout.git_dir().unwrap_or(&repo.common);
        match kind {
            b"worktree" => matches(&anchored(pattern, dir), of_path(root), case),
            b"gitdir" => matches(&anchored(pattern, dir), of_path(git_dir), case),
            b"onbranch" => match repo
                .refs
                .head(git_dir)
                .ignore("reading HEAD")
                .map(|head| head.target)
            {
                Some(RefTarget::Symbolic(name)) => {
                    matches(&[b"refs/heads/", pattern].concat(), &name, case)
                }
                _ => false,
            },
            _ => false,
        }
    }
}

/// A pattern for whole resolved paths. `dir` holds the config file.
fn anchored(pattern: &[u8], dir: &Path) -> Vec<u8> {
    let below = |dir: &Path, rest: &[u8]| {
        let dir = resolve(dir).unwrap_or_else(|_| dir.to_owned());
        [&*glob::escape(of_path(&dir)), b"/", rest].concat()
    };
    match (pattern, std::env::home_dir()) {
        ([b'~', b'/', rest @ ..], Some(home)) => below(&home, rest),
        ([b'.', b'/', rest @ ..], _) => below(dir, rest),
        ([b'/', ..], _) => pattern.to_vec(),
        _ => [b"**/", pattern].concat(),
    }
}

fn matches(pattern: &[u8], text: &[u8], case: Mode) -> bool {
    let pattern = [pattern, if pattern.ends_with(b"/") { b"**" } else { b"" }].concat();
    gix::glob::wildmatch(
        pattern.as_bstr(),
        text.as_bstr(),
        case | Mode::NO_MATCH_SLASH_LITERAL,
    )
}
