//! Short, stable names for paths and other content. It relies on gix for SHA-256.

use gix::{hash, objs};

/// Sixteen hex digits that stand for `content`. They name stored files, so they must never change.
pub fn digest(content: &[u8]) -> String {
    match objs::compute_hash(hash::Kind::Sha256, objs::Kind::Blob, content) {
        Ok(id) => id.to_hex_with_len(16).to_string(),
        // Only SHA-1 can fail, when it detects a collision. There is no safe value to go on with:
        // any fallback would give two worktrees or two remotes the same name.
        Err(_) => std::process::abort(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_the_start_of_gits_sha256_blob_id() {
        assert_eq!(digest(b""), "473a0f4c3be8a936");
    }
}
