//! One rule, and its own examples.

use serde_json::{Map, Value};

use super::predicate::Predicate;
use crate::core::base::{Error, Result, glob};
use crate::policy::toml_file::unknown_key;

const KEYS: [&str; 8] = [
    "id",
    "tool_name",
    "when",
    "severity",
    "message",
    "see",
    "fires",
    "passes",
];

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Severity {
    Warn,
    Block,
}

impl Severity {
    pub fn word(self) -> &'static str {
        match self {
            Self::Warn => "warn",
            Self::Block => "block",
        }
    }
}

pub struct Rule {
    pub id: String,
    pub tools: Vec<String>,
    when: Predicate,
    pub severity: Severity,
    pub message: String,
    pub see: Option<String>,
    /// Tool inputs.
    fires: Vec<Value>,
    passes: Vec<Value>,
}

impl Rule {
    pub fn parse(written: Value) -> Result<Self> {
        let Value::Object(mut fields) = written else {
            return Err(Error::config("a rule is a table, as under [[rule]]"));
        };
        let id = fields
            .get("id")
            .and_then(Value::as_str)
            .unwrap_or("without an id")
            .to_owned();
        Self::from_fields(&mut fields).map_err(|error| error.at(format_args!("rule {id}")))
    }

    fn from_fields(fields: &mut Map<String, Value>) -> Result<Self> {
        if let Some(key) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(unknown_key(key, &KEYS));
        }
        let mut take = |key: &str| fields.get_mut(key).map(Value::take);
        let text = |key: &str, value: Option<Value>| match value {
            Some(Value::String(text)) if !text.trim().is_empty() => Ok(text),
            Some(_) => Err(Error::config(format!(
                "`{key}` must be some text in quotes"
            ))),
            None => Err(Error::config(format!("`{key}` is missing"))),
        };
        let list = |value: Option<Value>| match value {
            Some(Value::Array(items)) => items,
            single => single.into_iter().collect(),
        };
        let mut tools = Vec::new();
        for names in list(take("tool_name")) {
            tools.extend(
                text("tool_name", Some(names))?
                    .split('|')
                    .map(|name| name.trim().to_owned()),
            );
        }
        Ok(Self {
            id: text("id", take("id"))?,
            tools: Some(tools)
                .filter(|tools| !tools.is_empty())
                .ok_or_else(|| Error::config("`tool_name` is missing"))?,
            when: take("when").map_or(Ok(Predicate::ALWAYS), Predicate::parse)?,
            severity: match text("severity", take("severity"))?.as_str() {
                "warn" => Severity::Warn,
                "block" => Severity::Block,
                other => {
                    return Err(Error::config(format!(
                        "`severity` is \"warn\" or \"block\", not \"{other}\""
                    )));
                }
            },
            message: text("message", take("message"))?,
            see: take("see").map(|see| text("see", Some(see))).transpose()?,
            fires: list(take("fires")),
            passes: list(take("passes")),
        })
    }

    pub fn applies_to(&self, tool: &str) -> bool {
        self.tools.iter().any(|name| {
            name == tool
                || (name.contains('*') && glob::matches_name(name.as_bytes(), tool.as_bytes()))
        })
    }

    /// A rule with a broken pattern never fires, even where the pattern stands under `not`.
    pub fn fires_on(&self, input: &Value) -> bool {
        self.when.holds(Some(input)) && self.validate().is_ok()
    }

    pub fn validate(&self) -> Result<()> {
        self.when
            .validate()
            .map_err(|error| error.at(format_args!("rule {}", self.id)))
    }

    pub fn advice(&self) -> String {
        let see = self
            .see
            .as_ref()
            .map(|see| format!(" (see: {see})"))
            .unwrap_or_default();
        format!("[{}] {}{see}", self.id, self.message.trim())
    }

    /// What is wrong with the rule, going by its examples.
    pub fn test(&self) -> Vec<Error> {
        if let Err(error) = self.validate() {
            return vec![error];
        }
        let mut failures = Vec::new();
        for (key, examples, should_fire) in [
            ("fires", &self.fires, true),
            ("passes", &self.passes, false),
        ] {
            // A rule without a condition passes only on other tools, which an example cannot name.
            let is_needed = should_fire || !self.when.is_always();
            failures.extend(
                (examples.is_empty() && is_needed)
                    .then(|| format!("it has no example under `{key}`")),
            );
            let wrong = examples
                .iter()
                .filter(|example| !example.is_object() || self.fires_on(example) != should_fire);
            failures.extend(
                wrong.map(|example| match (example.is_object(), should_fire) {
                    (false, _) => {
                        format!("{example} under `{key}` is not a table of the tool's input")
                    }
                    (_, true) => format!("it does not fire on {example}"),
                    (_, false) => format!("it fires on {example}, which should pass"),
                }),
            );
        }
        failures
            .into_iter()
            .map(|failure| Error::config(format!("rule {}: {failure}", self.id)))
            .collect()
    }
}
