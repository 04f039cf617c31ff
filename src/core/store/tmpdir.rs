//! The name of a jail's private TMPDIR. A directory that a journal names is removed only if it has such a name.

use std::ffi::OsStr;

use crate::core::base::files::unique_name;

const TMPDIR_PREFIX: &str = "wtjail-";

pub fn new_tmpdir_name() -> String {
    format!("{TMPDIR_PREFIX}{}", unique_name())
}

pub fn is_tmpdir_name(name: &OsStr) -> bool {
    let random = name
        .to_str()
        .and_then(|name| name.strip_prefix(TMPDIR_PREFIX));
    random.is_some_and(|random| {
        random.len() == 10 && random.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}
