//! Which agent asked for a command. The shell is given only a script, so the hook notes each subagent's text first.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;

use crate::agents::cause::{AgentTag, tag_of};
use crate::core::base::files::{read_if_present, unique_name, write_atomically};
use crate::core::base::{Context, Result};

const MAX_SIZE: u64 = 1 << 20;

/// The format's version is in the directory's name. Each file is named `TAG.UNIQUE`.
fn dir(tmpdir: &Path) -> PathBuf {
    tmpdir.join(".wtjail/commands-v1")
}

/// The same for a command as it was written and as it stands quoted in a script.
fn unquoted(text: &[u8]) -> Vec<u8> {
    text.iter()
        .copied()
        .filter(|byte| !br#"'"\"#.contains(byte) && !byte.is_ascii_whitespace())
        .collect()
}

pub fn expect(tmpdir: &Path, subagent: &str, command: &str) -> Result<()> {
    let (dir, name) = (
        dir(tmpdir),
        format!("{}.{}", tag_of(Some(subagent)), unique_name()),
    );
    fs::create_dir_all(&dir)
        .and_then(|()| write_atomically(&dir.join(name), 0o600, &unquoted(command.as_bytes())))
        .context(|| "cannot note a subagent's command")
}

/// The agent whose command `shell` runs. That is the main one, unless a subagent's text is in it.
pub fn claim(tmpdir: &Path, shell: &[OsString], lead_in: &str) -> AgentTag {
    let script = unquoted(
        shell
            .last()
            .map(|script| script.as_bytes())
            .unwrap_or_default(),
    );
    let matching = |note: PathBuf| {
        let tag: AgentTag = note.file_stem()?.to_str()?.parse().ok()?;
        let text = read_if_present(&note, MAX_SIZE).ok()??;
        script
            .contains_str([lead_in.as_bytes(), &text].concat())
            .then_some((text.len(), tag, note))
    };
    let notes = fs::read_dir(dir(tmpdir)).into_iter().flatten().flatten();
    let mut found: Vec<_> = notes.filter_map(|note| matching(note.path())).collect();
    found.sort();
    // The longest text fits best. Of two shells that find one note, only one can remove it.
    found
        .into_iter()
        .rev()
        .find(|(_, _, note)| fs::remove_file(note).is_ok())
        .map_or(tag_of(None), |(_, tag, _)| tag)
}
