//! The one place that reads TOML which people typed, and that says where their mistakes are.
//!
//! It relies on the wording of serde's errors to tell an unknown key from other mistakes.

use std::fs::File;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use crate::core::base::files::{IfPresent, read_at_most};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::wording::nearest;

pub const MAX_SIZE: u64 = 1 << 20;

/// The newest format of policy and config files.
const VERSION: u32 = 1;

pub(super) const BYTE_ORDER_MARK: char = '\u{feff}';

/// How many characters of a line an error quotes.
const MAX_QUOTED: usize = 120;

pub struct TomlFile {
    /// What messages call the file.
    pub name: String,
    pub text: String,
}

impl TomlFile {
    /// One that is compiled into the program.
    pub fn built_in(name: &str, text: &str) -> Self {
        Self {
            name: format!("built-in {name}"),
            text: text.to_owned(),
        }
    }

    /// Returns `None` when there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let failed = || format!("cannot read {}", show(path));
        let Some(file) = File::open(path).if_present().context(failed)? else {
            return Ok(None);
        };
        let content = read_at_most(file, MAX_SIZE).context(failed)?;
        Self::decode(show(path), content).map(Some)
    }

    /// Takes UTF-8, or UTF-16 with a byte order mark.
    pub fn decode(name: String, content: Vec<u8>) -> Result<Self> {
        let mut text = decode_text(content).map_err(|line| {
            Error::config(format!("{name}:{line}: this is not UTF-8"))
                .remedy("save the file as UTF-8")
        })?;
        if text.starts_with(BYTE_ORDER_MARK) {
            text.remove(0);
        }
        Ok(Self { name, text })
    }

    /// `file:line` for a byte offset.
    pub fn place(&self, offset: usize) -> String {
        format!(
            "{}:{}",
            self.name,
            line_number(self.text.as_bytes(), offset)
        )
    }

    /// `file:line` for a value that was parsed from this file.
    pub fn place_of<T>(&self, value: &Spanned<T>) -> String {
        self.place(value.span().start)
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| self.explain(&error))
    }

    /// Parses one string of this file further. An error quotes the string and names its line.
    pub fn parse_value<T>(
        &self,
        value: &Spanned<String>,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<T> {
        let text = value.get_ref();
        parse(text)
            .map_err(|why| Error::config(format!("`{text}`: {why}")).at(self.place_of(value)))
    }

    /// Rewords an error in parsing this file for the person who wrote it.
    pub fn explain(&self, error: &toml::de::Error) -> Error {
        let message = error.message().trim_end();
        let offset = error.span().map_or(0, |span| span.start);

        // serde quotes the unknown key first, and then each key that it knows.
        let quoted: Vec<_> = message.split('`').skip(1).step_by(2).collect();
        if message.starts_with("unknown field")
            && let [key, known @ ..] = quoted.as_slice()
        {
            return unknown_key(key, known).at(self.place(offset));
        }

        let plain = message
            .replace("a sequence", "a list in [brackets]")
            .replace("u32", "a whole number");
        Error::config(plain)
            .remedy(format!("in:  {}", self.quote_line(offset)))
            .at(self.place(offset))
    }

    /// The line at a byte offset. Characters that only look like a space are spelt out.
    fn quote_line(&self, offset: usize) -> String {
        let index = line_number(self.text.as_bytes(), offset) - 1;
        let line = self.text.lines().nth(index).unwrap_or("");

        let mut quoted = String::new();
        for character in line.chars().take(MAX_QUOTED) {
            if character.is_whitespace() && !character.is_ascii() {
                quoted.extend(character.escape_unicode());
            } else {
                quoted.push(character);
            }
        }
        quoted
    }

    /// A file that names no version is taken to have the current one.
    pub fn check_version(&self, version: Option<Spanned<u32>>) -> Result<()> {
        let Some(version) = version else {
            return Ok(());
        };
        let number = *version.get_ref();
        if number == VERSION {
            return Ok(());
        }
        Err(Error::config(format!(
            "version {number} is not one that this wtjail reads"
        ))
        .remedy(format!("write version = {VERSION}, or upgrade wtjail"))
        .at(self.place_of(&version)))
    }
}

pub fn unknown_key(key: &str, known: &[&str]) -> Error {
    let mut message = format!("unknown key `{key}`");
    if let Some(near) = nearest(key, known.iter().copied()) {
        message += &format!("; the nearest known key is `{near}`");
    }
    Error::config(message).remedy(format!("known here: {}", known.join(", ")))
}

/// The error is the number of the line that could not be decoded.
fn decode_text(content: Vec<u8>) -> Result<String, usize> {
    match content.as_slice() {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes).ok_or(1),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes).ok_or(1),
        _ => String::from_utf8(content)
            .map_err(|error| line_number(error.as_bytes(), error.utf8_error().valid_up_to())),
    }
}

fn decode_utf16(content: &[u8], to_unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, _) = content.as_chunks();
    let units: Vec<_> = pairs.iter().copied().map(to_unit).collect();
    String::from_utf16(&units).ok()
}

/// The number of the line that holds a byte offset, from 1.
pub(super) fn line_number(text: &[u8], offset: usize) -> usize {
    let before = text.iter().take(offset);
    1 + before.filter(|&&byte| byte == b'\n').count()
}
