//! What a shim does when it is run: choosing between a jail, an answer, and a refusal.
//!
//! Nothing runs unconfined here, except outside a worktree under `--outside run`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::here::{current_dir, require_worktree};
use super::launch;
use super::launch_line::LaunchLine;
use super::site::Site;
use crate::agents::{self, is_question};
use crate::channel::client;
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::core::repo::CheckoutKind;
use crate::discover;
use crate::policy::Selection;
use crate::policy::config::Config;
use crate::report::Exit;
use crate::run::{answer_question, run_unjailed};
use crate::shims::{Behind, Outside, Shim};
use crate::spec::Spec;
use crate::wording::{shell_word, warn};

/// Where a shim has been asked to run its program.
enum Surroundings {
    /// In a linked worktree, or in a folder of them.
    Worktree,
    /// In a main checkout that is jailed in place.
    InPlace,
    /// In a main checkout, with the agent's own option for a new worktree.
    NewWorktree,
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

    let mut options: Vec<OsString> = Vec::new();
    match surroundings(&dir, makes_worktree) {
        Ok(Surroundings::Worktree | Surroundings::NewWorktree) => {}
        Ok(Surroundings::InPlace) => options.push("--in-place".into()),
        Ok(Surroundings::Elsewhere(_)) if shim.outside == Outside::Run => {
            return run_unjailed(&program, &command, behind.depth);
        }
        Ok(Surroundings::Elsewhere(_)) | Err(_) if is_question(arguments) => {
            let selection = Selection {
                program: Some(shim.name.into()),
                ..Selection::default()
            };
            let policy = Spec::load(&selection, &Config::default())?.policy;
            return answer_question(&program, &command, behind, policy);
        }
        Ok(Surroundings::Elsewhere(why)) => return Err(refusal(why, &shim.name)),
        Err(error) => return Err(error),
    }

    options.extend(
        shim.options
            .into_iter()
            .map(|word| OsString::from_vec(word.0)),
    );
    let mut line = LaunchLine::parse(options, command)?;
    line.behind_shim = Some(behind);
    line.agents_directory = agents_directory.map(Path::to_owned);
    launch::run(line)
}

/// A worktree that is broken is an error, and does not count as being outside one.
fn surroundings(dir: &Path, makes_worktree: bool) -> Result<Surroundings> {
    let Some(checkout) = discover::find_if_any(dir)? else {
        return Ok(match Site::at(PathBuf::from(dir)) {
            Ok(_) => Surroundings::Worktree,
            Err(why) => Surroundings::Elsewhere(why),
        });
    };
    if checkout.kind != CheckoutKind::Main {
        return Ok(Surroundings::Worktree);
    }

    if client::describe()?.is_some_and(|jail| jail.root.as_path() == checkout.root) {
        return Ok(Surroundings::InPlace);
    }
    Ok(match require_worktree(&checkout, false, None) {
        Err(why) if !makes_worktree => Surroundings::Elsewhere(why),
        _ => Surroundings::NewWorktree,
    })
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
