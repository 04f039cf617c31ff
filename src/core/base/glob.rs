//! Globs, in git's own dialect.

use std::path::Path;

use gix::bstr::ByteSlice;
use gix::glob::wildmatch;
use gix::glob::wildmatch::Mode;

use crate::core::base::bytes::of_path;

/// `*` stays within one component, and `**` crosses them.
pub fn matches_path(pattern: &[u8], path: &[u8]) -> bool {
    wildmatch(
        pattern.as_bstr(),
        path.as_bstr(),
        Mode::NO_MATCH_SLASH_LITERAL,
    )
}

/// `*` matches anything, slashes too, as in a refspec.
pub fn matches_name(pattern: &[u8], name: &[u8]) -> bool {
    wildmatch(pattern.as_bstr(), name.as_bstr(), Mode::empty())
}

/// A pattern that matches `literal` alone.
pub fn escape(literal: &[u8]) -> Vec<u8> {
    let mut pattern = Vec::with_capacity(literal.len());
    for &byte in literal {
        if b"*?[\\".contains(&byte) {
            pattern.push(b'\\');
        }
        pattern.push(byte);
    }
    pattern
}

/// The condition of an `includeIf` that holds in `git_dir` alone. A key cannot have a newline, so `?` stands for one.
pub fn gitdir_condition(git_dir: &Path) -> Vec<u8> {
    [b"gitdir:", &*escape(of_path(git_dir)).replace("\n", "?")].concat()
}

/// A glob over refs, as `--allow-ref` takes.
pub fn ref_glob(text: &str) -> Result<String, String> {
    if text.starts_with("refs/") || text.starts_with('*') {
        return Ok(text.to_owned());
    }
    Err(format!(
        "give the full name, such as refs/heads/{}",
        if text.trim().is_empty() { "NAME" } else { text }
    ))
}
