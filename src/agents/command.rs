//! Finds the program that a command starts, behind wrappers such as `env` and `npx`.
//!
//! It goes by a table of known wrappers, so any other wrapper is taken for the program.

use std::ffi::OsString;
use std::path::Path;

/// A program that only starts another.
struct Wrapper {
    /// Its name and its subcommand.
    words: &'static [&'static str],
    /// Its options that take the next word as their value.
    with_value: &'static [&'static str],
    /// How many other words come before the program.
    operands: usize,
}

const fn wrapper(
    words: &'static [&'static str],
    with_value: &'static [&'static str],
    operands: usize,
) -> Wrapper {
    Wrapper {
        words,
        with_value,
        operands,
    }
}

/// The options of package runners that take a value.
const PACKAGE_OPTIONS: &[&str] = &["-p", "--package", "--registry", "--cache", "--prefix"];

/// Each passes on all that follows the program's name. `npm exec` does so only after `--`.
const WRAPPERS: [Wrapper; 22] = [
    wrapper(
        &["env"],
        &["-u", "--unset", "-C", "--chdir", "-a", "--argv0"],
        0,
    ),
    wrapper(&["timeout"], &["-k", "--kill-after", "-s", "--signal"], 1),
    wrapper(&["nice"], &["-n", "--adjustment"], 0),
    wrapper(&["ionice"], &["-c", "--class", "-n", "--classdata"], 0),
    wrapper(&["stdbuf"], &["-i", "-o", "-e"], 0),
    wrapper(&["time"], &["-f", "--format", "-o", "--output"], 0),
    wrapper(&["taskset"], &[], 1),
    wrapper(&["nohup"], &[], 0),
    wrapper(&["setsid"], &[], 0),
    wrapper(&["direnv", "exec"], &[], 1),
    wrapper(&["mise", "exec", "--"], &[], 0),
    wrapper(&["mise", "x", "--"], &[], 0),
    wrapper(&["npx"], PACKAGE_OPTIONS, 0),
    wrapper(&["npm", "exec", "--"], &[], 0),
    wrapper(&["bunx"], PACKAGE_OPTIONS, 0),
    wrapper(&["bun", "x"], PACKAGE_OPTIONS, 0),
    wrapper(&["pnpx"], PACKAGE_OPTIONS, 0),
    wrapper(&["pnpm", "dlx"], PACKAGE_OPTIONS, 0),
    wrapper(&["pnpm", "exec"], &[], 0),
    wrapper(&["yarn", "dlx"], PACKAGE_OPTIONS, 0),
    wrapper(&["uvx"], &["--from", "--with", "-p", "--python"], 0),
    wrapper(&["pipx", "run"], &["--spec", "--python"], 0),
];

impl Wrapper {
    /// How many words of `command` belong to this wrapper, if the command starts with it.
    fn length_in(&self, command: &[OsString]) -> Option<usize> {
        let (name, subcommand) = self.words.split_first()?;
        let (program, arguments) = command.split_first()?;
        if Path::new(program).file_name()? != *name {
            return None;
        }
        if arguments.get(..subcommand.len())? != subcommand {
            return None;
        }

        let mut length = self.words.len();
        while let Some(word) = command.get(length) {
            let word = word.to_string_lossy();
            let is_assignment = *name == "env" && word.contains('=');
            if self.with_value.contains(&word.as_ref()) {
                length += 2;
            } else if word.starts_with('-') || is_assignment {
                length += 1;
            } else {
                break;
            }
        }
        Some(length + self.operands)
    }
}

/// The index of the program in `command`. It is past the end if the wrappers name none.
pub fn program_index(command: &[OsString]) -> usize {
    let mut index = 0;
    while let Some(rest) = command.get(index..)
        && let Some(length) = WRAPPERS.iter().find_map(|wrapper| wrapper.length_in(rest))
    {
        index += length;
    }
    index
}
