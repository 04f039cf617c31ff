//! A stored JSON object that names the version of its format.
//!
//! The version is checked before anything else is read, so a newer wtjail's file is never taken
//! for a damaged one.

use std::path::Path;
use std::{fmt, io};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::core::base::files::read_if_present;

/// A whole file, or the first line of a file of JSON lines. Its `version` field holds `VERSION`.
pub trait Record: DeserializeOwned {
    const VERSION: u32;

    fn parse(content: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct OnlyVersion {
            version: u32,
        }

        let OnlyVersion { version } =
            serde_json::from_slice(content).map_err(Unreadable::Damaged)?;
        if version != Self::VERSION {
            return Err(Unreadable::OtherVersion(version));
        }
        serde_json::from_slice(content).map_err(Unreadable::Damaged)
    }

    /// Reads a file of at most `limit` bytes. Returns `None` only if there is no such file.
    fn read_file(path: &Path, limit: u64) -> Result<Option<Self>, Unreadable> {
        match read_if_present(path, limit).map_err(Unreadable::Io)? {
            Some(content) => Self::parse(&content).map(Some),
            None => Ok(None),
        }
    }
}

/// Why a record could not be read.
#[derive(Debug)]
pub enum Unreadable {
    Io(io::Error),
    Damaged(serde_json::Error),
    OtherVersion(u32),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(out),
            Self::Damaged(error) => error.fmt(out),
            Self::OtherVersion(version) => {
                write!(out, "it has version {version}, from another wtjail")
            }
        }
    }
}

impl std::error::Error for Unreadable {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io(error) => Some(error),
            Self::Damaged(_) | Self::OtherVersion(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize)]
    struct Sample {
        name: String,
    }

    impl Record for Sample {
        const VERSION: u32 = 1;
    }

    #[test]
    fn another_version_is_told_from_damage() {
        let sound = Sample::parse(br#"{"version": 1, "name": "a"}"#);
        assert_eq!(sound.unwrap().name, "a");

        let newer = Sample::parse(br#"{"version": 2, "name": {"of": "another shape"}}"#);
        assert!(matches!(newer, Err(Unreadable::OtherVersion(2))));

        for damaged in [r#"{"version": 1}"#, r#"{"name": "a"}"#, r#"{"vers"#, ""] {
            let parsed = Sample::parse(damaged.as_bytes());
            assert!(matches!(parsed, Err(Unreadable::Damaged(_))), "{damaged}");
        }
    }

    #[test]
    fn only_a_missing_file_is_no_record() {
        let dir = tempfile::tempdir().unwrap();
        let missing = Sample::read_file(&dir.path().join("missing"), 100);
        assert!(missing.unwrap().is_none());

        let directory = Sample::read_file(dir.path(), 100);
        assert!(matches!(directory, Err(Unreadable::Io(_))));
    }
}
