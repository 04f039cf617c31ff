//! The closing lines after a conversation on a terminal: where the work is, and what to type next.
//!
//! An agent's own advice on resuming would go on unjailed, so these come after it.

use std::io::{IsTerminal, stderr, stdin, stdout};
use std::path::Path;

use super::request::Launch;
use crate::agents::{self, Profile, program_index};
use crate::core::base::Ignore;
use crate::core::base::text::{for_terminal, print_error, show};
use crate::core::repo::Checkout;
use crate::discover;
use crate::hook::conversation::Conversation;
use crate::report::Exit;
use crate::wording::{command_line, counted, shell_word, warn};
use crate::workspace;

/// The statuses of a command that could not be started.
const NOT_STARTED: [i32; 2] = [126, 127];

impl Launch {
    /// The jailed command that goes on with the conversation, if the command held one with a
    /// person. Call it while the jail's TMPDIR is still there.
    pub(super) fn resuming_command(&self, exit: Exit, tmpdir: &Path) -> Option<String> {
        let options = self.resuming_options.as_ref()?;
        let (profile, arguments) = agents::invoked_by(&self.command)?;
        let has_person = stdin().is_terminal() && stdout().is_terminal() && stderr().is_terminal();
        let has_run = !exit.code.is_some_and(|code| NOT_STARTED.contains(&code));
        if self.quiet || !has_person || !has_run || !profile.converses(arguments) {
            return None;
        }

        let mut words = vec!["wtjail".to_owned()];
        words.extend_from_slice(options);
        words.push("--".into());
        let up_to_program = self.command.iter().take(program_index(&self.command) + 1);
        words.extend(up_to_program.map(show));
        words.extend(resuming_words(profile, Conversation::last_in(tmpdir)));
        Some(command_line(&words))
    }

    pub(super) fn print_closing(&self, resuming_command: &str) {
        for checkout in self.checkouts() {
            warn(format!(
                "{} {}",
                show(checkout.name()),
                self.state_of(checkout)
            ));
        }
        print_error(format_args!(
            "  resume it jailed:  {}",
            for_terminal(resuming_command)
        ));
        for checkout in self.checkouts().filter(|own| own.admin().is_some()) {
            let command = self.landing_command(checkout);
            print_error(format_args!(
                "  land it:           {}",
                for_terminal(&command)
            ));
        }
    }

    fn state_of(&self, checkout: &Checkout) -> String {
        let default_branch = self.spec.default_branch_at(&checkout.root);
        let progress = workspace::progress(checkout, default_branch).ignore("counting the work");
        let root = show(&checkout.root);
        match progress {
            Some(progress) => format!(
                "has {} and {}, in {root}",
                counted(progress.changes.commits, "commit"),
                counted(progress.dirty, "uncommitted file")
            ),
            None => format!("is in {root}"),
        }
    }

    /// The user's shell is where wtjail was started, which may be in another repository.
    fn landing_command(&self, checkout: &Checkout) -> String {
        let name = show(checkout.name());
        let separator = if name.starts_with('-') { " --" } else { "" };
        let land = format!("wtjail land{separator} {}", shell_word(&name));

        let here = std::env::current_dir().ok();
        let is_in_folder = here.as_deref() == self.spec.span.folder_of(&checkout.root)
            && here.as_deref() == checkout.root.parent();
        let current = here.and_then(|here| discover::find(&here).ok());
        if is_in_folder || current.is_some_and(|here| here.repo.common == checkout.repo.common) {
            return land;
        }
        format!(
            "(cd {} && {land})",
            shell_word(&show(checkout.repo.main_checkout()))
        )
    }
}

fn resuming_words(profile: &Profile, conversation: Conversation) -> Vec<String> {
    let owned = |words: &[&str]| {
        words
            .iter()
            .map(|word| (*word).to_owned())
            .collect::<Vec<_>>()
    };
    match conversation {
        Conversation::Held(id) if !profile.resume.is_empty() => {
            [owned(profile.resume), vec![id]].concat()
        }
        Conversation::Held(_) | Conversation::Unknown => owned(profile.resume_latest),
        Conversation::Empty => Vec::new(),
    }
}
