//! A shim's file: a shell script that starts wtjail, with its settings as JSON in a comment.
//!
//! wtjail itself cannot be the interpreter. If it were ever missing, a search of PATH would pass
//! over the shim, and run the real program unjailed.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::base::files::{open_regular, read_at_most, write_atomically};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::store::Record;
use crate::core::store::lines::json_line;
use crate::wording::in_single_quotes;

/// The hidden option with which a shim calls wtjail. Its own path and its arguments follow.
pub const ENTRY_FLAG: &str = "--shim";

/// How every shim starts. The JSON fills the rest of this line.
const MARK: &[u8] = b"#!/bin/sh\n# wtjail shim: ";
const MAX_SIZE: u64 = 1 << 20;

const BODY: &[u8] = br#"[ -x "$1" ] || {
  printf 'wtjail: %s is gone, so the shim %s ran nothing; make it again with wtjail shim\n' \
    "$1" "$2" >&2
  exit 125
}
"#;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Shim {
    version: u32,
    /// The program that it stands for.
    pub name: String,
    /// The options that it gives wtjail. Their paths are absolute.
    options: Vec<Bytes>,
    pub outside: Outside,
    /// The wtjail that it calls.
    pub wtjail: Bytes,
}

/// What a shim does outside a linked worktree.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outside {
    Refuse,
    Run,
}

impl Record for Shim {
    const VERSION: u32 = 1;
}

impl Shim {
    pub fn new(name: String, options: Vec<Bytes>, outside: Outside, wtjail: &Path) -> Self {
        Self {
            version: Self::VERSION,
            name,
            options,
            outside,
            wtjail: wtjail.into(),
        }
    }

    /// The options that it gives wtjail.
    pub fn words(&self) -> Vec<OsString> {
        let words = self.options.iter();
        words.map(|word| word.as_path().into()).collect()
    }

    /// Whether `file` starts as a shim does. One that cannot be read cannot be run as a script.
    pub fn is_at(file: &Path) -> bool {
        let mut start = [0; MARK.len()];
        let read = open_regular(file).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && start == MARK
    }

    pub fn read(file: &Path) -> Result<Self> {
        let content = open_regular(file)
            .and_then(|opened| read_at_most(opened, MAX_SIZE))
            .context(|| format!("cannot read the shim {}", show(file)))?;
        let json = content
            .strip_prefix(MARK)
            .and_then(|rest| rest.lines().next());

        Self::parse(json.unwrap_or_default()).map_err(|why| {
            Error::caused_by(format!("the shim {} cannot be used", show(file)), why)
                .remedy("make it again:  wtjail shim NAME")
        })
    }

    /// Writes it in `dir`, and returns its path.
    pub fn write(&self, dir: &Path) -> Result<PathBuf> {
        let file = dir.join(&self.name);
        if file.symlink_metadata().is_ok() && !Self::is_at(&file) {
            return Err(
                Error::usage(format!("{} is there, and is not a shim", show(&file)))
                    .remedy("move it away, and try again"),
            );
        }

        // The script sets no variable, since that could change one which the program inherits.
        let wtjail = in_single_quotes(&self.wtjail);
        let content = [
            MARK,
            &json_line(self),
            b"check() {\n",
            BODY,
            b"}\ncheck ",
            &wtjail,
            b" \"$0\"\nexec ",
            &wtjail,
            format!(" {ENTRY_FLAG} \"$0\" \"$@\"\n").as_bytes(),
        ]
        .concat();

        fs::create_dir_all(dir)
            .and_then(|()| write_atomically(&file, 0o755, &content))
            .context(|| format!("cannot write {}", show(&file)))?;
        Ok(file)
    }
}
