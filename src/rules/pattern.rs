//! A rule's regular expression. It is compiled on first use, so a rule for another tool costs
//! nothing.

use std::cell::OnceCell;

use regex_lite::{Regex, RegexBuilder};

use crate::core::base::{Error, Result};

const MAX_LENGTH: usize = 4 << 10;
const MAX_COMPILED_SIZE: usize = 1 << 20;

pub struct Pattern {
    text: String,
    compiled: OnceCell<Result<Regex>>,
}

impl Pattern {
    pub fn new(text: String) -> Result<Self> {
        if text.len() > MAX_LENGTH {
            let message = format!("a pattern is over the limit of {} KiB", MAX_LENGTH >> 10);
            return Err(Error::config(message));
        }
        Ok(Self {
            text,
            compiled: OnceCell::new(),
        })
    }

    pub fn validate(&self) -> Result<()> {
        match self.compiled() {
            Ok(_) => Ok(()),
            Err(error) => Err(error.clone()),
        }
    }

    /// A broken pattern matches nothing. `validate` reports it.
    pub fn is_match(&self, text: &str) -> bool {
        match self.compiled() {
            Ok(regex) => regex.is_match(text),
            Err(_) => false,
        }
    }

    fn compiled(&self) -> &Result<Regex> {
        self.compiled.get_or_init(|| {
            RegexBuilder::new(&self.text)
                .size_limit(MAX_COMPILED_SIZE)
                .build()
                .map_err(|error| Error::config(format!("the pattern `{}`: {error}", self.text)))
        })
    }
}
