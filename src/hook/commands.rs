//! Which agent asked for a command.
//!
//! The shell is given only a script, so the hook first leaves a note with each subagent's command,
//! and the shell looks for a note whose text is in its script. The answer only chooses which agent
//! is told of a refusal, so a note that cannot be read is skipped.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;

use crate::agents::cause::{AgentTag, tag_of};
use crate::core::base::files::{entries, read_if_present, unique_name, write_atomically};
use crate::core::base::{Context, Ignore, Result};

const MAX_NOTE_SIZE: u64 = 1 << 20;

/// The format's version is in the directory's name. Each note is a file named `TAG.UNIQUE`.
fn notes_dir(tmpdir: &Path) -> PathBuf {
    tmpdir.join(".wtjail/commands-v1")
}

/// Drops quotes, backslashes and whitespace, so that a command reads the same as it was written
/// and as it stands quoted in a script.
fn without_quoting(text: &[u8]) -> Vec<u8> {
    let is_quoting = |byte: &u8| br#"'"\"#.contains(byte) || byte.is_ascii_whitespace();
    text.iter()
        .copied()
        .filter(|byte| !is_quoting(byte))
        .collect()
}

/// Leaves a note that `subagent` is about to run `command`.
pub fn note(tmpdir: &Path, subagent: &str, command: &str) -> Result<()> {
    let dir = notes_dir(tmpdir);
    let path = dir.join(format!("{}.{}", tag_of(Some(subagent)), unique_name()));
    let failed = || "cannot note a subagent's command";

    fs::create_dir_all(&dir).context(failed)?;
    write_atomically(&path, 0o600, &without_quoting(command.as_bytes())).context(failed)
}

/// Returns the agent whose command `shell` runs, and uses up its note. Without a note, it is the
/// main agent.
///
/// The script is the last word of `shell`, and `lead_in` comes just before the command in it.
pub fn claim(tmpdir: &Path, shell: &[OsString], lead_in: &str) -> AgentTag {
    let main_agent = tag_of(None);
    let Some(script) = shell.last() else {
        return main_agent;
    };
    let Some(notes) = entries(&notes_dir(tmpdir)).ignore("listing subagents' commands") else {
        return main_agent;
    };

    let script = without_quoting(script.as_bytes());
    let mut matches: Vec<_> = notes
        .iter()
        .filter_map(|note| MatchingNote::read(note.path(), &script, lead_in))
        .collect();
    matches.sort();

    // The longest text fits best. If two shells find one note, only one of them can remove it.
    for note in matches.iter().rev() {
        if fs::remove_file(&note.path).is_ok() {
            return note.agent;
        }
    }
    main_agent
}

/// A note whose command is in the script. Notes sort by the command's length.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct MatchingNote {
    length: usize,
    agent: AgentTag,
    path: PathBuf,
}

impl MatchingNote {
    fn read(path: PathBuf, script: &[u8], lead_in: &str) -> Option<Self> {
        let agent = path.file_stem()?.to_str()?.parse().ok()?;
        let Ok(Some(command)) = read_if_present(&path, MAX_NOTE_SIZE) else {
            return None;
        };
        if !script.contains_str([lead_in.as_bytes(), &command].concat()) {
            return None;
        }
        Some(Self {
            length: command.len(),
            agent,
            path,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim_script(tmpdir: &Path, script: &str) -> AgentTag {
        claim(tmpdir, &["bash".into(), "-c".into(), script.into()], "eval")
    }

    #[test]
    fn a_note_is_found_through_quoting_and_used_once() {
        let tmpdir = tempfile::tempdir().unwrap();
        note(tmpdir.path(), "one", "echo 'a b'").unwrap();
        let script = r#"source snapshot && eval 'echo '"'"'a b'"'"'' < /dev/null"#;

        assert_eq!(claim_script(tmpdir.path(), script), tag_of(Some("one")));
        assert_eq!(claim_script(tmpdir.path(), script), tag_of(None));
    }

    #[test]
    fn the_longest_matching_note_wins() {
        let tmpdir = tempfile::tempdir().unwrap();
        note(tmpdir.path(), "short", "make").unwrap();
        note(tmpdir.path(), "long", "make test").unwrap();

        assert_eq!(
            claim_script(tmpdir.path(), "eval 'make test'"),
            tag_of(Some("long"))
        );
        assert_eq!(
            claim_script(tmpdir.path(), "eval make"),
            tag_of(Some("short"))
        );
    }

    #[test]
    fn a_command_that_only_mentions_a_note_is_the_main_agents() {
        let tmpdir = tempfile::tempdir().unwrap();
        assert_eq!(claim_script(tmpdir.path(), "eval make"), tag_of(None));

        note(tmpdir.path(), "one", "make").unwrap();
        assert_eq!(
            claim_script(tmpdir.path(), "eval 'which make'"),
            tag_of(None)
        );
    }
}
