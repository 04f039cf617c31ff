//! The commands that only look: `snapshot`, `drift`, `violations` and `doctor`.

use std::fs::File;
use std::io::stdin;
use std::path::Path;

use serde::Serialize;

use super::args::Format;
use super::here::{checkout_holding, current_checkout};
use super::output;
use crate::channel::client;
use crate::core::base::files::read_at_most;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::Repo;
use crate::core::store::lines::json_line;
use crate::doctor::{self, Diagnosis, Status};
use crate::observers::drift::Snapshot;
use crate::report::{Drift, Violation};
use crate::status::HashCaching;
use crate::wording::counted;

pub fn snapshot() -> Result<bool> {
    let repo = current_checkout()?.repo;
    let snapshot = Snapshot::take(&repo, HashCaching::Consult)?;
    output::raw(&json_line(&snapshot))?;
    Ok(true)
}

#[derive(Serialize)]
struct DriftJson {
    meta_root: String,
    meta_root_state_drift: bool,
    drift: Drift,
}

impl DriftJson {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!(
            "meta_root_state_drift: {}",
            self.meta_root_state_drift
        )];
        for detail in self.drift.lines(usize::MAX) {
            lines.push(format!("  - {detail}"));
        }
        lines
    }
}

/// Compares the main checkout with the snapshot in `file`. The answer is yes if nothing changed.
pub fn drift(file: &Path, format: Format) -> Result<bool> {
    let mut before = read_snapshot(file)?;
    let repo = repo_of(&before, file)?;
    let mut after = Snapshot::take(&repo, HashCaching::Consult)?;

    // The snapshot may have been saved in the main checkout, and is no drift itself. One that came
    // through a pipe has no path.
    if let Ok(own_path) = file.canonicalize() {
        before.leave_out(&own_path);
        after.leave_out(&own_path);
    }

    let drift = before.drift_to(&after, Some(&repo));
    let json = DriftJson {
        meta_root: show(repo.main_checkout()),
        meta_root_state_drift: drift.happened(),
        drift,
    };
    format.print(&json, || json.lines())?;
    Ok(!json.meta_root_state_drift)
}

fn read_snapshot(file: &Path) -> Result<Snapshot> {
    let failed = || format!("cannot read {}", show(file));
    let content = if file == Path::new("-") {
        read_at_most(stdin(), Snapshot::MAX_SIZE).context(failed)?
    } else {
        let opened = File::open(file).context(failed)?;
        read_at_most(opened, Snapshot::MAX_SIZE).context(failed)?
    };

    let remedy = "take one with:  wtjail snapshot > FILE";
    Snapshot::parse(&content).map_err(|error| error.at(show(file)).remedy(remedy))
}

/// The repository that `snapshot` was taken of. It fails if the current one is another.
fn repo_of(snapshot: &Snapshot, file: &Path) -> Result<Repo> {
    let repo = match current_checkout() {
        Ok(here) => here.repo,
        // The worktree in which the snapshot was taken may be gone by now.
        Err(_) => checkout_holding(snapshot.main_checkout.as_path())?.repo,
    };
    if snapshot.git_dir.as_path() == repo.common {
        return Ok(repo);
    }

    let other = &snapshot.main_checkout;
    let this = show(repo.main_checkout());
    let message = format!(
        "{} is a snapshot of another repository, {other}",
        show(file)
    );
    let remedy = format!("this one is {this}; run wtjail drift in the other");
    Err(Error::usage(message).remedy(remedy))
}

#[derive(Serialize)]
struct ViolationsJson {
    violations: Vec<Violation>,
    violations_dropped: u64,
}

impl ViolationsJson {
    fn lines(&self) -> Vec<String> {
        let mut lines = output::violation_lines(&self.violations);
        if self.violations_dropped > 0 {
            let dropped = counted(self.violations_dropped as usize, "more violation");
            lines.push(format!("and {dropped}"));
        }
        lines
    }
}

pub fn violations(format: Format) -> Result<bool> {
    let Some((violations, violations_dropped)) = client::violations()? else {
        let error = Error::usage("this is not inside a jail with a broker");
        return Err(error.remedy("from outside, use:  wtjail log"));
    };

    let json = ViolationsJson {
        violations,
        violations_dropped,
    };
    format.print(&json, || json.lines())?;
    Ok(true)
}

pub fn doctor(format: Format) -> Result<bool> {
    // The machine can be examined outside a repository too.
    let here = current_checkout().ok();
    let diagnosis = doctor::examine(here.as_ref());
    format.print(&diagnosis, || diagnosis_lines(&diagnosis))?;
    Ok(diagnosis.ok)
}

pub fn diagnosis_lines(diagnosis: &Diagnosis) -> Vec<String> {
    let mut rows = Vec::new();
    for check in &diagnosis.checks {
        let status = match check.status {
            Status::Ok => "ok",
            Status::Limited => "limited",
            Status::Failed => "FAILED",
        };
        rows.push([status.into(), check.name.into(), check.detail.clone()]);
        for remedy in &check.remedies {
            rows.push([String::new(), String::new(), format!("-> {remedy}")]);
        }
    }
    output::table(rows)
}
