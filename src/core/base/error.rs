//! An error says what happened, to what, and what to do next.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::core::base::text::for_terminal;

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
    /// It does not cross from one process to another, which is why `message` repeats it.
    #[serde(skip)]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

macro_rules! constructors {
    ($($name:ident: $kind:ident),*) => {$(
        pub(crate) fn $name(message: impl Into<String>) -> Self {
            Self { kind: ErrorKind::$kind, message: message.into(), remedies: Vec::new(), source: None }
        }
    )*};
}

impl Error {
    constructors!(usage: Usage, config: Config, repository: Repository, data: Data);
    constructors!(unsupported: Unsupported, program: Program, bug: Bug, system: System);

    /// The failure of `step`, because of `source`.
    pub(crate) fn caused_by(
        step: impl fmt::Display,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        let mut error = Self::data(step.to_string());
        for cause in std::iter::successors(Some(&source as &dyn std::error::Error), |cause| {
            cause.source()
        }) {
            if cause.is::<std::io::Error>() || cause.is::<nix::errno::Errno>() {
                error.kind = ErrorKind::System;
            }
            let cause = cause.to_string();
            let cause = cause.split(" (os error ").next().unwrap_or_default();
            if !error.message.ends_with(cause) {
                error.message = format!("{}: {cause}", error.message);
            }
        }
        Self {
            source: Some(Arc::new(source)),
            ..error
        }
    }

    /// For a cause that means more than its type tells, as a missing file does when an option named it.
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
        (self.kind, &self.message, &self.remedies) == (other.kind, &other.message, &other.remedies)
    }
}

/// The message, and then each remedy on a line of its own. It is safe to print on a terminal.
impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&for_terminal(&self.message))?;
        self.remedies
            .iter()
            .try_for_each(|remedy| write!(out, "\n  {}", for_terminal(remedy)))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// Names the step that failed.
pub trait Context<T> {
    fn context<S: fmt::Display>(self, step: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> Context<T> for std::result::Result<T, E> {
    fn context<S: fmt::Display>(self, step: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|source| Error::caused_by(step(), source))
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn a_failed_step_keeps_its_source_and_takes_its_kind_from_it() {
        let error = std::fs::read("/nonexistent/file")
            .context(|| "cannot read it")
            .unwrap_err();
        assert_eq!(error.message, "cannot read it: No such file or directory");
        assert_eq!(error.kind, ErrorKind::System);
        assert_eq!(
            error
                .source()
                .unwrap()
                .downcast_ref::<io::Error>()
                .unwrap()
                .kind(),
            io::ErrorKind::NotFound
        );
        assert_eq!(
            "x".parse::<u8>()
                .context(|| "cannot parse it")
                .unwrap_err()
                .kind,
            ErrorKind::Data
        );
    }

    #[test]
    fn an_error_from_another_version_is_read() {
        for text in [
            r#"{"message": "m", "remedies": []}"#,
            r#"{"kind": "new", "message": "m", "remedies": []}"#,
        ] {
            assert_eq!(
                serde_json::from_str::<Error>(text).unwrap(),
                Error::system("m")
            );
        }
    }
}
