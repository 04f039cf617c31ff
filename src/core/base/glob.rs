//! Globs, in git's own dialect. The matching is gix's.

use std::path::Path;

use gix::bstr::ByteSlice;
use gix::glob::wildmatch;
use gix::glob::wildmatch::Mode;

use super::bytes::of_path;

/// Matches a path: `*` stays within one component, and `**` crosses them.
pub fn matches_path(pattern: &[u8], path: &[u8]) -> bool {
    let mode = Mode::NO_MATCH_SLASH_LITERAL;
    wildmatch(pattern.as_bstr(), path.as_bstr(), mode)
}

/// Matches a name: `*` matches anything, slashes too, as in a refspec.
pub fn matches_name(pattern: &[u8], name: &[u8]) -> bool {
    wildmatch(pattern.as_bstr(), name.as_bstr(), Mode::empty())
}

/// Whether one of `patterns` matches the name.
pub fn any_matches(patterns: &[String], name: &[u8]) -> bool {
    let mut patterns = patterns.iter();
    patterns.any(|pattern| matches_name(pattern.as_bytes(), name))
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

/// The condition of an `includeIf` that holds in `git_dir` alone.
pub fn gitdir_condition(git_dir: &Path) -> Vec<u8> {
    // A config key cannot have a newline, so `?` stands for one.
    let pattern = escape(of_path(git_dir)).replace("\n", "?");
    [b"gitdir:", pattern.as_slice()].concat()
}

/// Checks a glob over refs, such as `--allow-ref` takes.
pub fn ref_glob(text: &str) -> Result<String, String> {
    if text.starts_with("refs/") || text.starts_with('*') {
        return Ok(text.to_owned());
    }
    let example = if text.trim().is_empty() { "NAME" } else { text };
    Err(format!("give the full name, such as refs/heads/{example}"))
}
