//! Wording for people: counts, durations, commands as one would type them, and warnings.
//!
//! Only `warn` escapes its text for a terminal. Whoever prints the others' results must do that.

use std::time::Duration;

use crate::core::base::text::{for_terminal, print_error};

/// Quotes `word` if need be, so that a shell reads it as one word whatever it holds.
pub fn shell_word(word: &str) -> String {
    if !word.is_empty() && word.bytes().all(needs_no_quotes) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Quotes any bytes for a shell, or for git where it takes only quoted words.
pub fn in_single_quotes(word: &[u8]) -> Vec<u8> {
    let parts: Vec<_> = word.split(|&byte| byte == b'\'').collect();
    [b"'", parts.join(br"'\''".as_slice()).as_slice(), b"'"].concat()
}

fn needs_no_quotes(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"/._-+:@=".contains(&byte)
}

/// A size as the options take it, to one decimal: "512M", "1.5G".
pub fn rough_size(bytes: u64) -> String {
    let mut size = bytes as f64 / 1024.0;
    let mut units = ["K", "M", "G", "T"].as_slice();
    while let [_, larger @ ..] = units
        && size >= 1024.0
        && !larger.is_empty()
    {
        size /= 1024.0;
        units = larger;
    }
    format!(
        "{}{}",
        (size * 10.0).round() / 10.0,
        units.first().unwrap_or(&"")
    )
}

/// A count with its noun: "1 file", "2 files".
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// The known word that `word` was most likely meant to be.
#[cfg(feature = "launcher")]
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The time that a comparison takes grows with the length, so a huge word is cut.
    let word: String = word.chars().take(64).flat_map(char::to_lowercase).collect();
    known
        .into_iter()
        .min_by_key(|candidate| strsim::osa_distance(&word, candidate))
}

/// Tells the user something on stderr, in wtjail's name.
pub fn warn(message: impl AsRef<str>) {
    print_error(format_args!("wtjail: {}", for_terminal(message.as_ref())));
}

/// A duration in one unit, rounded down: "40ms", "12s", "5m", "3h" or "2d".
pub fn rough_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        seconds @ ..100 => format!("{seconds}s"),
        seconds @ ..6000 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// The start of `text`, with an ellipsis in place of whatever is beyond `width` characters.
pub fn shortened(text: &str, width: usize) -> String {
    if text.chars().nth(width).is_none() {
        return text.to_owned();
    }
    let mut start: String = text.chars().take(width.saturating_sub(1)).collect();
    start.push('…');
    start
}

/// A command as one would type it.
pub fn command_line(words: &[String]) -> String {
    let quoted: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    quoted.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_quoted_word_back() {
        for word in ["plain/path", "", "a b", "it's $(x) `y` \"z\"\n*"] {
            let script = format!("printf %s {}", shell_word(word));
            let output = std::process::Command::new("sh")
                .args(["-c", &script])
                .output()
                .unwrap();
            assert_eq!(output.stdout, word.as_bytes());
        }
    }
}
