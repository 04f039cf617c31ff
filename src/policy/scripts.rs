//! The scripts that a settings file names, and those that lie beside them. They run later, outside any jail.
//!
//! Settings come in many formats and hold shell commands, so this goes by the words in the text, not by its syntax.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::expand::expand;
use crate::core::base::Ignore;
use crate::core::base::bytes::as_path;
use crate::core::base::files::{open_regular, read_if_present};
use crate::core::base::text::from_bytes;
use crate::env;

const EXTENSIONS: [&str; 14] = [
    "sh", "bash", "zsh", "fish", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "ps1", "lua",
];

const MAX_SIZE: u64 = 16 << 20;

/// Paths that are not resolved yet.
#[derive(Default)]
pub struct Scripts {
    pub files: BTreeSet<PathBuf>,
    /// Each ends in a glob.
    pub patterns: BTreeSet<PathBuf>,
}

/// `matters` says whether a jail could write a path at all.
pub fn of_settings(settings: &[PathBuf], matters: impl Fn(&Path) -> bool) -> Scripts {
    let mut scripts = Scripts::default();
    let mut dirs = BTreeSet::new();
    for file in settings {
        let Some(dir) = file.parent() else { continue };
        let content = read_if_present(file, MAX_SIZE)
            .ignore("reading an agent's settings")
            .flatten();
        let named: Vec<_> = named_in(&from_bytes(&content.unwrap_or_default()), dir)
            .filter(|path| matters(path))
            .collect();
        dirs.extend(
            named
                .iter()
                .filter_map(|script| script.parent())
                .chain([dir])
                .map(Path::to_owned),
        );
        scripts.files.extend(named);
    }
    for dir in dirs.into_iter().filter(|dir| matters(dir)) {
        scripts
            .patterns
            .extend(EXTENSIONS.map(|extension| dir.join(format!("*.{extension}"))));
        let entries = fs::read_dir(&dir)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        // One with another extension is data, even on a file system where everything is executable.
        scripts.files.extend(entries.filter(|path| {
            has_extension(path) || (path.extension().is_none() && is_program(path))
        }));
    }
    scripts
}

fn named_in(text: &str, base: &Path) -> impl Iterator<Item = PathBuf> {
    // A quote may hold one path with spaces in it, or a whole command.
    let quoted = text.split(['"', '\'', '\\', '\n']);
    let words = quoted.flat_map(|part| {
        part.split([' ', '\t', ';', '|', '&', '(', ')', '=', '`', ','])
            .chain([part.trim()])
    });
    words
        .filter(|word| word.len() < 1024 && word.contains(['/', '.']))
        .filter_map(move |word| {
            // `@file` takes instructions from another file.
            let (is_import, word) = word
                .strip_prefix('@')
                .map_or((false, word), |rest| (true, rest));
            let written = expand(word, &env::variable).ok()??;
            let path = base.join(as_path(&written));
            let is_script = if as_path(&written).is_absolute() && has_extension(&path) {
                !word.contains(' ') || path.is_file()
            } else {
                path.is_file() && (is_import || has_extension(&path) || is_program(&path))
            };
            is_script.then_some(path)
        })
}

fn has_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known))
}

fn is_program(path: &Path) -> bool {
    let Ok(mut file) = open_regular(path) else {
        return false;
    };
    let mut start = [0; 2];
    file.metadata()
        .is_ok_and(|found| found.permissions().mode() & 0o100 != 0)
        || (file.read_exact(&mut start).is_ok() && start == *b"#!")
}
