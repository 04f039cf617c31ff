//! What `wtjail --help` says beside the options: grouped commands, examples and exit statuses.

use crate::agents::HOOKED;

/// The commands, grouped by what the user is doing.
const GROUPS: [(&str, &[&str]); 7] = [
    ("Set up", &["init", "doctor", "shim", "hook"]),
    ("Start work", &["new", "path", "exists"]),
    (
        "Watch and steer workers",
        &["list", "changes", "log", "allow", "stop"],
    ),
    ("Finish work", &["land", "remove"]),
    ("Get work back", &["undo", "checkpoints", "restore"]),
    (
        "Understand a refusal",
        &["violations", "check", "policy", "rules"],
    ),
    ("Watch the main checkout", &["snapshot", "drift"]),
];

const TEMPLATE: &str =
    "{about-with-newline}\n{usage-heading} {usage}\n\n{before-help}{all-args}{after-help}";

const EXIT_STATUS: &str = "\
The exit status is the command's own, or:
  123  --fail-on-drift or --fail-on-violation applied
  124  --timeout or `wtjail stop` ended the command
  125  wtjail could not start, and nothing ran
  126  the command is not executable
  127  the command was not found
The other commands exit 0 for yes or done, 1 for no, and 125 for an error.";

/// Replaces clap's list of commands, which can have only one heading, with the groups.
pub fn grouped(wtjail: clap::Command) -> clap::Command {
    let style = *wtjail.get_styles().get_header();

    let mut list = String::new();
    for (heading, names) in GROUPS {
        list += &format!("{style}{heading}:{style:#}\n");
        for name in names {
            if let Some(command) = wtjail.find_subcommand(name)
                && let Some(about) = command.get_about()
            {
                list += &format!("  {name:13}{about}\n");
            }
        }
        list.push('\n');
    }

    wtjail
        .before_help(list.trim_end().to_owned())
        .help_template(TEMPLATE)
        .mut_subcommands(|command| command.hide(true))
}

pub fn after_help() -> String {
    let agent = HOOKED.name();
    let examples = [
        (
            format!("wtjail -- {agent}"),
            "in the linked worktree that you are in",
        ),
        (
            format!("wtjail --new fix-parser -- {agent}"),
            "from anywhere in the repository",
        ),
        (
            "wtjail --in-place -- make test".into(),
            "in CI's plain checkout",
        ),
    ];

    let lines = examples.map(|(command, place)| format!("  {command:38}{place}\n"));
    format!("Examples:\n{}\n{EXIT_STATUS}", lines.concat())
}

#[cfg(test)]
mod tests {
    use super::grouped;
    use crate::cli::command;

    #[test]
    fn each_command_is_listed_once() {
        let help = grouped(command()).render_help().to_string();

        for subcommand in command().get_subcommands() {
            let start_of_line = format!("\n  {} ", subcommand.get_name());
            assert_eq!(help.matches(&start_of_line).count(), 1, "{subcommand}");
        }
    }
}
