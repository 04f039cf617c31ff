//! Finding the program that a command starts, behind those that only start another.

use std::ffi::OsString;
use std::path::Path;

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

const OF_PACKAGE_RUNNERS: &[&str] = &["-p", "--package", "--registry", "--cache", "--prefix"];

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
    wrapper(&["npx"], OF_PACKAGE_RUNNERS, 0),
    wrapper(&["npm", "exec", "--"], &[], 0),
    wrapper(&["bunx"], OF_PACKAGE_RUNNERS, 0),
    wrapper(&["bun", "x"], OF_PACKAGE_RUNNERS, 0),
    wrapper(&["pnpx"], OF_PACKAGE_RUNNERS, 0),
    wrapper(&["pnpm", "dlx"], OF_PACKAGE_RUNNERS, 0),
    wrapper(&["pnpm", "exec"], &[], 0),
    wrapper(&["yarn", "dlx"], OF_PACKAGE_RUNNERS, 0),
    wrapper(&["uvx"], &["--from", "--with", "-p", "--python"], 0),
    wrapper(&["pipx", "run"], &["--spec", "--python"], 0),
];

impl Wrapper {
    /// How many words of `command` are this wrapper's, if it starts with it.
    fn length_in(&self, command: &[OsString]) -> Option<usize> {
        let ((name, subcommand), (first, rest)) =
            (self.words.split_first()?, command.split_first()?);
        if Path::new(first).file_name()? != *name || rest.get(..subcommand.len())? != subcommand {
            return None;
        }
        let mut length = self.words.len();
        while let Some(word) = command.get(length).map(|word| word.to_string_lossy()) {
            if self.with_value.contains(&&*word) {
                length += 2;
            } else if word.starts_with('-') || (*name == "env" && word.contains('=')) {
                length += 1;
            } else {
                break;
            }
        }
        Some(length + self.operands)
    }
}

/// The program's place in `command`. It is past the end if the wrappers name none.
pub fn program_index(command: &[OsString]) -> usize {
    let mut index = 0;
    while let Some(length) = WRAPPERS
        .iter()
        .find_map(|wrapper| wrapper.length_in(command.get(index..)?))
    {
        index += length;
    }
    index
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_found_behind_wrappers_and_not_among_arguments() {
        let agent = |line: &str| {
            let command: Vec<_> = line.split(' ').map(OsString::from).collect();
            command
                .get(program_index(&command))
                .and_then(|word| crate::agents::of_program(word))
                .map(|agent| agent.name())
        };
        assert_eq!(
            agent("/bin/env -u codex A=1 timeout -k 1 5m nice -n 5 claude -p x"),
            Some("claude")
        );
        assert_eq!(
            agent("npx -y @anthropic-ai/claude-code@latest"),
            Some("claude")
        );
        assert_eq!(agent("pnpm dlx @openai/codex@1.2 exec"), Some("codex"));
        assert_eq!(agent("bunx --bun @google/gemini-cli"), Some("gemini"));
        for other in [
            "timeout 5 grep claude",
            "pnpm add claude",
            "npm exec claude",
            "env -u claude",
            "env -u",
            "timeout",
        ] {
            assert_eq!(agent(other), None, "{other}");
        }
    }
}
