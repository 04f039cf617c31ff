//! Which jail a command needs, when the agent runs it through wtjail as its shell.
//!
//! The shell is not told which subagent a command is from. But a subagent's commands always start
//! in its worktree, so those that start where a subagent is at work are jailed there.

use std::path::{Path, PathBuf};

use super::commands;
use super::confinement::spec_for;
use super::isolation::worktree_around;
use super::sessions::Sessions;
use crate::agents::cause::Cause;
use crate::agents::hooks::ShellCommand;
use crate::channel::client;
use crate::channel::protocol::JailInfo;
use crate::core::base::{Context, Result};
use crate::core::repo::Checkout;
use crate::core::terms::Network;
use crate::discover;
use crate::policy::config::Config;
use crate::spec::Spec;

/// The jail of one command of a subagent's.
pub struct SubagentJail {
    pub checkout: Checkout,
    pub spec: Spec,
    /// The TMPDIR of the jail that the agent runs in, if it runs in one.
    pub tmpdir: Option<PathBuf>,
    /// A name for the subagent, which is the same for all of its commands.
    pub subagent: String,
}

/// Where a command runs.
pub enum CommandPlace {
    /// Where the agent itself runs. If that is a jail, the command is marked with this cause.
    Here(Option<Cause>),
    /// In a jail of its own.
    Jail(Box<SubagentJail>),
}

pub fn place_for(shell: &ShellCommand) -> Result<CommandPlace> {
    if shell.is_agents_own {
        return Ok(CommandPlace::Here(None));
    }
    let outer = client::describe()?;

    // This uses the command's note up, so it is done wherever the command will run.
    let cause = outer
        .as_ref()
        .and_then(JailInfo::tmpdir)
        .map(|tmpdir| Cause::Command(commands::claim(&tmpdir, &shell.command, shell.lead_in)));

    let sessions = Sessions::new(outer.as_ref());
    if !sessions.may_have_live() {
        return Ok(CommandPlace::Here(cause));
    }

    let dir = std::env::current_dir().context(|| "cannot find the current directory")?;
    match jail_for(&dir, &sessions, outer.as_ref())? {
        Some(jail) => Ok(CommandPlace::Jail(Box::new(jail))),
        None => Ok(CommandPlace::Here(cause)),
    }
}

/// The jail that a command in `dir` needs, beyond the `outer` one that the agent runs in.
fn jail_for(
    dir: &Path,
    sessions: &Sessions,
    outer: Option<&JailInfo>,
) -> Result<Option<SubagentJail>> {
    let Some(root) = worktree_around(dir) else {
        return Ok(None);
    };
    if outer.is_some_and(|outer| outer.roots().any(|own| own == root)) {
        return Ok(None);
    }
    let Some(subagent) = sessions.live_in(&root)? else {
        return Ok(None);
    };

    let checkout = discover::find(&root)?;
    let mut spec = match outer {
        // The outer limit on the network holds already. A second one would also cut this command
        // off from the sockets of earlier ones.
        Some(outer) => {
            let mut spec = outer.spec.clone();
            spec.network = Network::Open;
            spec
        }
        None => spec_for(None, &Config::load(Some(checkout.repo.main_checkout()))?)?,
    };
    spec.may_signal_outside = true;

    Ok(Some(SubagentJail {
        checkout,
        spec,
        tmpdir: outer.and_then(JailInfo::tmpdir),
        subagent,
    }))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::agents::hooks::Moment;
    use crate::hook::fixture_for_tests::{HookScene, event};

    fn scene_with_subagent() -> HookScene {
        let scene = HookScene::new();
        let start = event(Moment::SubagentStart, Some("one"), &scene.worktree);
        scene.sessions().mark_live(&start, &scene.worktree).unwrap();
        scene
    }

    #[test]
    fn a_command_where_a_subagent_works_is_jailed_there() {
        let scene = scene_with_subagent();
        let dir = scene.worktree.join("src");
        fs::create_dir(&dir).unwrap();
        let mut outer = scene.jail_of(&scene.main);
        outer.spec.network = Network::Only(vec![443]);
        outer.spec.allowed_refs = vec!["refs/tags/*".into()];

        let jail = jail_for(&dir, &scene.sessions(), Some(&outer))
            .unwrap()
            .unwrap();

        assert_eq!(jail.checkout.root, scene.worktree);
        assert_eq!(jail.tmpdir, Some(scene.tmpdir));
        assert_eq!(jail.spec.allowed_refs, ["refs/tags/*"]);
        assert_eq!(jail.spec.network, Network::Open);
        assert!(jail.spec.may_signal_outside);
    }

    #[test]
    fn other_commands_need_no_jail_of_their_own() {
        let scene = scene_with_subagent();
        let sessions = scene.sessions();
        let idle = scene.add_worktree("idle");
        let of_main = scene.jail_of(&scene.main);
        let of_worktree = scene.jail_of(&scene.worktree);

        assert!(
            jail_for(&scene.main, &sessions, Some(&of_main))
                .unwrap()
                .is_none()
        );
        assert!(
            jail_for(&idle, &sessions, Some(&of_main))
                .unwrap()
                .is_none()
        );
        assert!(
            jail_for(&scene.worktree, &sessions, Some(&of_worktree))
                .unwrap()
                .is_none()
        );
    }

    #[test]
    fn a_command_in_a_worktree_fails_if_it_is_unknown_who_works_there() {
        let scene = scene_with_subagent();
        let sessions = scene.sessions();
        let live = scene.state_dir().join("live");
        fs::remove_dir_all(&live).unwrap();
        symlink("live", &live).unwrap();

        assert!(sessions.may_have_live());
        assert!(jail_for(&scene.worktree, &sessions, None).is_err());
        assert!(jail_for(&scene.main, &sessions, None).unwrap().is_none());
    }
}
