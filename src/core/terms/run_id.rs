//! The name of one run.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::base::files::{digest, unique_name};

/// The name of one run.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct RunId(String);

impl RunId {
    const LENGTH: usize = 10;

    pub(crate) fn random() -> Self {
        Self(unique_name())
    }

    /// The same id for everyone who gives the same `key`.
    pub(crate) fn for_key(key: &str) -> Self {
        Self(digest(key.as_bytes()).chars().take(Self::LENGTH).collect())
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        (text.len() == Self::LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then(|| Self(text.to_owned()))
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
