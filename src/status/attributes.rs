//! What a checkout would make of a committed file, going by git's attributes and settings.
//!
//! gix matches the patterns and converts. The files are read here, since gix would go through the
//! whole index to find them. No filter program is run.

use std::iter;
use std::path::{Path, PathBuf};

use gix::attrs::search::{MetadataCollection, Outcome};
use gix::attrs::{Search, StateRef};
use gix::bstr::ByteSlice;
use gix::filter::plumbing::Pipeline;
use gix::filter::plumbing::pipeline::convert::to_worktree;
use gix::glob::pattern::Case;

use super::ignores::{case_of, users_file};
use crate::core::base::bytes::as_path;
use crate::core::base::files::read_if_present;
use crate::core::base::{Context, Result};

/// Git skips an attribute file that is larger.
pub const MAX_ATTRIBUTE_FILE: u64 = 100 << 20;
const SYSTEM_FILE: &str = "/etc/gitattributes";
/// The attributes by which a checkout changes more than line ends.
const REWRITING: [&str; 3] = ["filter", "ident", "working-tree-encoding"];

/// What lies between a committed file and its copy in a working tree, apart from line ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Rewriting {
    Nothing,
    Lfs,
    /// Another filter, `ident`, or an encoding.
    Other,
}

pub struct Attributes {
    patterns: AttributePatterns,
    /// The directories that lead to the current path, from the root down. Each ends in a slash,
    /// unless it is the root.
    entered: Vec<Vec<u8>>,
    pipeline: Pipeline,
    rewriting: Outcome,
}

struct AttributePatterns {
    /// The system's, the user's, and then one list for each entered directory.
    ordinary: Search,
    /// `info/attributes`, which overrides them.
    overriding: Search,
    names: MetadataCollection,
    case: Case,
}

fn failed() -> &'static str {
    "cannot read git's attributes"
}

impl Attributes {
    pub fn new(repo: &gix::Repository, root: &Path) -> Result<Self> {
        let mut names = MetadataCollection::default();
        let no_files = iter::empty::<PathBuf>();
        let mut ordinary =
            Search::new_globals(no_files, &mut Vec::new(), &mut names).context(failed)?;
        let mut overriding = Search::default();

        let mut add = |search: &mut Search, file: PathBuf| {
            let content = read_if_present(&root.join(&file), MAX_ATTRIBUTE_FILE)?;
            search.add_patterns_buffer(&content.unwrap_or_default(), file, None, &mut names, true)
        };
        add(&mut ordinary, SYSTEM_FILE.into()).context(failed)?;
        if let Some(file) = users_file(repo, "core.attributesFile", "git/attributes") {
            add(&mut ordinary, file).context(failed)?;
        }
        add(&mut overriding, repo.common_dir().join("info/attributes")).context(failed)?;

        let mut options = gix::filter::Pipeline::options(repo).context(failed)?;
        options.drivers.clear();
        let mut rewriting = Outcome::default();
        rewriting.initialize_with_selection(&names, REWRITING);

        Ok(Self {
            patterns: AttributePatterns {
                ordinary,
                overriding,
                names,
                case: case_of(repo),
            },
            entered: Vec::new(),
            pipeline: Pipeline::new(Default::default(), repo.object_hash(), options),
            rewriting,
        })
    }

    /// Gets ready for questions about `path`. `read` gives the attribute file at a path.
    pub fn go_to(&mut self, path: &[u8], read: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Result<()> {
        let AttributePatterns {
            ordinary, names, ..
        } = &mut self.patterns;
        while self
            .entered
            .last()
            .is_some_and(|dir| !path.starts_with(dir))
        {
            self.entered.pop();
            ordinary.pop_pattern_list();
        }

        let after_each_slash = path.find_iter("/").map(|slash| slash + 1);
        let prefix_lengths = iter::once(0).chain(after_each_slash);
        for length in prefix_lengths.skip(self.entered.len()) {
            let file = [&path[..length], b".gitattributes"].concat();
            let content = read(&file).unwrap_or_default();
            let may_define_macros = length == 0;

            let (file, root) = (as_path(&file).to_owned(), Some(Path::new("")));
            ordinary
                .add_patterns_buffer(&content, file, root, names, may_define_macros)
                .context(failed)?;
            self.entered.push(path[..length].to_vec());
        }
        Ok(())
    }

    pub fn rewriting(&mut self, path: &[u8]) -> Rewriting {
        self.patterns.fill(path, &mut self.rewriting);

        let mut rewriting = Rewriting::Nothing;
        for found in self.rewriting.iter_selected() {
            let is_filter = found.assignment.name.as_str() == "filter";
            match found.assignment.state {
                StateRef::Unspecified | StateRef::Unset => {}
                StateRef::Value(name) if is_filter && name.as_bstr() == "lfs" => {
                    rewriting = Rewriting::Lfs;
                }
                StateRef::Set | StateRef::Value(_) => return Rewriting::Other,
            }
        }
        rewriting
    }

    /// Whether git's own conversions turn `committed` into `expected`.
    pub fn converts(&mut self, path: &[u8], committed: &[u8], expected: &[u8]) -> bool {
        let converted = self.pipeline.convert_to_worktree(
            committed,
            path.as_bstr(),
            &mut |_, found| self.patterns.fill(path, found),
            to_worktree::Options::default(),
        );
        converted.is_ok_and(|converted| converted.as_bytes() == Some(expected))
    }
}

impl AttributePatterns {
    fn fill(&self, path: &[u8], found: &mut Outcome) {
        found.initialize(&self.names);
        // The first to give an attribute a value decides.
        for search in [&self.overriding, &self.ordinary] {
            search.pattern_matching_relative_path(path.as_bstr(), self.case, Some(false), found);
        }
    }
}
