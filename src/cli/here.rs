//! The checkout that a command is about.

use std::path::{Path, PathBuf};

use crate::model::env::with_home;
use crate::model::{Context, Result};
use crate::repo::{self, Checkout};

pub fn current_dir() -> Result<PathBuf> {
    std::env::current_dir().context(|| "cannot find the current directory")
}

/// The checkout that holds `start`, or the current directory.
pub fn checkout_of(start: Option<&Path>) -> Result<Checkout> {
    let checkout = match start {
        Some(start) => repo::find(&with_home(start)),
        None => repo::find(&current_dir()?),
    }?;
    crate::state::remember_main_checkout(&checkout);
    Ok(checkout)
}
