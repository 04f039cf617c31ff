//! An error says what happened, to what, and what to do next.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::for_terminal;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Error {
    pub message: String,
    pub remedies: Vec<String>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), remedies: Vec::new() }
    }

    #[must_use]
    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedies.push(remedy.into());
        self
    }

    /// Puts the place of the mistake, such as a file and line, before the message.
    #[must_use]
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&for_terminal(&self.message))?;
        self.remedies.iter().try_for_each(|remedy| write!(out, "\n  {}", for_terminal(remedy)))
    }
}

/// Names the step that failed, and keeps the whole chain of causes.
pub trait Context<T> {
    fn context<S: fmt::Display>(self, step: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for std::result::Result<T, E> {
    fn context<S: fmt::Display>(self, step: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| {
            let mut message = step().to_string();
            for cause in std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source()) {
                let cause = cause.to_string();
                let cause = cause.split(" (os error ").next().unwrap_or_default();
                if !message.ends_with(cause) {
                    message = format!("{message}: {cause}");
                }
            }
            Error::new(message)
        })
    }
}
