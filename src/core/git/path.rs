//! What a path in the shared git directory is, going by its name alone.

use std::path::Path;

use gix::bstr::ByteSlice;

use crate::core::base::bytes::of_path;
use crate::core::repo::refs::RefStorage;

pub const STASH: &[u8] = b"refs/stash";

/// The files that every worktree shares, and that git replaces whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shared {
    Config,
    PackedRefs,
    Shallow,
    Tables,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Image {
    Before,
    After,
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
    /// A temporary, a `.keep` or a table's lock. Only its maker may change it, and it is removed when that jail ends.
    Temporary,
    /// A temporary object directory, with its path from the common dir.
    Quarantine(&'a [u8]),
    InQuarantine(&'a [u8]),
    /// The caches, logs and temporaries of git-lfs, which any jail may change.
    Scratch,
    Ref(&'a [u8]),
    RefLock(&'a [u8]),
    Log(&'a [u8]),
    LogLock(&'a [u8]),
    /// Where a reflog waits while its branch is renamed.
    LogInTransit,
    File(Shared),
    Lock(Shared),
    Table(&'a [u8]),
    /// One side of a recorded conflict: its hash, and the variant's suffix.
    Rerere(&'a [u8], Image, &'a [u8]),
    Admin(&'a [u8]),
    InAdmin(&'a [u8]),
    /// The main checkout's HEAD, its index, and the like.
    OfMainCheckout,
    Hooks,
    /// An installer's record, in `info/`, of the hooks that it wrote.
    HooksChecksum,
    /// Any other file in `info/` that git never reads, with its path from the common dir.
    ToolFile(&'a [u8]),
    Maintenance,
    Other,
}

/// What git shares between worktrees, by first component. All else in the common dir is the main checkout's.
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
const GITS_INFO: [&str; 7] = [
    "alternates",
    "attributes",
    "exclude",
    "grafts",
    "http-alternates",
    "refs",
    "sparse-checkout",
];

pub fn is_per_worktree(name: &[u8]) -> bool {
    let own = |space: &str| {
        name.strip_prefix(space.as_bytes())
            .is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
    };
    !name.starts_with(b"refs/")
        || ["refs/bisect", "refs/worktree", "refs/rewritten"]
            .into_iter()
            .any(own)
}

/// `path` from the common dir, if it is in there.
pub fn relative_to<'a>(common: &Path, path: &'a Path) -> Option<&'a [u8]> {
    match of_path(path).strip_prefix(of_path(common))? {
        [] => Some(b""),
        rest => rest.strip_prefix(b"/"),
    }
}

/// Whether it is a lock on one checkout's own state, such as its index, or on anything in its submodules.
pub fn is_checkouts_lock(relative: &[u8]) -> bool {
    // Git makes `packed-refs.new` exclusively too, so one that is left over blocks it as a lock does.
    (relative.ends_with(b".lock") || relative.ends_with(b"/packed-refs.new"))
        && matches!(
            GitPath::parse(relative, RefStorage::Files),
            GitPath::InAdmin(_) | GitPath::OfMainCheckout
        )
}

/// Such as `prek-install.lock`. Git's own locks beside it are on an index, a setting or a name in capitals.
fn is_tools_lock(name: &str) -> bool {
    name.strip_suffix(".lock").is_some_and(|stem| {
        stem.contains('-')
            && !stem.contains("index")
            && stem.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'-'))
    })
}

fn is_hex(text: &str, lengths: &[usize]) -> bool {
    lengths.contains(&text.len())
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl<'a> GitPath<'a> {
    /// `path` is relative to the common dir. Where refs are kept in tables, no file is a ref.
    pub fn parse(path: &'a [u8], storage: RefStorage) -> Self {
        // With `core.lockfilePid`, git names each lock's owner in a file beside it.
        if let Some(locked) = path.strip_suffix(b"~pid.lock")
            && let GitPath::RefLock(_) | GitPath::LogLock(_) | GitPath::Lock(_) | GitPath::Temporary =
                GitPath::parse(&[locked, b".lock"].concat(), storage)
        {
            return Self::Temporary;
        }
        let has_tables = storage == RefStorage::Tables;
        // Only ref and worktree names may be other than UTF-8, and those are taken from `path` itself.
        let parts: Vec<&'a str> = path
            .split_str("/")
            .map(|part| part.to_str().unwrap_or("?"))
            .collect();
        let first =
            |count: usize| &path[..path.find_iter("/").nth(count - 1).unwrap_or(path.len())];
        match parts[..] {
            ["objects", dir] if dir.starts_with("tmp_objdir-") => Self::Quarantine(path),
            ["objects", dir, ..] if dir.starts_with("tmp_objdir-") => Self::InQuarantine(first(2)),
            ["objects", ref rest @ ..] => Self::in_objects(rest),
            ["logs" | "refs" | "lfs" | "rr-cache"] | ["logs", "refs"] | ["lfs", "objects"] => {
                Self::PermanentDir
            }
            ["refs" | "logs", ..] if has_tables => Self::Other,
            ["logs", "refs", ".tmp-renamed-log"] => Self::LogInTransit,
            ["logs", ..] => Self::named(&path["logs/".len()..], Self::Log, Self::LogLock),
            ["refs", ..] => Self::named(path, Self::Ref, Self::RefLock),
            ["config"] => Self::File(Shared::Config),
            ["config.lock"] => Self::Lock(Shared::Config),
            ["packed-refs"] => Self::File(Shared::PackedRefs),
            ["packed-refs.lock"] => Self::Lock(Shared::PackedRefs),
            ["packed-refs.new"] => Self::Temporary,
            ["shallow"] => Self::File(Shared::Shallow),
            ["shallow.lock"] => Self::Lock(Shared::Shallow),
            [name] if name.starts_with("shallow_") => Self::Temporary,
            ["reftable", name] if has_tables => match name {
                "tables.list" => Self::File(Shared::Tables),
                "tables.list.lock" => Self::Lock(Shared::Tables),
                _ if name.ends_with(".ref") => Self::Table(name.as_bytes()),
                _ if name.contains(".temp.") || name.ends_with(".ref.lock") => Self::Temporary,
                _ => Self::Other,
            },
            ["lfs", "objects", dir] | ["lfs", "objects", _, dir] if is_hex(dir, &[2]) => {
                Self::PrunableDir
            }
            ["lfs", "objects", _, _, name] if is_hex(name, &[64]) => Self::Object,
            [
                "lfs",
                "tmp" | "incomplete" | "cache" | "logs" | "lockcache.db",
                ..,
            ]
            | ["lfs", "objects", "logs", ..] => Self::Scratch,
            ["rr-cache", hash] if is_hex(hash, &[40, 64]) => Self::PrunableDir,
            ["rr-cache", hash, name] => [
                ("preimage", Image::Before),
                ("postimage", Image::After),
                ("thisimage", Image::Current),
            ]
            .into_iter()
            .find_map(|(stem, image)| {
                Some(Self::Rerere(
                    hash.as_bytes(),
                    image,
                    name.strip_prefix(stem)?.as_bytes(),
                ))
            })
            .unwrap_or(Self::Other),
            ["worktrees"] => Self::PrunableDir,
            ["worktrees", _] => Self::Admin(&path["worktrees/".len()..]),
            ["worktrees", ..] => Self::InAdmin(&first(2)["worktrees/".len()..]),
            ["hooks", ..] => Self::Hooks,
            ["gc.pid" | "gc.pid.lock" | "gc.log" | "gc.log.lock"] => Self::Maintenance,
            ["info", "sparse-checkout" | "sparse-checkout.lock"] => Self::OfMainCheckout,
            ["info"] => Self::PermanentDir,
            ["info", name]
                if name
                    .split(['.', '_', '~'])
                    .next()
                    .is_some_and(|stem| GITS_INFO.contains(&stem)) =>
            {
                Self::Other
            }
            ["info", name] if name.ends_with(".checksum") => Self::HooksChecksum,
            ["info", _] => Self::ToolFile(path),
            [name] if is_tools_lock(name) => Self::Temporary,
            [top, ..] if !top.is_empty() && !COMMON.contains(&top) => Self::OfMainCheckout,
            _ => Self::Other,
        }
    }

    fn in_objects(parts: &[&str]) -> Self {
        let is_temporary = |name: &str| {
            name.starts_with("tmp") || name.starts_with(".tmp") || name.contains("_git2_")
        };
        match *parts {
            [] | ["pack" | "info"] => Self::PermanentDir,
            ["info", "alternates" | "alternates.lock" | "http-alternates"] => Self::Other,
            ["info", ..] | ["maintenance.lock"] => Self::Maintenance,
            [dir] if is_hex(dir, &[2]) => Self::PrunableDir,
            [name] | [_, name] if is_temporary(name) || name.ends_with(".temp") => Self::Temporary,
            // dulwich writes an object under its own name with `.lock` added.
            [dir, name]
                if name
                    .strip_suffix(".lock")
                    .is_some_and(|name| Self::in_objects(&[dir, name]) == Self::Object) =>
            {
                Self::Temporary
            }
            [dir, name] if is_hex(dir, &[2]) && is_hex(name, &[38, 62]) => Self::Object,
            ["pack", name] => match name
                .strip_prefix("pack-")
                .and_then(|name| name.split_once('.'))
            {
                Some((hash, "pack" | "idx" | "rev")) if is_hex(hash, &[40, 64]) => Self::Object,
                Some((_, "keep")) => Self::Temporary,
                Some((_, "promisor")) => Self::Promisor,
                _ => Self::Maintenance,
            },
            _ => Self::Other,
        }
    }

    fn named(name: &'a [u8], file: fn(&'a [u8]) -> Self, lock: fn(&'a [u8]) -> Self) -> Self {
        let unlocked = name.strip_suffix(b".lock");
        let plain = unlocked.unwrap_or(name);
        if is_per_worktree(plain) {
            Self::OfMainCheckout
        } else if [&b"refs/heads"[..], b"refs/tags", b"refs/remotes"].contains(&name) {
            Self::PermanentDir
        } else if gix::validate::reference::name(plain.as_bstr()).is_err() {
            Self::Other
        } else {
            unlocked.map_or(file(name), lock)
        }
    }

    /// The ref that it belongs to.
    pub fn reference(&self) -> Option<&'a [u8]> {
        match *self {
            Self::Ref(name) | Self::RefLock(name) | Self::Log(name) | Self::LogLock(name) => {
                Some(name)
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::GitPath::*;
    use super::*;

    #[track_caller]
    fn check(storage: RefStorage, cases: &[(&str, GitPath<'_>)]) {
        for (path, wanted) in cases {
            assert_eq!(GitPath::parse(path.as_bytes(), storage), *wanted, "{path}");
        }
    }

    #[test]
    fn refs_are_told_from_their_locks_and_logs() {
        check(
            RefStorage::Files,
            &[
                ("refs/heads", PermanentDir),
                ("refs/heads/a/b", Ref(b"refs/heads/a/b")),
                ("refs/heads/a.lock", RefLock(b"refs/heads/a")),
                ("logs/refs/stash", Log(STASH)),
                ("logs/refs/stash.lock", LogLock(STASH)),
                ("logs/refs/.tmp-renamed-log", LogInTransit),
                ("refs/heads/a~pid.lock", Temporary),
                ("refs/heads/a..b", Other),
                ("refs/heads/a.lock.lock", Other),
                ("refs/bisect/bad", OfMainCheckout),
                ("refs/bisected", Ref(b"refs/bisected")),
                ("logs/HEAD", OfMainCheckout),
                ("reftable/tables.list", Other),
            ],
        );
    }

    #[test]
    fn with_tables_no_file_is_a_ref() {
        check(
            RefStorage::Tables,
            &[
                ("refs/heads/a", Other),
                ("reftable/tables.list", File(Shared::Tables)),
                ("reftable/tables.list.lock", Lock(Shared::Tables)),
                ("reftable/1.ref", Table(b"1.ref")),
                ("reftable/1.ref.lock", Temporary),
            ],
        );
    }

    #[test]
    fn only_a_well_formed_name_is_an_object() {
        let hex = "a".repeat(38);
        check(
            RefStorage::Files,
            &[
                (&format!("objects/ab/{hex}"), Object),
                (&format!("objects/ab/{hex}a"), Other),
                (&format!("objects/pack/pack-ab{hex}.idx"), Object),
                (&format!("objects/pack/pack-ab{hex}.bitmap"), Maintenance),
                ("objects/ab", PrunableDir),
                ("objects/ab/tmp_obj_x", Temporary),
                ("objects/info/alternates", Other),
                ("objects/tmp_objdir-x", Quarantine(b"objects/tmp_objdir-x")),
                (
                    "objects/tmp_objdir-x/ab/c",
                    InQuarantine(b"objects/tmp_objdir-x"),
                ),
            ],
        );
    }

    #[test]
    fn the_rest_is_shared_or_some_checkouts() {
        check(
            RefStorage::Files,
            &[
                ("", Other),
                ("config", File(Shared::Config)),
                ("index", OfMainCheckout),
                ("hooks/pre-commit", Hooks),
                ("info/exclude", Other),
                ("info/grafts.lock", Other),
                ("info/tool.patch", ToolFile(b"info/tool.patch")),
                ("info/tool/config", Other),
                ("prek-install.lock", Temporary),
                ("index.lock", OfMainCheckout),
                ("index~pid.lock", OfMainCheckout),
                ("wtjail/ledger", Other),
                ("worktrees/w", Admin(b"w")),
                ("worktrees/w/logs/HEAD", InAdmin(b"w")),
                ("rr-cache/h/preimage.1", Rerere(b"h", Image::Before, b".1")),
            ],
        );
    }

    #[test]
    fn names_keep_bytes_that_are_not_utf8() {
        assert_eq!(
            GitPath::parse(b"refs/heads/\xff", RefStorage::Files),
            Ref(b"refs/heads/\xff")
        );
        assert_eq!(
            GitPath::parse(b"worktrees/\xff/HEAD", RefStorage::Files),
            InAdmin(b"\xff")
        );
    }

    #[test]
    fn a_longer_name_is_not_inside_the_common_dir() {
        let relative = |path| relative_to(Path::new("/a/.git"), Path::new(path));
        assert_eq!(relative("/a/.git/HEAD"), Some(&b"HEAD"[..]));
        assert_eq!(relative("/a/.gitignore"), None);
    }
}
