//! Whether two globs can match the same path.
//!
//! Each glob is compiled into a small automaton, and a breadth-first search runs the two side by
//! side. The automaton has to agree with `glob::matches_path`, which a test checks.

use std::collections::{HashSet, VecDeque};

use crate::core::base::glob;
use crate::core::base::text::from_bytes;

/// A path that both globs match, if there can be one.
pub fn overlap(one: &str, other: &str) -> Option<String> {
    let one = Automaton::compile(one.as_bytes());
    let other = Automaton::compile(other.as_bytes());

    // Each item is a state of `one`, a state of `other`, and a path that leads to both.
    let mut pending = VecDeque::from([(0, 0, Vec::new())]);
    let mut seen = HashSet::new();

    while let Some((left, right, path)) = pending.pop_front() {
        // No path is empty, starts or ends with a slash, or has two in a row.
        let is_in_name = path.last().is_some_and(|&byte| byte != b'/');
        if !seen.insert((left, right, is_in_name)) {
            continue;
        }
        if is_in_name && one.is_end(left) && other.is_end(right) {
            return Some(from_bytes(&path));
        }

        for next in one.skips(left) {
            pending.push_back((next, right, path.clone()));
        }
        for next in other.skips(right) {
            pending.push_back((left, next, path.clone()));
        }

        let read_in_both = |byte| {
            let next_left = one.read(left, byte)?;
            let next_right = other.read(right, byte)?;
            Some((next_left, next_right, [&path[..], &[byte]].concat()))
        };
        // Every byte of a name that both accept leads to the same states, so one is enough.
        pending.extend(name_bytes().find_map(read_in_both));
        if is_in_name {
            pending.extend(read_in_both(b'/'));
        }
    }
    None
}

/// The bytes that a file's name can hold. Those that make a readable example come first.
fn name_bytes() -> impl Iterator<Item = u8> {
    let letters = (b'x'..=b'z').chain(b'a'..=b'w');
    letters.chain(1..=255).filter(|&byte| byte != b'/')
}

#[derive(Clone, Copy)]
enum GlobToken<'a> {
    Byte(u8),
    /// `?` or a bracketed class, as its own glob.
    Class(&'a [u8]),
    Star,
    /// `**` as a whole component.
    DoubleStar,
    /// Goes before the two tokens of `**/`, which together may match nothing.
    OptionalDirectories,
}

/// A state is the index of the next token to match.
struct Automaton<'a> {
    tokens: Vec<GlobToken<'a>>,
}

impl<'a> Automaton<'a> {
    fn compile(glob: &'a [u8]) -> Self {
        let mut tokens = Vec::new();
        let mut at = 0;

        while at < glob.len() {
            let rest = &glob[at..];
            let stars = rest.iter().take_while(|&&byte| byte == b'*').count();
            let starts_component = at == 0 || glob[at - 1] == b'/';
            let ends_component = matches!(rest.get(stars), None | Some(b'/'));

            let (token, length) = match rest[0] {
                b'*' if stars > 1 && starts_component && ends_component => {
                    if stars < rest.len() {
                        tokens.push(GlobToken::OptionalDirectories);
                    }
                    (GlobToken::DoubleStar, stars)
                }
                b'*' => (GlobToken::Star, stars),
                b'?' => (GlobToken::Class(b"?"), 1),
                b'[' if let Some(class) = class_at(rest) => (GlobToken::Class(class), class.len()),
                b'\\' if rest.len() > 1 => (GlobToken::Byte(rest[1]), 2),
                byte => (GlobToken::Byte(byte), 1),
            };
            tokens.push(token);
            at += length;
        }
        Self { tokens }
    }

    fn is_end(&self, state: usize) -> bool {
        state == self.tokens.len()
    }

    /// The states that can follow `state` without reading a byte.
    fn skips(&self, state: usize) -> Vec<usize> {
        match self.tokens.get(state) {
            Some(GlobToken::Star | GlobToken::DoubleStar) => vec![state + 1],
            Some(GlobToken::OptionalDirectories) => vec![state + 1, state + 3],
            _ => Vec::new(),
        }
    }

    /// The state after reading `byte` in `state`, if the glob accepts it there.
    fn read(&self, state: usize, byte: u8) -> Option<usize> {
        match *self.tokens.get(state)? {
            GlobToken::Byte(wanted) if byte == wanted => Some(state + 1),
            GlobToken::Class(class) if glob::matches_path(class, &[byte]) => Some(state + 1),
            GlobToken::Star if byte != b'/' => Some(state),
            GlobToken::DoubleStar => Some(state),
            _ => None,
        }
    }
}

/// The class that the `[` at the start of `glob` opens, with its brackets, if it is ever closed.
fn class_at(glob: &[u8]) -> Option<&[u8]> {
    let is_negated = matches!(glob.get(1), Some(b'!' | b'^'));
    // The first member may itself be a `]`.
    let second_member = if is_negated { 3 } else { 2 };
    let end = (second_member..glob.len()).find(|&at| glob[at] == b']')?;
    Some(&glob[..=end])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every path of up to three components from a few short names.
    fn short_paths() -> Vec<String> {
        let names = ["a", "b", "ab", "ba", "aa"];
        let mut paths = Vec::new();
        for first in names {
            paths.push(first.to_owned());
            for second in names {
                paths.push(format!("{first}/{second}"));
                paths.extend(names.map(|third| format!("{first}/{second}/{third}")));
            }
        }
        paths
    }

    fn random_glob(random: &mut fastrand::Rng) -> String {
        let parts = ["a", "b", "*", "**", "a*", "*b", "?", "[ab]", "[!a]", "??"];
        let count = random.usize(1..4);
        let chosen: Vec<_> = (0..count)
            .map(|_| parts[random.usize(..parts.len())])
            .collect();
        chosen.join("/")
    }

    #[test]
    fn overlap_agrees_with_trying_every_short_path() {
        let mut random = fastrand::Rng::with_seed(5);
        let paths = short_paths();

        for _ in 0..1500 {
            let one = random_glob(&mut random);
            let other = random_glob(&mut random);
            let matches_both = |path: &String| {
                glob::matches_path(one.as_bytes(), path.as_bytes())
                    && glob::matches_path(other.as_bytes(), path.as_bytes())
            };

            match overlap(&one, &other) {
                Some(example) => assert!(matches_both(&example), "{one} and {other}: {example}"),
                None => assert!(!paths.iter().any(matches_both), "{one} and {other}"),
            }
        }
    }
}
