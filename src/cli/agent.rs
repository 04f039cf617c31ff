//! What an agent calls, and the commands that set it up: `hook`, the shell prefix, and `rules`.

use std::collections::HashSet;
use std::os::unix::process::CommandExt;

use serde::Serialize;

use super::args::{Format, SettingsFile};
use super::here::{checkout_of, current_dir};
use super::output;
use crate::agents;
use crate::agents::HOOKED;
use crate::agents::cause::Cause;
use crate::agents::hooks::ShellCommand;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::terms::RunId;
use crate::hook;
use crate::hook::shell::Place;
use crate::report::Exit;
use crate::rules;
use crate::rules::{Entry, Rule};
use crate::run::{DriftCheck, Launch, Orphans, Tmpdir};
use crate::wording::{counted, warn};

pub fn hook(agent: Option<&str>) -> Result<Exit> {
    let name = agent.unwrap_or(HOOKED.name());
    let agent = agents::hooked(name)
        .ok_or_else(|| Error::usage(format!("there is no hook for `{name}`")))?;
    let reply = hook::answer(agent, std::io::stdin().lock());
    Ok(Exit::code(
        output::raw(&reply.output).map_or(reply.code_if_unwritten, |()| reply.code),
    ))
}

pub fn shell(shell: ShellCommand) -> Result<Exit> {
    let (place, command) = (hook::shell::place_for(&shell)?, shell.command);
    let jail = match place {
        Place::Jail(jail) => *jail,
        Place::Here(cause) => {
            let [program, arguments @ ..] = command.as_slice() else {
                return Ok(Exit::code(0));
            };
            let marked = cause.map(|cause| (Cause::VARIABLE, cause.value()));
            return Err(std::process::Command::new(program)
                .args(arguments)
                .envs(marked)
                .exec())
            .context(|| format!("cannot run {}", show(program)));
        }
    };
    let launch = Launch {
        // Under an outer jail the hook tells the agent of refusals. Without one, the summary does.
        quiet: jail.tmpdir.is_some(),
        tmpdir: jail.tmpdir.map_or(Tmpdir::Private, Tmpdir::Shared),
        run: RunId::for_key(&jail.subagent),
        orphans: Orphans::Keep,
        drift: DriftCheck::Skip,
        ..Launch::new(command, jail.checkout, jail.spec)
    };
    launch.run()
}

#[derive(Serialize)]
struct Installation {
    settings: String,
    installed: bool,
    changed: bool,
}

pub fn set_installed(
    SettingsFile {
        settings: file,
        format,
    }: SettingsFile,
    wanted: bool,
) -> Result<bool> {
    let file = file.or_else(|| HOOKED.settings_file()).ok_or_else(|| {
        Error::usage("HOME is not set").remedy("name the file with --settings FILE")
    })?;
    let changed = HOOKED.set_installed(&file, wanted)?;
    let said = match (wanted, changed) {
        (true, true) => "the hook is now in",
        (true, false) => "the hook is already in",
        (false, true) => "the hook is now out of",
        (false, false) => "the hook is not in",
    };
    let installation = Installation {
        settings: show(&file),
        installed: wanted,
        changed,
    };
    format
        .print(&installation, || vec![format!("{said} {}", show(&file))])
        .map(|()| true)
}

#[derive(Serialize)]
struct ListedRule {
    id: String,
    tool_name: String,
    severity: &'static str,
    message: String,
    see: Option<String>,
    source: String,
}

impl ListedRule {
    fn new(rule: Rule, source: String) -> Self {
        let (tool_name, severity) = (rule.tools.join("|"), rule.severity.word());
        Self {
            id: rule.id,
            tool_name,
            severity,
            message: rule.message,
            see: rule.see,
            source,
        }
    }
}

#[derive(Serialize)]
struct RuleTest<'a> {
    ok: bool,
    rules: usize,
    failures: &'a [String],
}

fn rules_in_force() -> Result<Vec<Entry>> {
    let project = checkout_of(None)
        .map(|here| here.repo.main_checkout().to_owned())
        .or_else(|_| current_dir())?;
    let registry = rules::load(&project);
    registry.mistake.map_or(Ok(registry.entries), Err)
}

pub fn list_rules(format: Format) -> Result<bool> {
    let mut rules = Vec::new();
    for Entry { rule, source } in rules_in_force()? {
        match rule.and_then(|rule| {
            rule.validate()
                .map(|()| rule)
                .map_err(|error| error.at(&source))
        }) {
            Ok(rule) => rules.push(ListedRule::new(rule, source)),
            Err(error) => warn(format!("left out: {}", error.message)),
        }
    }
    let row = |rule: &ListedRule| {
        [
            rule.id.clone(),
            rule.severity.into(),
            rule.tool_name.clone(),
            rule.source.clone(),
        ]
    };
    format
        .print(&rules, || output::table(rules.iter().map(row)))
        .map(|()| true)
}

pub fn test_rules(format: Format) -> Result<bool> {
    let entries = rules_in_force()?;
    let (mut failures, mut ids) = (Vec::new(), HashSet::new());
    for Entry { rule, source } in &entries {
        match rule {
            Err(error) => failures.push(error.message.clone()),
            Ok(rule) => {
                let repeated = (!ids.insert(&rule.id)).then(|| {
                    Error::usage(format!("rule {}: an earlier rule has this id", rule.id))
                });
                failures.extend(
                    rule.test()
                        .into_iter()
                        .chain(repeated)
                        .map(|error| error.at(source).message),
                );
            }
        }
    }
    format.print(
        &RuleTest {
            ok: failures.is_empty(),
            rules: entries.len(),
            failures: &failures,
        },
        || {
            let total = format!(
                "{}, {}",
                counted(entries.len(), "rule"),
                counted(failures.len(), "failure")
            );
            failures
                .iter()
                .map(|failure| format!("FAIL {failure}"))
                .chain([total])
                .collect()
        },
    )?;
    Ok(failures.is_empty())
}
