//! The arguments and the variables that the command gets.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::owner::{Judge, Owner};
use super::settings::Launch;
use crate::agents;
use crate::agents::Launching;
use crate::agents::cause::Cause;
use crate::assembly::{Jail, Saves, TRACE};
use crate::channel::client;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result, glob};
use crate::core::confine::spawn::Invocation;
use crate::core::git::for_jailed_git;
use crate::core::repo::{Checkout, LOCATION_VARIABLES};
use crate::net::Proxy;
use crate::rules;
use crate::spec::{Pushes, Setting};
use crate::state::{KeptSettings, ports};

pub fn command(
    launch: &Launch,
    jail: &mut Jail,
    owner: &Owner,
    judge: &Judge,
) -> Result<Invocation> {
    let (checkout, tmpdir) = (&launch.checkout, owner.tmpdir.as_path());
    let is_passed = |name: &OsString| {
        let is_listed = |globs: &Vec<String>| {
            globs
                .iter()
                .any(|glob| glob::matches_name(glob.as_bytes(), name.as_bytes()))
        };
        !LOCATION_VARIABLES.iter().any(|location| name == location)
            && jail.spec().policy.env.as_ref().is_none_or(is_listed)
            && !jail.spec().policy.removes(name.as_bytes())
    };
    let mut variables: BTreeMap<_, _> = std::env::vars_os()
        .filter(|(name, _)| is_passed(name))
        .collect();
    variables.insert("WTJAIL_WORKTREE".into(), checkout.root.clone().into());
    variables.insert(
        "WTJAIL_NAME".into(),
        checkout.root.file_name().unwrap_or_default().into(),
    );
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
        variables
            .entry(name.into())
            .and_modify(|value| *value = tmpdir.into());
    }
    apply_settings(&jail.spec().policy.set, &mut variables)?;
    variables.extend(
        owner
            .proxy
            .iter()
            .flat_map(Proxy::variables)
            .map(|(name, value)| (name.into(), value.into())),
    );
    // A user's own trace stays, unless pushes have to be judged.
    if !matches!(judge, Judge::Nobody)
        && (jail.spec().policy.push == Pushes::Own || !variables.contains_key(OsStr::new(TRACE.0)))
    {
        variables.insert(TRACE.0.into(), TRACE.1.into());
    }
    // Whatever the command is, it may start an agent.
    let of_agents = agents::ALL.into_iter().flat_map(|agent| agent.variables());
    variables.extend(of_agents.map(|(name, value)| (name.into(), value.into())));
    if let Some(directory) = &launch.directory {
        variables.insert("PWD".into(), directory.into());
    }
    let count = variables
        .get(&OsString::from("GIT_CONFIG_COUNT"))
        .and_then(|count| count.to_str()?.parse::<u16>().ok());
    for (index, (key, value)) in (usize::from(count.unwrap_or(0))..).zip(for_jailed_git(
        checkout,
        !matches!(judge, Judge::EnclosingBroker(_)),
    )) {
        variables.insert(format!("GIT_CONFIG_KEY_{index}").into(), key);
        variables.insert(format!("GIT_CONFIG_VALUE_{index}").into(), value);
        variables.insert("GIT_CONFIG_COUNT".into(), (index + 1).to_string().into());
    }
    let mut arguments = launch.command.clone();
    variables.remove(&OsString::from(Cause::VARIABLE));
    let index = agents::program_index(&arguments);
    if let Some(agent) = arguments
        .get(index)
        .and_then(|program| agents::of_program(program))
    {
        let mut its_own = arguments.split_off(index);
        let here = std::env::current_dir().unwrap_or_else(|_| checkout.root.clone());
        let rules = LazyCell::new(|| rules::load(checkout.repo.main_checkout()));
        agent.prepare(&mut Launching {
            arguments: &mut its_own,
            variables: &mut variables,
            kept: &KeptSettings::of(&checkout.repo.common, agent.name()).read()?,
            directory: launch.directory.as_deref().unwrap_or(&here),
            meta_root: checkout.repo.main_checkout(),
            tmpdir,
            has_broker: !matches!(judge, Judge::Nobody),
            hides_files: !jail.spec().policy.hide.is_empty(),
            has_rule_for: &|tool| rules.has_one_for(tool),
            is_writable: &|path| jail.plan().is_writable(path),
        })?;
        arguments.append(&mut its_own);
        let saves = Saves::new(agent, &jail.plan(), &jail.spec().policy);
        jail.saves = saves;
    }
    let assignments = variables
        .into_iter()
        .map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
    let failed = || "the command or its environment holds a NUL";
    Ok(Invocation {
        arguments: arguments
            .into_iter()
            .map(|word| CString::new(word.into_vec()))
            .collect::<Result<_, _>>()
            .context(failed)?,
        environment: assignments
            .map(CString::new)
            .collect::<Result<_, _>>()
            .context(failed)?,
        directory: launch.directory.clone(),
    })
}

fn first_port(checkout: &Checkout, judge: &Judge) -> u16 {
    let (common, root) = (&checkout.repo.common, &checkout.root);
    match judge {
        // Writing the register from here would be a violation. A broker of wtjail 0.1 does not know the request.
        Judge::EnclosingBroker(_) => ports::KnownPorts::read(common)
            .of(root)
            .or_else(|| client::port(root).ignore("asking for ports")?)
            .unwrap_or_else(|| ports::by_path(root)),
        _ => ports::assign(common, root),
    }
}

/// Lists the variables that `[set]` gave, so that a jail inside this one does not take them for the user's.
const SET_BY_POLICY: &str = "WTJAIL_SET";

fn apply_settings(
    settings: &[Setting],
    variables: &mut BTreeMap<OsString, OsString>,
) -> Result<()> {
    let inherited = variables
        .remove(OsStr::new(SET_BY_POLICY))
        .map(show)
        .unwrap_or_default();
    let mut names: Vec<_> = inherited.split_whitespace().collect();
    let given = variables.clone();
    let lookup = |name: &str| {
        given
            .get(OsStr::new(name))
            .map(|value| value.as_bytes().to_vec())
            .filter(|value| !value.is_empty())
    };
    for setting in settings {
        let is_users = given.contains_key(OsStr::new(&setting.name))
            && !names.contains(&setting.name.as_str());
        if let Some(value) = (!is_users)
            .then(|| setting.value(&lookup))
            .transpose()?
            .flatten()
        {
            variables.insert(setting.name.clone().into(), OsString::from_vec(value));
            names.retain(|name| *name != setting.name);
            names.push(&setting.name);
        }
    }
    variables.extend((!names.is_empty()).then(|| (SET_BY_POLICY.into(), names.join(" ").into())));
    Ok(())
}
