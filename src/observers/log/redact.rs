//! Keeping the values of secret variables out of a run's events, where a command line could have put them.

use crate::report::{Start, Violation};

/// A shorter value is no secret, and would be found in every word.
const SHORTEST: usize = 4;
/// A password such as `postgres` is also part of ordinary paths, and a hint must stay usable.
const SHORTEST_IN_A_PATH: usize = 10;

/// Each variable's name and value, longest value first.
#[derive(Default)]
pub struct Redactor(Vec<(String, String)>);

impl Redactor {
    pub fn new(mut secrets: Vec<(String, String)>) -> Self {
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        Self(secrets)
    }

    fn replace(&self, text: &mut String, shortest: usize) {
        for (name, value) in self.0.iter().filter(|(_, value)| value.len() >= shortest) {
            if text.contains(value) {
                *text = text.replace(value, &format!("${name}"));
            }
        }
    }

    /// A note may quote a command.
    pub(super) fn words(&self, text: &mut String) {
        self.replace(text, SHORTEST);
    }

    pub(super) fn start(&self, start: &mut Start) {
        start.command.iter_mut().for_each(|word| self.words(word));
    }

    pub(super) fn names<'a>(&self, names: impl IntoIterator<Item = &'a mut String>) {
        names
            .into_iter()
            .for_each(|name| self.replace(name, SHORTEST_IN_A_PATH));
    }

    pub(super) fn violation(
        &self,
        Violation {
            path,
            hint,
            reference,
            key,
            host,
            ..
        }: &mut Violation,
    ) {
        self.names(
            [path, hint]
                .into_iter()
                .chain(reference)
                .chain(key)
                .chain(host),
        );
    }
}
