//! What the `[agent]` table of a profile says of an agent's command line. `build.rs` reads them.
//!
//! Options are found by their spelling alone. One that is really another's value is taken too.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub struct Profile {
    /// The name of the policy.
    pub name: &'static str,
    /// The name of the program. The default is that of the policy.
    pub command: &'static str,
    /// The whole policy file.
    pub text: &'static str,
    /// The packages that `npx` and similar tools run it from.
    packages: &'static [&'static str],
    /// The options that name the directory in which it works.
    directory: &'static [&'static str],
    /// The options with which it would make a worktree, and which may have a name after them.
    worktree: &'static [&'static str],
    /// The options and subcommands with which it holds no conversation on the terminal.
    headless: &'static [&'static str],
    /// The words that come before a conversation's id, to go on with it.
    pub resume: &'static [&'static str],
    /// The words that go on with the directory's latest conversation.
    pub resume_latest: &'static [&'static str],
    /// Globs over the names of the small files that its shell writes with each command. A disk's
    /// budget lets them through.
    pub shell_files: &'static [&'static str],
}

pub static PROFILES: &[Profile] = include!(concat!(env!("OUT_DIR"), "/profiles.rs"));

/// The options that ask any program for its version or its help.
const QUESTIONS: [&str; 5] = ["-v", "-V", "--version", "-h", "--help"];

/// Whether a program's `arguments` only ask for its version, or for its help or a subcommand's.
pub fn is_question(arguments: &[OsString]) -> bool {
    match arguments {
        [only] => QUESTIONS.iter().any(|question| only == question),
        [subcommands @ .., last] if last == "--help" || last == "-h" => {
            !subcommands.iter().any(|word| is_option(word))
        }
        _ => false,
    }
}

/// One use of an option among some arguments.
pub struct OptionUse<'a> {
    /// Where it is, with its value.
    pub words: Range<usize>,
    pub value: Option<&'a OsStr>,
}

/// In each of these methods, `arguments` are those after the program's name.
impl Profile {
    /// Whether `program` names this agent, as a command or as a package with any version.
    pub fn is_for(&self, program: &OsStr) -> bool {
        let Some(file_name) = Path::new(program).file_name().and_then(OsStr::to_str) else {
            return false;
        };
        let command = file_name
            .strip_suffix(".exe")
            .or_else(|| file_name.strip_suffix(".js"))
            .unwrap_or(file_name);

        let names_package = |package: &&str| {
            let version = program.to_str().and_then(|word| word.strip_prefix(package));
            version.is_some_and(|version| version.is_empty() || version.starts_with('@'))
        };
        command == self.command || self.packages.iter().any(names_package)
    }

    /// The directory that the agent is told to work in, as it is written.
    pub fn directory_in<'a>(&self, arguments: &'a [OsString]) -> Option<&'a Path> {
        uses_of(self.directory, arguments)
            .pop()?
            .value
            .map(Path::new)
    }

    /// Each place at which the agent is told to make a worktree.
    pub fn worktree_options<'a>(&self, arguments: &'a [OsString]) -> Vec<OptionUse<'a>> {
        uses_of(self.worktree, arguments)
    }

    /// Whether the agent would hold a conversation, if it had a terminal.
    pub fn converses(&self, arguments: &[OsString]) -> bool {
        uses_of(self.headless, arguments).is_empty() && uses_of(&QUESTIONS, arguments).is_empty()
    }
}

fn is_option(word: &OsStr) -> bool {
    word.as_bytes().starts_with(b"-")
}

/// Knows `--name VALUE`, `--name=VALUE`, `-n VALUE`, `-n=VALUE` and `-nVALUE`.
fn uses_of<'a>(names: &[&str], arguments: &'a [OsString]) -> Vec<OptionUse<'a>> {
    let mut uses = Vec::new();
    let options = arguments.iter().take_while(|word| *word != "--");
    for (index, word) in options.enumerate() {
        for name in names {
            let is_short = name.len() == 2 && name.starts_with('-');
            let (length, value) = match word.as_bytes().strip_prefix(name.as_bytes()) {
                Some([]) => match arguments.get(index + 1) {
                    Some(next) if !is_option(next) => (2, Some(next.as_os_str())),
                    _ => (1, None),
                },
                Some([b'=', value @ ..]) => (1, Some(OsStr::from_bytes(value))),
                Some(value) if is_short => (1, Some(OsStr::from_bytes(value))),
                _ => continue,
            };
            let words = index..index + length;
            uses.push(OptionUse { words, value });
        }
    }
    uses
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split_whitespace().map(OsString::from).collect()
    }

    #[test]
    fn an_option_is_found_in_each_spelling_and_the_last_counts() {
        let codex = PROFILES.iter().find(|each| each.name == "codex").unwrap();
        for (line, directory) in [
            ("exec --cd /a", Some("/a")),
            ("--cd=/a exec -C /b", Some("/b")),
            ("-C/a", Some("/a")),
            ("-C=/a", Some("/a")),
            ("--cdrom /a", None),
            ("exec -- --cd /a", None),
            ("--cd", None),
        ] {
            assert_eq!(
                codex.directory_in(&words(line)),
                directory.map(Path::new),
                "{line}"
            );
        }
    }

    #[test]
    fn a_question_has_no_other_option() {
        for line in ["-v", "--version", "--help", "mcp add -h"] {
            assert!(is_question(&words(line)), "{line}");
        }
        for line in [
            "",
            "version",
            "fix it -v",
            "-p x --help",
            "-- --help",
            "-v -p x",
        ] {
            assert!(!is_question(&words(line)), "{line}");
        }
    }
}
