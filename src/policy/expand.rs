//! `~`, `$NAME`, `${NAME}`, `${NAME:-fallback}` and `${NAME[0]}` in a path that a user wrote.

use crate::core::base::{Error, Result};

const MAX_NESTING: usize = 16;

/// Looks a variable up. It is passed in, so that expansion can be tested without an environment.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// Expands `text`. `None` means that it named a variable as `${NAME:-}` which is not set, and so stands for nothing.
pub fn expand(text: &str, lookup: Lookup<'_>) -> Result<Option<Vec<u8>>> {
    if text.contains('\0') {
        return Err(Error::config("a path cannot hold a NUL character"));
    }
    expand_nested(text, lookup, 0)
}

fn expand_nested(text: &str, lookup: Lookup<'_>, depth: usize) -> Result<Option<Vec<u8>>> {
    // `NAME[0]` is the first entry of a list such as GOPATH.
    let value_of = |name: &str| match name.strip_suffix("[0]") {
        Some(list) => lookup(list)?
            .split(|&byte| byte == b':')
            .find(|entry| !entry.is_empty())
            .map(<[u8]>::to_vec),
        None => lookup(name),
    };
    let required = |name: &str| {
        value_of(name).ok_or_else(|| {
            Error::config(format!(
                "`{text}` needs the variable {name}, which is not set"
            ))
            .remedy(format!("set it, or give a fallback:  ${{{name}:-PATH}}"))
        })
    };
    let (mut expanded, mut rest) = match text.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => (required("HOME")?, rest),
        Some(_) => {
            return Err(Error::config(format!(
                "`{text}`: only your own home can be written with ~"
            )));
        }
        None => (Vec::new(), text),
    };
    while let Some((literal, after)) = rest.split_once('$') {
        expanded.extend_from_slice(literal.as_bytes());
        let (name, fallback);
        (name, fallback, rest) = reference(after).ok_or_else(|| {
            Error::config(format!("`{text}` has a $ that starts no variable"))
                .remedy("write $NAME, ${NAME} or ${NAME:-fallback}, and $$ for the sign itself")
        })?;
        expanded.extend(match (name, fallback) {
            ("$", _) => b"$".to_vec(),
            (_, None) => required(name)?,
            (_, Some(fallback)) => match value_of(name) {
                Some(value) => value,
                None if depth == MAX_NESTING => {
                    return Err(Error::config("variables are nested too deeply"));
                }
                None => match expand_nested(fallback, lookup, depth + 1)? {
                    Some(value) if !value.is_empty() => value,
                    _ => return Ok(None),
                },
            },
        });
    }
    expanded.extend_from_slice(rest.as_bytes());
    Ok(Some(expanded))
}

/// Splits what follows a `$` into the name, the fallback and the remaining text.
fn reference(text: &str) -> Option<(&str, Option<&str>, &str)> {
    fn name(text: &str) -> Option<(&str, &str)> {
        let end = text
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(text.len());
        (end > 0).then(|| text.split_at(end))
    }
    if let Some(rest) = text.strip_prefix('$') {
        return Some(("$", None, rest));
    }
    let Some(braced) = text.strip_prefix('{') else {
        return name(text).map(|(name, rest)| (name, None, rest));
    };
    let (name, rest) = name(braced)?;
    let (name, rest) = if rest.starts_with("[0]") {
        braced.split_at(name.len() + "[0]".len())
    } else {
        (name, rest)
    };
    if let Some(rest) = rest.strip_prefix('}') {
        return Some((name, None, rest));
    }
    let rest = rest.strip_prefix(":-")?;
    let mut open = 1;
    let end = rest.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        open == 0
    })?;
    Some((name, Some(&rest[..end]), &rest[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<Option<String>> {
        let lookup = |name: &str| {
            [("HOME", "/home/u"), ("A", "/a"), ("L", ":/l:/m")]
                .iter()
                .find(|v| v.0 == name)
                .map(|v| v.1.into())
        };
        expand(text, &lookup).map(|bytes| bytes.map(|bytes| String::from_utf8(bytes).unwrap()))
    }

    #[test]
    fn home_variables_and_fallbacks() {
        for (text, wanted) in [
            ("~/x", Some("/home/u/x")),
            ("$A/x$$", Some("/a/x$")),
            ("${A:-~/b}/x", Some("/a/x")),
            ("${B:-${C:-~/.cache}/b}/x", Some("/home/u/.cache/b/x")),
            ("${B:-}/x", None),
            ("${L[0]}/x ${B[0]:-b}", Some("/l/x b")),
            ("a/~", Some("a/~")),
        ] {
            assert_eq!(expanded(text).unwrap().as_deref(), wanted, "{text}");
        }
    }

    #[test]
    fn an_unset_variable_never_becomes_the_root() {
        for text in ["$B/x", "${B}/x", "${B/x", "$/x", "~other/x", "a\0"] {
            assert!(expanded(text).is_err(), "{text}");
        }
    }
}
