//! `wtjail [OPTIONS] -- COMMAND`.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;

use super::args::{self, Grants, Place, Run};
use super::here::{checkout_of, current_dir};
use crate::channel::client;
use crate::core::base::bytes::as_path;
use crate::core::base::files::read_at_most;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::confine::landlock_abi;
use crate::core::repo::{Checkout, CheckoutKind, Main};
use crate::core::store::lines::json_line;
use crate::core::sys::fs::{close_on_exec, descriptor_flags, duplicate};
use crate::core::terms::{Network, RunId};
use crate::policy::config::Config;
use crate::policy::{Selection, touches};
use crate::report::{Event, EventKind, Exit, Mode, Time};
use crate::rules;
use crate::run::{DriftCheck, Launch, Orphans, Outputs, Places, forget_report};
use crate::spec::Spec;
use crate::supervise::Deadline;
use crate::wording::{shell_word, warn};
use crate::workspace::{Existing, Workspaces};

pub fn run(run: Run) -> Result<Exit> {
    run.report.iter().for_each(|path| forget_report(path));
    // These come first, while their numbers cannot be those of wtjail's own descriptors.
    let given = Given {
        client: run
            .client_fd
            .map(|fd| take_descriptor("--client-fd", fd))
            .transpose()?,
        report: run.report_fd.map(take_report_descriptor).transpose()?,
        spec: run
            .spec_fd
            .map(|fd| take_descriptor("--spec-fd", fd))
            .transpose()?,
    };
    let Some(mut client) = given
        .client
        .as_ref()
        .map(File::try_clone)
        .transpose()
        .context(|| "--client-fd")?
    else {
        return prepare(run, given)?.run();
    };
    let name = run
        .new
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_default();
    // The client waits for the end of its pipe, so the copy must not stay open while orphans are kept.
    let is_kept = matches!(run.orphans, args::Orphans::Keep);
    let mut tell = |error: &Error| {
        let kind = EventKind::Failed {
            error: error.clone(),
        };
        let event = Event {
            run: RunId::random(),
            name: name.clone(),
            time: Time::now(),
            caller: None,
            kind,
        };
        client
            .write_all(&json_line(&event))
            .ignore("telling the client");
    };
    let launch = prepare(run, given).inspect_err(&mut tell)?;
    if is_kept {
        drop(client);
        return launch.run();
    }
    launch.run().inspect_err(tell)
}

/// The descriptors that the options named.
struct Given {
    client: Option<File>,
    report: Option<File>,
    spec: Option<File>,
}

/// A private copy of an inherited descriptor, which the command does not inherit in its turn.
fn take_descriptor(option: &str, fd: RawFd) -> Result<File> {
    let copy = duplicate(fd).context(|| format!("{option} {fd}"))?;
    if fd > libc::STDERR_FILENO {
        close_on_exec(fd);
    }
    Ok(copy.into())
}

fn take_report_descriptor(fd: RawFd) -> Result<File> {
    if !descriptor_flags(fd)
        .is_ok_and(|flags| flags.intersects(OFlag::O_ACCMODE) && !flags.contains(OFlag::O_CLOEXEC))
    {
        return Err(
            Error::usage(format!("--report-fd {fd} is not open for writing")).remedy(format!(
                "open it, as in:  wtjail --report-fd {fd} -- COMMAND {fd}> FILE"
            )),
        );
    }
    take_descriptor("--report-fd", fd)
}

/// For a command line that cannot be parsed: it must not leave an earlier run's report either.
pub fn forget_reports_in(arguments: &[OsString]) {
    let options: Vec<_> = arguments
        .iter()
        .map(|word| word.as_encoded_bytes())
        .take_while(|word| word != b"--")
        .collect();
    let separate = options
        .windows(2)
        .filter(|pair| pair[0] == b"--report")
        .map(|pair| pair[1]);
    let joined = options
        .iter()
        .filter_map(|word| word.strip_prefix(b"--report="));
    separate
        .chain(joined)
        .for_each(|path| forget_report(as_path(path)));
}

/// Checks the options, and makes the workspace if one was asked for.
fn prepare(run: Run, given: Given) -> Result<Launch> {
    let of_new = [
        ("--base", run.start.base.is_some()),
        ("--branch", run.start.branch.is_some()),
        ("--no-fetch", run.start.no_fetch),
    ];
    if let Some((option, _)) = of_new
        .into_iter()
        .find(|(_, is_given)| *is_given && run.new.is_none())
    {
        return Err(Error::usage(format!("{option} goes with --new NAME")));
    }
    let mut checkout = match run.new {
        Some(_) => checkout_of(None)?,
        None => run.place.checkout(run.command.first())?,
    };
    let config = Config::load(Some(checkout.repo.main_checkout()))?;
    let read_spec =
        |file| Spec::parse(&read_at_most(file, Spec::MAX_SIZE).context(|| "cannot read the spec")?);
    let given_spec = given.spec.map(read_spec).transpose()?;
    let spec_for = |program| {
        given_spec
            .clone()
            .map_or_else(|| run.spec(program, &config), Ok)
    };
    let spec = spec_for(crate::agents::program_in(&run.command))?;
    let (report, events) = (run.report.as_deref(), run.events.as_deref());
    // A set-up jail, and one inside another, is part of a run that has been told.
    let is_own_run = (given_spec.is_none() || given.client.is_some()) && !client::is_in_jail();
    let warnings = if is_own_run {
        rules::mistakes(checkout.repo.main_checkout())
    } else {
        Vec::new()
    };
    let deadline = Deadline::for_step("opening its report or its events file", spec.timeout)?;
    let outputs = Outputs::open(Places {
        report,
        report_fd: given.report,
        events,
        client: given.client,
    })?;
    drop(deadline);
    let declared = |root: &Path| {
        run.touches
            .iter()
            .map(|glob| touches::normalise(glob, root))
            .collect::<Result<Vec<_>>>()
    };
    let directory = match &run.new {
        Some(name) => {
            // A mistake that can be seen now should leave no workspace behind.
            landlock_abi().and(declared(&checkout.root))?;
            let workspaces = Workspaces::of(checkout.repo, config.workspace.clone(), run.quiet)?;
            // Set-up commands have no use for an agent's own files.
            checkout = workspaces.create(
                name,
                &run.start.for_workspace(),
                Existing::Reuse,
                &spec_for(None)?,
            )?;
            Some(checkout.root.clone())
        }
        None => run
            .place
            .worktree
            .as_ref()
            .and_then(|_| replacement_directory(&checkout, run.quiet)),
    };
    Ok(Launch {
        directory,
        touches: declared(&checkout.root)?.concat(),
        orphans: match run.orphans {
            args::Orphans::Kill => Orphans::Kill,
            args::Orphans::Wait => Orphans::Wait,
            args::Orphans::Keep => Orphans::Keep,
        },
        drift: match (run.no_drift, run.fail_on_drift) {
            (true, _) => DriftCheck::Skip,
            (_, Some(args::FailingDrift::Any)) => DriftCheck::Fail,
            (_, Some(args::FailingDrift::Unexplained)) => DriftCheck::FailIfUnexplained,
            (_, None) => DriftCheck::Report,
        },
        fails_on_violation: run.fail_on_violation,
        outputs,
        quiet: run.quiet,
        warnings,
        ..Launch::new(run.command, checkout, spec)
    })
}

/// The worktree's root, unless the current directory already belongs to that worktree.
fn replacement_directory(checkout: &Checkout, quiet: bool) -> Option<PathBuf> {
    let here = current_dir();
    let belongs = |here: &PathBuf| {
        here.starts_with(&checkout.root)
            && crate::discover::find(here).is_ok_and(|found| found.root == checkout.root)
    };
    if here.as_ref().is_ok_and(belongs) {
        return None;
    }
    if !quiet {
        let here = here.map_or("the current directory".into(), show);
        warn(format!(
            "{here} is outside the worktree, so the command starts in {}",
            show(&checkout.root)
        ));
    }
    Some(checkout.root.clone())
}

impl Run {
    /// All that the options and the files allow a jail for `program`.
    fn spec(&self, program: Option<&OsString>, config: &Config) -> Result<Spec> {
        let mut spec = Spec::load(&self.grants.selection(program), config)?;
        spec.allowed_refs.extend_from_slice(&self.allow_ref);
        spec.timeout = self.timeout;
        spec.checkpoints.take_if(|_| self.no_checkpoints);
        if self.net.is_some() || !self.allow_port.is_empty() {
            spec.network = Network::Only(self.allow_port.clone());
        }
        if self.landlock_only {
            spec.mode = Mode::LandlockOnly;
        }
        spec.check().map(|()| spec)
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
            None => [
                "name a worktree with --worktree PATH".into(),
                "or take this one with --in-place".into(),
            ],
        };
        let mistake = |what: &str| {
            Error::usage(format!(
                "{} is {what}, not a linked worktree",
                show(&checkout.root)
            ))
            .remedy(elsewhere)
        };
        match (&checkout.kind, &checkout.repo.main) {
            (CheckoutKind::Main, Main::Checkout(_)) if self.in_place => Ok(checkout),
            (CheckoutKind::Main, Main::Checkout(_)) => {
                Err(mistake("the main checkout").remedy(here))
            }
            (CheckoutKind::Main, _) => Err(mistake("a git directory")),
            _ => Ok(checkout),
        }
    }
}

impl Grants {
    pub fn is_empty(&self) -> bool {
        [&self.policy, &self.allow, &self.allow_read]
            .iter()
            .all(|list| list.is_empty())
            && self.allow_env.is_empty()
            && self.allow_host.is_empty()
    }

    pub fn selection(&self, program: Option<&OsString>) -> Selection {
        let policies = self.policy.iter().map(Into::into).collect();
        Selection {
            policies,
            allow: self.allow.clone(),
            allow_read: self.allow_read.clone(),
            allow_env: self.allow_env.clone(),
            allow_host: self.allow_host.clone(),
            program: program.cloned(),
        }
    }
}
