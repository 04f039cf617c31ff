//! `wtjail [OPTIONS] -- COMMAND`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::args::{Grants, Place, Run};
use super::{checkout_of, current_dir};
use crate::confine::{Network, landlock_abi};
use crate::gitguard::Terms;
use crate::model::text::{shell_word, show, warn};
use crate::model::{Error, Exit, Result};
use crate::policy::config::Config;
use crate::policy::{Policy, Request, builtin, touches};
use crate::repo::{self, Checkout, Kind, Main};
use crate::run::{Launch, Options, Outputs, Tmpdir};
use crate::workspace::{Existing, Workspaces};

pub fn run(run: Run) -> Result<Exit> {
    let of_new = [
        ("--base", run.start.base.is_some()),
        ("--branch", run.start.branch.is_some()),
        ("--no-fetch", run.start.no_fetch),
    ];
    if let Some((option, _)) = of_new.into_iter().find(|(_, is_given)| *is_given && run.new.is_none()) {
        return Err(Error::usage(format!("{option} goes with --new NAME")));
    }
    let mut checkout = match run.new {
        Some(_) => checkout_of(None)?,
        None => run.place.checkout(run.command.first())?,
    };
    let config = Config::load(Some(checkout.repo.meta_root()))?;
    let policy = Policy::load(&Request { launching: true, ..run.grants.request(run.command.first()) }, &config)?;
    let outputs = Outputs::open(run.report.as_deref(), run.report_fd, run.events.as_deref())?;
    let declared =
        |root: &Path| run.touches.iter().map(|glob| touches::normalise(glob, root)).collect::<Result<Vec<_>>>();
    let default_branch = config.workspace.default_branch.clone();
    let directory = match &run.new {
        Some(name) => {
            // A mistake that can be seen now should leave no workspace behind.
            landlock_abi().and(declared(&checkout.root))?;
            let workspaces = Workspaces::of(checkout.repo, config.workspace, run.quiet)?;
            checkout = workspaces.create(name, &run.start, Existing::Reuse, &run.set_up_options())?;
            Some(checkout.root.clone())
        }
        None => run.place.worktree.as_ref().and_then(|_| replacement_directory(&checkout, run.quiet)),
    };
    let touches = declared(&checkout.root)?.concat();
    let options = Options {
        network: if run.net.is_some() || !run.allow_port.is_empty() {
            Network::Only(run.allow_port)
        } else {
            Network::Open
        },
        orphans: run.orphans,
        timeout: run.timeout,
        landlock_only: run.landlock_only,
        no_drift: run.no_drift,
        fail_on_drift: run.fail_on_drift,
        fail_on_violation: run.fail_on_violation,
        quiet: run.quiet,
        may_signal_outside: false,
    };
    let terms = Terms { allowed_refs: run.allow_ref, default_branch, touches, pid: std::process::id() };
    Launch { command: run.command, checkout, directory, policy, terms, tmpdir: Tmpdir::Private, outputs, options }.run()
}

/// The worktree's root, unless the current directory already belongs to that worktree.
fn replacement_directory(checkout: &Checkout, quiet: bool) -> Option<PathBuf> {
    let here = current_dir();
    let belongs = |here: &PathBuf| {
        here.starts_with(&checkout.root) && repo::find(here).is_ok_and(|found| found.root == checkout.root)
    };
    if here.as_ref().is_ok_and(belongs) {
        return None;
    }
    if !quiet {
        let here = here.map_or("the current directory".into(), show);
        warn(format!("{here} is outside the worktree, so the command starts in {}", show(&checkout.root)));
    }
    Some(checkout.root.clone())
}

impl Run {
    /// The options that also hold for the jails which set a new workspace up.
    fn set_up_options(&self) -> Vec<OsString> {
        let mut options = self.grants.as_options();
        options.extend(self.net.map(|_| "--net=none".into()));
        options.extend(self.allow_port.iter().map(|port| format!("--allow-port={port}").into()));
        options.extend(self.timeout.map(|timeout| format!("--timeout={}ms", timeout.as_millis().max(1)).into()));
        options.extend(self.landlock_only.then(|| "--landlock-only".into()));
        options
    }
}

impl Place {
    /// The checkout to jail. `program` is the one that is about to run, for the remedy.
    pub fn checkout(&self, program: Option<&OsString>) -> Result<Checkout> {
        let checkout = checkout_of(self.worktree.as_deref())?;
        let [elsewhere, here] = match program.map(|program| shell_word(&show(program))) {
            Some(program) => [
                format!("make one and run there:  wtjail --new NAME -- {program}"),
                format!("or jail it as it is:     wtjail --in-place -- {program}"),
            ],
            None => ["name a worktree with --worktree PATH".into(), "or take this one with --in-place".into()],
        };
        let mistake = |what: &str| {
            Error::usage(format!("{} is {what}, not a linked worktree", show(&checkout.root))).remedy(elsewhere)
        };
        match (&checkout.kind, &checkout.repo.main) {
            (Kind::Main, Main::Checkout(_)) if self.in_place => Ok(checkout),
            (Kind::Main, Main::Checkout(_)) => Err(mistake("the main checkout").remedy(here)),
            (Kind::Main, _) => Err(mistake("a git directory")),
            _ => Ok(checkout),
        }
    }
}

impl Grants {
    pub fn is_empty(&self) -> bool {
        self.policy.is_empty() && self.allow.is_empty()
    }

    pub fn request(&self, program: Option<&OsString>) -> Request {
        let policies = self.policy.iter().map(Into::into).collect();
        Request { policies, allow: self.allow.clone(), program: program.cloned(), launching: false }
    }

    /// The same grants for a wtjail that starts in another directory.
    pub fn as_options(&self) -> Vec<OsString> {
        let anchored = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        let is_file = |name: &PathBuf| name.is_file() && name.to_str().and_then(builtin::text).is_none();
        let policies =
            self.policy.iter().map(|name| ("--policy", if is_file(name) { anchored(name) } else { name.clone() }));
        let allowed = self.allow.iter().map(|path| ("--allow", anchored(path)));
        policies.chain(allowed).flat_map(|(option, value)| [option.into(), value.into()]).collect()
    }
}
