//! Who is calling. Every question about a caller's program is answered here.
//!
//! A process can call itself anything, so its `Claim` may choose a hint or keep a refusal quiet,
//! and never grants anything. The file that it runs comes from the kernel. A jail can still copy a
//! program under any name, so each grant that goes by the program also asks where that file lies,
//! or gives a poser nothing worth having.

use std::path::{Path, PathBuf};

use crate::core::base::glob;
use crate::core::base::text::{from_bytes, show};
use crate::core::terms::Quiet;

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

/// Which program an interpreter can stand for.
#[derive(Clone, Copy, PartialEq)]
enum StandsFor {
    /// The one that its arguments name. Agents are written in these languages.
    ClaimedScript,
    /// The one whose script file it is seen to run.
    VerifiedScript,
    Either,
}

const INTERPRETERS: [(&str, StandsFor); 11] = [
    ("node", StandsFor::Either),
    ("nodejs", StandsFor::Either),
    ("bun", StandsFor::Either),
    ("python", StandsFor::Either),
    ("deno", StandsFor::ClaimedScript),
    ("ruby", StandsFor::VerifiedScript),
    ("perl", StandsFor::VerifiedScript),
    ("php", StandsFor::VerifiedScript),
    ("sh", StandsFor::VerifiedScript),
    ("dash", StandsFor::VerifiedScript),
    ("bash", StandsFor::VerifiedScript),
];

/// What a process says that it is, in its command line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub name: String,
    /// The first argument that is not an option.
    pub subcommand: String,
    /// The name and the arguments, with spaces between them.
    pub command: String,
}

impl Claim {
    /// Reads the content of `/proc/PID/cmdline`.
    pub fn from_command_line(line: &[u8]) -> Self {
        let mut words = line.split(|&byte| byte == 0).map(from_bytes);
        let first = words.next().unwrap_or_default();
        // A login shell has a dash before its name.
        let name = match last_component(&first).trim_start_matches('-') {
            wrapped if stem(wrapped) == "git" => "git".to_owned(),
            name => name.chars().take(64).collect(),
        };

        let mut command = name.clone();
        for word in words.clone() {
            command.push(' ');
            command.push_str(&word);
        }
        command.truncate(command.trim_end().len());

        let mut subcommand = String::new();
        while let Some(word) = words.next() {
            if name.contains("git") && GIT_OPTIONS_WITH_VALUE.contains(&word.as_str()) {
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

    /// Whether it says that it is git, running one of `subcommands`.
    pub fn is_git(&self, subcommands: &[&str]) -> bool {
        self.name == "git" && subcommands.contains(&self.subcommand.as_str())
    }

    /// Whether `quiet` covers its attempt at `operation` on `path`.
    pub fn is_covered_by(&self, quiet: &Quiet, path: &[u8], operation: &str) -> bool {
        let admits = |globs: &[String], text: &str| {
            globs.is_empty()
                || globs
                    .iter()
                    .any(|glob| glob::matches_name(glob.as_bytes(), text.as_bytes()))
        };
        // A table is about writes, unless it names reads.
        if operation == "read" && quiet.operations.is_empty() {
            return false;
        }

        admits(&quiet.programs, &self.name)
            && admits(&quiet.subcommands, &self.subcommand)
            && admits(&quiet.operations, operation)
            && admits(&quiet.commands, &self.command)
            && quiet
                .paths
                .iter()
                .any(|pattern| glob::matches_path(pattern, path))
    }
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub claim: Claim,
    /// The file that the process runs, as the kernel has it. Without one, it is taken for no
    /// program at all.
    pub executable: Option<PathBuf>,
}

impl Identity {
    /// The name of the file that it runs.
    pub fn file_name(&self) -> Option<String> {
        self.executable.as_ref()?.file_name().map(show)
    }

    /// Whether it is the program `name`, or an interpreter that says that it runs that program.
    pub fn is(&self, name: &str) -> bool {
        match self.interpreter() {
            Some(StandsFor::ClaimedScript | StandsFor::Either) => {
                stem(&self.claim.name) == name || stem(&self.claim.subcommand) == name
            }
            _ => self.is_itself(|word| stem(word) == name),
        }
    }

    /// Whether both its file and its claim have a name that `is_wanted`.
    ///
    /// The claim has to agree because some programs hold tools of other names, such as their own
    /// `find`.
    pub fn is_itself(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let (Some(executable), Some(file)) = (&self.executable, self.file_name()) else {
            return false;
        };
        // Some programs install each version as a file named for its number, in `NAME/versions`.
        let versions = executable.parent().filter(|dir| dir.ends_with("versions"));
        let package = versions.and_then(Path::parent).map(show);

        let is_file_wanted = is_wanted(&file) || package.is_some_and(|package| is_wanted(&package));
        is_file_wanted && (is_wanted(&self.claim.name) || self.claim.name == file)
    }

    /// Whether it is an interpreter that counts as the script file which it runs.
    pub fn runs_a_script(&self) -> bool {
        matches!(
            self.interpreter(),
            Some(StandsFor::VerifiedScript | StandsFor::Either)
        )
    }

    /// Its claim, if it runs a file named `git` that the jail cannot have put there.
    pub fn verified_git(&self, may_be_planted: impl Fn(&Path) -> bool) -> Option<&Claim> {
        let executable = self.executable.as_ref()?;
        let is_git = stem(&show(executable)) == "git";
        (is_git && !may_be_planted(executable)).then_some(&self.claim)
    }

    /// Its name in a report: that of its file, or the one that it claims if that is a link to the
    /// same file.
    pub fn reported_name(&self) -> String {
        let claimed = &self.claim.name;
        let (Some(executable), Some(file)) = (&self.executable, self.file_name()) else {
            return claimed.clone();
        };
        if file.starts_with(|first: char| first.is_ascii_digit()) {
            return claimed.clone();
        }

        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let beside = executable.parent().map(Path::to_owned);
        for dir in beside
            .into_iter()
            .chain(std::env::split_paths(&search_path))
        {
            if dir
                .join(claimed)
                .canonicalize()
                .is_ok_and(|linked| linked == *executable)
            {
                return claimed.clone();
            }
        }
        file.strip_suffix(".exe").unwrap_or(&file).to_owned()
    }

    fn interpreter(&self) -> Option<StandsFor> {
        let file = self.file_name()?;
        let unversioned = file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let (_, stands_for) = INTERPRETERS.iter().find(|(name, _)| *name == unversioned)?;
        Some(*stands_for)
    }
}

/// A program's name without its directory and its extension, or what a wrapper has added: both
/// `git.real` and Nix's `.git-wrapped` give `git`.
pub fn stem(file: &str) -> &str {
    let mut parts = last_component(file).split('.');
    let name = parts.find(|part| !part.is_empty()).unwrap_or_default();
    name.split_once("-wrapped").map_or(name, |(own, _)| own)
}

fn last_component(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, last)| last)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(command_line: &str, executable: &str) -> Identity {
        Identity {
            claim: Claim::from_command_line(command_line.as_bytes()),
            executable: Some(executable.into()),
        }
    }

    #[test]
    fn a_program_is_known_by_its_file_and_its_claim_together() {
        assert!(identity("agent\0", "/lib/agent.exe").is("agent"));
        assert!(identity("agent\0", "/share/agent/versions/2.1").is("agent"));
        assert!(identity("node\0--flag\0/bin/agent.js\0", "/bin/node").is("agent"));

        assert!(!identity("agent\0", "/bin/rm").is("agent"));
        assert!(!identity("find\0", "/lib/agent.exe").is("agent"));
        assert!(!identity("python3\0-c\0code\0", "/bin/python3.11").is("agent"));
        assert!(!identity("agent\0", "/bin/bash").is("agent"));
    }

    #[test]
    fn a_git_that_the_jail_could_have_written_is_not_verified() {
        let is_in_worktree = |file: &Path| file.starts_with("/worktree");

        assert!(
            identity("git\0reset\0", "/usr/bin/git")
                .verified_git(is_in_worktree)
                .is_some()
        );
        assert!(
            identity("git\0reset\0", "/worktree/git")
                .verified_git(is_in_worktree)
                .is_none()
        );
        assert!(
            identity("git\0reset\0", "/bin/sh")
                .verified_git(is_in_worktree)
                .is_none()
        );
    }

    #[test]
    fn a_directory_named_status_is_not_the_subcommand() {
        let claim =
            Claim::from_command_line(b"/usr/bin/git\0-C\0status\0--no-pager\0checkout\0status\0");

        assert_eq!(claim.name, "git");
        assert_eq!(claim.subcommand, "checkout");
        assert_eq!(claim.command, "git -C status --no-pager checkout status");
    }
}
