//! Diagnostics. With `WTJAIL_LOG=debug`, each decision and each ignored error is a line on stderr.

use std::fmt;
use std::panic::Location;
use std::sync::LazyLock;

use super::text::{for_terminal, print_error};

pub fn is_on() -> bool {
    static IS_ON: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("WTJAIL_LOG").is_some_and(|level| level == "debug"));
    *IS_ON
}

/// Prints `message` with the place in the source that it comes from. `debug!` calls this.
#[track_caller]
pub fn print(message: fmt::Arguments<'_>) {
    let place = Location::caller();
    let file = place.file().strip_prefix("src/").unwrap_or(place.file());
    let line = place.line();
    let pid = std::process::id();

    let message = message.to_string();
    let message = for_terminal(&message);
    print_error(format_args!("wtjail[{pid}] {file}:{line}: {message}"));
}

/// Takes what `format!` takes, and evaluates it only when diagnostics are on.
macro_rules! debug {
    ($($message:tt)*) => {
        if $crate::core::base::diagnostics::is_on() {
            $crate::core::base::diagnostics::print(format_args!($($message)*));
        }
    };
}
pub(crate) use debug;

/// Goes on after an error. Use it only where that weakens no protection and loses no data.
pub trait Ignore<T> {
    /// `step` is what was tried, as in "removing the lock".
    fn ignore(self, step: &str) -> Option<T>;
}

impl<T, E: fmt::Display> Ignore<T> for Result<T, E> {
    #[track_caller]
    fn ignore(self, step: &str) -> Option<T> {
        if let Err(error) = &self {
            debug!("ignored an error in {step}: {error}");
        }
        self.ok()
    }
}
