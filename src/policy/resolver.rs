//! From a policy's entries to grants, whose paths have no symlinks in them.
//!
//! It remembers what it has looked up, so it relies on being used for one load only.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::entry::{EntryPath, PolicySource};
use super::file::Text;
use crate::core::base::files::{resolve, resolve_noting_links};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::terms::{Grant, Origin, Shape};

#[derive(Default)]
pub struct PathResolver {
    /// Most grants share a few parents, and every launch resolves them.
    cache: HashMap<PathBuf, CachedPath>,
}

#[derive(Clone)]
struct CachedPath {
    resolved: PathBuf,
    /// When this is false, nothing below the path needs to be looked up.
    may_exist: bool,
}

impl PathResolver {
    /// Resolves the symlinks in an absolute path, which need not exist.
    pub fn resolve(&mut self, path: &Path) -> io::Result<PathBuf> {
        Ok(self.look_up(path)?.resolved)
    }

    fn look_up(&mut self, path: &Path) -> io::Result<CachedPath> {
        if let Some(known) = self.cache.get(path) {
            return Ok(known.clone());
        }
        let found = match self.look_up_from_parent(path)? {
            Some(found) => found,
            None => CachedPath {
                resolved: resolve(path)?,
                may_exist: true,
            },
        };
        self.cache.insert(path.to_owned(), found.clone());
        Ok(found)
    }

    /// Takes at most one system call once the parent is known. Returns `None` if that is not
    /// enough, because the path is the root or ends in a symlink or in `..`.
    fn look_up_from_parent(&mut self, path: &Path) -> io::Result<Option<CachedPath>> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(None);
        };
        let parent = self.look_up(parent)?;
        let resolved = parent.resolved.join(name);
        if !parent.may_exist {
            return Ok(Some(CachedPath {
                resolved,
                may_exist: false,
            }));
        }

        let may_exist = match fs::symlink_metadata(&resolved) {
            Ok(found) if found.is_symlink() => return Ok(None),
            Ok(_) => true,
            // A path that this user cannot look up is as good as missing, for the jail too.
            Err(_) => false,
        };
        Ok(Some(CachedPath {
            resolved,
            may_exist,
        }))
    }

    /// The grants for one list of a policy file.
    pub fn grants(&mut self, entries: &[Text], source: &PolicySource<'_>) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for entry in entries {
            for path in source.paths_of(entry)? {
                match self.grants_for(&path, &source.origin) {
                    Ok(more) => grants.extend(more),
                    Err(error) => source.fail_unless_built_in(error, entry)?,
                }
            }
        }
        Ok(grants)
    }

    /// What one entry names: one path, or a symlink to a file together with that file.
    fn grants_for(&mut self, entry: &EntryPath, origin: &Origin) -> Result<Vec<Grant>> {
        let failed = || format!("cannot resolve {}", show(&entry.path));
        let unfollowed = self.resolve_parent(&entry.path).context(failed)?;
        if entry.is_pattern {
            return Ok(vec![Grant::new(
                &unfollowed,
                Shape::Pattern,
                origin.clone(),
            )]);
        }

        let CachedPath {
            resolved,
            may_exist,
        } = self.look_up(&entry.path).context(failed)?;
        let shape = if may_exist {
            Shape::of(&resolved)
        } else {
            Shape::Missing
        };
        let target = Grant::new(&resolved, shape, origin.clone());

        // A program puts its lock and its temporary file beside the name that it knows.
        if unfollowed != resolved && shape == Shape::File {
            let link = Grant::new(&unfollowed, shape, origin.clone());
            return Ok(vec![link, target]);
        }
        Ok(vec![target])
    }

    /// Resolves all of a path but its last component.
    fn resolve_parent(&mut self, path: &Path) -> io::Result<PathBuf> {
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => Ok(self.resolve(parent)?.join(name)),
            _ => resolve(path),
        }
    }

    /// Adds a path to `protected`, with each symlink on the way to it. A jail could otherwise point
    /// such a link elsewhere. The links are added even if the path cannot be resolved.
    pub fn protect(
        &mut self,
        entry: &EntryPath,
        origin: &Origin,
        protected: &mut Vec<Grant>,
    ) -> Result<()> {
        let grants = self.grants_for(entry, origin);

        let has_no_links = matches!(grants.as_deref(), Ok([only]) if only.path() == entry.path);
        if !has_no_links {
            let protect_link =
                |link: &Path| protected.push(Grant::new(link, Shape::Directory, origin.clone()));
            // Whatever stops this walk has made `grants` an error too.
            resolve_noting_links(&entry.path, protect_link).ignore("following a protected path");
        }

        protected.extend(grants?);
        Ok(())
    }
}
