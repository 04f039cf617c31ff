//! A rule's regular expression. Compiling a hundred takes longer than a hook call may, so most never are.

use std::cell::OnceCell;

use regex_lite::{Regex, RegexBuilder};

use crate::model::{Error, Result};

const MAX_LENGTH: usize = 4 << 10;
const MAX_COMPILED: usize = 1 << 20;

pub struct Pattern {
    text: String,
    compiled: OnceCell<Result<Regex>>,
}

impl Pattern {
    pub fn new(text: String) -> Result<Self> {
        if text.len() > MAX_LENGTH {
            return Err(Error::config(format!("a pattern is over the limit of {} KiB", MAX_LENGTH >> 10)));
        }
        Ok(Self { text, compiled: OnceCell::new() })
    }

    pub fn compiled(&self) -> Result<&Regex> {
        let compile = || RegexBuilder::new(&self.text).size_limit(MAX_COMPILED).build();
        let compiled = self
            .compiled
            .get_or_init(|| compile().map_err(|error| Error::config(format!("the pattern `{}`: {error}", self.text))));
        compiled.as_ref().map_err(Error::clone)
    }

    pub fn is_match(&self, text: &str) -> bool {
        could_match(&self.text, text) && self.compiled().is_ok_and(|regex| regex.is_match(text))
    }
}

/// Whether `text` has every run of plain characters that one of the pattern's alternatives needs.
/// It errs towards yes: groups, classes and anything else that it does not follow ask for nothing.
pub(super) fn could_match(pattern: &str, text: &str) -> bool {
    // Flags change what plain characters mean.
    if pattern.match_indices("(?").any(|(at, _)| !pattern[at + 2..].starts_with(':')) {
        return true;
    }
    let (mut run, mut depth, mut is_possible) = (String::new(), 0_usize, true);
    let mut rest = pattern.chars().peekable();
    while let Some(c) = rest.next() {
        let plain = match c {
            '\\' => match rest.next() {
                Some('b' | 'B' | 'd' | 'D' | 's' | 'S' | 'w' | 'W' | 'A' | 'z' | 'n' | 't' | 'r' | '<' | '>') => None,
                Some(escaped) if !escaped.is_alphanumeric() => Some(escaped),
                _ => return true,
            },
            '[' => {
                let _ = (rest.next_if_eq(&'^'), rest.next_if_eq(&']'));
                loop {
                    match rest.next() {
                        Some(']') => break None,
                        Some('\\') => drop(rest.next()),
                        Some('[') | None => return true,
                        Some(_) => {}
                    }
                }
            }
            '?' | '*' | '{' | '+' => {
                run.pop();
                if c == '{' {
                    rest.find(|&c| c == '}');
                }
                None
            }
            '(' | ')' | '|' | '.' | '^' | '$' => None,
            _ => Some(c),
        };
        match plain {
            Some(c) => run.extend((depth == 0).then_some(c)),
            None => {
                is_possible = is_possible && text.contains(&run);
                run.clear();
            }
        }
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            '|' if depth == 0 && std::mem::replace(&mut is_possible, true) => return true,
            _ => {}
        }
    }
    is_possible && text.contains(&run)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipping_the_compilation_never_hides_a_match() {
        let pieces = [
            "a",
            "b",
            "ab",
            " ",
            ".",
            "?",
            "*",
            "+",
            "{0,2}",
            "{1}",
            "|",
            "(",
            ")",
            "(?:",
            "(?i)",
            "[ab]",
            "[^a]",
            "[]a]",
            "[a\\]]",
            "[[:alpha:]]",
            "\\b",
            "\\.",
            "\\s",
            "\\x61",
            "\\|",
            "\\(",
            "^",
            "$",
            "A",
            "é",
            "\\b{start}",
        ];
        let mut random = fastrand::Rng::with_seed(7);
        let (mut matched, mut skipped) = (0, 0);
        for _ in 0..30_000 {
            let pattern: String = (0..random.usize(1..7)).filter_map(|_| random.choice(pieces)).collect();
            let text: String =
                (0..random.usize(..6)).filter_map(|_| random.choice(["a", "b", " ", ".", "|", "]", "é"])).collect();
            if Regex::new(&pattern).is_ok_and(|regex| regex.is_match(&text)) {
                assert!(could_match(&pattern, &text), "{pattern} on {text:?}");
                matched += 1;
            }
            skipped += usize::from(!could_match(&pattern, &text));
        }
        assert!(matched > 1000 && skipped > 1000, "{matched} matched, {skipped} skipped");
    }
}
