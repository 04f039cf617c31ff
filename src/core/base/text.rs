//! Paths and names are bytes. This is where they become text for JSON and for terminals.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt::{Display, Write as _};
use std::io::Write as _;
use std::os::unix::ffi::OsStrExt;

/// Keeps valid UTF-8 as it is, and writes every other byte as `\xNN`.
pub fn from_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// A path or a name as text, for a message.
pub fn show(name: impl AsRef<OsStr>) -> String {
    from_bytes(name.as_ref().as_bytes())
}

/// Escapes whatever could move the cursor, start a new line or reorder the text.
pub fn for_terminal(text: &str) -> Cow<'_, str> {
    // A GitHub runner takes this as the start of a command, anywhere in a line.
    if text.contains("##[") {
        let defused = text.replace("##[", "##\\[");
        return Cow::Owned(for_terminal(&defused).into_owned());
    }
    if !text.contains(needs_escape) {
        return Cow::Borrowed(text);
    }

    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if needs_escape(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    Cow::Owned(safe)
}

/// Whether `c` is a control character, a Unicode line break, or a change of the text's direction.
fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes a line to stderr. A closed or full stderr is no reason to stop.
pub fn print_error(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_not_utf8_stay_distinct() {
        assert_eq!(from_bytes(b"caf\xe9 \xc3\xa9"), "caf\\xe9 é");
    }

    #[test]
    fn a_name_cannot_drive_the_terminal() {
        assert_eq!(
            for_terminal("a\n\x1b[2J\u{9b}\u{202e}é"),
            "a\\n\\u{1b}[2J\\u{9b}\\u{202e}é"
        );
    }
}
