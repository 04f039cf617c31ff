//! Finding the policies of a run, following `extends`, and resolving their paths.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use super::config::{Config, UserGrants, user_dir};
use super::entry::{Resolver, Source};
use super::file::{PolicyFile, WrittenQuiet, WrittenReserve};
use super::toml_file::TomlFile;
use super::{builtin, guards, implied};
use crate::agents;
use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::files::resolve;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, ErrorKind, Result, glob};
use crate::core::terms::{Grant, Origin, Quiet, Shape, TOOLS};
use crate::env;
use crate::env::with_home;
use crate::spec::{Policy, Reserve, Setting};
use crate::wording::{nearest, shell_word};

const MAX_EXTENDS_DEPTH: usize = 32;

/// The policies and paths that the user asked for.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub policies: Vec<OsString>,
    pub allow: Vec<PathBuf>,
    pub allow_read: Vec<PathBuf>,
    pub allow_env: Vec<String>,
    pub allow_host: Vec<String>,
    /// The command's name, which chooses an agent's profile.
    pub program: Option<OsString>,
}

impl Policy {
    pub(crate) fn load(selection: &Selection, config: &Config) -> Result<Self> {
        let mut loader = Loader::default();
        for name in &config.repository_policies {
            loader.include(name.as_ref(), None, Asker::Repository)?;
        }
        for name in &selection.policies {
            loader.include(name, None, Asker::User)?;
        }
        config
            .user_grants
            .iter()
            .try_for_each(|grants| loader.add_users(grants))?;
        if !loader.is_strict {
            let agent = selection.program.as_deref().and_then(agents::of_program);
            loader.add_defaults(agent.map(|agent| agent.name()))?;
            loader
                .policy
                .write
                .extend(agent.into_iter().flat_map(chosen_by));
        }
        loader.keep_defaults_narrow();
        for path in &selection.allow {
            loader.policy.write.push(allowed(path)?);
        }
        loader.policy.add_exceptions(selection, config)?;
        implied::protect(
            &mut loader.policy,
            &mut loader.resolver,
            loader.files,
            &loader.settings,
        );
        Ok(loader.policy)
    }

    fn add_exceptions(&mut self, selection: &Selection, config: &Config) -> Result<()> {
        for path in &selection.allow_read {
            let grant = named_by("--allow-read", path)?;
            self.read
                .iter_mut()
                .for_each(|read| read.push(grant.clone()));
            self.allow_read.push(grant);
        }
        self.env
            .iter_mut()
            .chain([&mut self.allow_env])
            .for_each(|list| list.extend_from_slice(&selection.allow_env));
        if !selection.allow_host.is_empty() {
            self.hosts
                .get_or_insert_default()
                .extend_from_slice(&selection.allow_host);
        }
        // An exception to a limit that is not in force means nothing.
        self.allow_env.retain(|_| !self.unset.is_empty());
        self.agent_hosts.retain(|_| self.hosts.is_some());
        if !self.hide.is_empty() {
            self.workspace_shares = config
                .workspace
                .symlinks
                .iter()
                .chain(&config.workspace.copy)
                .flatten()
                .cloned()
                .collect();
        }
        Ok(())
    }
}

/// Who wants a policy.
#[derive(Clone, Copy, PartialEq)]
enum Asker {
    Nobody,
    Repository,
    User,
}

/// What the user's own settings for `agent` add to its profile.
fn chosen_by(agent: &dyn agents::Adapter) -> Vec<Grant> {
    let paths = agent
        .chosen_paths()
        .into_iter()
        .flat_map(|path| crate::core::base::files::resolve(&path));
    paths
        .map(|path| {
            Grant::new(
                &path,
                Shape::of(&path),
                Origin::Default(agent.name().into()),
            )
        })
        .collect()
}

/// Reads one policy from memory, for the fuzzer.
#[cfg(any(test, fuzzing))]
pub fn from_text(file: &TomlFile) -> Result<Policy> {
    let mut loader = Loader::default();
    loader
        .merge(
            file.parse()?,
            &Source::users(file, Some("/nonexistent".into())),
        )
        .map(|()| loader.policy)
}

/// The grant that `--allow` makes.
pub fn allowed(path: &Path) -> Result<Grant> {
    named_by("--allow", path)
}

fn named_by(option: &str, path: &Path) -> Result<Grant> {
    let path = with_home(path);
    let find = || {
        let resolved = resolve(&std::path::absolute(&path)?)?;
        // It need not exist, but its directory must, which catches most slips.
        resolved
            .parent()
            .map_or(Ok(()), |dir| fs::metadata(dir.join(".")).map(drop))
            .map(|()| resolved)
    };
    let resolved = find()
        .context(|| format!("{option} {}", show(&path)))
        .map_err(|error| {
            let dir = shell_word(&show(path.parent().unwrap_or(&path)));
            error.of_kind(ErrorKind::Usage).remedy(format!(
                "the directory that holds it must exist:  mkdir -p {dir}"
            ))
        })?;
    Ok(Grant::new(&resolved, Shape::of(&resolved), Origin::Option))
}

#[derive(Default)]
struct Loader {
    policy: Policy,
    done: Vec<String>,
    /// The policies that are being read, outermost first.
    chain: Vec<String>,
    /// Whether `strict` was asked for, rather than reached as the base of `default`.
    is_strict: bool,
    resolver: Resolver,
    /// The user's policy files that have been read.
    files: Vec<PathBuf>,
    /// The entries of `protect_scripts_of`.
    settings: Vec<PathBuf>,
}

impl Loader {
    fn include(&mut self, name: &OsStr, base: Option<&Path>, asker: Asker) -> Result<()> {
        let (file, base) = match self.users_namesake(name, asker)? {
            Some(found) => found,
            None => locate(name, base)?,
        };
        self.is_strict |= name == "strict"
            && self
                .chain
                .last()
                .is_none_or(|parent| parent != "built-in default");
        if self.chain.contains(&file.name) {
            return Err(Error::config(format!(
                "`extends` goes in a cycle: {} -> {}",
                self.chain.join(" -> "),
                file.name
            ))
            .remedy("take one of these out of its `extends`"));
        }
        if self.chain.len() == MAX_EXTENDS_DEPTH {
            return Err(Error::config(format!(
                "`extends` is nested more than {MAX_EXTENDS_DEPTH} deep"
            )));
        }
        if self.done.contains(&file.name) {
            return Ok(());
        }
        let mut written: PolicyFile = file.parse()?;
        file.check_version(written.version.take())?;
        self.chain.push(file.name.clone());
        for parent in &written.extends {
            self.include(parent.get_ref().as_ref(), base.as_deref(), asker)
                .map_err(|e| e.at(file.place(parent.span().start)))?;
        }
        self.done.extend(self.chain.pop());
        self.files
            .extend(base.iter().map(|_| PathBuf::from(&file.name)));
        let origin = match (&base, asker) {
            (Some(_), _) => Origin::File(file.name.clone()),
            (None, Asker::Nobody) => Origin::Default(show(name)),
            (None, _) => Origin::BuiltIn(show(name)),
        };
        self.merge(
            written,
            &Source {
                file: &file,
                origin,
                base,
            },
        )
    }

    /// A policy of the user's keeps its name when a built-in one gets the same. In it, the name means the built-in one.
    fn users_namesake(
        &self,
        name: &OsStr,
        asker: Asker,
    ) -> Result<Option<(TomlFile, Option<PathBuf>)>> {
        let path = users_policy(name)
            .filter(|_| asker == Asker::User && builtin::LATER.iter().any(|later| name == *later));
        Ok(path
            .map(read_policy)
            .transpose()?
            .flatten()
            .filter(|(file, _)| !self.chain.contains(&file.name)))
    }

    fn merge(&mut self, mut written: PolicyFile, source: &Source<'_>) -> Result<()> {
        guards::merge(&mut self.policy, &mut written, &mut self.resolver, source)?;
        let created = self.resolver.grants(&written.create, source)?;
        self.policy
            .create
            .extend(created.iter().map(|grant| grant.path.clone()));
        self.policy.write.extend(created);
        let (write, closed) = (
            self.resolver.grants(&written.write, source)?,
            self.resolver.grants(&written.closed_sockets, source)?,
        );
        self.policy.write.extend(write);
        self.policy.closed_sockets.extend(closed);
        self.policy
            .shared
            .extend(self.resolver.grants(&written.shared, source)?);
        for (name, value) in written.set {
            let setting = Setting::new(name, value.get_ref(), source.origin.clone());
            self.policy.add_setting(
                setting.map_err(|error| error.at(source.file.place(value.span().start)))?,
            );
        }
        for entry in &written.protect {
            if let Some(named) = source.name(entry)? {
                self.resolver
                    .protect(&named, &source.origin, &mut self.policy.protect)
                    .or_else(|error| source.excuse(error, entry))?;
            }
        }
        for entry in &written.protect_scripts_of {
            self.settings
                .extend(source.name(entry)?.map(|named| named.path));
        }
        for WrittenReserve {
            programs,
            deleting,
            writing,
        } in written.reserve
        {
            let (deleting, writing) = (
                self.resolver.grants(&deleting, source)?,
                self.resolver.grants(&writing, source)?,
            );
            self.policy.reserve.push(Reserve {
                programs,
                deleting,
                writing,
                origin: source.origin.clone(),
            });
        }
        if let Some(read) = written
            .read
            .map(|read| self.resolver.grants(&read, source))
            .transpose()?
        {
            self.policy.read.get_or_insert_default().extend(read);
        }
        if let Some(sockets) = written
            .sockets
            .map(|sockets| self.resolver.grants(&sockets, source))
            .transpose()?
        {
            self.policy.sockets.get_or_insert_default().extend(sockets);
        }
        if let Some(env) = written.env {
            self.policy.env.get_or_insert_default().extend(env);
        }
        self.policy.limits.tighten(&written.limits);
        // Refused paths are resolved, so a directory that a pattern starts from has to be resolved too.
        let literal = |name: &str| {
            Some(glob::escape(of_path(
                &self.resolver.directory(&env::directory(name)?).ok()?.0,
            )))
        };
        let literal = std::cell::RefCell::new(literal);
        let mut quiet = Vec::new();
        for entry in written.quiet {
            let mut paths = Vec::new();
            for path in &entry.paths {
                paths.extend(
                    source
                        .expand(path, &|name| literal.borrow_mut()(name))?
                        .map(Bytes),
                );
            }
            let WrittenQuiet {
                programs,
                subcommands,
                operations,
                commands,
                answer,
                ..
            } = entry;
            quiet.push(Quiet {
                paths,
                programs,
                subcommands,
                operations,
                commands,
                answer,
                origin: source.origin.clone(),
            });
        }
        self.policy.quiet.extend(quiet);
        Ok(())
    }

    /// The user's config adds policies and grants to every jail. Under `strict` they can only narrow it.
    fn add_users(
        &mut self,
        UserGrants {
            file,
            policies,
            write,
            hosts,
        }: &UserGrants,
    ) -> Result<()> {
        let narrow = self
            .is_strict
            .then(|| (self.policy.write.clone(), self.policy.shared.clone()));
        for name in policies {
            self.include(name.get_ref().as_ref(), user_dir().as_deref(), Asker::User)
                .map_err(|error| error.at(file.place(name.span().start)))?;
        }
        if let Some(narrow) = narrow {
            (self.policy.write, self.policy.shared) = narrow;
        }
        if let Some(hosts) = hosts {
            self.policy
                .hosts
                .get_or_insert_default()
                .extend(guards::hosts(hosts, &Source::users(file, None))?);
        }
        if !self.is_strict {
            self.policy.write.extend(
                self.resolver
                    .grants(write, &Source::users(file, user_dir()))?,
            );
        }
        Ok(())
    }

    fn add_defaults(&mut self, agent: Option<&str>) -> Result<()> {
        self.include("default".as_ref(), None, Asker::Nobody)?;
        // What may be written may be read, so a `read` list would gain a whole cache directory.
        if self.policy.read.is_none() {
            self.include(TOOLS.as_ref(), None, Asker::Nobody)?;
        }
        agent.map_or(Ok(()), |agent| {
            self.include(agent.as_ref(), None, Asker::Nobody)
        })
    }

    /// Takes back what a variable with an unusual value would make of the built-in policies.
    fn keep_defaults_narrow(&mut self) {
        let home = env::directory("HOME").map(|home| {
            self.resolver
                .directory(&home)
                .map_or(home, |(home, _)| home)
        });
        let Policy {
            write,
            protect,
            shared,
            ..
        } = &mut self.policy;
        // A cache variable that points at the home directory, or at /tmp, is no request to open all of it.
        let wide: Vec<_> = home
            .as_deref()
            .into_iter()
            .chain(shared.iter().map(Grant::path))
            .collect();
        write.retain(|grant| {
            grant.origin.was_asked_for() || !wide.iter().any(|dir| dir.starts_with(grant.path()))
        });
        // That policy protects things only from its own grants. An active environment elsewhere is none of its business.
        let is_of_tools = |entry: &Grant| entry.origin.is_tools();
        protect.retain(|entry| {
            !is_of_tools(entry)
                || write
                    .iter()
                    .any(|grant| is_of_tools(grant) && grant.holds(entry.path()))
        });
        for entry in protect.iter_mut().filter(|entry| is_of_tools(entry)) {
            entry.origin = Origin::Implied(entry.origin.to_string());
        }
    }
}

/// A built-in policy, one in the user's `policies` directory, or a file; with the directory that it lies in.
fn locate(name: &OsStr, base: Option<&Path>) -> Result<(TomlFile, Option<PathBuf>)> {
    if let Some(text) = name.to_str().and_then(builtin::text) {
        return Ok((
            TomlFile {
                name: format!("built-in {}", show(name)),
                text: text.to_owned(),
            },
            None,
        ));
    }
    let given = base.unwrap_or(Path::new("")).join(with_home(name.as_ref()));
    let is_name = !of_path(name.as_ref())
        .iter()
        .any(|byte| b"/.".contains(byte));
    for path in users_policy(name)
        .filter(|_| is_name)
        .into_iter()
        .chain([given])
    {
        if let Some(found) = read_policy(path)? {
            return Ok(found);
        }
    }
    let guess = nearest(&show(name), builtin::names())
        .filter(|_| is_name)
        .map(|near| format!("; the nearest is `{near}`"));
    Err(Error::config(format!(
        "there is no policy or file named `{}`{}",
        show(name),
        guess.unwrap_or_default()
    ))
    .remedy(format!(
        "built in: {}",
        builtin::names().collect::<Vec<_>>().join(", ")
    )))
}

fn users_policy(name: &OsStr) -> Option<PathBuf> {
    Some(
        user_dir()?
            .join("policies")
            .join(name)
            .with_extension("toml"),
    )
}

fn read_policy(path: PathBuf) -> Result<Option<(TomlFile, Option<PathBuf>)>> {
    let Some(file) = TomlFile::read(&path)? else {
        return Ok(None);
    };
    let path = fs::canonicalize(&path).unwrap_or(path);
    Ok(Some((
        TomlFile {
            name: show(&path),
            ..file
        },
        Some(path.parent().unwrap_or(&path).to_owned()),
    )))
}
