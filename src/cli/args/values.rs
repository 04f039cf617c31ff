//! Checks on the values of options.
//!
//! A blank value is usually an unset shell variable. It must not stand for the current directory,
//! or for a check that passes.

use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};

use crate::core::terms::RunId;
use crate::report::RunKind;

pub(super) fn path() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().try_map(|text| {
        if text.as_encoded_bytes().trim_ascii().is_empty() {
            return Err("it is blank; give a path");
        }
        Ok(PathBuf::from(text))
    })
}

pub(super) fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        return Err("it is blank");
    }
    Ok(text.to_owned())
}

pub(super) fn variable_name(text: &str) -> Result<String, &'static str> {
    if text.contains('=') {
        return Err("give the variable's name, without its value");
    }
    not_blank(text)
}

/// A shim for one of these would be called while a jail is being started.
const NEEDED_BY_WTJAIL: [&str; 5] = ["wtjail", "git", "sh", "ssh", "gpgconf"];

/// The name of a program on PATH, for a shim.
pub fn program_name(text: &str) -> Result<String, String> {
    if text.is_empty() || text.contains('/') || text.starts_with(['.', '-']) {
        return Err("give the program's name on PATH, without a directory".into());
    }
    if NEEDED_BY_WTJAIL.contains(&text) {
        return Err("wtjail itself runs this program".into());
    }
    Ok(text.to_owned())
}

pub fn run_kind(text: &str) -> Result<RunKind, &'static str> {
    let mut kinds = RunKind::ALL.into_iter();
    kinds
        .find(|kind| kind.name() == text)
        .ok_or("no run is of this kind")
}

pub fn run_id(text: &str) -> Result<RunId, &'static str> {
    RunId::parse(text).ok_or("this is not the id of a run")
}
