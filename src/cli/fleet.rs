//! The operator's commands: `allow`, `stop` and `land`.

use serde::Serialize;

use super::args::{Allow, Format, Land};
use super::here::checkout_of;
use crate::assembly::Assembly;
use crate::core::base::text::{print_error, show};
use crate::core::base::{Error, Result};
use crate::core::repo::Repo;
use crate::core::sys::seccomp::is_confined;
use crate::policy::config::Config;
use crate::policy::{Selection, load, save};
use crate::report::Allowed;
use crate::spec::{Spec, Widening};
use crate::wording::{counted, warn};
use crate::workspace::land::{Landing, Refusal, Style};
use crate::workspace::{Workspaces, steer};

/// The repository, for someone who is outside every jail.
struct Desk {
    repo: Repo,
    config: Config,
    workspaces: Workspaces,
}

impl Desk {
    fn open(command: &str) -> Result<Self> {
        if is_confined() {
            return Err(Error::usage(format!(
                "`wtjail {command}` is the operator's, and cannot be used from inside a jail"
            ))
            .remedy("ask the user to run it outside"));
        }
        let repo = checkout_of(None)?.repo;
        let config = Config::load(Some(repo.main_checkout()))?;
        Ok(Self {
            workspaces: Workspaces::of(repo.clone(), config.workspace.clone(), false)?,
            repo,
            config,
        })
    }

    /// Where jails of this name may be: a workspace that is still being set up counts, and so does the main checkout.
    fn root_of(&self, name: &str) -> Result<Option<std::path::PathBuf>> {
        if let Some(checkout) = self.workspaces.find_any(name)? {
            return Ok(Some(checkout.root));
        }
        let mut named = self.workspaces.roots()?;
        named.push(self.repo.main_checkout().to_owned());
        named.retain(|root| root.file_name().map(show).as_deref() == Some(name));
        if named.len() > 1 {
            return Err(
                Error::usage(format!("{} worktrees are named {name}", named.len()))
                    .remedy("rename one with git worktree move"),
            );
        }
        Ok(named.pop())
    }
}

#[derive(Serialize)]
struct Granted<'a> {
    name: &'a str,
    allowed: Allowed,
    /// The running jails that were widened.
    jails: usize,
    /// The config file.
    saved: Option<String>,
}

pub fn allow(options: &Allow) -> Result<bool> {
    let (desk, name) = (Desk::open("allow")?, &options.name);
    let unknown = || {
        Error::usage(format!("there is no worktree named {name}"))
            .remedy("see them all:  wtjail list")
    };
    let checkout = crate::discover::checkout_at(&desk.root_of(name)?.ok_or_else(unknown)?)?
        .ok_or_else(unknown)?;
    let paths = options
        .paths
        .iter()
        .map(|path| load::allowed(path))
        .collect::<Result<_>>()?;
    let widening = Widening {
        paths,
        refs: options.refs.clone(),
        hosts: options.hosts.clone(),
    };
    // What a launch would refuse must not be saved, or every later launch would fail.
    let usual = Spec::load(&Selection::default(), &desk.config)?;
    Assembly::consult(&checkout, widening.applied_to(&usual), None)?;
    let saved = options
        .save
        .then(|| save::save(desk.repo.main_checkout(), &widening))
        .transpose()?
        .map(show);
    let jails = steer::allow(&desk.repo, &checkout.root, &widening);
    let jails = jails.map_err(|error| {
        if saved.is_some() {
            error.at("it is saved for later jails, but")
        } else {
            error
        }
    })?;
    let granted = Granted {
        name,
        allowed: widening.described(),
        jails,
        saved,
    };
    let is_done = jails > 0 || granted.saved.is_some();
    if !is_done {
        warn(format!(
            "no jail is running in {name}; to keep this for later ones, add --save"
        ));
    }
    if granted.saved.is_some() && !options.hosts.is_empty() && usual.policy.hosts.is_none() {
        warn(
            "this project had no list of hosts, so from now on its jails reach only those that are saved or passed",
        );
    }
    let listed = granted.allowed.listed();
    let live = (jails > 0).then(|| {
        format!(
            "allowed {listed} for {} in {name}",
            counted(jails, "running jail")
        )
    });
    let kept = granted
        .saved
        .as_ref()
        .map(|file| format!("saved {listed} in {file}"));
    options
        .format
        .print(&granted, || live.into_iter().chain(kept).collect())
        .map(|()| is_done)
}

#[derive(Serialize)]
struct Stopped<'a> {
    name: &'a str,
    stopped: bool,
    jails: usize,
}

pub fn stop(name: &str, format: Format) -> Result<bool> {
    let desk = Desk::open("stop")?;
    let jails = desk
        .root_of(name)?
        .map_or(Ok(0), |root| steer::stop(&desk.repo, &root))?;
    if jails == 0 {
        warn(format!("no jail is running in {name}"));
    }
    format
        .print(
            &Stopped {
                name,
                stopped: jails > 0,
                jails,
            },
            Vec::new,
        )
        .map(|()| jails > 0)
}

#[derive(Default, Serialize)]
struct Outcome {
    landed: bool,
    commit: Option<String>,
    reason: Option<String>,
    conflicts: Vec<String>,
}

pub fn land(options: &Land) -> Result<bool> {
    let (desk, name) = (Desk::open("land")?, &options.name);
    let with_spec = |command| {
        Spec::load(&options.grants.selection(None), &desk.config).map(|spec| (command, spec))
    };
    let landing = Landing {
        name,
        style: if options.squash {
            Style::Squash
        } else {
            Style::Merge
        },
        message: options.message.as_deref(),
        check: options.check.as_deref().map(with_spec).transpose()?,
        keeps_workspace: options.keep,
        retention: desk.config.retention,
    };
    let (why, conflicts) = match desk.workspaces.land(&landing) {
        Ok(landed) => {
            let outcome = Outcome {
                landed: true,
                commit: Some(landed.commit().to_string()),
                ..Outcome::default()
            };
            let line = format!(
                "{name} has landed on {}, at {}",
                landed.target(),
                landed.commit().to_hex_with_len(7)
            );
            return options.format.print(&outcome, || vec![line]).map(|()| true);
        }
        Err(Refusal::Failed(error)) => return Err(error),
        Err(Refusal::No { why, conflicts }) => (why, conflicts),
        Err(Refusal::Overtaken) => (
            Error::repository("a branch moved each time that it was merged")
                .remedy("land it again when it is quiet"),
            Vec::new(),
        ),
    };
    let outcome = Outcome {
        reason: Some(why.message.clone()),
        conflicts,
        ..Outcome::default()
    };
    print_error(format_args!(
        "wtjail: {}",
        why.at(format!("{name} was not landed"))
    ));
    options.format.print(&outcome, Vec::new).map(|()| false)
}
