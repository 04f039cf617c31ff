//! Whether the user's shims would be used, for `wtjail doctor`.

use std::path::Path;

use super::script::Shim;
use super::search::{Behind, first_on_path, is_executable};
use crate::core::base::files::entries;
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::env::shims_dir;
use crate::wording::shell_word;

/// Says which shims are first on PATH. It is an error if one is not, or cannot work.
pub fn survey() -> Result<String> {
    let mut names = Vec::new();
    let mut faults = Vec::new();
    if let Some(dir) = shims_dir() {
        let mut files: Vec<_> = entries(&dir)?.iter().map(|entry| entry.path()).collect();
        files.sort();
        for file in files.iter().filter(|file| Shim::is_at(file)) {
            match examine(file, &dir) {
                Ok(name) => names.push(name),
                Err(fault) => faults.push(fault),
            }
        }
    }

    let together = faults.into_iter().reduce(|mut all, fault| {
        all.message = format!("{}; {}", all.message, fault.message);
        all.remedies.extend(fault.remedies);
        all.remedies.dedup();
        all
    });
    match together {
        Some(faults) => Err(faults),
        None if names.is_empty() => Ok("there are none".into()),
        None => Ok(format!("first on PATH: {}", names.join(", "))),
    }
}

/// Returns the name of the shim at `file`, if all is well with it.
fn examine(file: &Path, dir: &Path) -> Result<String> {
    let Shim { name, wtjail, .. } = Shim::read(file)?;
    if !is_executable(wtjail.as_path()) {
        return Err(
            Error::config(format!("the shim for {name} calls {wtjail}, which is gone")).remedy(
                format!(
                    "make it again, with its options:  wtjail shim {}",
                    shell_word(&name)
                ),
            ),
        );
    }
    if Behind::find(&name)?.program.is_none() {
        return Err(
            Error::config(format!("PATH has no {name} for its shim to run")).remedy(format!(
                "install it, or run:  wtjail shim --remove {}",
                shell_word(&name)
            )),
        );
    }

    match first_on_path(name.as_ref()) {
        Some(first) if !Shim::is_at(&first) => {
            let message = format!("{name} on PATH is {}, which is not its shim", show(first));
            let line = format!("export PATH={}:\"$PATH\"", shell_word(&show(dir)));
            Err(Error::config(message).remedy(format!("put the shims first on PATH:  {line}")))
        }
        _ => Ok(name),
    }
}
