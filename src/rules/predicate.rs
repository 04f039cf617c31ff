//! A rule's `when`: a condition on a tool's input.
//!
//! It is a table, all of whose keys must hold. A key is a test such as `matches`, or else a field.

use serde_json::{Map, Value};

use super::pattern::Pattern;
use crate::core::base::{Error, Result};
use crate::policy::toml_file::unknown_key;

const TESTS: [&str; 6] = ["equals", "matches", "present", "all", "any", "not"];

pub enum Predicate {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    /// A condition on one field. Its name has dots between the names of nested fields.
    Field(String, Box<Self>),
    Equals(Value),
    Matches(Pattern),
    Present(bool),
}

/// What a condition is about.
#[derive(Clone, Copy, PartialEq)]
enum ConditionOn {
    /// The tool's whole input, which only has fields.
    Input,
    /// The value of a field, which can be tested.
    Field,
}

impl Predicate {
    pub const ALWAYS: Self = Self::All(Vec::new());

    pub fn parse(written: Value) -> Result<Self> {
        Self::parse_on(written, ConditionOn::Input)
    }

    fn parse_on(written: Value, on: ConditionOn) -> Result<Self> {
        match (written, on) {
            (Value::Object(table), _) => Self::parse_table(table, on),
            (value, ConditionOn::Field) => Ok(Self::Equals(value)),
            (_, ConditionOn::Input) => Err(Error::config(
                "a condition is a table, such as { command = { matches = 'rm ' } }",
            )),
        }
    }

    fn parse_table(table: Map<String, Value>, on: ConditionOn) -> Result<Self> {
        if table.is_empty() && on == ConditionOn::Field {
            let message = "a field needs `equals`, `matches` or `present`";
            return Err(Error::config(message));
        }

        let mut parts = Vec::new();
        for (key, value) in table {
            let part = match (key.as_str(), on) {
                ("all", _) => Self::All(Self::parse_list(&key, value, on)?),
                ("any", _) => Self::Any(Self::parse_list(&key, value, on)?),
                ("not", _) => Self::Not(Box::new(Self::parse_on(value, on)?)),
                (_, ConditionOn::Input) => Self::parse_key_of_input(key, value)?,
                (_, ConditionOn::Field) => Self::parse_key_of_field(key, value)?,
            };
            parts.push(part);
        }
        Ok(Self::All(parts))
    }

    fn parse_list(key: &str, value: Value, on: ConditionOn) -> Result<Vec<Self>> {
        match value {
            Value::Array(items) if !items.is_empty() => {
                let items = items.into_iter();
                items.map(|item| Self::parse_on(item, on)).collect()
            }
            _ => {
                let message = format!("`{key}` takes a list of conditions in [brackets]");
                Err(Error::config(message))
            }
        }
    }

    /// A field of the input may have the name of a test, if a table follows it.
    fn parse_key_of_input(key: String, value: Value) -> Result<Self> {
        let is_test = matches!(key.as_str(), "equals" | "matches" | "present");
        if is_test && !value.is_object() {
            return Err(Error::config(format!(
                "`{key}` goes under a field, as in {{ command = {{ {key} = ... }} }}"
            )));
        }
        Self::parse_field(key, value)
    }

    fn parse_key_of_field(key: String, value: Value) -> Result<Self> {
        match (key.as_str(), value) {
            ("equals", value) => Ok(Self::Equals(value)),
            ("matches", Value::String(pattern)) => Ok(Self::Matches(Pattern::new(pattern)?)),
            ("matches", _) => Err(Error::config(
                "`matches` takes a regular expression in quotes",
            )),
            ("present", Value::Bool(wanted)) => Ok(Self::Present(wanted)),
            ("present", _) => Err(Error::config("`present` takes true or false")),
            (_, nested @ Value::Object(_)) => Self::parse_field(key, nested),
            // A misspelt test would otherwise be a nested field that is never there.
            _ => Err(unknown_key(&key, &TESTS)),
        }
    }

    fn parse_field(name: String, condition: Value) -> Result<Self> {
        let condition = Self::parse_on(condition, ConditionOn::Field)?;
        Ok(Self::Field(name, Box::new(condition)))
    }

    pub fn is_always(&self) -> bool {
        matches!(self, Self::All(parts) if parts.is_empty())
    }

    /// `value` is `None` for a field that is missing. A null counts as missing too.
    pub fn holds(&self, value: Option<&Value>) -> bool {
        let value = value.filter(|value| !value.is_null());
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(value)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(value)),
            Self::Not(inner) => !inner.holds(value),
            Self::Field(name, inner) => inner.holds(value.and_then(|value| field_of(value, name))),
            Self::Present(wanted) => value.is_some() == *wanted,
            Self::Equals(wanted) => value.is_some_and(|value| are_equal(wanted, value)),
            Self::Matches(pattern) => match value {
                Some(Value::String(text)) => pattern.is_match(text),
                Some(other) => pattern.is_match(&other.to_string()),
                None => false,
            },
        }
    }

    /// Compiles its patterns, and returns the first mistake in them.
    pub fn validate(&self) -> Result<()> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().try_for_each(Self::validate),
            Self::Not(inner) | Self::Field(_, inner) => inner.validate(),
            Self::Matches(pattern) => pattern.validate(),
            Self::Equals(_) | Self::Present(_) => Ok(()),
        }
    }
}

fn field_of<'a>(mut value: &'a Value, dotted_name: &str) -> Option<&'a Value> {
    for name in dotted_name.split('.') {
        value = value.get(name)?;
    }
    Some(value)
}

/// Numbers are compared by their value, so 1 equals 1.0.
fn are_equal(one: &Value, other: &Value) -> bool {
    one == other || (one.is_number() && one.as_f64() == other.as_f64())
}
