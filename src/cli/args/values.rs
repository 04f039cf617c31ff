//! Checks on the values of options.
//!
//! A blank value is usually an unset shell variable. It must not stand for the current directory,
//! or for a check that passes.

use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};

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
