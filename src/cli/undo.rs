//! `wtjail checkpoints` and `wtjail undo`.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::args::{self, Format};
use super::here::{checkout_of, current_dir};
use super::output;
use super::workspace::missing;
use crate::channel::client;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::without_dots;
use crate::core::base::text::{for_terminal, show};
use crate::core::base::{Error, Result};
use crate::core::plan::Plan;
use crate::core::terms::RunId;
use crate::observers::checkpoint::{Checkpoint, Purpose, Store};
use crate::policy::config::Config;
use crate::report::Time;
use crate::spec::Policy;
use crate::undo::{Undo, Undone};
use crate::wording::{counted, shortened, warn};
use crate::workspace::{Name, Workspaces};

const MOST_FILES_SHOWN: usize = 20;

/// The store, and the root of the worktree that is meant. That need not exist any more.
fn locate(name: Option<&Name>) -> Result<(Store, PathBuf)> {
    let here = checkout_of(None)?;
    let config = Config::load(Some(here.repo.main_checkout()))?;
    let store = Store::of(&here.repo.common, config.retention);
    let Some(name) =
        name.filter(|name| !here.root.ends_with(name.as_str()) || here.admin().is_none())
    else {
        return Ok((store, here.root));
    };
    let root = Workspaces::of(here.repo.clone(), config.workspace, true)?.root_of(name)?;
    if root.exists() || !store.list(&root)?.checkpoints.is_empty() {
        return Ok((store, root));
    }
    // The log names a main checkout that was jailed in place after its directory.
    let main = Some(here.repo.main_checkout()).filter(|main| main.ends_with(name.as_str()));
    Ok((store, main.ok_or_else(|| missing(name))?.to_owned()))
}

#[derive(Serialize)]
struct Listed<'a> {
    id: &'a str,
    time: Time,
    run: Option<&'a RunId>,
    cause: &'a str,
    files: Vec<String>,
    /// Whether a plain `undo` passes over it.
    undone: bool,
}

impl<'a> Listed<'a> {
    fn of(checkpoint: &'a Checkpoint) -> Self {
        let header = &checkpoint.header;
        let files = checkpoint
            .files()
            .map(|entry| entry.path.to_string())
            .collect();
        let undone = checkpoint.is_undone() || header.purpose == Purpose::Undo;
        Self {
            id: &header.id,
            time: header.time,
            run: header.run.as_ref(),
            cause: &header.cause,
            files,
            undone,
        }
    }

    fn row(&self) -> [String; 4] {
        let files = match self.files.as_slice() {
            [one] => shortened(one, 30),
            several => counted(several.len(), "file"),
        };
        let cause = shortened(&for_terminal(self.cause), 40)
            + if self.undone {
                "  (only with --to)"
            } else {
                ""
            };
        [
            self.id.to_owned(),
            self.time.local("%m-%d %H:%M:%S"),
            files,
            cause,
        ]
    }
}

pub fn list(name: Option<&Name>, format: Format) -> Result<bool> {
    let (store, root) = locate(name)?;
    let found = store.list(&root)?;
    found.unreadable.iter().for_each(|path| {
        warn(format!(
            "left out: {} is damaged, or is from a newer wtjail",
            show(path)
        ))
    });
    let listed: Vec<_> = found.checkpoints.iter().map(Listed::of).collect();
    let heading = (!listed.is_empty()).then(|| ["ID", "TIME", "FILES", "CAUSE"].map(String::from));
    format
        .print(&listed, || {
            output::table(heading.into_iter().chain(listed.iter().map(Listed::row)))
        })
        .map(|()| true)
}

pub fn run(
    args::Undo {
        name,
        to,
        dry_run,
        paths,
        format,
    }: args::Undo,
) -> Result<bool> {
    let (store, root) = locate(name.as_ref())?;
    let paths = paths
        .iter()
        .map(|path| inside(&root, path))
        .collect::<Result<_>>()?;
    let undo = Undo {
        to,
        paths,
        is_dry_run: dry_run,
    };
    let undone = match client::describe()? {
        Some(jail) if jail.root.as_path() != root => {
            return Err(Error::usage(format!(
                "a jail can undo only in its own worktree, {}",
                jail.root
            ))
            .remedy("run this outside the jail"));
        }
        Some(_) => client::undo(undo)?.unwrap_or_default(),
        None => {
            let gone = || {
                name.as_ref().map_or_else(
                    || Error::repository(format!("{} is gone", show(&root))),
                    missing,
                )
            };
            let checkout = crate::discover::checkout_at(&root)?.ok_or_else(gone)?;
            let others: Vec<_> = checkout
                .repo
                .worktrees()?
                .into_iter()
                .map(|other| other.root)
                .filter(|other| *other != root)
                .collect();
            let plan = Plan::new(checkout.clone(), &others, &Policy::default(), None)?;
            undo.run(&store, &checkout, None, &|path| plan.is_writable(path))?
        }
    };
    format.print(&undone, || lines(&undone))?;
    if !undone.undone {
        warn(format!("there is nothing to undo in {}", show(&root)));
    }
    undone
        .failures
        .iter()
        .for_each(|failure| warn(format!("not put back: {failure}")));
    match undone.failures.len() {
        0 => Ok(undone.undone),
        count => Err(
            Error::system(format!("{} could not be put back", counted(count, "file"))).remedy(
                format!(
                    "to try again:  wtjail undo --to {}",
                    undone.id.unwrap_or_default()
                ),
            ),
        ),
    }
}

/// A path from the root. A relative one starts from the current directory if that is in the worktree.
fn inside(root: &Path, path: &Path) -> Result<Bytes> {
    let start = current_dir()
        .ok()
        .filter(|here| here.starts_with(root))
        .unwrap_or_else(|| root.to_owned());
    let whole = without_dots(&start.join(path));
    let outside = || {
        Error::usage(format!(
            "{} is not in the worktree {}",
            show(path),
            show(root)
        ))
    };
    whole
        .strip_prefix(root)
        .map(Bytes::from)
        .map_err(|_| outside())
}

fn lines(undone: &Undone) -> Vec<String> {
    let Some(cause) = &undone.cause else {
        return Vec::new();
    };
    let (verb, shown) = if undone.dry_run {
        ("would put", usize::MAX)
    } else {
        ("put", MOST_FILES_SHOWN)
    };
    let mut lines = vec![format!(
        "{verb} back {} that `{}` took",
        counted(undone.files.len(), "file"),
        shortened(cause, 60)
    )];
    lines.extend(
        undone
            .files
            .iter()
            .take(shown)
            .map(|file| format!("  {file}")),
    );
    lines.extend(
        (undone.files.len() > shown).then(|| format!("  and {} more", undone.files.len() - shown)),
    );
    lines.extend(
        undone
            .replaced
            .iter()
            .map(|id| format!("to get back what this replaced:  wtjail undo --to {id}")),
    );
    lines
}
