//! `check` and `policy show`.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::Serialize;

use super::args::{Format, Grants, Place};
use super::here::checkout_of;
use super::output;
use crate::assembly::Assembly;
use crate::channel::client;
use crate::core::base::files::resolve;
use crate::core::base::text::show as text;
use crate::core::base::{Context, Result};
use crate::core::repo::{Checkout, CheckoutKind};
use crate::core::terms::Grant;
use crate::env::with_home;
use crate::policy::config::Config;
use crate::report::Violation;
use crate::spec::{Pushes, Spec};

/// The jail that this process is in, unless the options describe another.
fn enclosing(place: &Place, grants: &Grants) -> Result<Option<Assembly>> {
    let Some(jail) = client::describe()?.filter(|_| grants.is_empty()) else {
        return Ok(None);
    };
    let checkout = match place.worktree {
        Some(_) => place.checkout(None)?,
        None => checkout_of(Some(jail.root.as_path()))?,
    };
    let tmpdir = jail.tmpdir();
    let consulted = Assembly::consult(&checkout, jail.spec, tmpdir)?;
    consulted.steer_through(jail.root.as_path());
    Ok(Some(consulted))
}

fn planned(checkout: &Checkout, grants: &Grants, program: Option<&OsString>) -> Result<Assembly> {
    let config = Config::load(Some(checkout.repo.main_checkout()))?;
    Assembly::consult(
        checkout,
        Spec::load(&grants.selection(program), &config)?,
        None,
    )
}

#[derive(Serialize)]
struct Verdict<'a> {
    allowed: bool,
    violations: &'a [Violation],
}

pub fn check(paths: &[PathBuf], place: &Place, grants: &Grants, format: Format) -> Result<bool> {
    let jail = enclosing(place, grants)?
        .map_or_else(|| planned(&place.checkout(None)?, grants, None), Ok)?;
    let mut violations = Vec::new();
    for path in paths {
        let resolved = std::path::absolute(with_home(path)).and_then(|path| resolve(&path));
        violations.extend(jail.check(
            &resolved.context(|| format!("cannot resolve {}", text(path)))?,
            "open",
            "",
        ));
    }
    let verdict = Verdict {
        allowed: violations.is_empty(),
        violations: &violations,
    };
    format
        .print(&verdict, || output::violation_lines(&violations))
        .map(|()| verdict.allowed)
}

#[derive(Serialize)]
struct Row {
    kind: &'static str,
    value: String,
    source: String,
}

pub fn show(
    program: Option<&OsString>,
    place: &Place,
    grants: &Grants,
    format: Format,
) -> Result<bool> {
    let here = checkout_of(None).ok();
    let is_placed = place.worktree.is_some()
        || place.in_place
        || here
            .as_ref()
            .is_some_and(|here| here.kind != CheckoutKind::Main);
    let jail = match enclosing(place, grants)?.filter(|_| program.is_none()) {
        None if is_placed => Some(planned(&place.checkout(None)?, grants, program)?),
        enclosing => enclosing,
    };
    let policy = match &jail {
        Some(jail) => jail.spec().policy.clone(),
        None => {
            Spec::load(
                &grants.selection(program),
                &Config::load(here.as_ref().map(|here| here.repo.main_checkout()))?,
            )?
            .policy
        }
    };
    let row = |kind, value: String, source: &str| Row {
        kind,
        value,
        source: source.to_owned(),
    };
    let mut rows = Vec::new();
    if let Some(jail) = &jail {
        let checkout = &jail.plan().checkout;
        rows.push(row("write", text(&checkout.root), "the worktree"));
        rows.extend(
            checkout
                .admin()
                .map(|admin| row("write", text(admin), "the worktree's git state")),
        );
        rows.push(row(
            "git",
            text(&checkout.repo.common),
            "new objects, and the worktree's own refs",
        ));
    }
    let tmpdir = jail.as_ref().and_then(|jail| jail.tmpdir.as_ref());
    rows.push(row(
        "write",
        tmpdir.map_or("$TMPDIR".into(), text),
        "private to each run",
    ));
    let in_force = policy.grants_in_force().cloned().collect();
    let lists: [(_, Option<&Vec<Grant>>); 8] = [
        ("write", Some(&in_force)),
        ("shared", Some(&policy.shared)),
        ("protect", Some(&policy.protect)),
        ("read", policy.read.as_ref()),
        ("sockets", policy.sockets.as_ref()),
        ("closed", Some(&policy.closed_sockets)),
        ("server", policy.servers.as_ref()),
        ("reveal", Some(&policy.allow_read)),
    ];
    for (kind, list) in lists {
        rows.extend(
            list.into_iter()
                .flatten()
                .map(|grant| row(kind, grant.path.to_string(), &grant.origin.to_string())),
        );
    }
    rows.extend(
        policy
            .sockets
            .iter()
            .filter(|list| list.is_empty())
            .map(|_| {
                row(
                    "sockets",
                    "only where it may write".into(),
                    "the policies together",
                )
            }),
    );
    rows.extend(
        policy
            .env
            .iter()
            .map(|names| row("env", names.join(" "), "the policies together")),
    );
    rows.extend(policy.limits.each().map(|(name, _, limit)| {
        row(
            "limit",
            format!("{name} = {limit}"),
            "the lowest of the policies",
        )
    }));
    rows.extend(policy.set.iter().map(|set| {
        row(
            "set",
            format!("{}={}", set.name, set.value),
            &set.origin.to_string(),
        )
    }));
    let together = |kind, words: &[String]| {
        (!words.is_empty()).then(|| row(kind, words.join(" "), "the policies together"))
    };
    rows.extend(
        (policy.push == Pushes::Own).then(|| row("push", "own".into(), "the policies together")),
    );
    rows.extend(
        together("unset", &policy.unset)
            .into_iter()
            .chain(together("keep", &policy.allow_env)),
    );
    rows.extend(
        policy
            .hosts
            .iter()
            .flat_map(|hosts| together("hosts", &[&["localhost".into()], &hosts[..]].concat())),
    );
    for table in &policy.hide {
        let readers = if table.readers.is_empty() {
            String::new()
        } else {
            format!(" (for {})", table.readers.join("|"))
        };
        let ignored = table
            .ignored
            .iter()
            .map(|name| format!("{name}, where another checkout ignores it"));
        let entries = table
            .paths
            .iter()
            .map(|entry| entry.path.to_string())
            .chain(table.anywhere.clone())
            .chain(ignored);
        rows.extend(entries.map(|entry| row("hide", entry + &readers, &table.origin.to_string())));
    }
    for reserve in &policy.reserve {
        let programs = if reserve.programs.is_empty() {
            "nobody".into()
        } else {
            reserve.programs.join("|")
        };
        for (what, list) in [
            ("deleting", &reserve.deleting),
            ("writing", &reserve.writing),
        ] {
            let value = |entry: &Grant| format!("{} ({what}, for {programs})", entry.path);
            rows.extend(
                list.iter()
                    .map(|entry| row("reserve", value(entry), &reserve.origin.to_string())),
            );
        }
    }
    for quiet in &policy.quiet {
        let by = [
            &quiet.programs,
            &quiet.subcommands,
            &quiet.commands,
            &quiet.operations,
        ]
        .map(|words| words.join("|"));
        let by = by
            .into_iter()
            .filter(|words| !words.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
        let by = if by.is_empty() {
            by
        } else {
            format!(" ({by})")
        };
        rows.extend(
            quiet
                .paths
                .iter()
                .map(|path| row("quiet", format!("{path}{by}"), &quiet.origin.to_string())),
        );
    }
    format.print(&rows, || {
        output::table(
            rows.iter()
                .map(|row| [row.kind.into(), row.value.clone(), row.source.clone()]),
        )
    })?;
    Ok(true)
}
