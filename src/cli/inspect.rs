//! `snapshot`, `drift`, `violations` and `doctor`.

use std::fs::File;
use std::path::Path;

use serde::Serialize;

use super::args::Format;
use super::here::checkout_of;
use super::output;
use crate::channel::client;
use crate::core::base::files::read_at_most;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::store::lines::json_line;
use crate::doctor;
use crate::doctor::{Diagnosis, Status};
use crate::observers::drift::Snapshot;
use crate::report::{Drift, Violation};
use crate::status::HashCaching;
use crate::wording::counted;

#[derive(Serialize)]
struct Comparison<'a> {
    meta_root: String,
    meta_root_state_drift: bool,
    drift: &'a Drift,
}

#[derive(Serialize)]
struct Refused<'a> {
    violations: &'a [Violation],
    violations_dropped: u64,
}

pub fn snapshot() -> Result<bool> {
    output::raw(&json_line(&Snapshot::take(
        &checkout_of(None)?.repo,
        HashCaching::Consult,
    )?))
    .map(|()| true)
}

pub fn drift(file: &Path, format: Format) -> Result<bool> {
    let content = if file == Path::new("-") {
        read_at_most(std::io::stdin(), Snapshot::MAX_SIZE)
    } else {
        File::open(file).and_then(|file| read_at_most(file, Snapshot::MAX_SIZE))
    };
    let before = Snapshot::parse(&content.context(|| format!("cannot read {}", show(file)))?);
    let mut before = before.map_err(|error| {
        error
            .at(show(file))
            .remedy("take one with:  wtjail snapshot > FILE")
    })?;
    // The worktree that took the snapshot may be gone by now.
    let repo = checkout_of(None)
        .or_else(|_| checkout_of(Some(before.meta_root.as_path())))?
        .repo;
    if before.git_dir.as_path() != repo.common {
        return Err(Error::usage(format!(
            "{} is a snapshot of another repository, {}",
            show(file),
            before.meta_root
        ))
        .remedy(format!(
            "this one is {}; run wtjail drift in the other",
            show(repo.main_checkout())
        )));
    }
    let mut after = Snapshot::take(&repo, HashCaching::Consult)?;
    for own in file.canonicalize().iter() {
        before.leave_out(own);
        after.leave_out(own);
    }
    let drift = before.drift_to(&after, Some(&repo));
    format.print(
        &Comparison {
            meta_root: show(repo.main_checkout()),
            meta_root_state_drift: drift.happened(),
            drift: &drift,
        },
        || {
            let details = drift
                .lines(usize::MAX)
                .into_iter()
                .map(|line| format!("  - {line}"));
            [format!("meta_root_state_drift: {}", drift.happened())]
                .into_iter()
                .chain(details)
                .collect()
        },
    )?;
    Ok(!drift.happened())
}

pub fn violations(format: Format) -> Result<bool> {
    let (violations, dropped) = client::violations()?.ok_or_else(|| {
        Error::usage("this is not inside a jail with a broker")
            .remedy("from outside, use:  wtjail log")
    })?;
    format.print(
        &Refused {
            violations: &violations,
            violations_dropped: dropped,
        },
        || {
            let mut lines = output::violation_lines(&violations);
            lines.extend(
                (dropped > 0)
                    .then(|| format!("and {}", counted(dropped as usize, "more violation"))),
            );
            lines
        },
    )?;
    Ok(true)
}

pub fn doctor(format: Format) -> Result<bool> {
    let diagnosis = doctor::examine(checkout_of(None).ok().as_ref());
    format.print(&diagnosis, || diagnosis_lines(&diagnosis))?;
    Ok(diagnosis.ok)
}

pub fn diagnosis_lines(diagnosis: &Diagnosis) -> Vec<String> {
    let rows = diagnosis.checks.iter().flat_map(|check| {
        let status = match check.status {
            Status::Ok => "ok",
            Status::Limited => "limited",
            Status::Failed => "FAILED",
        };
        let remedies = check
            .remedies
            .iter()
            .map(|remedy| [String::new(), String::new(), format!("-> {remedy}")]);
        [[status.into(), check.name.into(), check.detail.clone()]]
            .into_iter()
            .chain(remedies)
    });
    output::table(rows)
}
