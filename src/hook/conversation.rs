//! Which conversation a jailed agent is holding, so that the launcher can say how to resume it.
//!
//! The hook notes that in the jail's TMPDIR. A jail can write anything there, so only a plain id is
//! believed.

use std::fs;
use std::path::{Path, PathBuf};

use crate::agents::hooks::{HookEvent, Moment};
use crate::core::base::Ignore;
use crate::core::base::files::{read_if_present, write_atomically};

const MAX_ID_LENGTH: u64 = 128;

#[derive(Debug, PartialEq)]
pub enum Conversation {
    /// It has this id.
    Held(String),
    /// The agent started, and nothing was said. There is nothing to resume.
    Empty,
    /// No hook has told.
    Unknown,
}

impl Conversation {
    /// An agent that the main one starts may get the hook too. The main one's events come last.
    pub(super) fn note(event: &HookEvent, tmpdir: &Path) {
        let file = file_in(tmpdir);
        let id = match event.moment {
            _ if event.subagent.is_some() => return,
            Moment::Prompt | Moment::AfterTool { .. } => event.session.as_str(),
            Moment::SessionStart | Moment::SessionEnd if event.has_transcript() => &event.session,
            Moment::SessionStart if !file.exists() => "",
            _ => return,
        };
        if fs::read(&file).is_ok_and(|noted| noted == id.as_bytes()) {
            return;
        }

        fs::create_dir_all(file.parent().unwrap_or(tmpdir))
            .and_then(|()| write_atomically(&file, 0o600, id.as_bytes()))
            .ignore("noting the conversation");
    }

    pub fn last_in(tmpdir: &Path) -> Self {
        let read = read_if_present(&file_in(tmpdir), MAX_ID_LENGTH);
        let Some(Some(id)) = read.ignore("reading the conversation's id") else {
            return Self::Unknown;
        };

        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        if id.is_empty() {
            Self::Empty
        } else if id.iter().all(is_plain) && !id.starts_with(b"-") {
            String::from_utf8(id).map_or(Self::Unknown, Self::Held)
        } else {
            Self::Unknown
        }
    }
}

fn file_in(tmpdir: &Path) -> PathBuf {
    tmpdir.join(".wtjail/conversation-v1")
}
