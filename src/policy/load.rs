//! Finding the policies of a run, following `extends`, and resolving their paths.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use super::config::{Config, user_dir};
use super::expand::{Lookup, expand};
use super::file::{PolicyFile, Text, WrittenQuiet};
use super::toml_file::TomlFile;
use super::{Grant, Origin, Policy, Quiet, Shape, builtin, glob};
use crate::agents;
use crate::model::bytes::{Bytes, as_path, of_path};
use crate::model::env::{self, with_home};
use crate::model::files::resolve;
use crate::model::text::{nearest, shell_word, show};
use crate::model::{Context, Error, ErrorKind, Result, debug};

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
        let origin = if base.is_some() { Origin::File(file.name.clone()) } else { built_in(show(name)) };
        self.merge(written, &Source { file: &file, origin, base })
    }

    fn merge(&mut self, written: PolicyFile, source: &Source<'_>) -> Result<()> {
        let created = self.grants(&written.create, source)?;
        self.policy.create.extend(created.iter().map(|grant| grant.path.clone()));
        self.policy.write.extend(created);
        let (write, protect) = (self.grants(&written.write, source)?, self.grants(&written.protect, source)?);
        self.policy.write.extend(write);
        self.policy.protect.extend(protect);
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
            match self.places(entry, source) {
                Ok(places) => grants
                    .extend(places.into_iter().map(|(path, shape)| Grant::new(&path, shape, source.origin.clone()))),
                // A built-in entry that cannot be resolved names a place that cannot be written either.
                Err(error) if !source.origin.is_users() => debug!("left out of {}: {error}", source.origin),
                Err(error) => return Err(error),
            }
        }
        Ok(grants)
    }

    /// What one entry names: nothing, one path, or a symlink to a file together with that file.
    fn places(&mut self, entry: &Text, source: &Source<'_>) -> Result<Vec<(PathBuf, Shape)>> {
        let mistake = |why: String| Error::config(why).at(source.file.place(entry.span().start));
        let Some(expanded) = source.expand(entry, &env::variable)? else { return Ok(Vec::new()) };
        let path = source.base.as_deref().unwrap_or(Path::new("")).join(as_path(&expanded));
        if expanded.trim_ascii().is_empty() || path.is_relative() {
            return Err(mistake("a path is blank".into()));
        }
        if expanded.len() >= libc::PATH_MAX as usize {
            return Err(mistake("a path is longer than the kernel allows".into()));
        }
        let (parents, last) = entry.get_ref().trim_end_matches('/').rsplit_once('/').unwrap_or(("", entry.get_ref()));
        if parents.contains('*') || last.contains("**") {
            return Err(mistake(format!("`{}`: only the last part of a path may hold a *", entry.get_ref()))
                .remedy("a directory already stands for everything in it"));
        }
        let failed = |error: std::io::Error| mistake(format!("cannot resolve {}: {error}", show(&path)));
        let named = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => self.directory(parent).map_err(failed)?.0.join(name),
            _ => resolve(&path).map_err(failed)?,
        };
        if last.contains('*') {
            return Ok(vec![(named, Shape::Pattern)]);
        }
        let (resolved, exists) = self.directory(&path).map_err(failed)?;
        let shape = if exists { Shape::of(&resolved) } else { Shape::Missing };
        // A program puts its lock and temporary beside the name that it knows.
        let link = (named != resolved && shape == Shape::File).then_some((named, shape));
        Ok(link.into_iter().chain([(resolved, shape)]).collect())
    }
}

impl<'a> Source<'a> {
    fn users(file: &'a TomlFile, base: Option<PathBuf>) -> Self {
        Self { file, origin: Origin::File(file.name.clone()), base }
    }

    /// A built-in entry whose variable is missing is left out: with no HOME there is no cache to grant.
    fn expand(&self, entry: &Text, lookup: Lookup<'_>) -> Result<Option<Vec<u8>>> {
        match expand(entry.get_ref(), lookup) {
            Err(_) if !self.origin.is_users() => Ok(None),
            result => result.map_err(|error| error.at(self.file.place(entry.span().start))),
        }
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
