//! wtjail's one error type. An error says what happened, to what, and what to do next.
//!
//! Errors cross between processes as JSON, so the names of the fields and kinds must stay.

use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::text::for_terminal;

/// The result of something that wtjail may be unable to do.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Where the cause of an error lies, and so who can mend it.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The options are wrong, or do not fit the place where they were given.
    Usage,
    /// A policy, a config file, a rule or an agent's settings have a mistake.
    Config,
    /// The repository, a worktree or a workspace is missing, broken or busy.
    Repository,
    /// Something that was read is damaged, or is in a format that this version does not know.
    Data,
    /// The kernel or the container lacks something that a jail needs.
    Unsupported,
    /// A program that wtjail ran has failed, such as git or a set-up command.
    Program,
    /// wtjail is at fault.
    Bug,
    /// A system call failed. A kind from a newer wtjail is read as this one too.
    #[default]
    #[serde(other)]
    System,
}

/// Why wtjail could not do something.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Error {
    /// Where the cause lies.
    #[serde(default)]
    pub kind: ErrorKind,
    /// What happened and to what, followed by the whole chain of causes.
    pub message: String,
    /// What to do next, best first.
    pub remedies: Vec<String>,
    /// The cause. It is lost between processes, which is why `message` repeats it.
    #[serde(skip)]
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

macro_rules! constructors {
    ($($name:ident: $kind:ident),*) => {$(
        pub(crate) fn $name(message: impl Into<String>) -> Self {
            Self {
                kind: ErrorKind::$kind,
                message: message.into(),
                remedies: Vec::new(),
                source: None,
            }
        }
    )*};
}

impl Error {
    constructors!(usage: Usage, config: Config, repository: Repository, data: Data);
    constructors!(unsupported: Unsupported, program: Program, bug: Bug, system: System);

    /// The failure of `step`, because of `source`.
    pub(crate) fn caused_by(
        step: impl fmt::Display,
        source: impl StdError + Send + Sync + 'static,
    ) -> Self {
        let mut error = Self::data(step.to_string());

        let mut next: Option<&dyn StdError> = Some(&source);
        while let Some(cause) = next {
            error.add_cause(cause);
            next = cause.source();
        }

        error.source = Some(Arc::new(source));
        error
    }

    fn add_cause(&mut self, cause: &(dyn StdError + 'static)) {
        if cause.is::<io::Error>() || cause.is::<Errno>() {
            self.kind = ErrorKind::System;
        }

        let text = cause.to_string();
        let without_number = match text.split_once(" (os error ") {
            Some((words, _)) => words,
            None => &text,
        };
        // Many errors already end with the text of their own cause.
        if !self.message.ends_with(without_number) {
            self.message = format!("{}: {without_number}", self.message);
        }
    }

    /// Overrides the kind. A missing file is a usage error, say, when an option named it.
    #[must_use]
    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    #[must_use]
    pub(crate) fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedies.push(remedy.into());
        self
    }

    /// Puts the place of the mistake, such as a file and line, before the message.
    #[must_use]
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.message == other.message && self.remedies == other.remedies
    }
}

/// The message, and then each remedy on a line of its own. It is safe to print on a terminal.
impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&for_terminal(&self.message))?;
        for remedy in &self.remedies {
            write!(out, "\n  {}", for_terminal(remedy))?;
        }
        Ok(())
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// Names the step that failed.
pub trait Context<T> {
    fn context<S: fmt::Display>(self, step: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: StdError + Send + Sync + 'static> Context<T> for std::result::Result<T, E> {
    fn context<S: fmt::Display>(self, step: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|source| Error::caused_by(step(), source))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_step_keeps_its_source_and_takes_its_kind_from_it() {
        let read = std::fs::read("/nonexistent/file");
        let error = read.context(|| "cannot read it").unwrap_err();
        assert_eq!(error.message, "cannot read it: No such file or directory");
        assert_eq!(error.kind, ErrorKind::System);

        let source: &io::Error = error.source().unwrap().downcast_ref().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::NotFound);

        let error = "x".parse::<u8>().context(|| "cannot parse").unwrap_err();
        assert_eq!(error.kind, ErrorKind::Data);
    }

    #[test]
    fn an_error_from_another_version_is_read() {
        for text in [
            r#"{"message": "m", "remedies": []}"#,
            r#"{"kind": "new", "message": "m", "remedies": []}"#,
        ] {
            let error: Error = serde_json::from_str(text).unwrap();
            assert_eq!(error, Error::system("m"));
        }
    }
}
