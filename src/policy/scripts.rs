//! The scripts that a settings file names, and those that lie beside them. They run later, outside
//! any jail.
//!
//! Settings come in many formats and hold shell commands, so this goes by the words in the text,
//! not by its syntax.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::entry::EntryPath;
use super::expand::expand;
use super::listing::{reachable_content, reachable_entries};
use crate::core::base::Result;
use crate::core::base::bytes::as_path;
use crate::core::base::files::open_regular;
use crate::core::base::text::from_bytes;
use crate::env;

const EXTENSIONS: [&str; 14] = [
    "sh", "bash", "zsh", "fish", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "ps1", "lua",
];

const QUOTES: [char; 4] = ['"', '\'', '\\', '\n'];
const WORD_SEPARATORS: [char; 10] = [' ', '\t', ';', '|', '&', '(', ')', '=', '`', ','];

/// A word of this length or more is not taken for a path.
const MAX_WORD_LENGTH: usize = 1024;

/// The scripts of `settings_files`, and patterns for scripts that could be added beside them.
///
/// `is_exposed` says whether a jail could write a path at all. Other paths are left out.
pub fn of_settings(
    settings_files: &[PathBuf],
    is_exposed: impl Fn(&Path) -> bool,
) -> Result<Vec<EntryPath>> {
    let mut files = BTreeSet::new();
    let mut dirs = BTreeSet::new();
    for settings in settings_files {
        let Some(settings_dir) = settings.parent() else {
            continue;
        };
        dirs.insert(settings_dir.to_owned());

        let text = from_bytes(&reachable_content(settings)?);
        let named = words_in(&text).filter_map(|word| script_named_by(word, settings_dir));
        for script in named.filter(|script| is_exposed(script)) {
            dirs.extend(script.parent().map(Path::to_owned));
            files.insert(script);
        }
    }

    let mut patterns = BTreeSet::new();
    for dir in dirs.into_iter().filter(|dir| is_exposed(dir)) {
        patterns.extend(EXTENSIONS.map(|extension| dir.join(format!("*.{extension}"))));

        let neighbours = reachable_entries(&dir)?
            .into_iter()
            .map(|entry| entry.path());
        files.extend(neighbours.filter(|path| looks_like_script(path)));
    }

    let files = files.into_iter().map(EntryPath::literal);
    let patterns = patterns.into_iter().map(EntryPath::pattern);
    Ok(files.chain(patterns).collect())
}

/// The words of `text` that could be paths.
fn words_in(text: &str) -> impl Iterator<Item = &str> {
    // Quotes may hold a whole command, or one path with spaces in it.
    text.split(QUOTES)
        .flat_map(|quoted| quoted.split(WORD_SEPARATORS).chain([quoted.trim()]))
        .filter(|word| word.len() < MAX_WORD_LENGTH && word.contains(['/', '.']))
}

/// The script that `word` names, if it names one. A relative path starts from `base`.
fn script_named_by(word: &str, base: &Path) -> Option<PathBuf> {
    // `@file` takes instructions from another file.
    let is_import = word.starts_with('@');
    let word = word.strip_prefix('@').unwrap_or(word);

    // Most words are not paths, so one that cannot be expanded is no mistake.
    let Ok(Some(expanded)) = expand(word, &env::variable) else {
        return None;
    };
    let written = as_path(&expanded);
    let path = base.join(written);

    let is_script = if written.is_absolute() && has_script_extension(&path) {
        // It counts even if it is missing, unless the word may be a whole command.
        !word.contains(' ') || path.is_file()
    } else {
        path.is_file() && (is_import || has_script_extension(&path) || is_program(&path))
    };
    is_script.then_some(path)
}

/// A file with another extension is data, even on a file system where everything is executable.
fn looks_like_script(path: &Path) -> bool {
    has_script_extension(path) || (path.extension().is_none() && is_program(path))
}

fn has_script_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known))
}

/// Whether `path` is executable or starts with `#!`. A script that cannot be read cannot be run.
fn is_program(path: &Path) -> bool {
    let Ok(mut file) = open_regular(path) else {
        return false;
    };
    if file
        .metadata()
        .is_ok_and(|found| found.permissions().mode() & 0o100 != 0)
    {
        return true;
    }
    let mut start = [0; 2];
    file.read_exact(&mut start).is_ok() && start == *b"#!"
}
