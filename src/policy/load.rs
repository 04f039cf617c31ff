//! Finding the policies of a run, following `extends`, and resolving their paths.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use super::config::{Config, user_dir};
use super::expand::{Lookup, expand};
use super::file::{PolicyFile, Text, WrittenQuiet, WrittenReserve};
use super::toml_file::TomlFile;
use super::{Grant, Origin, Policy, Quiet, Reserve, Shape, builtin, glob, scripts};
use crate::agents;
use crate::model::bytes::{Bytes, as_path, of_path};
use crate::model::env::{self, with_home};
use crate::model::files::{resolve, resolve_noting_links};
use crate::model::text::{nearest, shell_word, show};
use crate::model::{Context, Error, ErrorKind, Ignore, Result, debug};

const MAX_EXTENDS_DEPTH: usize = 32;

/// The policies and paths that the user asked for.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub policies: Vec<OsString>,
    pub allow: Vec<PathBuf>,
    /// The command's name, which chooses an agent's profile.
    pub program: Option<OsString>,
}

impl Policy {
    pub(crate) fn load(selection: &Selection, config: &Config) -> Result<Self> {
        let mut loader = Loader::default();
        for name in &selection.policies {
            loader.include(name, None, Origin::BuiltIn)?;
        }
        if !loader.is_strict {
            if let Some((file, write)) = &config.user_write {
                let grants = loader.grants(write, &Source::users(file, user_dir()))?;
                loader.policy.write.extend(grants);
            }
            loader.include("default".as_ref(), None, Origin::Default)?;
            if let Some(agent) = selection.program.as_deref().and_then(agents::of_program) {
                loader.include(agent.name().as_ref(), None, Origin::Default)?;
            }
        }
        // A cache variable that points at the home directory is no request to open all of it.
        if let Some(home) = env::directory("HOME") {
            let (home, _) = loader.directory(&home).unwrap_or((home, false));
            loader.policy.write.retain(|grant| grant.origin.was_asked_for() || !home.starts_with(grant.path()));
        }
        for path in &selection.allow {
            loader.policy.write.push(allowed(path)?);
        }
        loader.protect_what_acts_later();
        Ok(loader.policy)
    }
}

/// Reads one policy from memory, for the fuzzer.
#[cfg(any(test, fuzzing))]
pub fn from_text(file: &TomlFile) -> Result<Policy> {
    let mut loader = Loader::default();
    loader.merge(file.parse()?, &Source::users(file, Some("/nonexistent".into()))).map(|()| loader.policy)
}

/// The grant that `--allow` makes.
pub fn allowed(path: &Path) -> Result<Grant> {
    let path = with_home(path);
    let resolved = fs::canonicalize(&path).context(|| format!("--allow {}", show(&path))).map_err(|error| {
        let remedy = format!("it must exist; for a directory:  mkdir -p {}", shell_word(&show(&path)));
        error.of_kind(ErrorKind::Usage).remedy(remedy)
    })?;
    Ok(Grant::new(&resolved, Shape::of(&resolved), Origin::Option))
}

/// A file whose entries are being read.
struct Source<'a> {
    file: &'a TomlFile,
    origin: Origin,
    /// What relative paths start from. A built-in policy has none.
    base: Option<PathBuf>,
}

#[derive(Default)]
struct Loader {
    policy: Policy,
    done: Vec<String>,
    /// The policies that are being read, outermost first.
    chain: Vec<String>,
    /// Whether `strict` was asked for, rather than reached as the base of `default`.
    is_strict: bool,
    /// Most grants share a few parents, and this is on the way to every launch.
    parents: HashMap<PathBuf, (PathBuf, bool)>,
    /// The user's policy files that have been read.
    files: Vec<PathBuf>,
    /// The entries of `protect_scripts_of`.
    settings: Vec<PathBuf>,
}

impl Loader {
    /// `built_in` gives the origin of each built-in policy that this leads to, from its name.
    fn include(&mut self, name: &OsStr, base: Option<&Path>, built_in: fn(String) -> Origin) -> Result<()> {
        let (file, base) = locate(name, base)?;
        self.is_strict |= name == "strict" && self.chain.last().is_none_or(|parent| parent != "built-in default");
        if self.chain.contains(&file.name) {
            return Err(Error::config(format!(
                "`extends` goes in a cycle: {} -> {}",
                self.chain.join(" -> "),
                file.name
            ))
            .remedy("take one of these out of its `extends`"));
        }
        if self.chain.len() == MAX_EXTENDS_DEPTH {
            return Err(Error::config(format!("`extends` is nested more than {MAX_EXTENDS_DEPTH} deep")));
        }
        if self.done.contains(&file.name) {
            return Ok(());
        }
        let mut written: PolicyFile = file.parse()?;
        file.check_version(written.version.take())?;
        self.chain.push(file.name.clone());
        for parent in &written.extends {
            self.include(parent.get_ref().as_ref(), base.as_deref(), built_in)
                .map_err(|e| e.at(file.place(parent.span().start)))?;
        }
        self.done.extend(self.chain.pop());
        self.files.extend(base.iter().map(|_| PathBuf::from(&file.name)));
        let origin = if base.is_some() { Origin::File(file.name.clone()) } else { built_in(show(name)) };
        self.merge(written, &Source { file: &file, origin, base })
    }

    fn merge(&mut self, written: PolicyFile, source: &Source<'_>) -> Result<()> {
        let created = self.grants(&written.create, source)?;
        self.policy.create.extend(created.iter().map(|grant| grant.path.clone()));
        self.policy.write.extend(created);
        let (write, closed) = (self.grants(&written.write, source)?, self.grants(&written.closed_sockets, source)?);
        self.policy.write.extend(write);
        self.policy.closed_sockets.extend(closed);
        for entry in &written.protect {
            if let Some(named) = source.name(entry)? {
                self.protect(&named, &source.origin).or_else(|error| source.excuse(error, entry))?;
            }
        }
        for entry in &written.protect_scripts_of {
            self.settings.extend(source.name(entry)?.map(|named| named.path));
        }
        for WrittenReserve { programs, deleting, writing } in written.reserve {
            let (deleting, writing) = (self.grants(&deleting, source)?, self.grants(&writing, source)?);
            self.policy.reserve.push(Reserve { programs, deleting, writing, origin: source.origin.clone() });
        }
        if let Some(read) = written.read.map(|read| self.grants(&read, source)).transpose()? {
            self.policy.read.get_or_insert_default().extend(read);
        }
        if let Some(sockets) = written.sockets.map(|sockets| self.grants(&sockets, source)).transpose()? {
            self.policy.sockets.get_or_insert_default().extend(sockets);
        }
        if let Some(env) = written.env {
            self.policy.env.get_or_insert_default().extend(env);
        }
        self.policy.limits.tighten(&written.limits);
        // Refused paths are resolved, so a directory that a pattern starts from has to be resolved too.
        let literal = |name: &str| Some(glob::escape(of_path(&self.directory(&env::directory(name)?).ok()?.0)));
        let literal = std::cell::RefCell::new(literal);
        let mut quiet = Vec::new();
        for entry in written.quiet {
            let mut paths = Vec::new();
            for path in &entry.paths {
                paths.extend(source.expand(path, &|name| literal.borrow_mut()(name))?.map(Bytes));
            }
            let WrittenQuiet { programs, subcommands, operations, commands, .. } = entry;
            quiet.push(Quiet { paths, programs, subcommands, operations, commands, origin: source.origin.clone() });
        }
        self.policy.quiet.extend(quiet);
        Ok(())
    }

    /// The resolved form of a directory, and whether it exists.
    fn directory(&mut self, path: &Path) -> std::io::Result<(PathBuf, bool)> {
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

    fn grants(&mut self, entries: &[Text], source: &Source<'_>) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for entry in entries {
            match source.name(entry)?.map(|named| self.places(&named, &source.origin)).transpose() {
                Ok(places) => grants.extend(places.into_iter().flatten()),
                Err(error) => source.excuse(error, entry)?,
            }
        }
        Ok(grants)
    }

    /// What one entry names: one path, or a symlink to a file together with that file.
    fn places(&mut self, Named { path, is_pattern }: &Named, origin: &Origin) -> Result<Vec<Grant>> {
        let failed = || format!("cannot resolve {}", show(path));
        let named = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => self.directory(parent).context(failed)?.0.join(name),
            _ => resolve(path).context(failed)?,
        };
        if *is_pattern {
            return Ok(vec![Grant::new(&named, Shape::Pattern, origin.clone())]);
        }
        let (resolved, exists) = self.directory(path).context(failed)?;
        let shape = if exists { Shape::of(&resolved) } else { Shape::Missing };
        // A program puts its lock and temporary beside the name that it knows.
        let link = (named != resolved && shape == Shape::File).then_some(named);
        Ok(link.into_iter().chain([resolved]).map(|path| Grant::new(&path, shape, origin.clone())).collect())
    }

    /// Protects a path, and each symlink on the way to it, which could otherwise be pointed elsewhere.
    fn protect(&mut self, named: &Named, origin: &Origin) -> Result<()> {
        let places = self.places(named, origin);
        if !places.as_ref().is_ok_and(|places| matches!(places.as_slice(), [only] if only.path() == named.path)) {
            let note = |link: &Path| self.policy.protect.push(Grant::new(link, Shape::Directory, origin.clone()));
            resolve_noting_links(&named.path, note).ignore("following a protected path");
        }
        places.map(|places| self.policy.protect.extend(places))
    }

    /// Adds what would widen a later jail, or run outside one, if it lies where this jail may write.
    fn protect_what_acts_later(&mut self) {
        let granted = self.policy.write.clone();
        let matters = |path: &Path| {
            let mut is_granted = false;
            let mut look = |path: &Path| is_granted |= granted.iter().any(|grant| grant.holds(path));
            resolve_noting_links(path, &mut look).inspect(|resolved| look(resolved)).is_err() || is_granted
        };
        let file = |path: PathBuf| Named { path, is_pattern: false };
        let own = [user_dir(), env::state_dir(), std::env::current_exe().ok()].into_iter().flatten();
        let own: Vec<_> = own.chain(std::mem::take(&mut self.files)).filter(|path| matters(path)).map(file).collect();
        let found = scripts::of_settings(&self.settings, matters);
        let patterns = found.patterns.into_iter().map(|path| Named { path, is_pattern: true });
        let scripts = found.files.into_iter().map(file).chain(patterns).collect();
        // Dotfile managers fill a directory with symlinks, and then the files themselves lie elsewhere.
        let built_in =
            self.policy.protect.iter().filter(|entry| entry.shape == Shape::Directory && !entry.origin.is_users());
        let dirs = built_in
            .map(|entry| entry.path().to_owned())
            .chain(user_dir().into_iter().flat_map(|dir| [dir.join("policies"), dir]));
        let entries = dirs.flat_map(fs::read_dir).flatten().flatten();
        let links =
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())).map(|entry| entry.path());
        let linked = links.filter(|link| matters(link)).map(file).collect();
        for (paths, reason) in [
            (own, "wtjail's own files"),
            (scripts, "scripts beside an agent's settings"),
            (linked, "a link in a protected directory"),
        ] {
            for named in paths {
                self.protect(&named, &Origin::Implied(reason.into())).ignore("protecting a path that leads nowhere");
            }
        }
    }
}

/// An entry's path, absolute but not resolved.
struct Named {
    path: PathBuf,
    is_pattern: bool,
}

impl<'a> Source<'a> {
    fn users(file: &'a TomlFile, base: Option<PathBuf>) -> Self {
        Self { file, origin: Origin::File(file.name.clone()), base }
    }

    /// A built-in entry whose variable is missing is left out: with no HOME there is no cache to grant.
    fn expand(&self, entry: &Text, lookup: Lookup<'_>) -> Result<Option<Vec<u8>>> {
        expand(entry.get_ref(), lookup).or_else(|error| self.excuse(error, entry).map(|()| None))
    }

    /// `None` if the entry stands for nothing.
    fn name(&self, entry: &Text) -> Result<Option<Named>> {
        let Some(expanded) = self.expand(entry, &env::variable)? else { return Ok(None) };
        let path = self.base.as_deref().unwrap_or(Path::new("")).join(as_path(&expanded));
        let (parents, last) = entry.get_ref().trim_end_matches('/').rsplit_once('/').unwrap_or(("", entry.get_ref()));
        let mistake = if expanded.trim_ascii().is_empty() || path.is_relative() {
            Error::config("a path is blank")
        } else if expanded.len() >= libc::PATH_MAX as usize {
            Error::config("a path is longer than the kernel allows")
        } else if parents.contains('*') || last.contains("**") {
            Error::config(format!("`{}`: only the last part of a path may hold a *", entry.get_ref()))
                .remedy("a directory already stands for everything in it")
        } else {
            return Ok(Some(Named { path, is_pattern: last.contains('*') }));
        };
        self.excuse(mistake, entry).map(|()| None)
    }

    /// A mistake in the user's entry is an error. A built-in one that leads nowhere names a place that nobody can use.
    fn excuse(&self, error: Error, entry: &Text) -> Result<()> {
        if self.origin.is_users() {
            return Err(error.of_kind(ErrorKind::Config).at(self.file.place(entry.span().start)));
        }
        debug!("left out of {}: {error}", self.origin);
        Ok(())
    }
}

/// A built-in policy, one in the user's `policies` directory, or a file; with the directory that it lies in.
fn locate(name: &OsStr, base: Option<&Path>) -> Result<(TomlFile, Option<PathBuf>)> {
    if let Some(text) = name.to_str().and_then(builtin::text) {
        return Ok((TomlFile { name: format!("built-in {}", show(name)), text: text.to_owned() }, None));
    }
    let given = base.unwrap_or(Path::new("")).join(with_home(name.as_ref()));
    let is_name = !of_path(name.as_ref()).iter().any(|byte| b"/.".contains(byte));
    let named = user_dir().filter(|_| is_name).map(|dir| dir.join("policies").join(name).with_extension("toml"));
    for path in named.into_iter().chain([given]) {
        if let Some(mut file) = TomlFile::read(&path)? {
            let path = fs::canonicalize(&path).unwrap_or(path);
            file.name = show(&path);
            return Ok((file, Some(path.parent().unwrap_or(&path).to_owned())));
        }
    }
    let guess =
        nearest(&show(name), builtin::names()).filter(|_| is_name).map(|near| format!("; the nearest is `{near}`"));
    Err(Error::config(format!("there is no policy or file named `{}`{}", show(name), guess.unwrap_or_default()))
        .remedy(format!("built in: {}", builtin::names().collect::<Vec<_>>().join(", "))))
}
