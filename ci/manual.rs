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

/// A name is never expanded by the shell, and is quoted on its way into the command line.
const BASH_NAMES: &str = r#"
_wtjail_with_names() {
    local name wants_name=
    [[ $3 != --new ]] || wants_name=yes
    case ${COMP_WORDS[1]} in
        COMMANDS) [[ $3 != "${COMP_WORDS[1]}" && $3 != --save && ${COMP_WORDS[1]} != remove ]] || wants_name=yes ;;
    esac
    if [[ -z $wants_name || $2 == -* || $COMP_CWORD == 1 ]]; then
        _wtjail "$@"
        return
    fi
    COMPREPLY=()
    while IFS= read -r name; do
        [[ $name != "$2"* ]] || COMPREPLY+=("$(printf %q "$name")")
    done < <(command wtjail list --names 2> /dev/null)
}
"#;
const ZSH_NAMES: &str = r#"
_wtjail_names() {
    compadd -- ${(f)"$(command wtjail list --names 2> /dev/null)"}
}
"#;
const FISH_NAMES: &str = r#"complete -c wtjail -n "__fish_wtjail_using_subcommand COMMANDS" -a "(wtjail list --names 2> /dev/null)"
complete -c wtjail -n "__fish_wtjail_needs_command" -l new -x -a "(wtjail list --names 2> /dev/null)"
"#;

fn main() -> io::Result<()> {
    let Some(share) = std::env::args_os().nth(1).map(PathBuf::from) else {
        return Err(io::Error::other("usage: manual DIRECTORY"));
    };

    for (shell, path) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut for_completion(), "wtjail", &mut script);
        let script = with_names(shell, &String::from_utf8_lossy(&script));
        create(&share.join(path))?.write_all(script.as_bytes())?;
    }

    let mut command = wtjail::command().disable_help_subcommand(true);
    command.build();
    write_pages(&command, &share.join("man/man1"))
}

/// clap_complete does not know that the jailed command comes only after `--`, and would offer it in
/// the place of the subcommands.
fn for_completion() -> Command {
    let whole = wtjail::command();
    let options = whole
        .get_arguments()
        .filter(|argument| !argument.is_last_set());
    Command::new("wtjail")
        .version(env!("CARGO_PKG_VERSION"))
        .args(options)
        .subcommands(whole.get_subcommands())
}

/// Adds the worktrees' names, which only the repository knows, wherever a command takes one.
fn with_names(shell: Shell, script: &str) -> String {
    let whole = wtjail::command();
    let takes_name = |command: &&Command| {
        command
            .get_positionals()
            .any(|argument| argument.get_id() == "name")
    };
    let commands: Vec<_> = whole
        .get_subcommands()
        .filter(takes_name)
        .map(Command::get_name)
        .collect();
    match shell {
        Shell::Bash => {
            script.replace("complete -F _wtjail ", "complete -F _wtjail_with_names ")
                + &BASH_NAMES.replace("COMMANDS", &commands.join("|"))
        }
        // clap_complete's test of the words so far fails while an option lacks its value, so it
        // gets a harmless one.
        Shell::Fish => {
            script.replace("-- $cmd 2>/dev/null", "-- $cmd --quiet 2>/dev/null")
                + &FISH_NAMES.replace("COMMANDS", &commands.join(" "))
        }
        _ => {
            let is_name = |line: &str| line.contains(":name -- ") || line.contains("--new=[");
            let completed = |line: &str| {
                if is_name(line) {
                    line.replace(":_default'", ":_wtjail_names'")
                } else {
                    line.to_owned()
                }
            };
            let script = script
                .split_inclusive('\n')
                .map(completed)
                .collect::<String>();
            script.replacen("\n_wtjail() {", &format!("{ZSH_NAMES}\n_wtjail() {{"), 1)
        }
    }
}

fn create(path: &Path) -> io::Result<File> {
    if let Some(dir) = path.parent() {
        fs::create_dir_all(dir)?;
    }
    File::create(path)
}

/// One page for `command`, and one for each subcommand below it.
fn write_pages(command: &Command, dir: &Path) -> io::Result<()> {
    // An empty date must be quoted, or the next field takes its place.
    let man = Man::new(command.clone())
        .date(r#""""#)
        .source(concat!("wtjail ", env!("CARGO_PKG_VERSION")));
    let page = &mut create(&dir.join(man.get_filename()))?;
    man.render_title(page)?;
    man.render_name_section(page)?;

    // clap_mangen's own synopsis ignores a custom usage, and so would leave out the `--` before the
    // command.
    let usage = command.clone().render_usage().to_string();
    let synopsis = usage.trim_start_matches("Usage:").lines().map(str::trim);
    verbatim(page, "SYNOPSIS", synopsis)?;

    man.render_options_section(page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(page)?;
    }
    if let Some(notes) = command.get_after_help() {
        verbatim(page, "NOTES", notes.to_string().lines())?;
    }

    for below in command.get_subcommands() {
        if !below.is_hide_set() {
            write_pages(below, dir)?;
        }
    }
    Ok(())
}

/// A section whose lines and columns stay as they are.
fn verbatim<'a>(
    page: &mut dyn Write,
    heading: &str,
    lines: impl Iterator<Item = &'a str>,
) -> io::Result<()> {
    let mut roff = Roff::new();
    roff.control("SH", [heading]).control("nf", []);
    for line in lines {
        roff.text([roman(line)]);
    }
    roff.control("fi", []).to_writer(page)
}
