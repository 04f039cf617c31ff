//! `check` and `policy show`: what a jail may do, without starting one.
//!
//! They assemble a jail's rules as a launch does, so their answers agree with the broker's.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::args::{Format, GrantArgs, PlaceArgs};
use super::here::{checkout_holding, current_checkout, current_dir};
use super::output;
use super::policy_rows::PolicyRows;
use super::site::Site;
use crate::assembly::Assembly;
use crate::channel::client;
use crate::core::base::files::resolve;
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::repo::CheckoutKind;
use crate::core::store::lines::json_line;
use crate::env::with_home;
use crate::policy::config::Config;
use crate::report::{Exit, Violation};
use crate::spec::Spec;

#[derive(Serialize)]
struct CheckJson {
    allowed: bool,
    violations: Vec<Violation>,
}

pub fn check(
    paths: &[PathBuf],
    place: &PlaceArgs,
    grants: &GrantArgs,
    format: Format,
) -> Result<bool> {
    let jail = match enclosing_jail(place, grants)? {
        Some(jail) => jail,
        None => planned_jail(place, grants, None)?,
    };

    let mut violations = Vec::new();
    for path in paths {
        let resolved =
            resolve_argument(path).context(|| format!("cannot resolve {}", show(path)))?;
        violations.extend(jail.check(&resolved, "open", ""));
    }

    let json = CheckJson {
        allowed: violations.is_empty(),
        violations,
    };
    format.print(&json, || output::violation_lines(&json.violations))?;
    Ok(json.allowed)
}

fn resolve_argument(path: &Path) -> io::Result<PathBuf> {
    resolve(&std::path::absolute(with_home(path))?)
}

/// `policy show`. Where no jail would run, it shows the policies alone.
pub fn show_grants(
    program: Option<&OsString>,
    place: &PlaceArgs,
    grants: &GrantArgs,
    format: Format,
) -> Result<bool> {
    // The user's own policies can be shown outside a repository too.
    let here = current_checkout().ok();
    let is_in_worktree = current_dir()
        .and_then(Site::at)
        .is_ok_and(|site| site.checkout.kind != CheckoutKind::Main);
    let has_place =
        place.worktree.is_some() || !place.with.is_empty() || place.in_place || is_in_worktree;

    let rows = match enclosing_jail(place, grants)? {
        Some(jail) if program.is_none() => PolicyRows::of_jail(&jail),
        _ if has_place => PolicyRows::of_jail(&planned_jail(place, grants, program)?),
        _ => {
            let config = Config::load(here.as_ref().map(|here| here.repo.main_checkout()))?;
            let spec = Spec::load(&grants.selection(program), &config)?;
            PolicyRows::of_policy(&spec.policy)
        }
    };
    format.print(&rows, || rows.lines())?;
    Ok(true)
}

/// Answers a client that was built without the `launcher` feature.
pub fn print_spec(dir: &Path, program: &OsString, policies: &[OsString]) -> Result<Exit> {
    // The client's own arguments were text.
    let policies: Vec<String> = policies.iter().map(show).collect();
    let policies: Vec<&str> = policies.iter().map(String::as_str).collect();

    let (json, status) = match Spec::for_command(dir, program, &policies) {
        Ok(spec) => (json_line(&spec), 0),
        Err(error) => (json_line(&error), 1),
    };
    output::raw(&json)?;
    Ok(Exit::code(status))
}

/// The jail that this process is in, unless the options describe another.
fn enclosing_jail(place: &PlaceArgs, grants: &GrantArgs) -> Result<Option<Assembly>> {
    let Some(jail) = client::describe()? else {
        return Ok(None);
    };
    if !grants.is_empty() || !place.with.is_empty() {
        return Ok(None);
    }

    let checkout = match place.worktree {
        Some(_) => Site::of(place, None)?.checkout,
        None => checkout_holding(jail.root.as_path())?,
    };
    let tmpdir = jail.tmpdir();
    let consulted = Assembly::consult(&checkout, jail.spec, tmpdir)?;
    consulted.steer_through(jail.root.as_path());
    Ok(Some(consulted))
}

/// The jail that a launch of `program` with these options would start.
fn planned_jail(
    place: &PlaceArgs,
    grants: &GrantArgs,
    program: Option<&OsString>,
) -> Result<Assembly> {
    let site = Site::of(place, None)?;
    Assembly::consult(&site.checkout, site.spec(&grants.selection(program))?, None)
}
