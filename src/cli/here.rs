//! The checkout that a command is about.

use std::path::{Path, PathBuf};

use crate::core::base::{Context, Result};
use crate::core::repo::Checkout;
use crate::env::with_home;

pub fn current_dir() -> Result<PathBuf> {
    std::env::current_dir().context(|| "cannot find the current directory")
}

/// The checkout that holds `start`, or the current directory.
pub fn checkout_of(start: Option<&Path>) -> Result<Checkout> {
    let checkout = match start {
        Some(start) => crate::discover::find(&with_home(start)),
        None => crate::discover::find(&current_dir()?),
    }?;
    crate::state::remember_main_checkout(&checkout);
    Ok(checkout)
}
