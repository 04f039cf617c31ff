//! Writes the man pages and the shell completions under a `share` directory, for `ci/dist`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/wtjail"),
    (Shell::Zsh, "zsh/site-functions/_wtjail"),
    (Shell::Fish, "fish/vendor_completions.d/wtjail.fish"),
];

fn main() -> io::Result<()> {
    let share = PathBuf::from(std::env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: manual DIRECTORY"))?);
    for (shell, path) in COMPLETIONS {
        clap_complete::generate(shell, &mut for_completion(), "wtjail", &mut create(&share.join(path))?);
    }
    let mut command = wtjail::command().disable_help_subcommand(true);
    command.build();
    write_pages(&command, &share.join("man/man1"))
}

/// clap_complete does not know that the jailed command comes only after `--`, and would offer it in the place of
/// the subcommands.
fn for_completion() -> Command {
    let whole = wtjail::command();
    Command::new("wtjail")
        .version(env!("CARGO_PKG_VERSION"))
        .args(whole.get_arguments().filter(|argument| !argument.is_last_set()))
        .subcommands(whole.get_subcommands())
}

fn create(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create(path)
}

/// One page for `command`, and one for each subcommand below it.
fn write_pages(command: &Command, dir: &Path) -> io::Result<()> {
    // An empty date must be quoted, or the next field takes its place.
    let man = Man::new(command.clone()).date(r#""""#).source(concat!("wtjail ", env!("CARGO_PKG_VERSION")));
    let page = &mut create(&dir.join(man.get_filename()))?;
    man.render_title(page)?;
    man.render_name_section(page)?;
    // clap_mangen's own synopsis ignores a custom usage, and so would leave out the `--` before the command.
    let usage = command.clone().render_usage().to_string();
    verbatim(page, "SYNOPSIS", usage.trim_start_matches("Usage:").lines().map(str::trim))?;
    man.render_options_section(page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(page)?;
    }
    if let Some(notes) = command.get_after_help() {
        verbatim(page, "NOTES", notes.to_string().lines())?;
    }
    command.get_subcommands().filter(|below| !below.is_hide_set()).try_for_each(|below| write_pages(below, dir))
}

/// A section whose lines and columns stay as they are.
fn verbatim<'a>(page: &mut dyn Write, heading: &str, lines: impl Iterator<Item = &'a str>) -> io::Result<()> {
    let mut roff = Roff::new();
    roff.control("SH", [heading]).control("nf", []);
    for line in lines {
        roff.text([roman(line)]);
    }
    roff.control("fi", []).to_writer(page)
}
