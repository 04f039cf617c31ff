//! Finding the policies of a run, following `extends`, and resolving their paths.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::path::{Path, PathBuf};

use super::config::{Config, user_dir};
use super::expand::{Lookup, expand};
use super::file::{PolicyFile, Text, WrittenQuiet};
use super::toml_file::TomlFile;
use super::{Grant, Policy, Quiet, Shape, builtin, glob};
use crate::model::bytes::{Bytes, as_path, of_path};
use crate::model::env::{self, with_home};
use crate::model::files::resolve;
use crate::model::text::{nearest, shell_word, show};
use crate::model::{Context, Error, Result};

const MAX_EXTENDS_DEPTH: usize = 32;

/// What the user asked for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub policies: Vec<OsString>,
    pub allow: Vec<PathBuf>,
    /// The command's name, which chooses an agent's profile.
    pub program: Option<OsString>,
    /// Whether a command is about to run, so that the directories under `create` are made.
    pub launching: bool,
}

impl Policy {
    pub fn load(request: &Request, config: &Config) -> Result<Self> {
        let mut loader = Loader { launching: request.launching, explicit: true, ..Loader::default() };
        for name in &request.policies {
            loader.include(name, None)?;
        }
        if !loader.from_nothing {
            if let Some((file, write)) = &config.user_write {
                let origin = Origin { file, base: user_dir() };
                let grants = loader.grants(write, &origin)?;
                loader.policy.write.extend(grants);
            }
            loader.explicit = false;
            loader.include("default".as_ref(), None)?;
            if let Some(agent) = request.program.as_deref().and_then(builtin::agent_of) {
                loader.include(agent.as_ref(), None)?;
            }
        }
        // A cache variable that points at the home directory is no request to open all of it.
        if let Some(home) = env::directory("HOME").and_then(|home| loader.directory(&home).ok()) {
            loader.policy.write.retain(|grant| grant.explicit || !home.0.starts_with(grant.path.as_path()));
        }
        for path in &request.allow {
            loader.policy.write.push(allowed(path)?);
        }
        Ok(loader.policy)
    }
}

/// Reads one policy from memory, for the fuzzer.
#[cfg(any(test, fuzzing))]
pub fn from_text(file: &TomlFile) -> Result<Policy> {
    let mut loader = Loader::default();
    loader.merge(file.parse()?, &Origin { file, base: Some("/nonexistent".into()) }).map(|()| loader.policy)
}

fn allowed(path: &Path) -> Result<Grant> {
    let path = with_home(path);
    let resolved = fs::canonicalize(&path).context(|| format!("--allow {}", show(&path))).map_err(|error| {
        error.remedy(format!("it must exist; for a directory:  mkdir -p {}", shell_word(&show(&path))))
    })?;
    Ok(Grant { shape: shape_of(&resolved), path: resolved.as_path().into(), source: "--allow".into(), explicit: true })
}

fn shape_of(path: &Path) -> Shape {
    match fs::metadata(path).map(|found| found.file_type()) {
        Ok(kind) if kind.is_dir() => Shape::Directory,
        Ok(kind) if kind.is_char_device() || kind.is_block_device() || kind.is_fifo() => Shape::Device,
        Ok(_) => Shape::File,
        Err(_) => Shape::Missing,
    }
}

struct Origin<'a> {
    file: &'a TomlFile,
    /// What relative paths start from. A built-in policy has none.
    base: Option<PathBuf>,
}

#[derive(Default)]
struct Loader {
    policy: Policy,
    done: Vec<String>,
    /// The policies that are being read, outermost first.
    chain: Vec<String>,
    explicit: bool,
    launching: bool,
    /// Whether `strict` was asked for, rather than reached as the base of `default`.
    from_nothing: bool,
    /// Most grants share a few parents, and this is on the way to every launch.
    parents: HashMap<PathBuf, (PathBuf, bool)>,
}

impl Loader {
    fn include(&mut self, name: &OsStr, base: Option<&Path>) -> Result<()> {
        let (file, base) = locate(name, base)?;
        self.from_nothing |= name == "strict" && self.chain.last().is_none_or(|parent| parent != "built-in default");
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
            self.include(parent.get_ref().as_ref(), base.as_deref())
                .map_err(|e| e.at(file.place(parent.span().start)))?;
        }
        self.done.extend(self.chain.pop());
        self.merge(written, &Origin { file: &file, base })
    }

    fn merge(&mut self, written: PolicyFile, origin: &Origin<'_>) -> Result<()> {
        for mut grant in self.grants(&written.create, origin)? {
            if self.launching && fs::DirBuilder::new().recursive(true).mode(0o700).create(grant.path.as_path()).is_ok()
            {
                grant.shape = Shape::Directory;
            }
            self.policy.write.push(grant);
        }
        let (write, protect) = (self.grants(&written.write, origin)?, self.grants(&written.protect, origin)?);
        self.policy.write.extend(write);
        self.policy.protect.extend(protect);
        if let Some(read) = written.read.map(|read| self.grants(&read, origin)).transpose()? {
            self.policy.read.get_or_insert_default().extend(read);
        }
        if let Some(sockets) = written.sockets.map(|sockets| self.grants(&sockets, origin)).transpose()? {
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
                paths.extend(origin.expand(path, &|name| literal.borrow_mut()(name))?.map(Bytes));
            }
            let WrittenQuiet { programs, subcommands, operations, commands, .. } = entry;
            quiet.push(Quiet { paths, programs, subcommands, operations, commands, source: origin.file.name.clone() });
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

    fn grants(&mut self, entries: &[Text], origin: &Origin<'_>) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for entry in entries {
            match self.places(entry, origin) {
                Ok(places) => grants.extend(places.into_iter().map(|(path, shape)| Grant {
                    path: path.as_path().into(),
                    shape,
                    source: origin.file.name.clone(),
                    explicit: self.explicit,
                })),
                Err(error) if origin.base.is_some() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(grants)
    }

    /// What one entry names: nothing, one path, or a symlink to a file together with that file.
    fn places(&mut self, entry: &Text, origin: &Origin<'_>) -> Result<Vec<(PathBuf, Shape)>> {
        let mistake = |why: String| Error::config(why).at(origin.file.place(entry.span().start));
        let Some(expanded) = origin.expand(entry, &env::variable)? else { return Ok(Vec::new()) };
        let path = origin.base.as_deref().unwrap_or(Path::new("")).join(as_path(&expanded));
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
        let shape = if exists { shape_of(&resolved) } else { Shape::Missing };
        // A program puts its lock and temporary beside the name that it knows.
        let link = (named != resolved && shape == Shape::File).then_some((named, shape));
        Ok(link.into_iter().chain([(resolved, shape)]).collect())
    }
}

impl Origin<'_> {
    /// A built-in entry whose variable is missing is left out: with no HOME there is no cache to grant.
    fn expand(&self, entry: &Text, lookup: Lookup<'_>) -> Result<Option<Vec<u8>>> {
        match expand(entry.get_ref(), lookup) {
            Err(_) if self.base.is_none() => Ok(None),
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
