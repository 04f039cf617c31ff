//! The program that made a call.

use super::text::from_bytes;

/// Who made a call, by its own account. It chooses hints and silence, and never grants a change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub name: String,
    /// The first argument that is not an option.
    pub subcommand: String,
    pub command: String,
}

/// Git's own options that take their value as the next argument.
const GIT_OPTIONS_WITH_VALUE: [&str; 7] =
    ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];

impl Program {
    /// Reads the content of `/proc/PID/cmdline`.
    pub fn from_command_line(line: &[u8]) -> Self {
        let mut words = line.split(|&byte| byte == 0).map(from_bytes);
        let first = words.next().unwrap_or_default();
        let name: String =
            first.rsplit('/').next().unwrap_or_default().trim_start_matches('-').chars().take(64).collect();
        let command = words.clone().fold(name.clone(), |command, word| command + " " + &word).trim_end().to_owned();
        let mut subcommand = String::new();
        while let Some(word) = words.next() {
            if name == "git" && GIT_OPTIONS_WITH_VALUE.contains(&word.as_str()) {
                words.next();
            } else if !word.starts_with('-') {
                subcommand = word;
                break;
            }
        }
        Self { name, subcommand, command }
    }

    pub fn is_git(&self, subcommands: &[&str]) -> bool {
        self.name == "git" && subcommands.contains(&self.subcommand.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_named_status_is_not_the_subcommand() {
        let program = Program::from_command_line(b"/usr/bin/git\0-C\0status\0--no-pager\0checkout\0status\0");
        assert_eq!((program.name.as_str(), program.subcommand.as_str()), ("git", "checkout"));
    }
}
