//! What a path in the shared git directory is, going by its name alone.
//!
//! It relies on the path being resolved, so that it has no symlinks and no `..`. A name that is not
//! known here is refused, unless it is the main checkout's and the jail runs in that checkout.

use std::path::Path;

use gix::bstr::ByteSlice;

use crate::core::base::bytes::of_path;
use crate::core::repo::refs::RefStorage;

pub const STASH: &[u8] = b"refs/stash";

/// The files that every worktree shares, and that git replaces whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SharedFile {
    Config,
    PackedRefs,
    Shallow,
    Tables,
}

/// The files in which `git rerere` records a conflict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Image {
    /// `preimage`, the conflict itself.
    Before,
    /// `postimage`, its resolution.
    After,
    /// `thisimage`, a scratch copy.
    Current,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GitPath<'a> {
    /// A directory that git makes when it is missing, and never removes.
    PermanentDir,
    /// A directory that git makes and removes as it needs.
    PrunableDir,
    /// A loose object, a pack or one of its indexes, or an LFS object.
    Object,
    /// Marks a pack as being from a partial clone. Its content is only informative.
    Promisor,
    /// A temporary, a `.keep` or a table's lock. Only the jail that made it may change it, and it
    /// is removed when that jail ends.
    Temporary,
    /// A temporary object directory, with its path from the common dir.
    Quarantine(&'a [u8]),
    /// Anything in a temporary object directory, with that directory's path.
    InQuarantine(&'a [u8]),
    /// The caches, logs and temporaries of git-lfs, which any jail may change.
    Scratch,
    /// A loose ref. It, its reflog and their locks all carry the ref's full name.
    Ref(&'a [u8]),
    RefLock(&'a [u8]),
    Log(&'a [u8]),
    LogLock(&'a [u8]),
    /// Where a reflog waits while its branch is renamed.
    LogInTransit,
    File(SharedFile),
    Lock(SharedFile),
    /// A file of the reftable stack, with its name.
    Table(&'a [u8]),
    /// One side of a recorded conflict: its hash, and the variant's suffix.
    Rerere(&'a [u8], Image, &'a [u8]),
    /// A linked worktree's admin dir, with the worktree's name.
    Admin(&'a [u8]),
    /// Anything in an admin dir, with the worktree's name.
    InAdmin(&'a [u8]),
    /// The main checkout's HEAD, its index, and the like.
    OfMainCheckout,
    Hooks,
    /// An installer's record, in `info/`, of the hooks that it wrote.
    HooksChecksum,
    /// Any other file in `info/` that git never reads, with its path from the common dir.
    ToolFile(&'a [u8]),
    /// A file that only `git gc` and `git maintenance` write.
    Maintenance,
    Other,
}

/// What git shares between worktrees, by first component. Everything else in the common dir
/// belongs to the main checkout.
const COMMON: [&str; 17] = [
    "branches",
    "common",
    "commondir",
    "config",
    "description",
    "gitdir",
    "info",
    "lfs",
    "logs",
    "lost-found",
    "objects",
    "refs",
    "reftable",
    "remotes",
    "rr-cache",
    "svn",
    "wtjail",
];

/// What git itself reads in `info/`.
const READ_BY_GIT: [&str; 7] = [
    "alternates",
    "attributes",
    "exclude",
    "grafts",
    "http-alternates",
    "refs",
    "sparse-checkout",
];

/// Whether each worktree has a ref of this name for itself, as it has `HEAD`.
pub(super) fn is_per_worktree(name: &[u8]) -> bool {
    const NAMESPACES: [&[u8]; 3] = [b"refs/bisect", b"refs/worktree", b"refs/rewritten"];

    !name.starts_with(b"refs/")
        || NAMESPACES
            .iter()
            .any(|namespace| matches!(name.strip_prefix(*namespace), Some([] | [b'/', ..])))
}

/// Returns `path` relative to the common dir, or `None` if it is outside.
pub(super) fn relative_to<'a>(common: &Path, path: &'a Path) -> Option<&'a [u8]> {
    match of_path(path).strip_prefix(of_path(common))? {
        [] => Some(b""),
        rest => rest.strip_prefix(b"/"),
    }
}

/// Whether `relative` is a lock on one checkout's own state, such as its index, or on anything in
/// its submodules.
pub(super) fn is_checkouts_lock(relative: &[u8]) -> bool {
    // Git makes `packed-refs.new` exclusively too, so one that is left over blocks it like a lock.
    let is_lock = relative.ends_with(b".lock") || relative.ends_with(b"/packed-refs.new");
    is_lock
        && matches!(
            GitPath::parse(relative, RefStorage::Files),
            GitPath::InAdmin(_) | GitPath::OfMainCheckout
        )
}

impl<'a> GitPath<'a> {
    /// `path` is relative to the common dir. Where refs are kept in tables, no file is a ref.
    pub fn parse(path: &'a [u8], storage: RefStorage) -> Self {
        if is_pid_file(path, storage) {
            return Self::Temporary;
        }

        // Only the names of refs and worktrees may be other than UTF-8, and those are taken from
        // `path` itself.
        let parts: Vec<&'a str> = path
            .split_str("/")
            .map(|part| part.to_str().unwrap_or("?"))
            .collect();
        let has_tables = storage == RefStorage::Tables;

        match parts[..] {
            ["objects", dir] if dir.starts_with("tmp_objdir-") => Self::Quarantine(path),
            ["objects", dir, ..] if dir.starts_with("tmp_objdir-") => {
                Self::InQuarantine(first_two_parts(path))
            }
            ["objects", ref rest @ ..] => Self::in_objects(rest),

            ["logs" | "refs" | "lfs" | "rr-cache" | "info"] | ["logs", "refs"] => {
                Self::PermanentDir
            }
            ["refs" | "logs", ..] if has_tables => Self::Other,
            ["logs", "refs", ".tmp-renamed-log"] => Self::LogInTransit,
            ["logs", ..] => Self::of_ref(&path["logs/".len()..], Self::Log, Self::LogLock),
            ["refs", ..] => Self::of_ref(path, Self::Ref, Self::RefLock),
            ["reftable", name] if has_tables => Self::in_reftable(name),

            ["config"] => Self::File(SharedFile::Config),
            ["config.lock"] => Self::Lock(SharedFile::Config),
            ["packed-refs"] => Self::File(SharedFile::PackedRefs),
            ["packed-refs.lock"] => Self::Lock(SharedFile::PackedRefs),
            ["packed-refs.new"] => Self::Temporary,
            ["shallow"] => Self::File(SharedFile::Shallow),
            ["shallow.lock"] => Self::Lock(SharedFile::Shallow),
            [name] if name.starts_with("shallow_") => Self::Temporary,

            ["lfs", ref rest @ ..] => Self::in_lfs(rest),
            ["rr-cache", hash] if is_hex(hash, &[40, 64]) => Self::PrunableDir,
            ["rr-cache", hash, name] => Self::in_rr_cache(hash, name),

            ["worktrees"] => Self::PrunableDir,
            ["worktrees", _] => Self::Admin(&path["worktrees/".len()..]),
            ["worktrees", ..] => Self::InAdmin(&first_two_parts(path)["worktrees/".len()..]),

            ["info", "sparse-checkout" | "sparse-checkout.lock"] => Self::OfMainCheckout,
            ["info", name] if is_read_by_git(name) => Self::Other,
            ["info", name] if name.ends_with(".checksum") => Self::HooksChecksum,
            ["info", _] => Self::ToolFile(path),

            ["hooks", ..] => Self::Hooks,
            ["gc.pid" | "gc.pid.lock" | "gc.log" | "gc.log.lock"] => Self::Maintenance,
            [name] if is_tools_lock(name) => Self::Temporary,
            [top, ..] if !top.is_empty() && !COMMON.contains(&top) => Self::OfMainCheckout,
            _ => Self::Other,
        }
    }

    /// The ref that the path belongs to.
    pub fn reference(&self) -> Option<&'a [u8]> {
        match *self {
            Self::Ref(name) | Self::RefLock(name) | Self::Log(name) | Self::LogLock(name) => {
                Some(name)
            }
            _ => None,
        }
    }

    fn in_objects(parts: &[&str]) -> Self {
        match *parts {
            [] | ["pack" | "info"] => Self::PermanentDir,
            ["info", "alternates" | "alternates.lock" | "http-alternates"] => Self::Other,
            ["info", ..] | ["maintenance.lock"] => Self::Maintenance,
            [dir] if is_hex(dir, &[2]) => Self::PrunableDir,
            [name] | [_, name] if is_temporary_object(name) => Self::Temporary,
            [dir, name] if is_object_lock(dir, name) => Self::Temporary,
            [dir, name] if is_hex(dir, &[2]) && is_hex(name, &[38, 62]) => Self::Object,
            ["pack", name] => Self::in_pack_dir(name),
            _ => Self::Other,
        }
    }

    fn in_pack_dir(name: &str) -> Self {
        let Some(name) = name.strip_prefix("pack-") else {
            return Self::Maintenance;
        };
        match name.split_once('.') {
            Some((hash, "pack" | "idx" | "rev")) if is_hex(hash, &[40, 64]) => Self::Object,
            Some((_, "keep")) => Self::Temporary,
            Some((_, "promisor")) => Self::Promisor,
            _ => Self::Maintenance,
        }
    }

    fn in_reftable(name: &'a str) -> Self {
        match name {
            "tables.list" => Self::File(SharedFile::Tables),
            "tables.list.lock" => Self::Lock(SharedFile::Tables),
            _ if name.ends_with(".ref") => Self::Table(name.as_bytes()),
            _ if name.contains(".temp.") || name.ends_with(".ref.lock") => Self::Temporary,
            _ => Self::Other,
        }
    }

    fn in_lfs(parts: &[&str]) -> Self {
        match *parts {
            ["objects"] => Self::PermanentDir,
            ["objects", dir] | ["objects", _, dir] if is_hex(dir, &[2]) => Self::PrunableDir,
            ["objects", _, _, name] if is_hex(name, &[64]) => Self::Object,
            ["objects", "logs", ..] => Self::Scratch,
            ["tmp" | "incomplete" | "cache" | "logs" | "lockcache.db", ..] => Self::Scratch,
            _ => Self::Other,
        }
    }

    fn in_rr_cache(hash: &'a str, name: &'a str) -> Self {
        let images = [
            ("preimage", Image::Before),
            ("postimage", Image::After),
            ("thisimage", Image::Current),
        ];
        for (stem, image) in images {
            if let Some(variant) = name.strip_prefix(stem) {
                return Self::Rerere(hash.as_bytes(), image, variant.as_bytes());
            }
        }
        Self::Other
    }

    /// Parses a name in the tree of refs or of reflogs, whose two variants are `file` and `lock`.
    fn of_ref(name: &'a [u8], file: fn(&'a [u8]) -> Self, lock: fn(&'a [u8]) -> Self) -> Self {
        let locked = name.strip_suffix(b".lock");
        let reference = locked.unwrap_or(name);

        if is_per_worktree(reference) {
            Self::OfMainCheckout
        } else if matches!(name, b"refs/heads" | b"refs/tags" | b"refs/remotes") {
            Self::PermanentDir
        } else if gix::validate::reference::name(reference.as_bstr()).is_err() {
            Self::Other
        } else if locked.is_some() {
            lock(reference)
        } else {
            file(reference)
        }
    }
}

fn first_two_parts(path: &[u8]) -> &[u8] {
    let end = path.find_iter("/").nth(1).unwrap_or(path.len());
    &path[..end]
}

/// With `core.lockfilePid`, git names each lock's owner in a file beside it.
fn is_pid_file(path: &[u8], storage: RefStorage) -> bool {
    let Some(locked) = path.strip_suffix(b"~pid.lock") else {
        return false;
    };
    let lock = [locked, b".lock"].concat();
    matches!(
        GitPath::parse(&lock, storage),
        GitPath::RefLock(_) | GitPath::LogLock(_) | GitPath::Lock(_) | GitPath::Temporary
    )
}

fn is_temporary_object(name: &str) -> bool {
    name.starts_with("tmp")
        || name.starts_with(".tmp")
        || name.contains("_git2_")
        || name.ends_with(".temp")
}

/// dulwich writes an object under its own name with `.lock` added.
fn is_object_lock(dir: &str, name: &str) -> bool {
    name.strip_suffix(".lock")
        .is_some_and(|object| GitPath::in_objects(&[dir, object]) == GitPath::Object)
}

/// Whether `name` in `info/` is a file that git reads, or a lock or temporary of one.
fn is_read_by_git(name: &str) -> bool {
    let stem = name.split(['.', '_', '~']).next();
    stem.is_some_and(|stem| READ_BY_GIT.contains(&stem))
}

/// Whether `name` is a lock of another tool, such as `prek-install.lock`. Git's own locks in that
/// directory are on an index, a setting or a name in capitals.
fn is_tools_lock(name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".lock") else {
        return false;
    };
    stem.contains('-')
        && !stem.contains("index")
        && stem.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'-'))
}

fn is_hex(text: &str, lengths: &[usize]) -> bool {
    lengths.contains(&text.len())
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
#[path = "path_tests.rs"]
mod tests;
