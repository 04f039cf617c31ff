//! What `wtjail --help` says beside the options.

use crate::agents::HOOKED;

/// The commands, by what one is doing.
const GROUPS: [(&str, &[&str]); 7] = [
    ("Set up", &["init", "doctor", "hook"]),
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

/// clap can list commands only under one heading, so its list is replaced.
pub fn grouped(wtjail: clap::Command) -> clap::Command {
    let style = *wtjail.get_styles().get_header();
    let line = |name: &&str| {
        Some(format!(
            "  {name:13}{}\n",
            wtjail.find_subcommand(name)?.get_about()?
        ))
    };
    let groups = GROUPS.map(|(heading, names)| {
        format!(
            "{style}{heading}:{style:#}\n{}",
            names.iter().filter_map(line).collect::<String>()
        )
    });
    wtjail
        .before_help(groups.join("\n").trim_end().to_owned())
        .help_template(
            "{about-with-newline}\n{usage-heading} {usage}\n\n{before-help}{all-args}{after-help}",
        )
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
    let examples = examples
        .map(|(command, place)| format!("  {command:38}{place}\n"))
        .concat();
    format!("Examples:\n{examples}\n{EXIT_STATUS}")
}

const EXIT_STATUS: &str = "\
The exit status is the command's own, or:
  123  --fail-on-drift or --fail-on-violation applied
  124  --timeout or `wtjail stop` ended the command
  125  wtjail could not start, and nothing ran
  126  the command is not executable
  127  the command was not found
The other commands exit 0 for yes or done, 1 for no, and 125 for an error.";

#[cfg(test)]
mod tests {
    #[test]
    fn each_command_is_listed_once() {
        let help = super::grouped(crate::cli::command())
            .render_help()
            .to_string();
        for command in crate::cli::command().get_subcommands() {
            assert_eq!(
                help.matches(&format!("\n  {} ", command.get_name()))
                    .count(),
                1,
                "{command}"
            );
        }
    }
}
