//! A rule's `when`: a condition on a tool's input.

use serde_json::Value;

use super::pattern::Pattern;
use crate::core::base::{Error, Result};
use crate::policy::toml_file::unknown_key;

const TESTS: [&str; 6] = ["equals", "matches", "present", "all", "any", "not"];

pub enum Predicate {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    /// A condition on one field, with dots between the names of nested ones.
    Field(String, Box<Self>),
    Equals(Value),
    Matches(Pattern),
    Present(bool),
}

impl Predicate {
    pub const ALWAYS: Self = Self::All(Vec::new());

    pub fn parse(written: Value) -> Result<Self> {
        Self::parse_in(written, false)
    }

    /// Every key of a table must hold.
    fn parse_in(written: Value, is_field: bool) -> Result<Self> {
        match written {
            Value::Object(table) if table.is_empty() && is_field => Err(Error::config(
                "a field needs `equals`, `matches` or `present`",
            )),
            Value::Object(table) => table
                .into_iter()
                .map(|(key, value)| Self::parse_key(key, value, is_field))
                .collect::<Result<_>>()
                .map(Self::All),
            value if is_field => Ok(Self::Equals(value)),
            _ => Err(Error::config(
                "a condition is a table, such as { command = { matches = 'rm ' } }",
            )),
        }
    }

    fn parse_key(key: String, value: Value, is_field: bool) -> Result<Self> {
        let each = |items: Vec<Value>| {
            items
                .into_iter()
                .map(|item| Self::parse_in(item, is_field))
                .collect::<Result<_>>()
        };
        match (key.as_str(), value) {
            ("all", Value::Array(items)) if !items.is_empty() => each(items).map(Self::All),
            ("any", Value::Array(items)) if !items.is_empty() => each(items).map(Self::Any),
            ("all" | "any", _) => Err(Error::config(format!(
                "`{key}` takes a list of conditions in [brackets]"
            ))),
            ("not", value) => Ok(Self::Not(Box::new(Self::parse_in(value, is_field)?))),
            ("equals" | "matches" | "present", value) if !is_field && !value.is_object() => {
                Err(Error::config(format!(
                    "`{key}` goes under a field, as in {{ command = {{ {key} = ... }} }}"
                )))
            }
            ("equals", value) if is_field => Ok(Self::Equals(value)),
            ("matches", Value::String(pattern)) => Pattern::new(pattern).map(Self::Matches),
            ("present", Value::Bool(wanted)) => Ok(Self::Present(wanted)),
            ("matches", _) if is_field => Err(Error::config(
                "`matches` takes a regular expression in quotes",
            )),
            ("present", _) if is_field => Err(Error::config("`present` takes true or false")),
            // A misspelt test would otherwise be a nested field that is never there.
            (_, value) if is_field && !value.is_object() => Err(unknown_key(&key, &TESTS)),
            (_, value) => Ok(Self::Field(key, Box::new(Self::parse_in(value, true)?))),
        }
    }

    pub fn is_always(&self) -> bool {
        matches!(self, Self::All(parts) if parts.is_empty())
    }

    pub fn holds(&self, value: Option<&Value>) -> bool {
        match (self, value.filter(|value| !value.is_null())) {
            (Self::All(parts), _) => parts.iter().all(|part| part.holds(value)),
            (Self::Any(parts), _) => parts.iter().any(|part| part.holds(value)),
            (Self::Not(inner), _) => !inner.holds(value),
            (Self::Field(name, inner), _) => inner.holds(value.and_then(|value| {
                name.split('.')
                    .try_fold(value, |value, name| value.get(name))
            })),
            (Self::Present(wanted), value) => value.is_some() == *wanted,
            (Self::Equals(wanted), Some(value)) => {
                wanted == value
                    || wanted
                        .as_f64()
                        .is_some_and(|number| value.as_f64() == Some(number))
            }
            (Self::Matches(pattern), Some(Value::String(text))) => pattern.is_match(text),
            (Self::Matches(pattern), Some(other)) => pattern.is_match(&other.to_string()),
            (Self::Equals(_) | Self::Matches(_), None) => false,
        }
    }

    pub fn validate(&self) -> Result<()> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().try_for_each(Self::validate),
            Self::Not(inner) | Self::Field(_, inner) => inner.validate(),
            Self::Matches(pattern) => pattern.compiled().map(drop),
            Self::Equals(_) | Self::Present(_) => Ok(()),
        }
    }
}
