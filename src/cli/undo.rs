//! `wtjail checkpoints` and `wtjail undo`.
//!
//! Inside a jail, the broker does the undoing, since a jail cannot write the store.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::args::{Format, UndoArgs};
use super::here::{checkout_holding, checkout_near, current_checkout, current_dir};
use super::output;
use super::workspace::{no_such_workspace, workspace_name};
use crate::channel::client;
use crate::channel::protocol::JailInfo;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::without_dots;
use crate::core::base::text::{for_terminal, show};
use crate::core::base::{Error, Result};
use crate::core::plan::{Family, Plan, PlanInput};
use crate::core::repo::{Checkout, name_of};
use crate::core::terms::RunId;
use crate::discover;
use crate::observers::checkpoint::{Checkpoint, Purpose, Store};
use crate::policy::config::Config;
use crate::report::Time;
use crate::undo::{UndoRequest, Undone};
use crate::wording::{counted, shortened, warn};
use crate::workspace::{NameMatch, Notes, Workspaces};

const MAX_FILES_SHOWN: usize = 20;

/// The worktree that a command is about, which need not exist any more, and its checkpoints.
struct UndoTarget {
    store: Store,
    root: PathBuf,
}

impl UndoTarget {
    /// The worktree that `list` calls `name`, or the one at that path, or else the current one.
    fn find(name: Option<&str>) -> Result<Self> {
        let here = match name {
            Some(path) if path.contains('/') => checkout_holding(Path::new(path))?,
            Some(name) => checkout_near(name)?,
            None => current_checkout()?,
        };
        Self::of(here, name)
    }

    /// The worktree of this name in the repository of `here`, or else that checkout itself.
    fn of(here: Checkout, name: Option<&str>) -> Result<Self> {
        let config = Config::load(Some(here.repo.main_checkout()))?;
        let store = Store::of(&here.repo.common, config.retention);

        let root = match name {
            Some(name) if here.admin().is_some() && here.name() == name => here.root,
            Some(name) if !name.contains('/') => {
                let workspaces = Workspaces::of(here.repo, config.workspace, Notes::Hidden)?;
                root_with_checkpoints(&workspaces, &store, name)?
            }
            _ => here.root,
        };
        Ok(Self { store, root })
    }

    /// In a jail with several worktrees, the one that has the name or the checkpoint asked for.
    fn among_jails(jail: Option<&JailInfo>, options: &UndoArgs) -> Result<Option<Self>> {
        for worktree in jail.iter().flat_map(|jail| &jail.spec.span.worktrees) {
            let root = worktree.root.as_path();
            let target = Self::of(checkout_holding(root)?, None)?;
            let is_meant = match (&options.name, &options.to) {
                (Some(name), _) => name_of(root) == name.as_str(),
                (None, Some(id)) => target.store.root_with(id)?.as_deref() == Some(root),
                (None, None) => false,
            };
            if is_meant {
                return Ok(Some(target));
            }
        }
        Ok(None)
    }
}

/// The root under which the checkpoints of the worktree `name` are stored.
fn root_with_checkpoints(workspaces: &Workspaces, store: &Store, name: &str) -> Result<PathBuf> {
    let unusable = match workspaces.find(name)? {
        NameMatch::Usable(checkout) => return Ok(checkout.root),
        NameMatch::Unusable(roots) => roots,
    };

    // A workspace that is damaged or was removed still has its checkpoints.
    if let Ok(name) = name.parse() {
        let path = workspaces.path_of(&name)?;
        if path.exists() || !store.list(&path)?.checkpoints.is_empty() {
            return Ok(path);
        }
    }

    // The main checkout has checkpoints if it was jailed in place.
    let main = unusable
        .into_iter()
        .find(|root| root == workspaces.repo.main_checkout());
    match main {
        Some(main) => Ok(main),
        None => Err(no_such_workspace(
            workspace_name(name)?.as_str(),
            &workspaces.nearest_to(name),
        )),
    }
}

#[derive(Serialize)]
struct CheckpointJson<'a> {
    id: &'a str,
    time: Time,
    run: Option<&'a RunId>,
    cause: &'a str,
    files: Vec<String>,
    /// Whether an `undo` without `--to` passes over it.
    undone: bool,
}

impl<'a> CheckpointJson<'a> {
    fn of(checkpoint: &'a Checkpoint) -> Self {
        let header = &checkpoint.header;
        Self {
            id: &header.id,
            time: header.time,
            run: header.run.as_ref(),
            cause: &header.cause,
            files: checkpoint
                .files()
                .map(|entry| entry.path.to_string())
                .collect(),
            undone: checkpoint.is_undone() || header.purpose == Purpose::Undo,
        }
    }

    fn row(&self) -> [String; 4] {
        let time = self.time.local("%m-%d %H:%M:%S");
        let files = match self.files.as_slice() {
            [only] => shortened(only, 30),
            several => counted(several.len(), "file"),
        };
        let mut cause = shortened(&for_terminal(self.cause), 40);
        if self.undone {
            cause += "  (only with --to)";
        }
        [self.id.to_owned(), time, files, cause]
    }
}

pub fn list(name: Option<&str>, format: Format) -> Result<bool> {
    let target = UndoTarget::find(name)?;
    let found = target.store.list(&target.root)?;
    for line in found.damage() {
        warn(line);
    }

    let with_files = found.checkpoints.iter().filter(|found| found.has_files());
    let listed: Vec<_> = with_files.map(CheckpointJson::of).collect();
    format.print(&listed, || checkpoint_table(&listed))?;
    Ok(true)
}

fn checkpoint_table(listed: &[CheckpointJson<'_>]) -> Vec<String> {
    if listed.is_empty() {
        return Vec::new();
    }
    let mut rows = vec![["ID", "TIME", "FILES", "CAUSE"].map(String::from)];
    rows.extend(listed.iter().map(CheckpointJson::row));
    output::table(rows)
}

pub fn run(options: UndoArgs) -> Result<bool> {
    let name = options.name.as_deref();
    let jail = client::describe()?;
    let mut target = match UndoTarget::among_jails(jail.as_ref(), &options)? {
        Some(target) => target,
        None => UndoTarget::find(name)?,
    };
    // A whole id names its worktree, so the summary's line works anywhere in the repository.
    if name.is_none()
        && jail.is_none()
        && let Some(id) = &options.to
        && let Some(root) = target.store.root_with(id)?
    {
        target.root = root;
    }
    let root = &target.root;

    let paths = options
        .paths
        .iter()
        .map(|path| relative_to_root(root, path));
    let undo = UndoRequest {
        to: options.to,
        paths: paths.collect::<Result<_>>()?,
        is_dry_run: options.dry_run,
        root: Some(root.as_path().into()),
    };
    let undone = match jail {
        Some(jail) => undo_in_jail(undo, root, &jail)?,
        None => undo_directly(undo, &target)?,
    };

    options.format.print(&undone, || summary(&undone))?;
    for warning in &undone.warnings {
        warn(warning);
    }
    if !undone.undone {
        warn(format!("there is nothing to undo in {}", show(root)));
    }
    if undone.failures.is_empty() {
        return Ok(undone.undone);
    }

    for failure in &undone.failures {
        warn(format!("not put back: {failure}"));
    }
    let files = counted(undone.failures.len(), "file");
    let mut error = Error::system(format!("{files} could not be put back"));
    if let Some(id) = &undone.id {
        error = error.remedy(format!("to try again:  wtjail undo --to {id}"));
    }
    Err(error)
}

fn undo_in_jail(undo: UndoRequest, root: &Path, jail: &JailInfo) -> Result<Undone> {
    if !jail.roots().any(|own| own == root) {
        let message = format!("a jail can undo only in its own worktree, {}", jail.root);
        return Err(Error::usage(message).remedy("run this outside the jail"));
    }
    client::undo(undo)?.ok_or_else(|| Error::system("the jail's broker no longer answers"))
}

fn undo_directly(undo: UndoRequest, target: &UndoTarget) -> Result<Undone> {
    let root = &target.root;
    let Some(checkout) = discover::checkout_at(root)? else {
        return Err(no_such_workspace(&show(name_of(root)), ""));
    };

    // Files are put back only where a jail of this worktree could write.
    let worktrees = checkout.repo.worktrees()?;
    let mut others: Vec<_> = worktrees.into_iter().map(|other| other.root).collect();
    others.retain(|other| other != root);
    let family = Family {
        checkout: checkout.clone(),
        siblings: others,
    };
    let plan = Plan::new(&family, &PlanInput::default())?;

    undo.run(&target.store, &checkout, None, &|path| {
        plan.is_writable(path)
    })
}

/// A relative `path` starts from the current directory if that is in the worktree, or else from
/// the root.
fn relative_to_root(root: &Path, path: &Path) -> Result<Bytes> {
    let absolute = match current_dir() {
        Ok(here) if here.starts_with(root) => here.join(path),
        // The command that is being undone may have deleted the current directory.
        Ok(_) | Err(_) => root.join(path),
    };

    match without_dots(&absolute).strip_prefix(root) {
        Ok(relative) => Ok(relative.into()),
        Err(_) => Err(Error::usage(format!(
            "{} is not in the worktree {}",
            show(path),
            show(root)
        ))),
    }
}

fn summary(undone: &Undone) -> Vec<String> {
    let Some(cause) = &undone.cause else {
        return Vec::new();
    };
    let verb = if undone.dry_run { "would put" } else { "put" };
    let files = counted(undone.files.len(), "file");
    let mut lines = vec![format!(
        "{verb} back {files} that `{}` took",
        shortened(cause, 60)
    )];

    let limit = if undone.dry_run {
        usize::MAX
    } else {
        MAX_FILES_SHOWN
    };
    for file in undone.files.iter().take(limit) {
        lines.push(format!("  {file}"));
    }
    if undone.files.len() > limit {
        lines.push(format!("  and {} more", undone.files.len() - limit));
    }

    if let Some(id) = &undone.replaced {
        lines.push(format!(
            "to get back what this replaced:  wtjail undo --to {id}"
        ));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_taken_from_the_root_and_must_stay_inside_it() {
        let root = Path::new("/no/such/worktree");

        let inside = relative_to_root(root, Path::new("src/../README.md")).unwrap();
        assert_eq!(inside.as_path(), Path::new("README.md"));

        let outside = relative_to_root(root, Path::new("../other")).unwrap_err();
        assert_eq!(
            outside.message,
            "../other is not in the worktree /no/such/worktree"
        );
    }
}
