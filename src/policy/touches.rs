//! The sets of files that workers declare with `--touches`, as globs from the worktree's root.

use std::path::Path;

use crate::core::base::{Error, Result, glob};

pub use super::glob_overlap::overlap;

const MAX_LENGTH: usize = 1024;
const MAX_ALTERNATIVES: usize = 256;

/// Turns what the user wrote into plain globs. Braces are expanded, and a directory stands for all
/// that is in it.
pub fn normalise(written: &str, root: &Path) -> Result<Vec<String>> {
    let mut pending = vec![relative_to(root, written)];
    let mut globs = Vec::new();

    while let Some(text) = pending.pop() {
        if text.len() > MAX_LENGTH || pending.len() + globs.len() > MAX_ALTERNATIVES {
            return Err(mistake(written, "is too long"));
        }
        if let Some(alternatives) = expand_last_braces(&text) {
            pending.extend(alternatives);
            continue;
        }
        let Some(glob) = plain_glob(&text, root) else {
            return Err(mistake(written, "is blank or leads out of the worktree"));
        };
        globs.push(glob);
    }
    Ok(globs)
}

fn mistake(written: &str, why: &str) -> Error {
    Error::usage(format!("--touches `{written}` {why}"))
        .remedy("write a glob from the worktree's root, such as 'src/**'")
}

/// Makes an absolute path in `root` relative, and leaves any other as it is.
fn relative_to(root: &Path, written: &str) -> String {
    match Path::new(written).strip_prefix(root) {
        Ok(rest) => format!("./{}", rest.display()),
        Err(_) => written.to_owned(),
    }
}

/// One text for each choice in the last pair of braces, if there is such a pair.
fn expand_last_braces(text: &str) -> Option<impl Iterator<Item = String>> {
    let (start, rest) = text.rsplit_once('{')?;
    let (choices, end) = rest.split_once('}')?;
    Some(
        choices
            .split(',')
            .map(move |choice| [start, choice, end].concat()),
    )
}

/// Returns `None` if `text` is blank or leads out of the worktree.
fn plain_glob(text: &str, root: &Path) -> Option<String> {
    let mut parts: Vec<_> = text
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    if text.trim().is_empty() || text.starts_with('/') || parts.contains(&"..") {
        return None;
    }
    if text.ends_with('/') || root.join(text).is_dir() {
        parts.push("**");
    }
    Some(parts.join("/"))
}

/// Whether one of `globs` matches `file`, which is relative to the worktree's root.
pub fn covers(globs: &[String], file: &str) -> bool {
    globs
        .iter()
        .any(|glob| glob::matches_path(glob.as_bytes(), file.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directories_braces_and_dots() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        assert_eq!(normalise("./src", root).unwrap(), ["src/**"]);
        assert_eq!(
            normalise("new//{a,b}/", root).unwrap(),
            ["new/b/**", "new/a/**"]
        );

        for text in ["", " ", "../x", "/etc"] {
            assert!(normalise(text, root).is_err(), "{text}");
        }
    }
}
