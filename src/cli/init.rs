//! `wtjail init`.

use std::fs::File;
use std::io::Write;

use serde::Serialize;

use super::args::Format;
use super::here::checkout_of;
use super::inspect::diagnosis_lines;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::doctor;
use crate::doctor::Diagnosis;
use crate::policy::config::REPO_FILE;
use crate::wording::warn;
use crate::workspace::Inferred;

#[derive(Serialize)]
struct Outcome {
    created: bool,
    path: String,
    #[serde(flatten)]
    chosen: Option<Chosen>,
}

#[derive(Serialize)]
struct Chosen {
    policy: [&'static str; 1],
    #[serde(flatten)]
    set_up: Inferred,
    doctor: Diagnosis,
}

pub fn run(format: Format) -> Result<bool> {
    let here = checkout_of(None)?;
    let path = here.repo.main_checkout().join(REPO_FILE);
    if path.symlink_metadata().is_ok() {
        warn(format!(
            "{} is there already, and stays as it is; for what this command turns on, add:  policy = [\"guarded\"]",
            show(&path)
        ));
        return format
            .print(
                &Outcome {
                    created: false,
                    path: show(path),
                    chosen: None,
                },
                Vec::new,
            )
            .map(|()| false);
    }
    let (set_up, failed) = (Inferred::of(&here.repo)?, || {
        format!("cannot write {}", show(&path))
    });
    let written = File::create_new(&path)
        .context(failed)?
        .write_all(content(&set_up).as_bytes());
    written
        .inspect_err(|_| _ = std::fs::remove_file(&path).ignore("removing half a file"))
        .context(failed)?;
    let chosen = Chosen {
        policy: ["guarded"],
        set_up,
        doctor: doctor::examine(Some(&here)),
    };
    let lines = [
        vec![format!("wrote {}", show(&path))],
        described(&chosen.set_up),
        diagnosis_lines(&chosen.doctor),
    ]
    .concat();
    format
        .print(
            &Outcome {
                created: true,
                path: show(path),
                chosen: Some(chosen),
            },
            || lines,
        )
        .map(|()| true)
}

fn described(
    Inferred {
        post_create,
        symlinks,
    }: &Inferred,
) -> Vec<String> {
    let listed = |list: &[String], none: &str| {
        if list.is_empty() {
            none.to_owned()
        } else {
            list.join(", ")
        }
    };
    vec![
        "  policy: guarded, for own pushes only, secrets hidden, and servers outside the jail closed".into(),
        format!("  each new workspace runs: {}", listed(post_create, "nothing, as no known lock file is committed")),
        format!("  shared with each workspace, so its agent can read them: {}", listed(symlinks, "no files")),
        String::new(),
    ]
}

fn content(
    Inferred {
        post_create,
        symlinks,
    }: &Inferred,
) -> String {
    let setting = |key: &str, list: &[String], example: &str| match list {
        [] => format!("# {key} = [\"{example}\"]"),
        _ => format!("{key} = {}", toml_edit::Array::from_iter(list)),
    };
    format!(
        "# wtjail reads this file from the main checkout. Nothing in it can widen a jail.\n\
         version = 1\n\n\
         # Jails push only their own branches, cannot print secrets, and cannot reach servers such as Docker or tmux.\n\
         policy = [\"guarded\"]\n\n\
         [workspace]\n\
         # Ignored files that each new workspace gets a read-only link to. Its agent can read them.\n{}\n\n\
         # Commands that run, jailed, in each new workspace.\n{}\n",
        setting("symlinks", symlinks, ".env"),
        setting("post_create", post_create, "npm ci"),
    )
}
