//! The one place that reads TOML which people typed, and that says where their mistakes are.

use std::fs::File;
use std::path::Path;

use serde::Deserialize;

use crate::core::base::files::{is_absent, read_at_most};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::wording::nearest;

pub const MAX_SIZE: u64 = 1 << 20;

/// The newest format of policy and config files.
const VERSION: u32 = 1;

pub struct TomlFile {
    /// What messages call it.
    pub name: String,
    pub text: String,
}

impl TomlFile {
    /// `None` when there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let content = match File::open(path) {
            Err(error) if is_absent(&error) => return Ok(None),
            opened => opened.and_then(|file| read_at_most(file, MAX_SIZE)),
        };
        Self::decode(
            show(path),
            content.context(|| format!("cannot read {}", show(path)))?,
        )
        .map(Some)
    }

    pub fn decode(name: String, content: Vec<u8>) -> Result<Self> {
        let utf16 = |content: &[u8], unit: fn([u8; 2]) -> u16| {
            String::from_utf16(
                &content
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&pair| unit(pair))
                    .collect::<Vec<_>>(),
            )
            .map_err(|_| 1)
        };
        let text = match content.as_slice() {
            [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
            _ => String::from_utf8(content)
                .map_err(|error| line_at(error.as_bytes(), error.utf8_error().valid_up_to())),
        };
        let mut text = text.map_err(|line| {
            Error::config(format!("{name}:{line}: this is not UTF-8"))
                .remedy("save the file as UTF-8")
        })?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(Self { name, text })
    }

    /// `file:line` for a byte offset.
    pub fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.name, line_at(self.text.as_bytes(), offset))
    }

    /// The line at a byte offset, with the spaces that only look like one spelled out.
    fn line(&self, offset: usize) -> String {
        let line = self
            .text
            .lines()
            .nth(line_at(self.text.as_bytes(), offset) - 1)
            .unwrap_or_default();
        let spelled = |c: char| {
            if c.is_whitespace() && !c.is_ascii() {
                c.escape_unicode().to_string()
            } else {
                c.into()
            }
        };
        line.chars().take(120).map(spelled).collect()
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| self.explain(&error))
    }

    pub fn explain(&self, error: &toml::de::Error) -> Error {
        let message = error.message().trim_end();
        // serde quotes the unknown word first, and then each word that it knows.
        let mut quoted = message.split('`').skip(1).step_by(2);
        let explained = match (message.starts_with("unknown field"), quoted.next()) {
            (true, Some(key)) => unknown_key(key, &quoted.collect::<Vec<_>>()),
            _ => Error::config(
                message
                    .replace("a sequence", "a list in [brackets]")
                    .replace("u32", "a whole number"),
            )
            .remedy(format!(
                "in:  {}",
                self.line(error.span().map_or(0, |span| span.start))
            )),
        };
        explained.at(self.place(error.span().map_or(0, |span| span.start)))
    }

    pub fn check_version(&self, version: Option<toml::Spanned<u32>>) -> Result<()> {
        match version {
            Some(found) if *found.get_ref() != VERSION => Err(Error::config(format!(
                "version {} is not one that this wtjail reads",
                found.get_ref()
            ))
            .remedy(format!("write version = {VERSION}, or upgrade wtjail"))
            .at(self.place(found.span().start))),
            _ => Ok(()),
        }
    }
}

pub fn unknown_key(key: &str, known: &[&str]) -> Error {
    let guess = nearest(key, known.iter().copied())
        .map(|near| format!("; the nearest known key is `{near}`"));
    Error::config(format!("unknown key `{key}`{}", guess.unwrap_or_default()))
        .remedy(format!("known here: {}", known.join(", ")))
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text
        .iter()
        .take(offset)
        .filter(|&&byte| byte == b'\n')
        .count()
}
