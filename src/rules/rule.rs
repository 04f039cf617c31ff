//! One rule: the calls that it fires on, what it says, and the examples that it is tested with.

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
    fn parse(word: &str) -> Result<Self> {
        match word {
            "warn" => Ok(Self::Warn),
            "block" => Ok(Self::Block),
            _ => Err(Error::config(format!(
                "`severity` is \"warn\" or \"block\", not \"{word}\""
            ))),
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Warn => "warn",
            Self::Block => "block",
        }
    }
}

pub struct Rule {
    pub id: String,
    /// Tool names, or globs over them.
    pub tools: Vec<String>,
    when: Predicate,
    pub severity: Severity,
    pub message: String,
    /// Where to read more.
    pub see: Option<String>,
    /// Tool inputs that it must fire on.
    fires: Vec<Value>,
    /// Tool inputs that it must not fire on.
    passes: Vec<Value>,
}

impl Rule {
    pub fn parse(written: Value) -> Result<Self> {
        let Value::Object(table) = written else {
            return Err(Error::config("a rule is a table, as under [[rule]]"));
        };

        let id = table.get("id").and_then(Value::as_str);
        let place = format!("rule {}", id.unwrap_or("without an id"));
        Self::from_table(RuleTable(table)).map_err(|error| error.at(place))
    }

    fn from_table(mut table: RuleTable) -> Result<Self> {
        table.refuse_unknown_keys()?;

        let mut tools = Vec::new();
        for names in table.take_list("tool_name") {
            let names = into_text("tool_name", names)?;
            tools.extend(names.split('|').map(|name| name.trim().to_owned()));
        }
        let id = table.take_text("id")?;
        if tools.is_empty() {
            return Err(missing("tool_name"));
        }

        let when = match table.take("when") {
            Some(condition) => Predicate::parse(condition)?,
            None => Predicate::ALWAYS,
        };
        Ok(Self {
            id,
            tools,
            when,
            severity: Severity::parse(&table.take_text("severity")?)?,
            message: table.take_text("message")?,
            see: table.take_optional_text("see")?,
            fires: table.take_list("fires"),
            passes: table.take_list("passes"),
        })
    }

    pub fn applies_to(&self, tool: &str) -> bool {
        self.tools.iter().any(|name| {
            let is_glob = name.contains('*');
            name == tool || (is_glob && glob::matches_name(name.as_bytes(), tool.as_bytes()))
        })
    }

    /// A rule with a broken pattern never fires, even where the pattern stands under `not`.
    pub fn fires_on(&self, input: &Value) -> bool {
        self.when.holds(Some(input)) && self.validate().is_ok()
    }

    /// Compiles its patterns, and returns the first mistake in them.
    pub fn validate(&self) -> Result<()> {
        let validated = self.when.validate();
        validated.map_err(|error| error.at(format_args!("rule {}", self.id)))
    }

    /// The line that the agent is shown.
    pub fn advice(&self) -> String {
        let advice = format!("[{}] {}", self.id, self.message.trim());
        match &self.see {
            Some(see) => format!("{advice} (see: {see})"),
            None => advice,
        }
    }

    /// What is wrong with the rule, going by its examples.
    pub fn test(&self) -> Vec<Error> {
        if let Err(error) = self.validate() {
            return vec![error];
        }

        let mut failures = self.test_fires();
        failures.extend(self.test_passes());
        failures
            .into_iter()
            .map(|failure| Error::config(format!("rule {}: {failure}", self.id)))
            .collect()
    }

    fn test_fires(&self) -> Vec<String> {
        let mut failures = Vec::new();
        if self.fires.is_empty() {
            failures.push("it has no example under `fires`".to_owned());
        }

        for example in &self.fires {
            if !example.is_object() {
                failures.push(not_an_input(example, "fires"));
            } else if !self.fires_on(example) {
                failures.push(format!("it does not fire on {example}"));
            }
        }
        failures
    }

    fn test_passes(&self) -> Vec<String> {
        let mut failures = Vec::new();
        // A rule without a condition passes only on other tools, which an example cannot name.
        if self.passes.is_empty() && !self.when.is_always() {
            failures.push("it has no example under `passes`".to_owned());
        }

        for example in &self.passes {
            if !example.is_object() {
                failures.push(not_an_input(example, "passes"));
            } else if self.fires_on(example) {
                failures.push(format!("it fires on {example}, which should pass"));
            }
        }
        failures
    }
}

fn not_an_input(example: &Value, key: &str) -> String {
    format!("{example} under `{key}` is not a table of the tool's input")
}

/// A rule as it is written, from which each value is taken once.
struct RuleTable(Map<String, Value>);

impl RuleTable {
    fn refuse_unknown_keys(&self) -> Result<()> {
        match self.0.keys().find(|key| !KEYS.contains(&key.as_str())) {
            Some(key) => Err(unknown_key(key, &KEYS)),
            None => Ok(()),
        }
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        self.0.remove(key)
    }

    fn take_optional_text(&mut self, key: &str) -> Result<Option<String>> {
        match self.take(key) {
            Some(value) => into_text(key, value).map(Some),
            None => Ok(None),
        }
    }

    fn take_text(&mut self, key: &str) -> Result<String> {
        self.take_optional_text(key)?.ok_or_else(|| missing(key))
    }

    /// A single value stands for a list of one.
    fn take_list(&mut self, key: &str) -> Vec<Value> {
        match self.take(key) {
            Some(Value::Array(items)) => items,
            Some(single) => vec![single],
            None => Vec::new(),
        }
    }
}

fn into_text(key: &str, value: Value) -> Result<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() => Ok(text),
        _ => Err(Error::config(format!(
            "`{key}` must be some text in quotes"
        ))),
    }
}

fn missing(key: &str) -> Error {
    Error::config(format!("`{key}` is missing"))
}
