//! Looks at files and directories to find out what has to be protected.
//!
//! What this user cannot reach counts as empty, since the user's agent cannot load it either. Any
//! other error is passed on: going on would leave something unprotected.

use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::core::base::files::{is_absent, read_if_present};
use crate::core::base::text::{from_bytes, show};
use crate::core::base::{Context, Result, glob};

const MAX_SIZE: u64 = 16 << 20;

/// The entries of a directory.
pub fn reachable_entries(dir: &Path) -> Result<Vec<DirEntry>> {
    let listed = match fs::read_dir(dir) {
        Ok(entries) => entries.collect(),
        Err(error) if is_out_of_reach(&error) => Ok(Vec::new()),
        Err(error) => Err(error),
    };
    listed.context(|| format!("cannot list {}", show(dir)))
}

/// The content of a settings file.
pub fn reachable_content(file: &Path) -> Result<Vec<u8>> {
    match read_if_present(file, MAX_SIZE) {
        Ok(content) => Ok(content.unwrap_or_default()),
        Err(error) if is_out_of_reach(&error) || !file.is_file() => Ok(Vec::new()),
        Err(error) => Err(error).context(|| format!("cannot read {}", show(file))),
    }
}

/// The text of a settings file, without a byte order mark.
pub fn reachable_text(file: &Path) -> Result<String> {
    let text = from_bytes(&reachable_content(file)?);
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The regular files that `pattern` names. Its last part may be a glob.
pub fn reachable_files(pattern: &Path) -> Result<Vec<PathBuf>> {
    let mut files = vec![pattern.to_owned()];
    if let (Some(dir), Some(name)) = (pattern.parent(), pattern.file_name())
        && name.as_bytes().contains(&b'*')
    {
        let mut entries = reachable_entries(dir)?;
        entries.retain(|entry| glob::matches_name(name.as_bytes(), entry.file_name().as_bytes()));
        files = entries.iter().map(DirEntry::path).collect();
        files.sort();
    }
    files.retain(|file| file.is_file());
    Ok(files)
}

fn is_out_of_reach(error: &io::Error) -> bool {
    is_absent(error)
        || error.raw_os_error() == Some(libc::ELOOP)
        || matches!(
            error.kind(),
            ErrorKind::PermissionDenied | ErrorKind::InvalidFilename | ErrorKind::InvalidInput
        )
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn what_leads_nowhere_is_empty() {
        let dir = tempfile::tempdir().unwrap();
        symlink("loop", dir.path().join("loop")).unwrap();

        for name in ["missing", "loop", &"long".repeat(100)] {
            let path = dir.path().join(name);
            assert!(reachable_entries(&path).unwrap().is_empty(), "{name}");
            assert!(reachable_content(&path).unwrap().is_empty(), "{name}");
        }
        assert!(reachable_content(dir.path()).unwrap().is_empty());
    }

    #[test]
    fn settings_that_are_too_large_to_read_are_not_taken_for_empty() {
        let dir = tempfile::tempdir().unwrap();
        let settings = dir.path().join("settings.json");
        File::create(&settings)
            .unwrap()
            .set_len(MAX_SIZE + 1)
            .unwrap();

        let error = reachable_content(&settings).unwrap_err();
        assert!(error.message.ends_with("it is over the limit of 16 MiB"));
    }
}
