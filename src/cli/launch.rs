//! `wtjail [OPTIONS] -- COMMAND`: turning the options into a `Launch`, which `run` carries out.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::slice;

use super::args::{FailingDrift, OrphanFate, PlaceArgs, RunArgs};
use super::descriptors::GivenDescriptors;
use super::here::{current_checkout, current_dir};
use super::launch_line::LaunchLine;
use super::site::Site;
use crate::agents::program_in;
use crate::assembly::further_checkouts;
use crate::channel::client;
use crate::core::base::bytes::as_path;
use crate::core::base::files::read_at_most;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::confine::landlock_abi;
use crate::core::store::lines::json_line;
use crate::core::terms::{Network, RunId};
use crate::policy::config::Config;
use crate::policy::touches;
use crate::report::{Event, EventKind, Exit, Mode, Time};
use crate::run::{DriftCheck, Launch, Orphans, Outputs, Places, forget_report};
use crate::spec::Spec;
use crate::supervise::Deadline;
use crate::wording::warn;
use crate::workspace::{self, Existing, NewWorkspace, Workspaces};
use crate::{discover, rules};

pub fn run(line: LaunchLine) -> Result<Exit> {
    let options = &line.options;
    let given = GivenDescriptors::take(options)?;
    let Some(client) = &given.client else {
        return prepare(line, given)?.run();
    };

    let mut client = ClientPipe {
        pipe: client.try_clone().context(|| "--client-fd")?,
        name: options
            .new
            .as_ref()
            .map_or_else(String::new, ToString::to_string),
    };
    let keeps_orphans = matches!(options.orphans, OrphanFate::Keep);
    let launch = prepare(line, given).inspect_err(|error| client.tell(error))?;

    // The client waits for the end of its pipe, so this copy must not stay open for the orphans.
    if keeps_orphans {
        drop(client);
        return launch.run();
    }
    launch.run().inspect_err(|error| client.tell(error))
}

/// A copy of the pipe to the library's client, for telling it why a launch failed.
struct ClientPipe {
    pipe: File,
    /// The name that was given to `--new`, or else an empty string.
    name: String,
}

impl ClientPipe {
    fn tell(&mut self, error: &Error) {
        let event = Event {
            run: RunId::random(),
            name: self.name.clone(),
            time: Time::now(),
            caller: None,
            kind: EventKind::Failed {
                error: error.clone(),
            },
        };
        self.pipe
            .write_all(&json_line(&event))
            .ignore("telling the client");
    }
}

/// Clears the `--report` files of a command line that cannot be parsed.
///
/// A script could otherwise take an earlier run's report for this one's.
pub fn forget_reports_in(arguments: &[OsString]) {
    let mut follows_option = false;
    for argument in arguments {
        let word = argument.as_encoded_bytes();
        if word == b"--" {
            break;
        }
        if follows_option {
            forget_report(as_path(word));
        }
        if let Some(path) = word.strip_prefix(b"--report=") {
            forget_report(as_path(path));
        }
        follows_option = word == b"--report";
    }
}

/// Checks the options, and makes the workspace if one was asked for.
fn prepare(mut line: LaunchLine, given: GivenDescriptors) -> Result<Launch> {
    line.take_agents_worktree()?;
    let lasting_words = line.lasting_words();
    let LaunchLine {
        options,
        behind_shim,
        agents_directory,
        ..
    } = line;

    let mut site = starting_site(&options, agents_directory)?;
    let configs = site.configs()?;
    let given_spec = match given.spec {
        Some(file) => Some(read_spec(file)?),
        None => None,
    };
    let mut spec = spec_for(
        program_in(&options.command),
        &options,
        &configs,
        given_spec.as_ref(),
    )?;

    // A set-up jail, or a jail inside another, is part of a run that has had these warnings.
    let is_set_up_jail = given_spec.is_some() && given.client.is_none();
    let mut warnings = Vec::new();
    if !is_set_up_jail && !client::is_in_jail() {
        warnings = rules::mistakes(site.checkout.repo.main_checkout());
    }

    let deadline = Deadline::for_step("opening its report or its events file", spec.timeout)?;
    let outputs = Outputs::open(Places {
        report: options.report.as_deref(),
        report_fd: given.report,
        events: options.events.as_deref(),
        client: given.client,
    })?;
    drop(deadline);

    let mut directory = None;
    if let (Some(name), Some(config)) = (&options.new, configs.first()) {
        // A mistake that can be seen now should leave no workspace behind.
        landlock_abi()?;
        declared_globs(&options, &site.checkout.root)?;

        let repo = site.checkout.repo;
        let workspaces = Workspaces::of(repo, config.workspace.clone(), options.notes())?;
        // Set-up commands have no use for an agent's own files, or for other repositories.
        let set_up_spec = spec_for(None, &options, slice::from_ref(config), given_spec.as_ref())?;
        let wanted = NewWorkspace {
            name,
            start: options.start.branch_start(),
            existing: Existing::Reuse,
            spec: &set_up_spec,
        };
        site.checkout = workspace::create(&workspaces, &wanted)?;
        directory = Some(site.checkout.root.clone());
    } else if options.place.worktree.is_some() {
        directory = directory_to_enter(&site, &options);
    }
    site.extend(&mut spec, &configs);

    let resuming_options = [place_words(&site, &options), lasting_words].concat();
    Ok(Launch {
        run: options.run_id.clone().unwrap_or_else(RunId::random),
        kind: options.run_kind.unwrap_or_default(),
        behind_shim,
        resuming_options: (given_spec.is_none() && !client::is_in_jail())
            .then_some(resuming_options),
        further: further_checkouts(&site.checkout, &spec)?,
        directory,
        touches: declared_globs(&options, &site.checkout.root)?,
        orphans: orphans_of(&options),
        drift: drift_check_of(&options),
        fails_on_violation: options.fail_on_violation,
        outputs,
        quiet: options.quiet,
        warnings,
        ..Launch::new(options.command, site.checkout, spec)
    })
}

/// Where to jail. With `--new`, its checkout is the current one, which only names the repository.
fn starting_site(options: &RunArgs, agents_directory: Option<PathBuf>) -> Result<Site> {
    if options.new.is_some() {
        let mut site = Site::alone(current_checkout()?);
        site.add(&options.place)?;
        return Ok(site);
    }
    if let Some(option) = options.start.first_given() {
        return Err(Error::usage(format!("{option} goes with --new NAME")));
    }
    let place = PlaceArgs {
        worktree: options.place.worktree.clone().or(agents_directory),
        ..options.place.clone()
    };
    Site::of(&place, options.command.first())
}

/// The options that lead back to `site`.
fn place_words(site: &Site, options: &RunArgs) -> Vec<String> {
    match &options.new {
        Some(name) if name.as_str().starts_with('-') => vec![format!("--new={name}")],
        Some(name) => vec!["--new".into(), name.to_string()],
        None if options.place.in_place && options.place.worktree.is_none() => Vec::new(),
        None => vec!["--worktree".into(), show(site.root())],
    }
}

fn read_spec(file: File) -> Result<Spec> {
    let content = read_at_most(file, Spec::MAX_SIZE).context(|| "cannot read the spec")?;
    Spec::parse(&content)
}

/// All that a jail for `program` may do. A spec that was given replaces the options and the files.
fn spec_for(
    program: Option<&OsString>,
    options: &RunArgs,
    configs: &[Config],
    given: Option<&Spec>,
) -> Result<Spec> {
    if let Some(spec) = given {
        return Ok(spec.clone());
    }

    let mut spec = Spec::load_for_all(&options.grants.selection(program), configs)?;
    spec.allowed_refs.extend_from_slice(&options.allow_ref);
    spec.timeout = options.timeout;
    if options.no_checkpoints {
        spec.checkpoints = None;
    }
    if options.net.is_some() || !options.allow_port.is_empty() {
        spec.network = Network::Only(options.allow_port.clone());
    }
    if options.landlock_only {
        spec.mode = Mode::LandlockOnly;
    }

    spec.check()?;
    Ok(spec)
}

/// The globs of `--touches`, relative to the worktree at `root`.
fn declared_globs(options: &RunArgs, root: &Path) -> Result<Vec<String>> {
    let mut globs = Vec::new();
    for written in &options.touches {
        globs.extend(touches::normalise(written, root)?);
    }
    Ok(globs)
}

fn orphans_of(options: &RunArgs) -> Orphans {
    match options.orphans {
        OrphanFate::Kill => Orphans::Kill,
        OrphanFate::Wait => Orphans::Wait,
        OrphanFate::Keep => Orphans::Keep,
    }
}

fn drift_check_of(options: &RunArgs) -> DriftCheck {
    if options.no_drift {
        return DriftCheck::Skip;
    }
    match options.fail_on_drift {
        Some(FailingDrift::Any) => DriftCheck::Fail,
        Some(FailingDrift::Unexplained) => DriftCheck::FailIfUnexplained,
        None => DriftCheck::Report,
    }
}

/// Returns the site's root, unless the current directory is known to belong to the site.
fn directory_to_enter(site: &Site, options: &RunArgs) -> Option<PathBuf> {
    let root = site.root();
    let is_in_site = |here: &Path| match &site.folder {
        Some(folder) => here.starts_with(folder),
        None => site.checkouts().any(|own| belongs_to(here, &own.root)),
    };
    let here = match current_dir() {
        Ok(here) if is_in_site(&here) => return None,
        Ok(here) => show(here),
        Err(_) => "the current directory".into(),
    };
    if !options.quiet {
        let root = show(root);
        warn(format!(
            "{here} is outside the worktree, so the command starts in {root}"
        ));
    }
    Some(root.to_owned())
}

/// A directory below `root` may still belong to another worktree that is nested there.
fn belongs_to(dir: &Path, root: &Path) -> bool {
    dir.starts_with(root) && discover::find(dir).is_ok_and(|found| found.root == root)
}
