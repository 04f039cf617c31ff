//! What a file's name says about it. The lists are in `policies/undo.toml`.

use std::sync::LazyLock;

use gix::bstr::ByteSlice;
use serde::Deserialize;

use crate::core::base::{Ignore, glob};
use crate::policy::builtin;

/// With empty lists nothing is left out, so a damaged file could only cost time.
pub static NAMES: LazyLock<NameLists> = LazyLock::new(|| {
    let parsed = toml::from_str(builtin::UNDO).ignore("reading undo's lists of names");
    parsed.unwrap_or_default()
});

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NameLists {
    generated: Vec<String>,
    pub markers: Vec<String>,
    output: Vec<String>,
    scratch: Vec<String>,
}

impl NameLists {
    pub fn is_generated(&self, dir: &[u8]) -> bool {
        glob::any_matches(&self.generated, last_name(dir))
    }

    /// Whether any name in `path` is that of a build's output.
    pub fn is_output(&self, path: &[u8]) -> bool {
        let mut names = path.split_str("/");
        names.any(|name| glob::any_matches(&self.output, name))
    }

    pub fn is_scratch(&self, path: &[u8]) -> bool {
        glob::any_matches(&self.scratch, last_name(path))
    }

    pub fn is_marker(&self, path: &[u8]) -> bool {
        glob::any_matches(&self.markers, last_name(path))
    }
}

pub fn last_name(path: &[u8]) -> &[u8] {
    path.rsplit_once_str("/").map_or(path, |(_, name)| name)
}

/// The directory that holds `path`. It is empty for the root.
pub fn parent_of(path: &[u8]) -> &[u8] {
    path.rsplit_once_str("/").map_or(b"", |(dir, _)| dir)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_list_is_read_and_matches_whole_names() {
        assert!(NAMES.is_generated(b"web/node_modules"));
        assert!(!NAMES.is_generated(b"targets"));
        assert!(NAMES.is_marker(b"env/pyvenv.cfg"));
        assert!(NAMES.is_output(b"dist/app.js"));
        assert!(!NAMES.is_output(b"notes/outline.md"));
        assert!(NAMES.is_scratch(b"data/app.db-journal"));
        assert!(!NAMES.is_scratch(b"data.tmp/app.db"));
    }
}
