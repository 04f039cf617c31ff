//! The arguments and the variables that the command gets.
//!
//! No limit rests on a variable that the command could change, except that a push without git's
//! trace is refused.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use nix::unistd::execve;

use super::git_settings;
use super::request::Launch;
use super::resources::{Judge, Resources};
use crate::agents::cause::Cause;
use crate::agents::{self, Launching};
use crate::assembly::{Assembly, settings_saver};
use crate::channel::client;
use crate::core::base::bytes::of_path;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result, glob};
use crate::core::confine::spawn::Invocation;
use crate::core::repo::{Checkout, LOCATION_VARIABLES};
use crate::core::sys::startup;
use crate::guards::pushes::{TRACE_FILE, TRACE_VARIABLE};
use crate::rules;
use crate::shims::{Behind, DEPTH_VARIABLE};
use crate::spec::{Policy, Pushes, Setting};
use crate::state::KeptSettings;
use crate::state::ports::{self, KnownPorts};

type Variables = BTreeMap<OsString, OsString>;

/// Lists the variables that `[set]` gave, so that a jail inside this one does not take them for the
/// user's.
const SET_BY_POLICY: &str = "WTJAIL_SET";

/// An agent that is only asked for its version or its help runs no tool, and gets no more options:
/// a wrapper may look for the question in its first argument.
fn agent_to_prepare(command: &[OsString]) -> Option<&'static dyn agents::Adapter> {
    match command {
        [_, only] if agents::is_question(std::slice::from_ref(only)) => None,
        [program, ..] => agents::adapter_of(program),
        [] => None,
    }
}

/// If the command is an agent that saves its settings, the jail is also given what saves them.
pub fn command(
    launch: &Launch,
    assembly: &mut Assembly,
    resources: &Resources,
    judge: &Judge,
) -> Result<Invocation> {
    let mut variables = variables(launch, resources, judge)?;
    let mut arguments = launch.command.clone();

    let position = agents::program_index(&arguments);
    if let Some(agent) = agent_to_prepare(arguments.get(position..).unwrap_or_default()) {
        let repo = &launch.checkout.repo;
        let policy = &launch.spec.policy;
        let here = std::env::current_dir().unwrap_or_else(|_| launch.checkout.root.clone());
        let rules = LazyCell::new(|| rules::load(repo.main_checkout()));

        // The user's own settings for git may hold a password, and anyone can read a command line.
        let mut gits_variables = vec![TRACE_VARIABLE];
        if std::env::var_os(git_settings::VARIABLE).is_none() {
            gits_variables.push(git_settings::VARIABLE);
        }

        let mut agents_arguments = arguments.split_off(position);
        agent.prepare(&mut Launching {
            arguments: &mut agents_arguments,
            variables: &mut variables,
            gits_variables: &gits_variables,
            kept: &KeptSettings::of(&repo.common, agent.name()).read()?,
            directory: launch.directory.as_deref().unwrap_or(&here),
            main_checkout: repo.main_checkout(),
            tmpdir: &resources.tmpdir,
            has_broker: judge.is_a_broker(),
            hides_files: !policy.hide.is_empty(),
            has_rule_for: &|tool| rules.has_one_for(tool),
            is_writable: &|path| assembly.plan().is_writable(path),
        })?;
        arguments.append(&mut agents_arguments);

        let saver = settings_saver(agent, &assembly.plan(), policy);
        assembly.jail.settings_saver = saver;
    }

    let mut program = None;
    if let Some(behind) = &launch.behind_shim {
        pass_over_shim(&mut variables, behind);
        // A wrapper looks the program up itself. If there is none, the empty path is not found.
        if position == 0 {
            let path = behind.program.as_deref().map_or(&[][..], of_path);
            program = Some(c_string(path)?);
        }
    }
    Ok(Invocation {
        program,
        directory: launch.directory.clone(),
        ..invocation(arguments, &variables)?
    })
}

/// Becomes the program behind a shim, with no new jail. It returns only an error.
pub fn become_program(program: &Path, command: Vec<OsString>, depth: u32) -> Result<Infallible> {
    let mut variables: Variables = std::env::vars_os().collect();
    variables.insert(DEPTH_VARIABLE.into(), depth.to_string().into());
    let invocation = invocation(command, &variables)?;

    startup::restore();
    execve(
        &c_string(of_path(program))?,
        &invocation.arguments,
        &invocation.environment,
    )
    .context(|| format!("cannot run {}", show(program)))
}

/// Takes the shims off PATH. The program is confined by now, and so is whatever it starts.
fn pass_over_shim(variables: &mut Variables, behind: &Behind) {
    if let (Some(path), Some(shorter)) =
        (variables.get_mut(OsStr::new("PATH")), &behind.search_path)
    {
        path.clone_from(shorter);
    }
    variables.insert(DEPTH_VARIABLE.into(), behind.depth.to_string().into());
}

fn invocation(arguments: Vec<OsString>, variables: &Variables) -> Result<Invocation> {
    let arguments = arguments.iter().map(|word| c_string(word.as_bytes()));
    let assignments = variables
        .iter()
        .map(|(name, value)| c_string(&[name.as_bytes(), b"=", value.as_bytes()].concat()));
    Ok(Invocation {
        arguments: arguments.collect::<Result<_>>()?,
        environment: assignments.collect::<Result<_>>()?,
        ..Invocation::default()
    })
}

fn c_string(word: &[u8]) -> Result<CString> {
    CString::new(word).context(|| "the command or its environment holds a NUL")
}

fn variables(launch: &Launch, resources: &Resources, judge: &Judge) -> Result<Variables> {
    let policy = &launch.spec.policy;
    let mut variables: Variables = std::env::vars_os()
        .filter(|(name, _)| is_passed_on(name, policy))
        .collect();

    describe_jail(&mut variables, &launch.checkout, &resources.tmpdir, judge);
    apply_settings(&mut variables, &policy.set)?;
    if let Some(proxy) = &resources.proxy {
        for (name, value) in proxy.variables() {
            variables.insert(name.into(), value.into());
        }
    }

    // The user's own trace stays, unless pushes have to be judged.
    let has_own_trace = variables.contains_key(OsStr::new(TRACE_VARIABLE));
    if judge.is_a_broker() && (policy.push == Pushes::Own || !has_own_trace) {
        variables.insert(TRACE_VARIABLE.into(), TRACE_FILE.into());
    }

    // Whatever the command is, it may start an agent.
    for agent in agents::ADAPTERS {
        for (name, value) in agent.variables() {
            variables.insert(name.into(), value.into());
        }
    }
    variables.remove(OsStr::new(Cause::VARIABLE));
    if let Some(directory) = &launch.directory {
        variables.insert("PWD".into(), directory.into());
    }

    let settings = variables.entry(git_settings::VARIABLE.into()).or_default();
    for checkout in launch.checkouts() {
        // In a jail, writing the file would be a violation. The enclosing launch has done so.
        if !judge.is_enclosing() {
            git_settings::write_file(checkout);
        }
        git_settings::add_to(settings, checkout);
    }
    Ok(variables)
}

fn is_passed_on(name: &OsStr, policy: &Policy) -> bool {
    let is_listed = match &policy.env {
        Some(globs) => globs
            .iter()
            .any(|glob| glob::matches_name(glob.as_bytes(), name.as_bytes())),
        None => true,
    };
    let points_git_elsewhere = LOCATION_VARIABLES.iter().any(|location| name == *location);

    is_listed && !points_git_elsewhere && !policy.removes(name.as_bytes())
}

/// Adds the variables that tell a command where it is.
fn describe_jail(variables: &mut Variables, checkout: &Checkout, tmpdir: &Path, judge: &Judge) {
    variables.insert("WTJAIL_WORKTREE".into(), checkout.root.clone().into());
    variables.insert("WTJAIL_NAME".into(), checkout.name().into());
    variables.insert(
        "WTJAIL_PORT".into(),
        first_port(checkout, judge).to_string().into(),
    );
    variables.insert(
        "WTJAIL_META_ROOT".into(),
        checkout.repo.main_checkout().into(),
    );

    variables.insert("TMPDIR".into(), tmpdir.into());
    for name in ["TMP", "TEMP"] {
        if let Some(value) = variables.get_mut(OsStr::new(name)) {
            *value = tmpdir.into();
        }
    }
}

fn first_port(checkout: &Checkout, judge: &Judge) -> u16 {
    let common = &checkout.repo.common;
    let root = &checkout.root;
    if !judge.is_enclosing() {
        return ports::assign(common, root);
    }

    // Inside a jail, writing the register would be a violation, so the broker is asked to.
    if let Some(port) = KnownPorts::read(common).of(root) {
        return port;
    }
    match client::port(root).ignore("asking for ports") {
        Some(Some(port)) => port,
        // A broker of wtjail 0.1 does not know the request.
        _ => ports::by_path(root),
    }
}

/// Gives the variables of `[set]` their values, except those that the user has set.
fn apply_settings(variables: &mut Variables, settings: &[Setting]) -> Result<()> {
    let mut set_by_policy: Vec<String> = match variables.remove(OsStr::new(SET_BY_POLICY)) {
        Some(names) => show(names).split_whitespace().map(str::to_owned).collect(),
        None => Vec::new(),
    };
    let given = variables.clone();
    let lookup = |name: &str| {
        let value = given
            .get(OsStr::new(name))
            .filter(|value| !value.is_empty())?;
        Some(value.as_bytes().to_vec())
    };

    for setting in settings {
        let name = &setting.name;
        if given.contains_key(OsStr::new(name)) && !set_by_policy.contains(name) {
            continue;
        }
        if let Some(value) = setting.value(&lookup)? {
            variables.insert(name.into(), OsString::from_vec(value));
            set_by_policy.retain(|other| other != name);
            set_by_policy.push(name.clone());
        }
    }

    if !set_by_policy.is_empty() {
        variables.insert(SET_BY_POLICY.into(), set_by_policy.join(" ").into());
    }
    Ok(())
}
