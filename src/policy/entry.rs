//! From one written entry of a policy to the paths that it names.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use super::expand::{Lookup, expand};
use super::file::Text;
use super::toml_file::TomlFile;
use crate::core::base::bytes::as_path;
use crate::core::base::files::{resolve, resolve_noting_links};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, ErrorKind, Ignore, Result, debug};
use crate::core::terms::{Grant, Origin, Shape};
use crate::env;

/// A file whose entries are being read.
pub struct Source<'a> {
    pub file: &'a TomlFile,
    pub origin: Origin,
    /// What relative paths start from. A built-in policy has none.
    pub base: Option<PathBuf>,
}

/// An entry's path, absolute but not resolved.
pub struct Named {
    pub path: PathBuf,
    pub is_pattern: bool,
}

impl<'a> Source<'a> {
    pub fn users(file: &'a TomlFile, base: Option<PathBuf>) -> Self {
        Self {
            file,
            origin: Origin::File(file.name.clone()),
            base,
        }
    }

    /// A built-in entry whose variable is missing is left out: with no HOME there is no cache to grant.
    pub fn expand(&self, entry: &Text, lookup: Lookup<'_>) -> Result<Option<Vec<u8>>> {
        expand(entry.get_ref(), lookup).or_else(|error| self.excuse(error, entry).map(|()| None))
    }

    /// `None` if the entry stands for nothing.
    pub fn name(&self, entry: &Text) -> Result<Option<Named>> {
        let lookup = |name: &str| {
            if name == "UID" {
                Some(geteuid().to_string().into())
            } else {
                env::variable(name)
            }
        };
        let Some(expanded) = self.expand(entry, &lookup)? else {
            return Ok(None);
        };
        let path = self
            .base
            .as_deref()
            .unwrap_or(Path::new(""))
            .join(as_path(&expanded));
        let (parents, last) = entry
            .get_ref()
            .trim_end_matches('/')
            .rsplit_once('/')
            .unwrap_or(("", entry.get_ref()));
        let mistake = if expanded.trim_ascii().is_empty() || path.is_relative() {
            Error::config("a path is blank")
        } else if expanded.len() >= libc::PATH_MAX as usize {
            Error::config("a path is longer than the kernel allows")
        } else if parents.contains('*') || last.contains("**") {
            Error::config(format!(
                "`{}`: only the last part of a path may hold a *",
                entry.get_ref()
            ))
            .remedy("a directory already stands for everything in it")
        } else {
            return Ok(Some(Named {
                path,
                is_pattern: last.contains('*'),
            }));
        };
        self.excuse(mistake, entry).map(|()| None)
    }

    /// A mistake in the user's entry is an error. A built-in one that leads nowhere names a place that nobody can use.
    pub fn excuse(&self, error: Error, entry: &Text) -> Result<()> {
        if self.origin.is_users() {
            return Err(error
                .of_kind(ErrorKind::Config)
                .at(self.file.place(entry.span().start)));
        }
        debug!("left out of {}: {error}", self.origin);
        Ok(())
    }
}

#[derive(Default)]
pub struct Resolver {
    /// Most grants share a few parents, and this is on the way to every launch.
    parents: HashMap<PathBuf, (PathBuf, bool)>,
}

impl Resolver {
    /// The resolved form of a directory, and whether it exists.
    pub fn directory(&mut self, path: &Path) -> std::io::Result<(PathBuf, bool)> {
        if let Some(known) = self.parents.get(path) {
            return Ok(known.clone());
        }
        let found = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => match self.directory(parent)? {
                (parent, false) => Some((parent.join(name), false)),
                (parent, true) => match fs::symlink_metadata(parent.join(name)) {
                    Ok(found) if found.is_symlink() => None,
                    found => Some((parent.join(name), found.is_ok())),
                },
            },
            _ => None,
        };
        let found = found.map_or_else(|| resolve(path).map(|resolved| (resolved, true)), Ok)?;
        self.parents.insert(path.to_owned(), found.clone());
        Ok(found)
    }

    pub fn grants(&mut self, entries: &[Text], source: &Source<'_>) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for entry in entries {
            match source
                .name(entry)?
                .map(|named| self.places(&named, &source.origin))
                .transpose()
            {
                Ok(places) => grants.extend(places.into_iter().flatten()),
                Err(error) => source.excuse(error, entry)?,
            }
        }
        Ok(grants)
    }

    /// What one entry names: one path, or a symlink to a file together with that file.
    fn places(
        &mut self,
        Named { path, is_pattern }: &Named,
        origin: &Origin,
    ) -> Result<Vec<Grant>> {
        let failed = || format!("cannot resolve {}", show(path));
        let named = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => self.directory(parent).context(failed)?.0.join(name),
            _ => resolve(path).context(failed)?,
        };
        if *is_pattern {
            return Ok(vec![Grant::new(&named, Shape::Pattern, origin.clone())]);
        }
        let (resolved, exists) = self.directory(path).context(failed)?;
        let shape = if exists {
            Shape::of(&resolved)
        } else {
            Shape::Missing
        };
        // A program puts its lock and temporary beside the name that it knows.
        let link = (named != resolved && shape == Shape::File).then_some(named);
        Ok(link
            .into_iter()
            .chain([resolved])
            .map(|path| Grant::new(&path, shape, origin.clone()))
            .collect())
    }

    /// Adds a path to `protect`, with each symlink on the way to it, which could otherwise be pointed elsewhere.
    pub fn protect(
        &mut self,
        named: &Named,
        origin: &Origin,
        protect: &mut Vec<Grant>,
    ) -> Result<()> {
        let places = self.places(named, origin);
        if !places
            .as_ref()
            .is_ok_and(|places| matches!(places.as_slice(), [only] if only.path() == named.path))
        {
            let note =
                |link: &Path| protect.push(Grant::new(link, Shape::Directory, origin.clone()));
            resolve_noting_links(&named.path, note).ignore("following a protected path");
        }
        places.map(|places| protect.extend(places))
    }
}
