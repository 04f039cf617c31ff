//! Leaves out, before a file is parsed, the rules that cannot fire on one call.
//!
//! Building a hundred rules takes longer than the rest of a hook call, and reading their tokens does not. This errs
//! towards keeping a rule: whatever it does not follow may fire.

use std::borrow::Cow;

use serde_json::Value;
use toml_parser::Source;
use toml_parser::lexer::TokenKind as Kind;

use super::pattern::could_match;
use super::rule::names_tool;
use crate::policy::config::sections;

/// Searching a longer input once for each rule would cost more than it saves.
const MAX_INPUT: usize = 64 << 10;
const MAX_DEPTH: usize = 32;

pub struct Screen<'a> {
    tool: &'a str,
    /// Every text in the input that a condition can be about.
    texts: Option<String>,
}

impl<'a> Screen<'a> {
    pub fn new(tool: &'a str, input: &Value) -> Self {
        let (mut texts, mut pending) = (input.to_string(), vec![input]);
        while let Some(value) = pending.pop().filter(|_| texts.len() <= MAX_INPUT) {
            texts.extend(value.as_str());
            pending.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
        }
        Self { tool, texts: Some(texts).filter(|texts| texts.len() <= MAX_INPUT) }
    }

    /// The lines that stay keep their numbers.
    pub fn apply(&self, text: &str) -> String {
        let (mut kept, mut is_in_step) = (String::new(), true);
        let mut tokens = Vec::new();
        for (section, is_rule) in sections(text) {
            tokens.clear();
            let source = Source::new(section);
            let all = source.lex().filter(|token| !matches!(token.kind(), Kind::Whitespace | Kind::Comment));
            tokens.extend(all.filter_map(|token| Some((token.kind(), source.get(token)?))));
            let may_fire = Reader { screen: self, rest: &tokens }.section();
            // After a section that does not end cleanly, the next header may really be inside a string.
            is_in_step &= may_fire.is_some();
            match is_in_step && is_rule && may_fire == Some(false) {
                true => kept.extend(section.matches('\n')),
                false => kept.push_str(section),
            }
        }
        kept
    }
}

/// What a value stands for.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A key of the rule itself comes next.
    Rule,
    Tools,
    Condition,
    All,
    Any,
    Pattern,
    /// It tells nothing about whether the rule fires.
    Other,
}

impl Role {
    fn under(self, key: &str) -> Self {
        match (self, key) {
            (Self::Rule, "tool_name") => Self::Tools,
            (Self::Rule, "when") => Self::Condition,
            (Self::Condition, "all") => Self::All,
            (Self::Condition, "any") => Self::Any,
            (Self::Condition, "matches") => Self::Pattern,
            (Self::Condition, "not" | "equals") => Self::Other,
            (Self::Condition, _) => Self::Condition,
            _ => Self::Other,
        }
    }
}

/// Each method returns whether what it has read may hold, or `None` if it is not well formed.
struct Reader<'a> {
    screen: &'a Screen<'a>,
    rest: &'a [(Kind, toml_parser::Raw<'a>)],
}

impl<'a> Reader<'a> {
    fn take(&mut self, kind: Kind) -> bool {
        self.rest.first().is_some_and(|(next, _)| *next == kind) && self.rest.split_off_first().is_some()
    }

    fn skip_separators(&mut self) {
        while self.take(Kind::Newline) || self.take(Kind::Comma) {}
    }

    fn section(&mut self) -> Option<bool> {
        let (mut may_fire, mut headers) = (true, 0);
        loop {
            self.skip_separators();
            if self.take(Kind::Eof) {
                return Some(may_fire);
            } else if self.take(Kind::LeftSquareBracket) {
                headers += 1;
                while !matches!(self.rest.first()?.0, Kind::Newline | Kind::Eof) {
                    self.rest.split_off_first();
                }
            } else {
                may_fire &= self.pair(if headers == 1 { Role::Rule } else { Role::Other }, 0)?;
            }
        }
    }

    fn pair(&mut self, mut role: Role, depth: usize) -> Option<bool> {
        loop {
            let (mut key, mut error) = (Cow::Borrowed(""), None);
            self.rest.split_off_first()?.1.decode_key(&mut key, &mut error);
            role = role.under(&key);
            match (error, self.rest.split_off_first()?.0) {
                (None, Kind::Dot) => {}
                (None, Kind::Equals) => return self.value(role, depth),
                _ => return None,
            }
        }
    }

    fn value(&mut self, role: Role, depth: usize) -> Option<bool> {
        let (kind, raw) = self.rest.split_off_first().filter(|_| depth < MAX_DEPTH)?;
        let (end, inner) = match (kind, role) {
            (Kind::LeftCurlyBracket, Role::Condition) => (Kind::RightCurlyBracket, role),
            (Kind::LeftCurlyBracket, _) => (Kind::RightCurlyBracket, Role::Other),
            (Kind::LeftSquareBracket, Role::All | Role::Any) => (Kind::RightSquareBracket, Role::Condition),
            (Kind::LeftSquareBracket, Role::Tools) => (Kind::RightSquareBracket, role),
            (Kind::LeftSquareBracket, _) => (Kind::RightSquareBracket, Role::Other),
            (Kind::Atom, _) => {
                while self.take(Kind::Dot) || self.take(Kind::Atom) {}
                return Some(true);
            }
            _ => return kind.encoding().and_then(|_| self.string(role, *kind, raw)),
        };
        let (mut all, mut any) = (true, false);
        loop {
            self.skip_separators();
            if self.take(end) {
                return Some(if matches!((role, inner), (Role::Any, Role::Condition) | (_, Role::Tools)) {
                    any
                } else {
                    all
                });
            }
            let holds = if end == Kind::RightCurlyBracket {
                self.pair(inner, depth + 1)
            } else {
                self.value(inner, depth + 1)
            }?;
            (all, any) = (all && holds, any || holds);
        }
    }

    fn string(&self, role: Role, kind: Kind, raw: &toml_parser::Raw<'a>) -> Option<bool> {
        if role == Role::Other && matches!(kind, Kind::BasicString | Kind::LiteralString) {
            return Some(true);
        }
        let (mut text, mut error) = (Cow::Borrowed(""), None);
        let _ = raw.decode_scalar(&mut text, &mut error);
        error.is_none().then(|| match (role, &self.screen.texts) {
            (Role::Tools, _) => text.split('|').any(|name| names_tool(name.trim(), self.screen.tool)),
            (Role::Pattern, Some(texts)) => could_match(&text, texts),
            (Role::Condition, Some(texts)) => texts.contains(&*text),
            _ => true,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::config::Config;
    use crate::policy::toml_file::TomlFile;

    fn condition(random: &mut fastrand::Rng, depth: u8) -> String {
        let leaves = [
            "a = 'x'",
            "a.matches = \"^\\u0078\"",
            "b = { matches = '''y|z''' }",
            "'a' = { equals = 'y' }",
            "b.present = false",
            "n = 1.5",
            "'c.d' = 'x'",
        ];
        match random.u8(..if depth == 0 { 1 } else { 5 }) {
            0 => format!("{{ {} }}", leaves[random.usize(..leaves.len())]),
            1 => format!("{{ not = {} }}", condition(random, depth - 1)),
            2 => format!("{{ any = [{},\n # any\n {}] }}", condition(random, depth - 1), condition(random, depth - 1)),
            _ => format!("{{ \"all\" = [{}, {},] }}", condition(random, depth - 1), condition(random, depth - 1)),
        }
    }

    #[test]
    fn only_rules_that_do_not_fire_are_left_out() {
        let mut random = fastrand::Rng::with_seed(9);
        let tools = ["'Bash'", "['Edit', 'B*']", "'Edit'", "\"Read|Bash\""];
        let messages = ["'m'", "'''\n[[rule]]\ntool_name = 'Edit'\n[x]\n'''", "'m'\nfires = [{ matches = 'q' }]"];
        let mut left_out = 0;
        for _ in 0..300 {
            let rule = |id| {
                let (tool, message) = (tools[random.usize(..4)], messages[random.usize(..3)]);
                let when = if random.u8(..9) == 0 {
                    "[rule.when]\ntool_name.present = false".into()
                } else {
                    format!("when = {}", condition(&mut random, 2))
                };
                format!("[[rule]]\nid = '{id}'\nseverity = 'warn'\ntool_name = {tool}\nmessage = {message}\n{when}\n")
            };
            let text: String = (0..4).map(rule).collect();
            let input = [json!({"a": "x", "n": 1.5}), json!({"a": "y", "b": ["z"]}), json!({"c": {"d": "x"}})]
                [random.usize(..3)]
            .clone();
            let [whole, screened] = [text.clone(), Screen::new("Bash", &input).apply(&text)].map(|text| {
                let mut rules = Vec::new();
                let file = TomlFile { name: String::new(), text };
                Config::default()
                    .merge(file, false, &mut |file, written| {
                        rules.push(crate::rules::entry(file, written).rule.unwrap())
                    })
                    .unwrap();
                (
                    rules
                        .iter()
                        .filter(|rule| rule.applies_to("Bash") && rule.fires_on(&input))
                        .map(|rule| rule.advice())
                        .collect::<Vec<_>>(),
                    rules.len(),
                )
            });
            assert_eq!(whole.0, screened.0, "{text}\n{input}");
            left_out += whole.1 - screened.1;
        }
        assert!(left_out > 100, "{left_out}");
    }
}
