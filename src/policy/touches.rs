//! The sets of files that workers declare with `--touches`, and whether two of them can hold the same file.

use std::collections::{HashSet, VecDeque};
use std::path::Path;

use crate::core::base::text::from_bytes;
use crate::core::base::{Error, Result, glob};

const MAX_LENGTH: usize = 1024;
const MAX_ALTERNATIVES: usize = 256;

/// Plain globs from the worktree's root for what the user wrote: braces expanded, and a directory as all that is in it.
pub fn normalise(written: &str, root: &Path) -> Result<Vec<String>> {
    let mistake = |why: &str| {
        Error::usage(format!("--touches `{written}` {why}"))
            .remedy("write a glob from the worktree's root, such as 'src/**'")
    };
    let inside = Path::new(written)
        .strip_prefix(root)
        .ok()
        .and_then(Path::to_str)
        .map(|rest| format!("./{rest}"));
    let mut pending = vec![inside.unwrap_or_else(|| written.to_owned())];
    let mut globs = Vec::new();
    while let Some(text) = pending.pop() {
        if text.len() > MAX_LENGTH || pending.len() + globs.len() > MAX_ALTERNATIVES {
            return Err(mistake("is too long"));
        }
        if let Some((start, rest)) = text.rsplit_once('{')
            && let Some((choices, end)) = rest.split_once('}')
        {
            pending.extend(
                choices
                    .split(',')
                    .map(|choice| [start, choice, end].concat()),
            );
            continue;
        }
        let mut parts: Vec<_> = text
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        if text.trim().is_empty() || text.starts_with('/') || parts.contains(&"..") {
            return Err(mistake("is blank or leads out of the worktree"));
        }
        if text.ends_with('/') || root.join(&text).is_dir() {
            parts.push("**");
        }
        globs.push(parts.join("/"));
    }
    Ok(globs)
}

pub fn covers(globs: &[String], file: &str) -> bool {
    globs
        .iter()
        .any(|glob| glob::matches_path(glob.as_bytes(), file.as_bytes()))
}

#[derive(Clone, Copy, PartialEq)]
enum Step<'a> {
    Byte(u8),
    /// `?` or a bracketed class, as its own glob.
    Class(&'a [u8]),
    Star,
    /// `**` as a whole component.
    Anything,
    /// Goes before `**/`, which may also match nothing.
    MaybeSkip,
}

fn steps(glob: &[u8]) -> Vec<Step<'_>> {
    let (mut steps, mut at) = (Vec::new(), 0);
    while let Some(&byte) = glob.get(at) {
        let rest = &glob[at..];
        let stars = rest.iter().take_while(|&&byte| byte == b'*').count();
        let first_member = if matches!(rest.get(1), Some(b'!' | b'^')) {
            2
        } else {
            1
        };
        let class_end = rest
            .iter()
            .skip(first_member + 1)
            .position(|&byte| byte == b']')
            .map(|end| end + first_member + 2);
        let (step, length) = match (byte, class_end) {
            (b'*', _)
                if stars > 1
                    && (at == 0 || glob[at - 1] == b'/')
                    && matches!(rest.get(stars), None | Some(b'/')) =>
            {
                steps.extend((stars < rest.len()).then_some(Step::MaybeSkip));
                (Step::Anything, stars)
            }
            (b'*', _) => (Step::Star, stars),
            (b'?', _) => (Step::Class(b"?"), 1),
            (b'[', Some(end)) => (Step::Class(&rest[..end]), end),
            (b'\\', _) if rest.len() > 1 => (Step::Byte(rest[1]), 2),
            _ => (Step::Byte(byte), 1),
        };
        steps.push(step);
        at += length;
    }
    steps
}

/// Where a glob can be without reading anything more.
fn skips(steps: &[Step<'_>], at: usize) -> Vec<usize> {
    match steps.get(at) {
        Some(Step::Star | Step::Anything) => vec![at + 1],
        Some(Step::MaybeSkip) => vec![at + 1, at + 3],
        _ => Vec::new(),
    }
}

fn after(steps: &[Step<'_>], at: usize, byte: u8) -> Option<usize> {
    match *steps.get(at)? {
        Step::Byte(wanted) => (byte == wanted).then_some(at + 1),
        Step::Class(class) => glob::matches_path(class, &[byte]).then_some(at + 1),
        Step::Star => (byte != b'/').then_some(at),
        Step::Anything => Some(at),
        Step::MaybeSkip => None,
    }
}

/// A path that both globs match, if there can be one. It walks the two side by side.
pub fn overlap(one: &str, other: &str) -> Option<String> {
    let (one, other) = (steps(one.as_bytes()), steps(other.as_bytes()));
    let mut pending = VecDeque::from([(0, 0, Vec::new())]);
    let mut seen = HashSet::new();
    while let Some((left, right, path)) = pending.pop_front() {
        // No path is empty, starts or ends with a slash, or has two in a row.
        let in_name = path.last().is_some_and(|&byte| byte != b'/');
        if !seen.insert((left, right, in_name)) {
            continue;
        }
        if (left, right, in_name) == (one.len(), other.len(), true) {
            return Some(from_bytes(&path));
        }
        pending.extend(
            skips(&one, left)
                .into_iter()
                .map(|left| (left, right, path.clone())),
        );
        pending.extend(
            skips(&other, right)
                .into_iter()
                .map(|right| (left, right, path.clone())),
        );
        let read = |byte| {
            Some((
                after(&one, left, byte)?,
                after(&other, right, byte)?,
                [&path[..], &[byte]].concat(),
            ))
        };
        pending.extend(
            (b'x'..=b'z')
                .chain(b'a'..=b'w')
                .chain(1..=255)
                .filter(|&byte| byte != b'/')
                .find_map(read),
        );
        pending.extend(read(b'/').filter(|_| in_name));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlap_agrees_with_trying_every_short_path() {
        let mut random = fastrand::Rng::with_seed(5);
        let names = ["a", "b", "ab", "ba", "aa"];
        let mut paths: Vec<String> = names.map(String::from).into();
        for _ in 0..2 {
            paths = paths
                .iter()
                .flat_map(|path| names.map(|name| format!("{path}/{name}")))
                .chain(paths.clone())
                .collect();
        }
        let parts = ["a", "b", "*", "**", "a*", "*b", "?", "[ab]", "[!a]", "??"];
        let mut glob = || {
            (0..random.usize(1..4))
                .map(|_| parts[random.usize(..parts.len())])
                .collect::<Vec<_>>()
                .join("/")
        };
        for _ in 0..1500 {
            let (one, other) = (glob(), glob());
            let both = |path: &str| {
                covers(std::slice::from_ref(&one), path)
                    && covers(std::slice::from_ref(&other), path)
            };
            match overlap(&one, &other) {
                Some(example) => assert!(both(&example), "{one} and {other}: {example}"),
                None => assert!(!paths.iter().any(|path| both(path)), "{one} and {other}"),
            }
        }
    }

    #[test]
    fn directories_braces_and_dots() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        assert_eq!(normalise("./src", root).unwrap(), ["src/**"]);
        assert_eq!(
            normalise("new//{a,b}/", root).unwrap(),
            ["new/b/**", "new/a/**"]
        );
        assert!(
            ["", " ", "../x", "/etc"]
                .iter()
                .all(|text| normalise(text, root).is_err())
        );
    }
}
