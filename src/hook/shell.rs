//! Which jail a command needs, when the agent runs it through wtjail as its shell.
//!
//! The shell is not told which subagent a command is from. But a subagent's commands always start in its worktree, so
//! those that start where a subagent is at work are jailed there.

use std::path::PathBuf;

use super::commands;
use super::confinement::spec_for;
use super::sessions::{Sessions, worktree_around};
use crate::agents::cause::Cause;
use crate::agents::hooks::ShellCommand;
use crate::channel::client;
use crate::channel::protocol::JailInfo;
use crate::core::base::Result;
use crate::core::repo::Checkout;
use crate::core::terms::Network;
use crate::policy::config::Config;
use crate::spec::Spec;

/// The jail of one command of a subagent's.
pub struct SubagentJail {
    pub checkout: Checkout,
    pub spec: Spec,
    /// The TMPDIR of the jail that the agent runs in, if it runs in one.
    pub tmpdir: Option<PathBuf>,
    /// The same for all of one subagent's commands.
    pub subagent: String,
}

/// Where a command runs.
pub enum Place {
    /// Where the agent does. In a jail, it is marked with this cause.
    Here(Option<Cause>),
    Jail(Box<SubagentJail>),
}

pub fn place_for(shell: &ShellCommand) -> Result<Place> {
    if shell.is_agents_own {
        return Ok(Place::Here(None));
    }
    let jail = client::describe()?;
    let tmpdir = jail.as_ref().and_then(JailInfo::tmpdir);
    let cause = tmpdir
        .map(|tmpdir| Cause::Command(commands::claim(&tmpdir, &shell.command, shell.lead_in)));
    Ok(jail_here(jail)?.map_or(Place::Here(cause), |jail| Place::Jail(Box::new(jail))))
}

/// The jail that a command in the current directory needs, beyond the one that it is in.
fn jail_here(jail: Option<JailInfo>) -> Result<Option<SubagentJail>> {
    let sessions = Sessions::new(jail.as_ref());
    let root = std::env::current_dir()
        .ok()
        .filter(|_| sessions.has_live())
        .and_then(|dir| worktree_around(&dir));
    let root = root.filter(|root| jail.as_ref().is_none_or(|jail| jail.root.as_path() != root));
    let Some((subagent, root)) = root.and_then(|root| Some((sessions.live_in(&root)?, root)))
    else {
        return Ok(None);
    };
    let checkout = crate::discover::find(&root)?;
    let config = if jail.is_some() {
        Config::default()
    } else {
        Config::load(Some(checkout.repo.main_checkout()))?
    };
    let mut spec = spec_for(jail.as_ref(), &config)?;
    spec.may_signal_outside = true;
    if jail.is_some() {
        // The limit holds already. A second would also cut this command off from the sockets of earlier ones.
        spec.network = Network::Open;
    }
    Ok(Some(SubagentJail {
        checkout,
        spec,
        tmpdir: jail.and_then(|jail| jail.tmpdir()),
        subagent,
    }))
}
