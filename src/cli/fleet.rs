//! The operator's commands: `allow` and `stop`, and what `land` shares with them.
//!
//! Inside a jail they refuse at once. That is only a courtesy, since what keeps a jail from using
//! them is that it cannot write the files that they write.

use std::path::PathBuf;

use serde::Serialize;

use super::args::{AllowArgs, Format};
use super::here::checkout_near;
use crate::assembly::Assembly;
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::core::repo::Checkout;
use crate::core::sys::seccomp::is_confined;
use crate::discover;
use crate::policy::config::Config;
use crate::policy::{Selection, save};
use crate::report::Allowed;
use crate::spec::{Spec, Widening, write_grant};
use crate::wording::{counted, warn};
use crate::workspace::{NameMatch, Notes, Workspaces, steer};

/// The current repository, for someone who is outside every jail.
pub struct Fleet {
    pub config: Config,
    pub workspaces: Workspaces,
}

impl Fleet {
    pub fn open(command: &str, name: &str) -> Result<Self> {
        if is_confined() {
            let message = format!(
                "`wtjail {command}` is the operator's, and cannot be used from inside a jail"
            );
            return Err(Error::usage(message).remedy("ask the user to run it outside"));
        }

        let repo = checkout_near(name)?.repo;
        let config = Config::load(Some(repo.main_checkout()))?;
        let workspaces = Workspaces::of(repo, config.workspace.clone(), Notes::Shown)?;
        Ok(Self { config, workspaces })
    }

    /// The root at which the jails of the worktree `name` would be running.
    ///
    /// A workspace that is still being set up can have jails, and so can the main checkout.
    fn jail_root(&self, name: &str) -> Result<Option<PathBuf>> {
        match self.workspaces.find(name)? {
            NameMatch::Usable(checkout) => Ok(Some(checkout.root)),
            NameMatch::Unusable(mut roots) if roots.len() <= 1 => Ok(roots.pop()),
            NameMatch::Unusable(roots) => {
                let message = format!("{} worktrees are named {name}", roots.len());
                Err(Error::usage(message).remedy("rename one with git worktree move"))
            }
        }
    }

    fn jail_checkout(&self, name: &str) -> Result<Checkout> {
        if let Some(root) = self.jail_root(name)?
            && let Some(checkout) = discover::find_if_any(&root).ok().flatten()
            && checkout.root == root
        {
            return Ok(checkout);
        }
        Err(self.workspaces.not_found("worktree", name))
    }
}

#[derive(Serialize)]
struct AllowJson<'a> {
    name: &'a str,
    allowed: Allowed,
    /// The number of running jails that were widened.
    jails: usize,
    /// The config file in which the grant was saved.
    saved: Option<String>,
}

impl AllowJson<'_> {
    fn lines(&self) -> Vec<String> {
        let listed = self.allowed.listed();
        let mut lines = Vec::new();
        if self.jails > 0 {
            let jails = counted(self.jails, "running jail");
            lines.push(format!("allowed {listed} for {jails} in {}", self.name));
        }
        if let Some(file) = &self.saved {
            lines.push(format!("saved {listed} in {file}"));
        }
        lines
    }
}

pub fn allow(options: &AllowArgs) -> Result<bool> {
    let fleet = Fleet::open("allow", &options.name)?;
    let repo = &fleet.workspaces.repo;
    let name = &options.name;
    let checkout = fleet.jail_checkout(name)?;
    let widening = widening_of(options)?;

    // What a launch would refuse must not be saved, or every later launch would fail.
    let usual = Spec::load(&Selection::default(), &fleet.config)?;
    Assembly::consult(&checkout, widening.applied_to(&usual), None)?;
    let mut saved = None;
    if options.save {
        saved = Some(show(save::save(repo.main_checkout(), &widening)?));
    }

    let jails = match steer::allow(repo, &checkout.root, &widening) {
        Ok(jails) => jails,
        Err(error) if options.save => return Err(error.at("it is saved for later jails, but")),
        Err(error) => return Err(error),
    };

    let is_done = jails > 0 || options.save;
    if !is_done {
        warn(format!(
            "no jail is running in {name}; to keep this for later ones, add --save"
        ));
    }
    if options.save && !options.hosts.is_empty() && usual.policy.hosts.is_none() {
        warn(
            "this project had no list of hosts, \
             so from now on its jails reach only those that are saved or passed",
        );
    }

    let json = AllowJson {
        name,
        allowed: widening.described(),
        jails,
        saved,
    };
    options.format.print(&json, || json.lines())?;
    Ok(is_done)
}

fn widening_of(options: &AllowArgs) -> Result<Widening> {
    let paths = options.paths.iter().map(|path| write_grant(path));
    Ok(Widening {
        paths: paths.collect::<Result<_>>()?,
        refs: options.refs.clone(),
        hosts: options.hosts.clone(),
    })
}

#[derive(Serialize)]
struct StopJson<'a> {
    name: &'a str,
    stopped: bool,
    jails: usize,
}

pub fn stop(name: &str, format: Format) -> Result<bool> {
    let fleet = Fleet::open("stop", name)?;
    let jails = match fleet.jail_root(name)? {
        Some(root) => steer::stop(&fleet.workspaces.repo, &root)?,
        None => 0,
    };

    let stopped = jails > 0;
    if !stopped {
        let nearest = fleet.workspaces.nearest_to(name);
        warn(format!("no jail is running in {name}{nearest}"));
    }
    format.print_if_json(&StopJson {
        name,
        stopped,
        jails,
    })?;
    Ok(stopped)
}
