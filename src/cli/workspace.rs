//! The commands of a workspace's life cycle.

use serde::Serialize;

use super::args::{Format, Making, Named, Remove, WorkspaceCommand};
use super::here::checkout_of;
use super::{list, output};
use crate::core::base::text::{from_bytes, print_error, show};
use crate::core::base::{Error, Result};
use crate::core::repo::Checkout;
use crate::policy::config::Config;
use crate::report::Changes;
use crate::spec::{Retention, Spec};
use crate::wording::counted;
use crate::workspace;
use crate::workspace::{Caution, Existing, Workspaces};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

/// The JSON of `path` when there is none.
#[derive(Serialize)]
struct Missing<'a> {
    exists: bool,
    reason: &'a str,
}

pub fn run(command: WorkspaceCommand) -> Result<bool> {
    let here = checkout_of(None)?;
    let config = Config::load(Some(here.repo.main_checkout()))?;
    let workspaces = |quiet| Workspaces::of(here.repo.clone(), config.workspace.clone(), quiet);
    let make = |Making {
                    named,
                    start,
                    quiet,
                    grants,
                },
                existing| {
        let spec = Spec::load(&grants.selection(None), &config)?;
        print_place(
            &workspaces(quiet)?.create(&named.name, &start.for_workspace(), existing, &spec)?,
            &named,
        )
    };
    match command {
        WorkspaceCommand::New(making) => make(making, Existing::Refuse),
        WorkspaceCommand::Restore(making) => make(making, Existing::Restore),
        WorkspaceCommand::Path(named) => match workspaces(false)?.find_any(named.name.as_str())? {
            Some(checkout) => print_place(&checkout, &named),
            None => {
                let why = missing(&named.name);
                print_error(format_args!("wtjail: {why}"));
                named
                    .format
                    .print(
                        &Missing {
                            exists: false,
                            reason: &why.message,
                        },
                        Vec::new,
                    )
                    .map(|()| false)
            }
        },
        WorkspaceCommand::Exists(Named { name, format }) => {
            let path = workspaces(false)?
                .find(&name)?
                .map(|checkout| show(checkout.root));
            let existence = Existence {
                name: name.as_str(),
                exists: path.is_some(),
                path,
            };
            format
                .print(&existence, Vec::new)
                .map(|()| existence.exists)
        }
        WorkspaceCommand::List {
            names: true,
            format,
        } => {
            let names: Vec<_> = workspaces(true)?
                .roots()?
                .iter()
                .filter_map(|root| root.file_name())
                .map(show)
                .collect();
            format.print(&names, || names.clone()).map(|()| true)
        }
        WorkspaceCommand::List { format, .. } => {
            let listed = workspace::list(&workspaces(false)?)?;
            if format.json {
                format.print(&listed, Vec::new)
            } else {
                list::print(&listed)
            }
            .map(|()| true)
        }
        WorkspaceCommand::Changes {
            name,
            patch,
            format,
        } => {
            let checkout = match &name {
                Some(name) => workspaces(false)?
                    .find_any(name)?
                    .ok_or_else(|| missing(name))?,
                None => here.clone(),
            };
            let print = if patch { print_patch } else { print_changes };
            print(&checkout, config.workspace.default_branch.clone(), format).map(|()| true)
        }
        WorkspaceCommand::Remove(options) => remove(&workspaces(false)?, options, config.retention),
    }
}

fn print_changes(
    checkout: &Checkout,
    default_branch: Option<String>,
    format: Format,
) -> Result<()> {
    let changes = workspace::changes(checkout, default_branch)?;
    let totals = format!(
        "{}, {}",
        counted(changes.commits, "commit"),
        counted(changes.files.len(), "file")
    );
    let heading = format!(
        "{}: {totals}",
        changes.branch.as_deref().unwrap_or("no branch")
    );
    format.print(&changes, || {
        [heading]
            .into_iter()
            .chain(changes.files.iter().map(|file| format!("  {file}")))
            .collect()
    })
}

fn print_patch(checkout: &Checkout, default_branch: Option<String>, format: Format) -> Result<()> {
    #[derive(Serialize)]
    struct WithPatch {
        #[serde(flatten)]
        changes: Changes,
        patch: String,
    }
    let (changes, patch) = workspace::patch(checkout, default_branch)?;
    if format.json {
        format.print(
            &WithPatch {
                changes,
                patch: from_bytes(&patch),
            },
            Vec::new,
        )
    } else {
        output::text_of_file(&patch)
    }
}

/// One name gets one object in JSON, and anything else an array. A workspace that is kept does not hold up the others.
fn remove(workspaces: &Workspaces, options: Remove, retention: Retention) -> Result<bool> {
    let names = if options.merged {
        workspaces.merged()?
    } else {
        options.name
    };
    let (caution, is_one) = (
        if options.force {
            Caution::Force
        } else {
            Caution::KeepWork
        },
        names.len() == 1 && !options.merged,
    );
    let remove = if options.delete_branch {
        Workspaces::remove_with_branch
    } else {
        Workspaces::remove
    };
    let mut rows = Vec::new();
    for name in &names {
        let (path, reason) = match remove(workspaces, name, caution, retention)? {
            workspace::Removal::Removed(path) => (Some(show(path)), None),
            workspace::Removal::Refused(why) => {
                print_error(format_args!("wtjail: {why}"));
                (None, Some(why.message))
            }
        };
        rows.push(Removal {
            name: name.as_str(),
            removed: path.is_some(),
            path,
            reason,
        });
    }
    let removed = rows
        .iter()
        .filter(|row| row.removed && options.merged)
        .map(|row| format!("removed {}", row.name));
    match rows.first().filter(|_| is_one) {
        Some(one) => options.format.print(one, Vec::new),
        None => options.format.print(&rows, || removed.collect()),
    }?;
    Ok(rows.iter().all(|row| row.removed))
}

pub fn missing(name: impl std::fmt::Display) -> Error {
    Error::repository(format!("there is no valid workspace named {name}"))
        .remedy(format!("make it, or bring it back:  wtjail restore {name}"))
}

fn print_place(checkout: &Checkout, named: &Named) -> Result<bool> {
    let (name, path) = (named.name.as_str(), &checkout.root);
    if named.format.json {
        named.format.print(
            &Place {
                name,
                path: show(path),
                branch: checkout.short_branch()?,
            },
            Vec::new,
        )?;
    } else {
        output::path(path)?;
    }
    Ok(true)
}
