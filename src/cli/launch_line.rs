//! A launch's command line, with what a shim and the agent's own options add to it.
//!
//! The words are kept beside the parsed options, so that the closing line can repeat them.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

use super::args::{Cli, RunArgs};
use super::here::current_dir;
use crate::agents::{self, program_index};
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::core::repo::CheckoutKind;
use crate::core::terms::RunId;
use crate::discover;
use crate::shims::{Behind, shim_named};
use crate::workspace::Name;

/// The options that say where a run starts or where its output goes. Each takes a value.
const NOT_FOR_RESUMING: [&str; 5] = ["--new", "--worktree", "--base", "--branch", "--report-fd"];

pub struct LaunchLine {
    pub options: RunArgs,
    /// The words that `options` were parsed from, without the command.
    words: Vec<OsString>,
    /// What the command's program really is, if its name leads to a shim.
    pub behind_shim: Option<Behind>,
    /// Where the agent's own option tells it to work, if a shim follows that.
    pub agents_directory: Option<PathBuf>,
}

impl LaunchLine {
    /// `arguments` are all that wtjail was given, and `options` what they were parsed to.
    ///
    /// If the program is a shim, its options are added and the real program is run. It would
    /// otherwise start a second jail in the first, which could only narrow it.
    pub fn typed(options: RunArgs, arguments: &[OsString]) -> Result<Self> {
        let end = arguments.len().saturating_sub(options.command.len() + 1);
        let words = arguments.get(1..end).unwrap_or_default().to_vec();

        let position = program_index(&options.command);
        let shim = match options.command.get(position) {
            // A spec cannot take more options, so there the shim runs as any program does.
            Some(program) if options.spec_fd.is_none() => shim_named(program)?,
            _ => None,
        };
        let Some(shim) = shim else {
            return Ok(Self::of(options, words));
        };

        let behind = Behind::find(&shim.name)?;
        let mut all_words = shim.words();
        all_words.retain(|word| !words.contains(word));
        all_words.extend(words);

        let mut command = options.command;
        command.splice(position..=position, [shim.name.into()]);

        let mut line = Self::parse(all_words, command)?;
        line.behind_shim = Some(behind);
        Ok(line)
    }

    pub fn parse(words: Vec<OsString>, command: Vec<OsString>) -> Result<Self> {
        let line = [
            vec!["wtjail".into()],
            words.clone(),
            vec!["--".into()],
            command,
        ]
        .concat();
        match Cli::try_parse_from(line) {
            Ok(cli) => Ok(Self::of(cli.run, words)),
            Err(mistake) => Err(Error::usage(format!(
                "a shim's options cannot be used: {mistake}"
            ))
            .remedy("make it again:  wtjail shim NAME")),
        }
    }

    fn of(options: RunArgs, words: Vec<OsString>) -> Self {
        Self {
            options,
            words,
            behind_shim: None,
            agents_directory: None,
        }
    }

    /// In the main checkout, turns the agent's own option for a new worktree into `--new`. The
    /// agent would make one that its commands can leave.
    pub fn take_agents_worktree(&mut self) -> Result<()> {
        let RunArgs {
            command,
            place,
            new,
            ..
        } = &mut self.options;
        let first_argument = program_index(command) + 1;
        let Some((profile, arguments)) = agents::invoked_by(command) else {
            return Ok(());
        };
        let uses = profile.worktree_options(arguments);
        let Some(last) = uses.last() else {
            return Ok(());
        };
        if new.is_some() || place.in_place || place.worktree.is_some() || !is_in_main_checkout()? {
            return Ok(());
        }

        let name = last
            .value
            .map_or_else(|| format!("{}-{}", profile.name, RunId::random()), show);
        *new = Some(name.parse::<Name>().map_err(|rule| {
            Error::usage(format!("{name} cannot name a workspace: {rule}"))
                .remedy("give wtjail the name:  wtjail --new NAME -- COMMAND")
        })?);

        let ranges: Vec<_> = uses.into_iter().map(|found| found.words).collect();
        for words in ranges.into_iter().rev() {
            command.drain(first_argument + words.start..first_argument + words.end);
        }
        Ok(())
    }

    /// The options that a later run in the same place needs, to be jailed as this one is.
    pub fn lasting_words(&self) -> Vec<String> {
        let mut lasting = Vec::new();
        let mut words = self.words.iter().map(show);
        while let Some(word) = words.next() {
            let name = word.split_once('=').map_or(word.as_str(), |(name, _)| name);
            if NOT_FOR_RESUMING.contains(&word.as_str()) {
                words.next();
            } else if !NOT_FOR_RESUMING.contains(&name) && word != "--no-fetch" {
                lasting.push(word);
            }
        }
        lasting
    }
}

fn is_in_main_checkout() -> Result<bool> {
    let here = discover::find_if_any(&current_dir()?)?;
    Ok(here.is_some_and(|here| here.kind == CheckoutKind::Main))
}
