//! What a shim does when it is run: choosing between a jail, an answer, and a refusal.
//!
//! Nothing runs unconfined here, except outside a worktree under `--outside run`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::here::{current_dir, require_worktree};
use super::launch;
use super::launch_line::LaunchLine;
use super::site::Site;
use crate::agents::{self, is_question};
use crate::channel::client;
use crate::core::base::files::remove_tree;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::store::new_tmpdir_name;
use crate::discover;
use crate::report::Exit;
use crate::run::{become_program, tmpdir};
use crate::shims::{Behind, Outside, Shim};
use crate::wording::{shell_word, warn};

/// Where a shim has been asked to run its program.
enum Surroundings {
    /// Where a jail can start: in a linked worktree or a folder of them, or in a main checkout with
    /// the agent's own option for a new worktree.
    Jailable,
    /// In a checkout of the jail that this process is in.
    Jailed,
    /// Anywhere else. The error says why no jail can start there.
    Elsewhere(Error),
}

/// `arguments` are those that the shim at `file` was given.
pub fn enter(file: &Path, arguments: &[OsString]) -> Result<Exit> {
    let shim = Shim::read(file)?;
    let behind = Behind::find(&shim.name)?;
    let Some(program) = behind.program.clone() else {
        warn(format!("cannot run {}: PATH has only its shim", shim.name));
        return Ok(Exit::code(127));
    };
    let command = [&[shim.name.clone().into()], arguments].concat();

    let profile = agents::profile_of(shim.name.as_ref());
    let agents_directory = profile.and_then(|profile| profile.directory_in(arguments));
    let dir = match agents_directory {
        Some(dir) => dir.to_owned(),
        None => current_dir()?,
    };
    let makes_worktree =
        profile.is_some_and(|profile| !profile.worktree_options(arguments).is_empty());

    let mut line = LaunchLine::parse(shim.words(), command.clone())?;
    let depth = behind.depth;
    line.behind_shim = Some(behind);
    line.agents_directory = agents_directory.map(Path::to_owned);

    let grants = &line.options.grants;
    let adds_limits = !grants.policy.is_empty() || !grants.allow_host.is_empty();
    let run_as_it_is = || become_program(&program, command, depth).map(|never| match never {});
    match surroundings(&dir, makes_worktree) {
        Ok(Surroundings::Jailable) => launch::run(line),
        // A second jail could only take away what the first was granted.
        Ok(Surroundings::Jailed) if !adds_limits => run_as_it_is(),
        Ok(Surroundings::Jailed) => {
            line.options.place.in_place = true;
            launch::run(line)
        }
        Ok(Surroundings::Elsewhere(why)) if shim.outside == Outside::Run => {
            // A folder of worktrees stops being one when an agent makes a directory in it.
            if discover::find(&dir).is_err() && discover::folder_at(&dir).is_err() {
                warn(format!("{} runs unjailed: {}", shim.name, why.message));
            }
            run_as_it_is()
        }
        Ok(Surroundings::Elsewhere(_)) | Err(_) if is_question(arguments) => answer_question(line),
        Ok(Surroundings::Elsewhere(why)) => Err(refusal(why, &shim.name)),
        Err(error) => Err(error),
    }
}

/// A worktree that is broken is an error, and does not count as being outside one.
fn surroundings(dir: &Path, makes_worktree: bool) -> Result<Surroundings> {
    let site = match Site::at(PathBuf::from(dir)) {
        Ok(site) => site,
        Err(why) if discover::find_if_any(dir)?.is_none() => {
            return Ok(Surroundings::Elsewhere(why));
        }
        Err(error) => return Err(error),
    };

    let checkout = &site.checkout;
    if client::describe()?.is_some_and(|jail| jail.roots().any(|root| root == checkout.root)) {
        return Ok(Surroundings::Jailed);
    }
    Ok(match require_worktree(checkout, false, None) {
        Err(why) if !makes_worktree => Surroundings::Elsewhere(why),
        _ => Surroundings::Jailable,
    })
}

/// To some programs `-v` means something else, so even a question is jailed. Its checkout is an
/// empty one that is made for it, and it stays in the directory where it was asked.
fn answer_question(mut line: LaunchLine) -> Result<Exit> {
    let scratch = tmpdir::base(&[])?.join(new_tmpdir_name());
    let answered = make_empty_repository(&scratch)
        .context(|| format!("cannot write in {}", show(&scratch)))
        .and_then(|()| {
            line.agents_directory = Some(scratch.clone());
            line.options.place.in_place = true;
            line.options.no_checkpoints = true;
            line.options.quiet = true;
            launch::run(line)
        });
    remove_tree(&scratch).ignore("removing the checkout of a question");
    answered
}

fn make_empty_repository(root: &Path) -> std::io::Result<()> {
    fs::create_dir(root)?;
    for dir in [".git/objects", ".git/refs"] {
        fs::create_dir_all(root.join(dir))?;
    }
    fs::write(root.join(".git/HEAD"), "ref: refs/heads/main\n")
}

fn refusal(why: Error, name: &str) -> Error {
    let word = shell_word(&show(name));
    Error::usage(format!("the shim ran no {name}: {}", why.message))
        .remedy(format!(
            "run it in a workspace:     wtjail --new NAME -- {word}"
        ))
        .remedy(format!(
            "or let it run here as is:  wtjail shim {word} --outside run"
        ))
}
