//! Whether a caller is one of the programs that a secret is for.
//!
//! Any process can call itself anything, and a jail can copy `cat` or write a script under any name. So the file that
//! runs must have the name too, and must lie where the jail cannot write or where a package manager puts programs.

use std::path::Path;

use crate::core::base::glob;
use crate::core::base::text::show;
use crate::core::call::Caller;
use crate::core::call::program::stem;

const INTERPRETERS: [&str; 10] = [
    "node", "nodejs", "bun", "python", "ruby", "perl", "php", "sh", "dash", "bash",
];
const PACKAGE_DIRECTORIES: [&str; 5] = [
    "node_modules",
    "corepack",
    ".yarn",
    "site-packages",
    ".tools",
];

/// `is_writable` says what the jail could have written.
pub fn is_reader(
    caller: &Caller<'_>,
    readers: &[String],
    is_writable: &dyn Fn(&Path) -> bool,
) -> bool {
    let Some(executable) = caller.executable().filter(|_| !readers.is_empty()) else {
        return false;
    };
    let program = caller.program();
    let is_named = |name: &str| {
        readers.iter().any(|reader| {
            let (wanted, subcommand) = reader.split_once(' ').unwrap_or((reader, "*"));
            let fits =
                |glob: &str, text: &str| glob::matches_name(glob.as_bytes(), text.as_bytes());
            fits(wanted, stem(name)) && fits(subcommand, &program.subcommand)
        })
    };
    let is_genuine = |file: &Path| !is_writable(file) || is_installed(file);
    let file = executable.file_name().map(show).unwrap_or_default();
    // Some install each version as a file named for its number.
    let package = executable
        .parent()
        .filter(|dir| dir.ends_with("versions"))
        .and_then(Path::parent)
        .map(show);
    let is_itself = (is_named(&file) || package.as_deref().is_some_and(is_named))
        && (is_named(&program.name) || program.name == file);
    let is_script = || match caller.arguments().as_slice() {
        // npm replaces its whole command line with a title.
        [title, rest @ ..] if file.starts_with("node") && rest.iter().all(String::is_empty) => {
            title.split(' ').next().is_some_and(is_named)
        }
        [_, arguments @ ..] => {
            let Some(at) = arguments.iter().position(|word| !word.starts_with('-')) else {
                return false;
            };
            let (script, path) = (
                &arguments[at],
                caller.directory().unwrap_or_default().join(&arguments[at]),
            );
            let option = at
                .checked_sub(1)
                .map(|before| arguments[before].as_str())
                .filter(|option| !option.starts_with("--"));
            match option.and_then(|option| option.chars().last()) {
                Some('m') => {
                    is_named(script) && !path.exists() && !path.with_extension("py").exists()
                }
                Some('c' | 'e' | 'p' | 'r') => false,
                _ => path.canonicalize().is_ok_and(|real| {
                    (is_named(script) || is_named(&show(&real))) && is_genuine(&real)
                }),
            }
        }
        [] => false,
    };
    let is_interpreter =
        INTERPRETERS.contains(&file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    if is_itself {
        is_genuine(&executable)
    } else {
        is_interpreter && is_script()
    }
}

fn is_installed(file: &Path) -> bool {
    let is_in_environment = file
        .ancestors()
        .nth(2)
        .is_some_and(|prefix| prefix.join("pyvenv.cfg").exists());
    is_in_environment
        || file
            .iter()
            .any(|part| PACKAGE_DIRECTORIES.iter().any(|name| part == *name))
}
