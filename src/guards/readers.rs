//! Whether a caller is one of the programs that a secret is for.
//!
//! A jail can copy `cat`, or write a script, under any name. So beside having the name, the file
//! that runs must lie where the jail cannot write, or where a package manager puts programs.

use std::path::Path;

use crate::core::base::glob;
use crate::core::base::text::show;
use crate::core::broker::Case;
use crate::core::call::{Caller, stem};
use crate::core::plan::Access;
use crate::processes;

const PACKAGE_DIRECTORIES: [&str; 5] = [
    "node_modules",
    "corepack",
    ".yarn",
    "site-packages",
    ".tools",
];

/// Each of `readers` is a glob over a program's name, which a space and a subcommand may follow.
pub fn is_reader(case: &Case<'_>, readers: &[String]) -> bool {
    if readers.is_empty() {
        return false;
    }
    let identity = case.caller.identity();
    let Some(executable) = &identity.executable else {
        return false;
    };

    let is_named = |name: &str| {
        readers
            .iter()
            .any(|reader| fits(reader, name, &identity.claim.subcommand))
    };
    let is_genuine = |file: &Path| {
        let is_writable = matches!(
            case.jail.outermost().access(file),
            Access::Direct | Access::Served
        );
        !is_writable || is_installed(file)
    };

    if identity.is_itself(is_named) {
        return is_genuine(executable);
    }
    identity.runs_a_script() && is_script_a_reader(case.caller, &is_named, &is_genuine)
}

fn fits(reader: &str, name: &str, subcommand: &str) -> bool {
    let (name_glob, subcommand_glob) = reader.split_once(' ').unwrap_or((reader, "*"));

    glob::matches_name(name_glob.as_bytes(), stem(name).as_bytes())
        && glob::matches_name(subcommand_glob.as_bytes(), subcommand.as_bytes())
}

/// Judges an interpreter by the script that its arguments name.
fn is_script_a_reader(
    caller: &Caller<'_>,
    is_named: &dyn Fn(&str) -> bool,
    is_genuine: &dyn Fn(&Path) -> bool,
) -> bool {
    let words = processes::arguments(caller);
    let Some((first, arguments)) = words.split_first() else {
        return false;
    };

    // npm replaces its whole command line with a title.
    let is_node = caller
        .identity()
        .file_name()
        .is_some_and(|file| file.starts_with("node"));
    if is_node && arguments.iter().all(String::is_empty) {
        return first.split(' ').next().is_some_and(is_named);
    }

    let Some(position) = arguments.iter().position(|word| !word.starts_with('-')) else {
        return false;
    };
    let Ok(directory) = caller.name_of(libc::AT_FDCWD) else {
        return false;
    };
    let script = &arguments[position];
    let path = directory.join(script);

    let short_option = arguments[..position]
        .last()
        .filter(|option| !option.starts_with("--"));
    match short_option.and_then(|option| option.chars().last()) {
        // It is a Python module, unless a file in the current directory takes that module's place.
        Some('m') => is_named(script) && !path.exists() && !path.with_extension("py").exists(),
        // The word is code, and not a script's name.
        Some('c' | 'e' | 'p' | 'r') => false,
        _ => path
            .canonicalize()
            .is_ok_and(|real| (is_named(script) || is_named(&show(&real))) && is_genuine(&real)),
    }
}

fn is_installed(file: &Path) -> bool {
    let is_in_virtual_environment = file
        .ancestors()
        .nth(2)
        .is_some_and(|prefix| prefix.join("pyvenv.cfg").exists());
    is_in_virtual_environment
        || file
            .iter()
            .any(|part| PACKAGE_DIRECTORIES.iter().any(|name| part == *name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_may_be_limited_to_one_subcommand() {
        assert!(fits("gh", "/usr/bin/gh", "auth"));
        assert!(fits("git credential*", "git", "credential-store"));
        assert!(!fits("git credential*", "git", "show"));
        assert!(!fits("gh", "ghost", ""));
    }
}
