//! Making a copied Python virtual environment the workspace's own.
//!
//! Its scripts and its editable installs name the main checkout by its path, and would go on
//! running the code there.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;

use super::probe::has_no_symlinks;
use crate::core::base::bytes::{as_path, of_path};
use crate::core::base::files::{read_if_present, write_atomically};
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::observers::files_with_own_paths;
use crate::wording::{in_single_quotes, warn};

/// The file at the top of every virtual environment.
pub(super) const MARKER: &str = "pyvenv.cfg";
/// A larger file is a compiled program.
const MAX_SCRIPT: u64 = 1 << 20;
/// The kernel reads no more of a script's first line.
const MAX_FIRST_LINE: usize = 255;
/// These cannot stand in a script or a quoted path without a rewrite that knows its language.
const UNSAFE_IN_TEXT: &[u8] = b"\"'$`\\\n";

/// Points the environments that were just copied from `main` to the workspace at `root`.
pub(super) fn relocate(environments: &[PathBuf], main: &Path, root: &Path) -> Result<()> {
    for environment in environments {
        if of_path(root).find_byteset(UNSAFE_IN_TEXT).is_some() {
            warn(format!(
                "{} still runs the main checkout's code, since its path has a quote or the like",
                show(environment)
            ));
            continue;
        }
        for file in files_with_own_paths(environment)? {
            rewrite(&file, of_path(main), of_path(root))
                .context(|| format!("cannot point {} to the workspace", show(&file)))?;
        }
    }
    Ok(())
}

fn rewrite(file: &Path, old_root: &[u8], new_root: &[u8]) -> std::io::Result<()> {
    let found = file.symlink_metadata()?;
    if !found.is_file() || found.len() > MAX_SCRIPT || !has_no_symlinks(file) {
        return Ok(());
    }
    let Some(old) = read_if_present(file, MAX_SCRIPT)?.filter(|text| !text.contains(&0)) else {
        return Ok(());
    };

    let is_for_shell = file
        .file_name()
        .is_some_and(|name| show(name).starts_with("activate"));
    let new = with_new_root(&old, old_root, new_root, is_for_shell);
    if new == old {
        return Ok(());
    }
    write_atomically(
        file,
        found.mode() & 0o777,
        &with_usable_first_line(new, new_root),
    )
}

/// Replaces `old_root` in each path, except one whose file only the old root has.
fn with_new_root(text: &[u8], old_root: &[u8], new_root: &[u8], is_for_shell: bool) -> Vec<u8> {
    let mut result = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once_str(old_root) {
        let below = &after[..after.find_byteset(b"\"'\r\n").unwrap_or(after.len())];
        let exists_under = |root: &[u8]| as_path(&[root, below].concat()).exists();
        let starts_path = before.last().is_none_or(|byte| b"\"'\n =!".contains(byte))
            || before.ends_with(b"file://");
        let is_root = starts_path && matches!(below.first(), None | Some(b'/'));
        let is_quoted = matches!(before.last(), Some(b'"' | b'\''));

        result.extend(before);
        if !is_root || (exists_under(old_root) && !exists_under(new_root)) {
            result.extend(old_root);
        } else if is_for_shell && !is_quoted {
            result.extend(in_single_quotes(new_root));
        } else {
            result.extend(new_root);
        }
        rest = after;
    }
    result.extend(rest);
    result
}

/// An interpreter's path can be neither long nor have a space. The shell then starts Python, by a
/// line that Python takes for a string.
fn with_usable_first_line(script: Vec<u8>, root: &[u8]) -> Vec<u8> {
    let Some((first, body)) = script.split_once_str("\n") else {
        return script;
    };
    let Some(below) = first
        .strip_prefix(b"#!")
        .and_then(|line| line.strip_prefix(root))
    else {
        return script;
    };
    if first.len() <= MAX_FIRST_LINE && root.find_byteset(b" \t").is_none() {
        return script;
    }
    [
        b"#!/bin/sh\n'''exec' \"",
        root,
        b"\"",
        below,
        b" \"$0\" \"$@\"\n' '''\n",
        body,
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_root_at_the_start_of_a_path_is_replaced() {
        let text =
            "/no/app\n/no/app/src\n/no/app2\n/x/no/app\n{'a': '/no/app/a'} \"file:///no/app\"";
        let wanted = "/no/w\n/no/w/src\n/no/app2\n/x/no/app\n{'a': '/no/w/a'} \"file:///no/w\"";

        let new = with_new_root(text.as_bytes(), b"/no/app", b"/no/w", false);
        assert_eq!(new.as_bstr(), wanted);
    }
}
