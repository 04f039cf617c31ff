//! `wtjail shim`: writing and removing shims.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::args::{OutsideChoice, ShimArgs};
use super::output;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::sys::seccomp::is_confined;
use crate::env::{running_binary, shims_dir};
use crate::policy::config::Config;
use crate::shims::{Behind, Outside, Shim, first_on_path};
use crate::spec::Spec;
use crate::wording::warn;

#[derive(Serialize)]
struct ShimJson<'a> {
    name: &'a str,
    path: String,
    /// With `--remove`: whether there was such a shim.
    #[serde(skip_serializing_if = "Option::is_none")]
    removed: Option<bool>,
}

pub fn run(options: &ShimArgs) -> Result<bool> {
    if is_confined() {
        return Err(Error::usage("shims cannot be changed from inside a jail")
            .remedy("ask the user to run this outside"));
    }
    let Some(dir) = shims_dir() else {
        return Err(Error::usage("HOME is not set").remedy("set it, or XDG_DATA_HOME"));
    };

    if options.remove {
        remove(options, &dir)
    } else {
        write(options, &dir)
    }
}

fn write(options: &ShimArgs, dir: &Path) -> Result<bool> {
    // What a launch would refuse must not be stored, or every launch through the shim would fail.
    let grants = options.grants.with_absolute_paths()?;
    Spec::load(&grants.selection(None), &Config::load(None)?)?;
    let outside = match options.outside {
        OutsideChoice::Refuse => Outside::Refuse,
        OutsideChoice::Run => Outside::Run,
    };
    let wtjail = lasting_path_of_wtjail()?;

    let mut written = Vec::new();
    for name in &options.names {
        let path = Shim::new(name.clone(), grants.words(), outside, &wtjail).write(dir)?;
        if Behind::find(name)?.program.is_none() {
            warn(format!("PATH has no {name} for its shim to run"));
        }
        if !options.format.json {
            output::path(&path)?;
        }
        written.push(ShimJson {
            name,
            path: show(path),
            removed: None,
        });
    }
    options.format.print_if_json(&written)?;
    Ok(true)
}

/// A package manager keeps each version in a directory of its own, and a link to it on PATH.
fn lasting_path_of_wtjail() -> Result<PathBuf> {
    let binary = running_binary()?;
    let inode = |file: &Path| {
        fs::metadata(file)
            .map(|found| (found.dev(), found.ino()))
            .ok()
    };

    let on_path = first_on_path("wtjail".as_ref())
        .filter(|link| link.is_absolute() && inode(link) == inode(&binary));
    Ok(on_path.unwrap_or(binary))
}

/// The answer is no if one of them was not there.
fn remove(options: &ShimArgs, dir: &Path) -> Result<bool> {
    let mut rows = Vec::new();
    for name in &options.names {
        let path = dir.join(name);
        let is_shim = Shim::is_at(&path);
        if is_shim {
            fs::remove_file(&path).context(|| format!("cannot remove {}", show(&path)))?;
        } else {
            warn(format!("there is no shim for {name} in {}", show(dir)));
        }
        rows.push(ShimJson {
            name,
            path: show(path),
            removed: Some(is_shim),
        });
    }
    options.format.print_if_json(&rows)?;
    Ok(rows.iter().all(|row| row.removed == Some(true)))
}
