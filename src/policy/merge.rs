//! Adds the keys of one policy file to the policy of a run. A new key is read here.
//!
//! Lists add up. A list that is optional, such as `read`, is no limit until some file has it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::Spanned;

use super::entry::PolicySource;
use super::file::{PolicyFile, Text, WrittenHide, WrittenQuiet, WrittenReserve};
use super::follow::Followed;
use super::hosts::read_hosts;
use super::resolver::PathResolver;
use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::{Error, Result, glob};
use crate::core::terms::Quiet;
use crate::env;
use crate::spec::{Hide, Policy, Reserve, Setting};

/// The policy files that have been read so far, merged.
#[derive(Default)]
pub struct MergedPolicy {
    pub policy: Policy,
    pub resolver: PathResolver,
    /// The entries of `protect_scripts_of`.
    pub settings_files: Vec<PathBuf>,
    pub followed: Vec<Followed>,
}

impl MergedPolicy {
    /// Adds every key but `version` and `extends`, which the caller has dealt with.
    pub fn add(&mut self, written: PolicyFile, source: &PolicySource<'_>) -> Result<()> {
        self.policy.push = self.policy.push.max(written.push);
        self.policy.ports = self.policy.ports.max(written.ports);
        for table in written.hide {
            self.add_hide(table, source)?;
        }
        let allow_read = self.resolver.grants(&written.allow_read, source)?;
        self.policy.allow_read.extend(allow_read);

        if let Some(entries) = &written.servers {
            let grants = self.resolver.grants(entries, source)?;
            self.policy.servers.get_or_insert_default().extend(grants);
        }
        if let Some(hosts) = &written.hosts {
            self.add_hosts(hosts, source)?;
        }
        let agent_hosts = read_hosts(&written.agent_hosts, source)?;
        self.policy.agent_hosts.extend(agent_hosts);
        for table in &written.follow {
            self.followed.push(Followed::read(table, source)?);
        }

        self.add_created(&written.create, source)?;
        self.add_writable(&written.write, source)?;
        let closed_sockets = self.resolver.grants(&written.closed_sockets, source)?;
        self.policy.closed_sockets.extend(closed_sockets);
        let shared = self.resolver.grants(&written.shared, source)?;
        self.policy.shared.extend(shared);

        self.add_settings(written.set, source)?;
        self.policy.unset.extend(written.unset);
        self.policy.allow_env.extend(written.allow_env);
        if let Some(names) = written.env {
            self.policy.env.get_or_insert_default().extend(names);
        }

        self.add_protected(&written.protect, source)?;
        self.add_settings_files(&written.protect_scripts_of, source)?;
        for table in written.reserve {
            self.add_reserve(table, source)?;
        }

        if let Some(entries) = &written.read {
            let grants = self.resolver.grants(entries, source)?;
            self.policy.read.get_or_insert_default().extend(grants);
        }
        if let Some(entries) = &written.sockets {
            let grants = self.resolver.grants(entries, source)?;
            self.policy.sockets.get_or_insert_default().extend(grants);
        }
        written.limits.tighten(&mut self.policy.limits);

        for table in written.quiet {
            self.add_quiet(table, source)?;
        }
        Ok(())
    }

    pub fn add_writable(&mut self, entries: &[Text], source: &PolicySource<'_>) -> Result<()> {
        let grants = self.resolver.grants(entries, source)?;
        self.policy.write.extend(grants);
        Ok(())
    }

    pub fn add_hosts(&mut self, entries: &[Text], source: &PolicySource<'_>) -> Result<()> {
        let hosts = read_hosts(entries, source)?;
        self.policy.hosts.get_or_insert_default().extend(hosts);
        Ok(())
    }

    fn add_created(&mut self, entries: &[Text], source: &PolicySource<'_>) -> Result<()> {
        for grant in self.resolver.grants(entries, source)? {
            self.policy.create.push(grant.path.clone());
            self.policy.write.push(grant);
        }
        Ok(())
    }

    fn add_hide(&mut self, table: Spanned<WrittenHide>, source: &PolicySource<'_>) -> Result<()> {
        if table.get_ref().paths.is_empty() && table.get_ref().ignored.is_empty() {
            return Err(Error::config("this [[hide]] names nothing")
                .remedy("give it `paths` or `ignored`")
                .at(source.file.place_of(&table)));
        }

        let table = table.into_inner();
        let is_glob = |path: &Text| path.get_ref().starts_with("**/");
        let (globs, paths): (Vec<_>, Vec<_>) = table.paths.into_iter().partition(is_glob);

        self.policy.hide.push(Hide {
            paths: self.resolver.grants(&paths, source)?,
            anywhere: globs.into_iter().map(Text::into_inner).collect(),
            ignored: table.ignored,
            except: table.except,
            readers: table.readers,
            origin: source.origin.clone(),
        });
        Ok(())
    }

    fn add_settings(
        &mut self,
        table: BTreeMap<String, Text>,
        source: &PolicySource<'_>,
    ) -> Result<()> {
        for (name, value) in table {
            let setting = Setting::new(name, value.get_ref(), source.origin.clone())
                .map_err(|error| error.at(source.file.place_of(&value)))?;
            self.policy.add_setting(setting);
        }
        Ok(())
    }

    fn add_protected(&mut self, entries: &[Text], source: &PolicySource<'_>) -> Result<()> {
        for entry in entries {
            for path in source.paths_of(entry)? {
                let protected = &mut self.policy.protect;
                if let Err(error) = self.resolver.protect(&path, &source.origin, protected) {
                    source.fail_unless_built_in(error, entry)?;
                }
            }
        }
        Ok(())
    }

    fn add_settings_files(&mut self, entries: &[Text], source: &PolicySource<'_>) -> Result<()> {
        for entry in entries {
            for file in source.paths_of(entry)? {
                self.settings_files.push(file.path);
            }
        }
        Ok(())
    }

    fn add_reserve(&mut self, table: WrittenReserve, source: &PolicySource<'_>) -> Result<()> {
        self.policy.reserve.push(Reserve {
            programs: table.programs,
            deleting: self.resolver.grants(&table.deleting, source)?,
            writing: self.resolver.grants(&table.writing, source)?,
            origin: source.origin.clone(),
        });
        Ok(())
    }

    fn add_quiet(&mut self, table: WrittenQuiet, source: &PolicySource<'_>) -> Result<()> {
        let resolver = RefCell::new(&mut self.resolver);
        let lookup = |name: &str| directory_as_glob(name, &mut resolver.borrow_mut());

        let mut paths = Vec::new();
        for entry in &table.paths {
            if let Some(glob) = source.expand(entry, &lookup)? {
                paths.push(Bytes(glob));
            }
        }

        self.policy.quiet.push(Quiet {
            paths,
            programs: table.programs,
            subcommands: table.subcommands,
            operations: table.operations,
            commands: table.commands,
            answer: table.answer,
            origin: source.origin.clone(),
        });
        Ok(())
    }
}

/// A glob that matches only the directory in the variable `name`.
///
/// Refused paths are resolved before they are matched, so this directory is resolved too. If that
/// fails, the variable counts as unset.
fn directory_as_glob(name: &str, resolver: &mut PathResolver) -> Option<Vec<u8>> {
    let resolved = resolver.resolve(&env::directory(name)?).ok()?;
    Some(glob::escape(of_path(&resolved)))
}
