//! Reads policies by name and follows their `extends`. Each is merged once, after those that it
//! extends.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::builtin;
use super::config::{UserGrants, user_dir};
use super::entry::PolicySource;
use super::file::PolicyFile;
use super::locate::{LocatedPolicy, locate, users_policy};
use super::merge::MergedPolicy;
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::core::terms::{Origin, TOOLS};

const MAX_EXTENDS_DEPTH: usize = 32;

/// Who asked for a policy.
#[derive(Clone, Copy, PartialEq)]
pub enum RequestedBy {
    /// The policy applies by default.
    Nobody,
    Repository,
    User,
}

#[derive(Default)]
pub struct PolicyLoader {
    pub merged: MergedPolicy,
    /// Whether `strict` was asked for, rather than reached as the base of `default`.
    pub is_strict: bool,
    /// The user's policy files that have been read.
    pub users_files: Vec<PathBuf>,
    /// The names of the policies that have been merged.
    done: Vec<String>,
    /// The names of the policies that are being read, outermost first.
    chain: Vec<String>,
}

impl PolicyLoader {
    /// Adds the policy `name`, which is a path from `base` if it is the name of no known policy.
    pub fn include(&mut self, name: &OsStr, base: Option<&Path>, by: RequestedBy) -> Result<()> {
        let LocatedPolicy { file, dir } = self.find(name, base, by)?;

        let is_under_default = self
            .chain
            .last()
            .is_some_and(|parent| parent == "built-in default");
        if name == "strict" && !is_under_default {
            self.is_strict = true;
        }
        self.check_chain(&file.name)?;
        if self.done.contains(&file.name) {
            return Ok(());
        }

        let mut written: PolicyFile = file.parse()?;
        file.check_version(written.version.take())?;
        if let (Some(table), Some(_)) = (&written.agent, &dir) {
            return Err(
                Error::config("only a built-in profile can have an [agent] table")
                    .remedy("take it out, and pass this file with --policy")
                    .at(file.place_of(table)),
            );
        }

        self.chain.push(file.name.clone());
        for parent in &written.extends {
            self.include(parent.get_ref().as_ref(), dir.as_deref(), by)
                .map_err(|error| error.at(file.place_of(parent)))?;
        }
        self.chain.pop();
        self.done.push(file.name.clone());

        let origin = if dir.is_some() {
            self.users_files.push(PathBuf::from(&file.name));
            Origin::File(file.name.clone())
        } else if by == RequestedBy::Nobody {
            Origin::Default(show(name))
        } else {
            Origin::BuiltIn(show(name))
        };
        let source = PolicySource {
            file: &file,
            origin,
            base: dir,
        };
        self.merged.add(written, &source)
    }

    /// A policy of the user's keeps its name when a later release gives a built-in one the same.
    /// Inside the user's policy the name means the built-in one, so that it can be extended.
    fn find(&self, name: &OsStr, base: Option<&Path>, by: RequestedBy) -> Result<LocatedPolicy> {
        let is_added_later = builtin::is_added_later(name);
        if by == RequestedBy::User
            && is_added_later
            && let Some(users) = users_policy(name)?
            && !self.chain.contains(&users.file.name)
        {
            return Ok(users);
        }
        locate(name, base)
    }

    /// Checks that the policy `next` may be read from inside those that are being read.
    fn check_chain(&self, next: &String) -> Result<()> {
        if self.chain.contains(next) {
            let chain = self.chain.join(" -> ");
            return Err(
                Error::config(format!("`extends` goes in a cycle: {chain} -> {next}"))
                    .remedy("take one of these out of its `extends`"),
            );
        }
        if self.chain.len() == MAX_EXTENDS_DEPTH {
            let message = format!("`extends` is nested more than {MAX_EXTENDS_DEPTH} deep");
            return Err(Error::config(message));
        }
        Ok(())
    }

    /// Adds what the user's config gives every jail. Under `strict` it makes nothing writable.
    pub fn add_user_grants(&mut self, grants: &UserGrants) -> Result<()> {
        if self.is_strict {
            let write = self.merged.policy.write.clone();
            let shared = self.merged.policy.shared.clone();
            self.include_configured(grants)?;
            self.merged.policy.write = write;
            self.merged.policy.shared = shared;
        } else {
            self.include_configured(grants)?;
        }

        if let Some(hosts) = &grants.hosts {
            let source = PolicySource::users(&grants.file, None);
            self.merged.add_hosts(hosts, &source)?;
        }
        // One of the config's own policies may have turned `strict` on.
        if !self.is_strict {
            let source = PolicySource::users(&grants.file, user_dir());
            self.merged.add_writable(&grants.write, &source)?;
        }
        Ok(())
    }

    fn include_configured(&mut self, grants: &UserGrants) -> Result<()> {
        for name in &grants.policies {
            self.include(
                name.get_ref().as_ref(),
                user_dir().as_deref(),
                RequestedBy::User,
            )
            .map_err(|error| error.at(grants.file.place_of(name)))?;
        }
        Ok(())
    }

    /// Adds the policies that apply without being asked for, and an agent's profile.
    pub fn add_defaults(&mut self, profile: Option<&str>) -> Result<()> {
        self.include("default".as_ref(), None, RequestedBy::Nobody)?;

        // What may be written may be read, so a `read` list would gain a whole cache directory.
        if self.merged.policy.read.is_none() {
            self.include(TOOLS.as_ref(), None, RequestedBy::Nobody)?;
        }
        if let Some(profile) = profile {
            self.include(profile.as_ref(), None, RequestedBy::Nobody)?;
        }
        Ok(())
    }
}
