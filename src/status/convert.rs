//! Git's built-in conversions of a file on its way into the index, such as of line endings.
//!
//! Filter programs are never run. Where a conversion fails, the caller compares the raw bytes, so
//! the file counts as modified.

use std::fs::File;
use std::path::Path;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::filter::plumbing::Pipeline;
use gix::filter::plumbing::pipeline::CrlfRoundTripCheck;
use gix::filter::plumbing::pipeline::convert::ToGitOutcome;
use gix::index::{Entry, State};
use gix::worktree::stack::state::attributes;

use crate::core::base::bytes::as_path;
use crate::core::base::{Ignore, Result};
use crate::core::repo::refuse_special;

pub struct Converter<'a> {
    root: &'a Path,
    repo: &'a gix::Repository,
    index: &'a State,
    /// It is set up on first use, since most comparisons convert nothing.
    filters: Option<BuiltInFilters>,
}

struct BuiltInFilters {
    pipeline: Pipeline,
    attributes: gix::worktree::Stack,
}

impl<'a> Converter<'a> {
    pub fn new(root: &'a Path, repo: &'a gix::Repository, index: &'a State) -> Self {
        Self {
            root,
            repo,
            index,
            filters: None,
        }
    }

    /// The hash of `file` after conversion. `None` if no conversion applies, or if it fails.
    pub fn hash(&mut self, path: &[u8], file: File, entry: &Entry) -> Option<ObjectId> {
        self.refuse_special_attribute_files(path)
            .ignore("reading attributes")?;

        let repo = self.repo;
        if self.filters.is_none() {
            self.filters = BuiltInFilters::new(repo, self.index);
        }
        let filters = self.filters.as_mut()?;
        let attributes = filters
            .attributes
            .at_entry(path.as_bstr(), None, &repo.objects)
            .ok()?;

        // Whether line endings are converted depends on those of the staged version.
        let mut read_staged = |buffer: &mut Vec<u8>| {
            let Ok(mut blob) = repo.find_blob(entry.id) else {
                return Ok(None);
            };
            *buffer = blob.take_data();
            Ok(Some(()))
        };
        let converted = filters.pipeline.convert_to_git(
            file,
            as_path(path),
            &mut |_, found| {
                attributes.matching_attributes(found);
            },
            &mut read_staged,
        );

        let Ok(ToGitOutcome::Buffer(content)) = converted else {
            return None;
        };
        gix::objs::compute_hash(repo.object_hash(), gix::objs::Kind::Blob, content).ok()
    }

    /// gix opens each attribute file that applies to `path`, and would wait for ever on a FIFO.
    fn refuse_special_attribute_files(&self, path: &[u8]) -> Result<()> {
        for dir in as_path(path).ancestors().skip(1) {
            refuse_special(&self.root.join(dir.join(".gitattributes")))?;
        }

        let config = self.repo.config_snapshot();
        if let Ok(Some(users_file)) = config.trusted_path("core.attributesFile") {
            refuse_special(&self.root.join(users_file))?;
        }
        Ok(())
    }
}

impl BuiltInFilters {
    fn new(repo: &gix::Repository, index: &State) -> Option<Self> {
        let source = attributes::Source::WorktreeThenIdMapping;
        let stack = repo.attributes_only(index, source).ok()?.detach();
        let (mut pipeline, attributes) = gix::filter::Pipeline::new(repo, stack).ok()?.into_parts();

        let options = pipeline.options_mut();
        options.drivers.clear();
        options.crlf_roundtrip_check = CrlfRoundTripCheck::Skip;

        Some(Self {
            pipeline,
            attributes,
        })
    }
}
