//! Globs, in git's own dialect.

use gix::bstr::ByteSlice;
use gix::glob::wildmatch;
use gix::glob::wildmatch::Mode;

/// `*` stays within one component, and `**` crosses them.
pub fn matches_path(pattern: &[u8], path: &[u8]) -> bool {
    wildmatch(pattern.as_bstr(), path.as_bstr(), Mode::NO_MATCH_SLASH_LITERAL)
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
