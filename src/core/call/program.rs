//! The program that made a call.

use std::path::Path;

use crate::core::base::text::{from_bytes, show};

/// Who made a call, by its own account. It chooses hints and silence, and never grants a change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub name: String,
    /// The first argument that is not an option.
    pub subcommand: String,
    pub command: String,
}

/// Git's own options that take their value as the next argument.
const GIT_OPTIONS_WITH_VALUE: [&str; 7] = [
    "-C",
    "-c",
    "--git-dir",
    "--work-tree",
    "--namespace",
    "--config-env",
    "--attr-source",
];

/// Programs that take their name from the script that they run.
const INTERPRETERS: [&str; 5] = ["node", "nodejs", "bun", "deno", "python"];

impl Program {
    /// Reads the content of `/proc/PID/cmdline`.
    pub fn from_command_line(line: &[u8]) -> Self {
        let mut words = line.split(|&byte| byte == 0).map(from_bytes);
        let first = words.next().unwrap_or_default();
        let name: String = first
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .trim_start_matches('-')
            .chars()
            .take(64)
            .collect();
        let command = words
            .clone()
            .fold(name.clone(), |command, word| command + " " + &word)
            .trim_end()
            .to_owned();
        let mut subcommand = String::new();
        while let Some(word) = words.next() {
            if name == "git" && GIT_OPTIONS_WITH_VALUE.contains(&word.as_str()) {
                words.next();
            } else if !word.starts_with('-') {
                subcommand = word;
                break;
            }
        }
        Self {
            name,
            subcommand,
            command,
        }
    }

    /// Whether this is the program `name`, given the file that the process runs.
    ///
    /// Both have to agree. Any process can call itself anything, and some programs hold tools of other names, such as
    /// their own `find`.
    pub fn is(&self, name: &str, executable: &Path) -> bool {
        let has_name = |file: &str| stem(file) == name;
        let file = executable.file_name().map(show).unwrap_or_default();
        if INTERPRETERS.contains(&file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) {
            return has_name(&self.name) || has_name(&self.subcommand);
        }
        // Some install each version as a file named for its number.
        let is_version = executable
            .parent()
            .is_some_and(|dir| dir.ends_with(Path::new(name).join("versions")));
        (has_name(&file) || is_version) && (has_name(&self.name) || self.name == file)
    }

    pub fn is_git(&self, subcommands: &[&str]) -> bool {
        self.name == "git" && subcommands.contains(&self.subcommand.as_str())
    }
}

/// A program's name without its directory, a leading dot or an extension.
pub fn stem(file: &str) -> &str {
    file.rsplit('/')
        .next()
        .unwrap_or_default()
        .split('.')
        .find(|part| !part.is_empty())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_known_by_its_file_and_its_own_name_together() {
        let is_agent = |line: &str, file: &str| {
            Program::from_command_line(line.as_bytes()).is("agent", file.as_ref())
        };
        assert!(is_agent("agent\0", "/lib/agent.exe"));
        assert!(is_agent("agent\0", "/share/agent/versions/2.1"));
        assert!(is_agent("node\0--flag\0/bin/agent.js\0", "/bin/node"));
        assert!(!is_agent("agent\0", "/bin/rm"));
        assert!(!is_agent("find\0", "/lib/agent.exe"));
        assert!(!is_agent("python3\0-c\0code\0", "/bin/python3.11"));
    }

    #[test]
    fn a_directory_named_status_is_not_the_subcommand() {
        let program =
            Program::from_command_line(b"/usr/bin/git\0-C\0status\0--no-pager\0checkout\0status\0");
        assert_eq!(
            (program.name.as_str(), program.subcommand.as_str()),
            ("git", "checkout")
        );
    }
}
