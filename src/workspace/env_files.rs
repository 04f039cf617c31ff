//! Whether a `.env` file may be shared with workers, going by what is in it.
//!
//! A worker can read comments too, so they count like any other line.

use std::path::Path;

use regex_lite::Regex;

use crate::core::base::files::read_if_present;
use crate::core::base::text::from_bytes;
use crate::core::base::{Context, Result};
use crate::spec::Policy;

const MAX_SIZE: u64 = 1 << 20;

const ASSIGNMENT: &str = r#"^[\s#]*(?:export\s+)?([\w.-]+)\s*[=:][\s"']*([^\s"'#]?)"#;
/// What gives a secret away under any name.
const SIGNS: [(&str, &str); 3] = [
    (
        r"://[^\s/@:]*:(?:\d*[^\s\d/@][^\s@]*|\d+)@",
        "an address with a password",
    ),
    (
        r#"(?i)[=:].*\b(?:password|pwd|token|secret|\w*key|sig)=[^\s;&"']"#,
        "an address with a password",
    ),
    ("-----BEGIN [A-Z ]*PRIVATE KEY", "a private key"),
];

pub struct SecretFinder {
    /// It says which names look secret.
    guarded: Policy,
    assignment: Regex,
    signs: Vec<(Regex, &'static str)>,
}

impl SecretFinder {
    pub fn new() -> Result<Self> {
        let compile = |pattern| Regex::new(pattern).context(|| "a built-in pattern is damaged");
        let mut signs = Vec::new();
        for (pattern, what) in SIGNS {
            signs.push((compile(pattern)?, what));
        }

        Ok(Self {
            guarded: Policy::of_secret_names()?,
            assignment: compile(ASSIGNMENT)?,
            signs,
        })
    }

    /// Why the file must not be shared, if it must not. The answer holds none of its values.
    pub fn objection(&self, file: &Path) -> Option<String> {
        let content = match read_if_present(file, MAX_SIZE) {
            Ok(Some(content)) if !content.contains(&0) => content,
            Ok(Some(_)) => return Some("it is not plain text, so it cannot be checked".into()),
            Ok(None) => return Some("it leads to no file".into()),
            Err(error) => return Some(format!("it cannot be checked: {error}")),
        };

        let text = from_bytes(&content);
        let mut lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
        lines.find_map(|line| self.secret_in(line))
    }

    fn secret_in(&self, line: &str) -> Option<String> {
        let assigned = self.assignment.captures(line);
        let assigned = assigned.map(|found| found.extract::<2>().1);
        if let Some([name, start_of_value]) = assigned
            && !start_of_value.is_empty()
            && self.guarded.looks_secret(name.as_bytes())
        {
            return Some(format!("{name} looks like a secret"));
        }

        let (_, what) = self.signs.iter().find(|(sign, _)| sign.is_match(line))?;
        Some(match assigned {
            Some([name, _]) if line.contains('=') => format!("{name} has {what}"),
            _ => format!("it has {what}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_by_its_name_or_by_its_form() {
        let finder = SecretFinder::new().unwrap();

        for line in [
            "export STRIPE_SECRET_KEY = 'made-up'",
            "# API_KEY=made-up",
            "db_password: made-up",
            "CACHE=redis://:made-up@localhost",
            "DB=\"Server=a;Password=made-up\"",
            "DB=jdbc:postgresql://a/b?user=c&password=made-up",
            "CERT=\"-----BEGIN RSA PRIVATE KEY-----",
        ] {
            let why = finder.secret_in(line).expect(line);
            assert!(!why.contains("made-up"), "{why}");
        }
        for line in [
            "PORT=3000",
            "API_KEY=",
            "API_KEY=\"\" # fill in",
            "DB=postgres://app@localhost:5432/app",
            "URL=http://localhost:3000/@me",
        ] {
            assert_eq!(finder.secret_in(line), None, "{line}");
        }
    }
}
