//! What goes into a hint, and what comes out.

use crate::core::broker::Wanted;
use crate::core::call::{Call, Claim};

/// What was tried, and by whom.
pub struct Tried<'a> {
    /// The call's name in a violation, such as `open`.
    pub operation: &'a str,
    /// The call itself, where there was one on a file.
    pub call: Option<&'a Call>,
    /// The program's name in the violation.
    pub program: &'a str,
    pub claim: &'a Claim,
}

pub struct Hint {
    pub text: String,
    /// The grants that the hint goes on to offer. The attempt needs all of them.
    pub wanted: Vec<Wanted>,
}

impl Hint {
    pub fn plain(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            wanted: Vec::new(),
        }
    }
}
