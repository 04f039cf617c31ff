//! Installs the hook in one of Claude Code's settings files, for sessions that wtjail does not
//! launch. A file that cannot be understood is left as it is.

use std::path::{Path, PathBuf};

use super::json::{self, MAX_SIZE};
use super::prefix::own_binary;
use super::settings::ClaudeSettings;
use crate::core::base::files::{read_if_present, replace_keeping_owner, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::env::with_home;

/// Puts the hook into `file`. Returns whether the file had to change.
pub fn install(file: &Path) -> Result<bool> {
    edit(file, |settings, binary| settings.add(binary, &[]))
}

/// Takes the hook out of `file`. Returns whether the file had to change.
pub fn uninstall(file: &Path) -> Result<bool> {
    edit(file, |settings, binary| {
        settings.remove(binary);
        Ok(())
    })
}

/// `change` is given the file's settings and the path of wtjail's binary.
fn edit(file: &Path, change: fn(&mut ClaudeSettings, &str) -> Result<()>) -> Result<bool> {
    let target = target_of(file).context(|| format!("cannot resolve {}", show(file)))?;
    let content =
        read_if_present(&target, MAX_SIZE).context(|| format!("cannot read {}", show(file)))?;

    let in_file = |mistake: Error| {
        mistake
            .at(show(file))
            .remedy("the file was left as it was; correct it, and try again")
    };
    let before = ClaudeSettings::parse(&content.unwrap_or_default()).map_err(in_file)?;
    let mut after = before.clone();
    change(&mut after, &own_binary()?).map_err(in_file)?;
    if after == before {
        return Ok(false);
    }

    let failed = || format!("cannot write {}", show(file));
    let content = json::to_file_content(&after.0).context(failed)?;
    replace_keeping_owner(&target, 0o600, &content).context(failed)?;
    Ok(true)
}

/// Dotfile managers make the file a symlink, which has to stay one.
fn target_of(file: &Path) -> std::io::Result<PathBuf> {
    resolve(&std::path::absolute(with_home(file))?)
}
