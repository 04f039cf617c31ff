//! The name of one run.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::base::files;

/// The name of one run.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct RunId(String);

impl RunId {
    const LENGTH: usize = 10;

    pub(crate) fn random() -> Self {
        Self(files::unique_name())
    }

    /// Derives an id from `key`, so that everyone who has the key gets the same id.
    #[cfg(feature = "launcher")]
    pub(crate) fn for_key(key: &str) -> Self {
        let digest = files::digest(key.as_bytes());
        Self(digest.chars().take(Self::LENGTH).collect())
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if text.len() != Self::LENGTH || !is_hex {
            return None;
        }
        Some(Self(text.to_owned()))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}
