//! Expands `~`, `$NAME`, `${NAME}`, `${NAME:-fallback}`, `${NAME[0]}` and `${NAME[@]}` in a path.
//!
//! Unlike in a shell, an unset variable never becomes empty text, so `$UNSET/x` cannot mean `/x`.

use crate::core::base::{Error, Result};

const MAX_NESTING: usize = 16;

/// After a name, this asks for the first entry of a list such as GOPATH.
const FIRST_ENTRY: &str = "[0]";
/// After a name, this asks for each entry in turn.
const EACH_ENTRY: &str = "[@]";

/// Looks a variable up. It is passed in, so that expansion can be tested without an environment.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// Expands `text`. Returns `None` if it stands for nothing, because it has `${NAME:-}` and that
/// variable is not set.
pub fn expand(text: &str, lookup: Lookup<'_>) -> Result<Option<Vec<u8>>> {
    if text.contains('\0') {
        return Err(Error::config("a path cannot hold a NUL character"));
    }
    expand_nested(text, lookup, 0)
}

/// Expands `text` once for each entry of the list that it names with `[@]`, or else once.
pub fn expand_each(text: &str, lookup: Lookup<'_>) -> Vec<Result<Option<Vec<u8>>>> {
    let name = text
        .split_once(EACH_ENTRY)
        .and_then(|(before, _)| before.rsplit_once("${"))
        .map(|(_, name)| name)
        .filter(|name| name_length(name) == Some(name.len()));
    let Some(name) = name else {
        return vec![expand(text, lookup)];
    };

    let text = text.replacen(EACH_ENTRY, FIRST_ENTRY, 1);
    let Some(list) = lookup(name) else {
        return vec![expand(&text, lookup)];
    };
    let entries = list.split(|&byte| byte == b':');
    let expand_with = |entry: &[u8]| {
        expand(&text, &|wanted| {
            (wanted == name)
                .then(|| entry.to_vec())
                .or_else(|| lookup(wanted))
        })
    };
    entries
        .filter(|entry| !entry.is_empty())
        .map(expand_with)
        .collect()
}

fn expand_nested(text: &str, lookup: Lookup<'_>, depth: usize) -> Result<Option<Vec<u8>>> {
    let mut expanded = Vec::new();
    let mut rest = text;

    if let Some(after_tilde) = text.strip_prefix('~') {
        if !after_tilde.is_empty() && !after_tilde.starts_with('/') {
            let message = format!("`{text}`: only your own home can be written with ~");
            return Err(Error::config(message));
        }
        expanded = lookup("HOME").ok_or_else(|| unset_variable(text, "HOME"))?;
        rest = after_tilde;
    }

    while let Some((literal, after_dollar)) = rest.split_once('$') {
        expanded.extend_from_slice(literal.as_bytes());
        if let Some(after_escape) = after_dollar.strip_prefix('$') {
            expanded.push(b'$');
            rest = after_escape;
            continue;
        }

        let variable = VariableUse::parse(after_dollar).ok_or_else(|| stray_dollar(text))?;
        let value = match (value_of(variable.name, lookup), variable.fallback) {
            (Some(value), _) => value,
            (None, None) => return Err(unset_variable(text, variable.name)),
            (None, Some(fallback)) => match expand_fallback(fallback, lookup, depth)? {
                Some(value) if !value.is_empty() => value,
                _ => return Ok(None),
            },
        };
        expanded.extend(value);
        rest = variable.rest;
    }

    expanded.extend_from_slice(rest.as_bytes());
    Ok(Some(expanded))
}

fn expand_fallback(fallback: &str, lookup: Lookup<'_>, depth: usize) -> Result<Option<Vec<u8>>> {
    if depth == MAX_NESTING {
        return Err(Error::config("variables are nested too deeply"));
    }
    expand_nested(fallback, lookup, depth + 1)
}

fn value_of(name: &str, lookup: Lookup<'_>) -> Option<Vec<u8>> {
    let Some(list_name) = name.strip_suffix(FIRST_ENTRY) else {
        return lookup(name);
    };
    let list = lookup(list_name)?;
    let first = list
        .split(|&byte| byte == b':')
        .find(|entry| !entry.is_empty())?;
    Some(first.to_vec())
}

fn unset_variable(text: &str, name: &str) -> Error {
    Error::config(format!(
        "`{text}` needs the variable {name}, which is not set"
    ))
    .remedy(format!("set it, or give a fallback:  ${{{name}:-PATH}}"))
}

fn stray_dollar(text: &str) -> Error {
    Error::config(format!("`{text}` has a $ that starts no variable"))
        .remedy("write $NAME, ${NAME} or ${NAME:-fallback}, and $$ for the sign itself")
}

/// One use of a variable in a text.
struct VariableUse<'a> {
    /// Its name, with the `[0]` if there is one.
    name: &'a str,
    fallback: Option<&'a str>,
    /// The text that follows it.
    rest: &'a str,
}

impl<'a> VariableUse<'a> {
    /// `text` is what follows the `$`.
    fn parse(text: &'a str) -> Option<Self> {
        let Some(braced) = text.strip_prefix('{') else {
            let (name, rest) = text.split_at(name_length(text)?);
            return Some(Self {
                name,
                fallback: None,
                rest,
            });
        };

        let mut length = name_length(braced)?;
        if braced[length..].starts_with(FIRST_ENTRY) {
            length += FIRST_ENTRY.len();
        }
        let (name, after_name) = braced.split_at(length);
        if let Some(rest) = after_name.strip_prefix('}') {
            return Some(Self {
                name,
                fallback: None,
                rest,
            });
        }

        let after_dash = after_name.strip_prefix(":-")?;
        let end = closing_brace(after_dash)?;
        Some(Self {
            name,
            fallback: Some(&after_dash[..end]),
            rest: &after_dash[end + 1..],
        })
    }
}

/// The length of the variable's name that `text` starts with, if it starts with one.
fn name_length(text: &str) -> Option<usize> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let length = text.bytes().take_while(is_in_name).count();
    (length > 0).then_some(length)
}

/// The offset of the `}` that closes a brace which was opened before `text`.
fn closing_brace(text: &str) -> Option<usize> {
    let mut nested = 0;
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => nested += 1,
            b'}' if nested == 0 => return Some(offset),
            b'}' => nested -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<Option<String>> {
        let lookup = |name: &str| match name {
            "HOME" => Some("/home/u".into()),
            "A" => Some("/a".into()),
            "L" => Some(":/l:/m".into()),
            _ => None,
        };
        let bytes = expand(text, &lookup)?;
        Ok(bytes.map(|bytes| String::from_utf8(bytes).unwrap()))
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
