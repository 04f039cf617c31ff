//! What is said about a command line that cannot be parsed: clap's message, and hints beside it.

use std::ffi::OsString;

use clap::CommandFactory;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::args::Cli;
use crate::core::base::Error;
use crate::core::base::text::{for_terminal, print_error};

/// `first_argument` is the word in the place of a subcommand.
pub fn explain(mistake: &clap::Error, first_argument: Option<&OsString>) {
    let rendered = mistake.render().to_string();
    let text = match rendered.strip_prefix("error: ") {
        Some(rest) => format!("wtjail: {rest}"),
        None => rendered,
    };
    for line in text.lines() {
        print_error(for_terminal(line));
    }

    let stray = stray_word(mistake);
    if let Some(word) = &stray
        && first_argument.is_some_and(|first| first == word.as_str())
        && let Some(meant) = subcommand_like(word)
    {
        print_error(format_args!("A similar subcommand is:  wtjail {meant}"));
    }
    if stray.is_some() || mistake.kind() == ErrorKind::InvalidSubcommand {
        print_error("To jail a command, put -- before it:  wtjail -- COMMAND");
    }
}

/// The first paragraph of clap's message.
pub fn as_error(mistake: &clap::Error) -> Error {
    let rendered = mistake.render().to_string();
    let lines = rendered.trim_start_matches("error: ").lines();
    let first: Vec<_> = lines
        .map(str::trim)
        .take_while(|line| !line.is_empty())
        .collect();
    Error::usage(first.join(" ")).remedy("for more, add --help")
}

/// The argument that clap did not expect, unless it is an option.
fn stray_word(mistake: &clap::Error) -> Option<String> {
    if mistake.kind() != ErrorKind::UnknownArgument {
        return None;
    }
    let word = mistake.get(ContextKind::InvalidArg)?.to_string();
    (!word.starts_with('-')).then_some(word)
}

/// Clap suggests no subcommand where a command may follow `--`. So it is asked again, with a parser
/// that has only the subcommands.
fn subcommand_like(word: &str) -> Option<String> {
    let wtjail = Cli::command();
    let parser = clap::Command::new("wtjail").subcommands(wtjail.get_subcommands().cloned());
    let mistake = parser.try_get_matches_from(["wtjail", word]).err()?;

    match mistake.get(ContextKind::SuggestedSubcommand)? {
        ContextValue::Strings(similar) => similar.last().cloned(),
        _ => None,
    }
}
