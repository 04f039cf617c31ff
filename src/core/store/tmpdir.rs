//! The name of a jail's private TMPDIR.
//!
//! A directory that a journal names is removed only if it has such a name.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::core::base::files::unique_name;

const TMPDIR_PREFIX: &str = "wtjail-";

pub fn new_tmpdir_name() -> String {
    format!("{TMPDIR_PREFIX}{}", unique_name())
}

pub fn is_tmpdir_name(name: &OsStr) -> bool {
    match name.as_bytes().strip_prefix(TMPDIR_PREFIX.as_bytes()) {
        Some(random) => random.len() == 10 && random.iter().all(u8::is_ascii_hexdigit),
        None => false,
    }
}
