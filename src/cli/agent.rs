//! What Claude Code calls, and the commands that set it up: `hook`, the shell prefix, and `rules`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use serde_json::json;

use super::args::{Format, SettingsFile};
use super::{checkout_of, current_dir, output};
use crate::gitguard::Terms;
use crate::hook::{self, settings};
use crate::model::text::{counted, show, warn};
use crate::model::{Context, Error, Exit, Result};
use crate::rules::{self, Entry, Rule};
use crate::run::{Launch, Options, Orphans, Outputs, Tmpdir};

pub fn hook() -> Exit {
    let reply = hook::answer(std::io::stdin().lock());
    reply.complaints.iter().for_each(warn);
    // A denial that cannot be written must still deny.
    let is_lost = output::raw(&reply.output).is_err() && reply.denies;
    Exit::code(if is_lost { hook::BLOCK } else { reply.code })
}

pub fn shell(script: &OsString) -> Result<Exit> {
    let command = hook::shell::command(script);
    let Some((checkout, surroundings)) = hook::shell::jail_here()? else {
        let [program, arguments @ ..] = command.as_slice() else { return Ok(Exit::code(0)) };
        return Err(std::process::Command::new(program).args(arguments).exec())
            .context(|| format!("cannot run {}", show(program)));
    };
    // Under an outer jail the hook tells the agent of refusals. Without one, the summary does.
    let quiet = surroundings.tmpdir.is_some();
    let options =
        Options { orphans: Orphans::Keep, no_drift: true, quiet, may_signal_outside: true, ..Options::default() };
    let terms = Terms { touches: Vec::new(), pid: std::process::id(), ..surroundings.terms };
    let tmpdir = surroundings.tmpdir.map_or(Tmpdir::Private, Tmpdir::Shared);
    Launch {
        command,
        checkout,
        directory: None,
        policy: surroundings.policy,
        terms,
        tmpdir,
        outputs: Outputs::default(),
        options,
    }
    .run()
}

pub fn set_installed(SettingsFile { settings: file, format }: SettingsFile, wanted: bool) -> Result<bool> {
    let file = file
        .or_else(settings::users_file)
        .ok_or_else(|| Error::usage("HOME is not set").remedy("name the file with --settings FILE"))?;
    let changed = settings::set_installed(&file, wanted)?;
    let said = match (wanted, changed) {
        (true, true) => "the hook is now in",
        (true, false) => "the hook is already in",
        (false, true) => "the hook is now out of",
        (false, false) => "the hook is not in",
    };
    format.print(&json!({"settings": show(&file), "installed": wanted, "changed": changed}), || {
        vec![format!("{said} {}", show(&file))]
    })?;
    Ok(true)
}

fn rules_in_force() -> Result<Vec<Entry>> {
    let project = checkout_of(None).map(|here| here.repo.meta_root().to_owned()).or_else(|_| current_dir())?;
    let registry = rules::load(&project, None);
    registry.mistake.map_or(Ok(registry.entries), Err)
}

pub fn list_rules(format: Format) -> Result<bool> {
    let mut rules: Vec<(Rule, String)> = Vec::new();
    for Entry { rule, source } in rules_in_force()? {
        match rule.and_then(|rule| rule.validate().map(|()| rule).map_err(|error| error.at(&source))) {
            Ok(rule) => rules.push((rule, source)),
            Err(error) => warn(format!("left out: {}", error.message)),
        }
    }
    let fields = |(rule, source): &(Rule, String)| json!({"id": rule.id, "tool_name": rule.tools.join("|"), "severity": rule.severity.word(), "message": rule.message, "see": rule.see, "source": source});
    let row = |(rule, source): &(Rule, String)| {
        [rule.id.clone(), rule.severity.word().into(), rule.tools.join("|"), source.clone()]
    };
    format.print(&rules.iter().map(fields).collect::<Vec<_>>(), || output::table(rules.iter().map(row))).map(|()| true)
}

pub fn test_rules(format: Format) -> Result<bool> {
    let entries = rules_in_force()?;
    let (mut failures, mut ids) = (Vec::new(), HashSet::new());
    for Entry { rule, source } in &entries {
        match rule {
            Err(error) => failures.push(error.message.clone()),
            Ok(rule) => {
                let repeated = (!ids.insert(&rule.id))
                    .then(|| Error::usage(format!("rule {}: an earlier rule has this id", rule.id)));
                failures.extend(rule.test().into_iter().chain(repeated).map(|error| error.at(source).message));
            }
        }
    }
    format.print(&json!({"ok": failures.is_empty(), "rules": entries.len(), "failures": failures}), || {
        let total = format!("{}, {}", counted(entries.len(), "rule"), counted(failures.len(), "failure"));
        failures.iter().map(|failure| format!("FAIL {failure}")).chain([total]).collect()
    })?;
    Ok(failures.is_empty())
}
