//! A rule's regular expression. It is compiled on first use, so a rule for another tool costs nothing.

use std::cell::OnceCell;

use regex_lite::{Regex, RegexBuilder};

use crate::core::base::{Error, Result};

const MAX_LENGTH: usize = 4 << 10;
const MAX_COMPILED: usize = 1 << 20;

pub struct Pattern {
    text: String,
    compiled: OnceCell<Result<Regex>>,
}

impl Pattern {
    pub fn new(text: String) -> Result<Self> {
        if text.len() > MAX_LENGTH {
            return Err(Error::config(format!(
                "a pattern is over the limit of {} KiB",
                MAX_LENGTH >> 10
            )));
        }
        Ok(Self {
            text,
            compiled: OnceCell::new(),
        })
    }

    pub fn compiled(&self) -> Result<&Regex> {
        let compile = || {
            RegexBuilder::new(&self.text)
                .size_limit(MAX_COMPILED)
                .build()
        };
        let compiled = self.compiled.get_or_init(|| {
            compile()
                .map_err(|error| Error::config(format!("the pattern `{}`: {error}", self.text)))
        });
        compiled.as_ref().map_err(Error::clone)
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.compiled().is_ok_and(|regex| regex.is_match(text))
    }
}
