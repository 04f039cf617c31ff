//! The commands of a workspace's life: `new`, `restore`, `path`, `exists`, `list`, `changes` and
//! `remove`. Each calls one operation of `crate::workspace`, and prints what came of it.

use serde::Serialize;

use super::args::{Format, GrantArgs, NameArgs, NewArgs, RemoveArgs, WorkspaceCommand};
use super::here::current_checkout;
use super::{list, output};
use crate::core::base::text::{from_bytes, show};
use crate::core::base::{Error, Result};
use crate::core::repo::{Checkout, name_of};
use crate::policy::config::Config;
use crate::report::Changes;
use crate::spec::Spec;
use crate::workspace::{
    self, Caution, Existing, Name, NewWorkspace, Notes, Removal, RemovalTerms, Workspaces,
    linked_roots,
};

/// The current checkout, and the config of its repository.
struct CurrentProject {
    here: Checkout,
    config: Config,
}

impl CurrentProject {
    fn workspaces(&self, notes: Notes) -> Result<Workspaces> {
        Workspaces::of(self.here.repo.clone(), self.config.workspace.clone(), notes)
    }

    /// The worktree that `list` calls `name`, if it can be used.
    fn find(&self, name: &str) -> Result<Option<Checkout>> {
        Ok(self.workspaces(Notes::Shown)?.find(name)?.usable())
    }

    fn no_such_workspace(&self, name: &str) -> Error {
        match self.workspaces(Notes::Hidden) {
            Ok(workspaces) => no_such_workspace(name, &workspaces.nearest_to(name)),
            Err(error) => error,
        }
    }

    /// The worktree that `list` calls `name`, or the current one if no name is given.
    fn named_or_current(&self, name: Option<&str>) -> Result<Checkout> {
        match name {
            Some(name) => self.find(name)?.ok_or_else(|| self.no_such_workspace(name)),
            None => Ok(self.here.clone()),
        }
    }
}

pub fn run(command: WorkspaceCommand) -> Result<bool> {
    let here = current_checkout()?;
    let config = Config::load(Some(here.repo.main_checkout()))?;
    let project = CurrentProject { here, config };

    match command {
        WorkspaceCommand::New(options) => create(&project, &options, Existing::Refuse),
        WorkspaceCommand::Restore(options) => create(&project, &options, Existing::Restore),
        WorkspaceCommand::Path { name, format } => path(&project, &name, format),
        WorkspaceCommand::Exists(options) => exists(&project, &options),
        WorkspaceCommand::List { names, format } if names => list_names(&project, format),
        WorkspaceCommand::List { format, .. } => list_worktrees(&project, format),
        WorkspaceCommand::Changes {
            name,
            patch,
            format,
        } => {
            let checkout = project.named_or_current(name.as_deref())?;
            let default_branch = project.config.workspace.default_branch;
            if patch {
                print_patch(&checkout, default_branch, format)
            } else {
                print_changes(&checkout, default_branch, format)
            }
        }
        WorkspaceCommand::Remove(options) => remove(&project, &options),
    }
}

/// `nearest` is the end of the message, from `Workspaces::nearest_to`.
pub fn no_such_workspace(name: &str, nearest: &str) -> Error {
    Error::repository(format!("there is no valid workspace named {name}{nearest}"))
        .remedy(format!("make it, or bring it back:  wtjail restore {name}"))
}

/// `name` as that of a workspace. Other worktrees can have names that no workspace can.
pub fn workspace_name(name: &str) -> Result<Name> {
    name.parse()
        .map_err(|why| Error::usage(format!("invalid name `{name}`: {why}")))
}

/// The spec of the jails for `pre_remove`, if there are such commands.
pub fn teardown_spec(grants: &GrantArgs, config: &Config) -> Result<Option<Spec>> {
    if config
        .workspace
        .pre_remove
        .as_ref()
        .is_none_or(Vec::is_empty)
    {
        return Ok(None);
    }
    Spec::load(&grants.selection(None), config).map(Some)
}

fn create(project: &CurrentProject, options: &NewArgs, existing: Existing) -> Result<bool> {
    let spec = Spec::load(&options.grants.selection(None), &project.config)?;
    let notes = if options.quiet {
        Notes::Hidden
    } else {
        Notes::Shown
    };
    let wanted = NewWorkspace {
        name: &options.named.name,
        start: options.start.branch_start(),
        existing,
        spec: &spec,
    };

    let checkout = workspace::create(&project.workspaces(notes)?, &wanted)?;
    print_location(&checkout, options.named.name.as_str(), options.named.format)?;
    Ok(true)
}

/// The JSON of `new`, `restore` and `path`.
#[derive(Serialize)]
struct LocationJson<'a> {
    name: &'a str,
    path: String,
    branch: Option<String>,
}

fn print_location(checkout: &Checkout, name: &str, format: Format) -> Result<()> {
    if !format.json {
        return output::path(&checkout.root);
    }
    output::json(&LocationJson {
        name,
        path: show(&checkout.root),
        branch: checkout.short_branch()?,
    })
}

/// The JSON of `path` when there is no such worktree.
#[derive(Serialize)]
struct NoPathJson<'a> {
    exists: bool,
    reason: &'a str,
}

fn path(project: &CurrentProject, name: &str, format: Format) -> Result<bool> {
    if let Some(checkout) = project.find(name)? {
        print_location(&checkout, name, format)?;
        return Ok(true);
    }

    let why = project.no_such_workspace(workspace_name(name)?.as_str());
    output::error(&why);
    format.print_if_json(&NoPathJson {
        exists: false,
        reason: &why.message,
    })?;
    Ok(false)
}

#[derive(Serialize)]
struct ExistsJson<'a> {
    name: &'a str,
    exists: bool,
    path: Option<String>,
}

fn exists(project: &CurrentProject, options: &NameArgs) -> Result<bool> {
    let found = project.workspaces(Notes::Shown)?.finished(&options.name)?;
    let json = ExistsJson {
        name: options.name.as_str(),
        exists: found.is_some(),
        path: found.map(|checkout| show(checkout.root)),
    };
    options.format.print_if_json(&json)?;
    Ok(json.exists)
}

fn list_names(project: &CurrentProject, format: Format) -> Result<bool> {
    let workspaces = project.workspaces(Notes::Hidden)?;
    let roots = linked_roots(&workspaces.repo)?;
    let names: Vec<_> = roots.iter().map(|root| show(name_of(root))).collect();
    format.print(&names, || names.clone())?;
    Ok(true)
}

fn list_worktrees(project: &CurrentProject, format: Format) -> Result<bool> {
    let listed = workspace::list(&project.workspaces(Notes::Shown)?)?;
    if format.json {
        output::json(&listed)?;
    } else {
        list::print(&listed)?;
    }
    Ok(true)
}

fn print_changes(
    checkout: &Checkout,
    default_branch: Option<String>,
    format: Format,
) -> Result<bool> {
    let changes = workspace::changes(checkout, default_branch)?;
    format.print(&changes, || change_lines(&changes))?;
    Ok(true)
}

fn change_lines(changes: &Changes) -> Vec<String> {
    let branch = changes.branch.as_deref().unwrap_or("no branch");
    let mut lines = vec![format!("{branch}: {}", output::totals(changes))];
    lines.extend(changes.files.iter().map(|file| format!("  {file}")));
    lines
}

#[derive(Serialize)]
struct PatchJson {
    #[serde(flatten)]
    changes: Changes,
    patch: String,
}

fn print_patch(
    checkout: &Checkout,
    default_branch: Option<String>,
    format: Format,
) -> Result<bool> {
    let (changes, patch) = workspace::patch(checkout, default_branch)?;
    if format.json {
        let patch = from_bytes(&patch);
        output::json(&PatchJson { changes, patch })?;
    } else {
        output::text_of_file(&patch)?;
    }
    Ok(true)
}

#[derive(Serialize)]
struct RemovalJson<'a> {
    name: &'a str,
    removed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl<'a> RemovalJson<'a> {
    fn new(name: &'a Name, removal: Removal) -> Self {
        let name = name.as_str();
        match removal {
            Removal::Removed(path) => Self {
                name,
                removed: true,
                path: Some(show(path)),
                reason: None,
            },
            Removal::Refused(why) => Self {
                name,
                removed: false,
                path: None,
                reason: Some(why.message),
            },
        }
    }
}

/// A workspace that has to be kept does not hold up the others.
fn remove(project: &CurrentProject, options: &RemoveArgs) -> Result<bool> {
    let workspaces = project.workspaces(Notes::Shown)?;
    let teardown = teardown_spec(&options.grants, &project.config)?;
    let caution = if options.force {
        Caution::Force
    } else {
        Caution::KeepWork
    };
    let terms = RemovalTerms {
        caution,
        retention: project.config.retention,
        teardown: teardown.as_ref(),
    };
    let names = if options.merged {
        workspace::merged(&workspaces)?
    } else {
        options.name.clone()
    };

    let mut rows = Vec::new();
    for name in &names {
        let removal = if options.delete_branch {
            workspace::remove_with_branch(&workspaces, name, terms)?
        } else {
            workspace::remove(&workspaces, name, terms)?
        };
        if let Removal::Refused(why) = &removal {
            output::error(why);
        }
        rows.push(RemovalJson::new(name, removal));
    }

    // A single name gets one object in JSON, and anything else gets an array.
    match rows.as_slice() {
        _ if options.merged => options.format.print(&rows, || removed_lines(&rows))?,
        [only] => options.format.print_if_json(only)?,
        _ => options.format.print_if_json(&rows)?,
    }
    Ok(rows.iter().all(|row| row.removed))
}

fn removed_lines(rows: &[RemovalJson<'_>]) -> Vec<String> {
    let removed = rows.iter().filter(|row| row.removed);
    removed.map(|row| format!("removed {}", row.name)).collect()
}
