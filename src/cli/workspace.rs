//! The commands of a workspace's life cycle.

use serde::Serialize;

use super::args::{Format, Making, Named, WorkspaceCommand};
use super::here::checkout_of;
use super::output;
use crate::model::text::{counted, print_error, show};
use crate::model::{Changes, Error, Result};
use crate::policy::Spec;
use crate::policy::config::Config;
use crate::repo::Checkout;
use crate::workspace::{self, Caution, Existing, Listed, Name, Workspaces};

/// The JSON of `new`, `restore` and `path`.
#[derive(Serialize)]
struct Place<'a> {
    name: &'a str,
    path: String,
    branch: Option<String>,
}

#[derive(Serialize)]
struct Existence<'a> {
    name: &'a str,
    exists: bool,
    path: Option<String>,
}

#[derive(Serialize)]
struct Removal<'a> {
    name: &'a str,
    removed: bool,
    path: String,
}

/// The JSON of a command whose answer is no. Its first field is always false.
#[derive(Serialize)]
#[serde(untagged)]
enum No<'a> {
    Missing { exists: bool, reason: &'a str },
    Kept { removed: bool, reason: &'a str },
}

pub fn run(command: WorkspaceCommand) -> Result<bool> {
    let here = checkout_of(None)?;
    let config = Config::load(Some(here.repo.meta_root()))?;
    let workspaces = |quiet| Workspaces::of(here.repo.clone(), config.workspace.clone(), quiet);
    let make = |Making { named, start, quiet, grants }, existing| {
        let spec = Spec::load(&grants.selection(None), &config)?;
        print_place(&workspaces(quiet)?.create(&named.name, &start.for_workspace(), existing, &spec)?, &named)
    };
    match command {
        WorkspaceCommand::New(making) => make(making, Existing::Refuse),
        WorkspaceCommand::Restore(making) => make(making, Existing::Restore),
        WorkspaceCommand::Path(named) => match workspaces(false)?.find_any(&named.name)? {
            Some(checkout) => print_place(&checkout, &named),
            None => {
                let why = missing(&named.name);
                answer_no(&why, &No::Missing { exists: false, reason: &why.message }, named.format)
            }
        },
        WorkspaceCommand::Exists(Named { name, format }) => {
            let path = workspaces(false)?.find(&name)?.map(|checkout| show(checkout.root));
            let existence = Existence { name: name.as_str(), exists: path.is_some(), path };
            format.print(&existence, Vec::new).map(|()| existence.exists)
        }
        WorkspaceCommand::List(format) => {
            let listed = workspace::list(&workspaces(false)?)?;
            let heading = ["NAME", "BRANCH", "STATE", "CHANGES", "PATH"].map(String::from);
            format.print(&listed, || output::table([heading].into_iter().chain(listed.iter().map(row)))).map(|()| true)
        }
        WorkspaceCommand::Changes { name, format } => {
            let checkout = match &name {
                Some(name) => workspaces(false)?.find_any(name)?.ok_or_else(|| missing(name))?,
                None => here.clone(),
            };
            let changes = workspace::changes(&checkout, config.workspace.default_branch.clone())?;
            let heading = format!("{}: {}", changes.branch.as_deref().unwrap_or("no branch"), totals(&changes));
            format.print(&changes, || {
                [heading].into_iter().chain(changes.files.iter().map(|file| format!("  {file}"))).collect()
            })?;
            Ok(true)
        }
        WorkspaceCommand::Remove { named: Named { name, format }, force } => {
            let caution = if force { Caution::Force } else { Caution::KeepWork };
            match workspaces(false)?.remove(&name, caution, config.retention)? {
                workspace::Removal::Removed(path) => format
                    .print(&Removal { name: name.as_str(), removed: true, path: show(path) }, Vec::new)
                    .map(|()| true),
                workspace::Removal::Refused(why) => {
                    answer_no(&why, &No::Kept { removed: false, reason: &why.message }, format)
                }
            }
        }
    }
}

pub fn missing(name: &Name) -> Error {
    Error::repository(format!("there is no valid workspace named {name}"))
        .remedy(format!("make it, or bring it back:  wtjail restore {name}"))
}

fn answer_no(why: &Error, answer: &No<'_>, format: Format) -> Result<bool> {
    print_error(format_args!("wtjail: {why}"));
    format.print(answer, Vec::new).map(|()| false)
}

fn print_place(checkout: &Checkout, named: &Named) -> Result<bool> {
    let (name, path) = (named.name.as_str(), &checkout.root);
    if named.format.json {
        named.format.print(&Place { name, path: show(path), branch: checkout.short_branch()? }, Vec::new)?;
    } else {
        output::path(path)?;
    }
    Ok(true)
}

fn totals(changes: &Changes) -> String {
    format!("{}, {}", counted(changes.commits, "commit"), counted(changes.files.len(), "file"))
}

fn row(listed: &Listed) -> [String; 5] {
    let state = match (listed.running, listed.exists) {
        (true, _) => "running",
        (_, true) => "idle",
        _ => "damaged",
    };
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    [
        listed.name.clone(),
        or_dash(listed.branch.clone()),
        state.into(),
        or_dash(listed.changes.as_ref().map(totals)),
        listed.path.clone(),
    ]
}
