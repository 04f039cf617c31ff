//! What the hook tells an agent or its user about the jail.
//!
//! Paths and other text from outside are escaped, since they end up on a terminal.

use std::path::Path;

use crate::agents::cause::tag_of;
use crate::channel::client;
use crate::channel::protocol::JailInfo;
use crate::core::base::text::{for_terminal, show};
use crate::core::base::{Ignore, Result};
use crate::observers::borrowed_code;
use crate::report::Violation;
use crate::spec::{Policy, Ports, Pushes};
use crate::wording::rough_size;
use crate::{discover, rules};

/// How many refusals an agent is shown at once.
const MAX_REFUSALS: usize = 10;

/// What an agent in a jail is told at its start.
pub fn introduction(jail: &JailInfo) -> String {
    let tmpdir_advice = match &jail.tmpdir {
        Some(dir) => format!(" Put temporary files in $TMPDIR, which is {dir}."),
        None => String::new(),
    };

    format!(
        "wtjail: you are in a jail. Your worktree is {}; edit and commit there.{}{}\n\
         The repository's other checkouts, the branches that you were not given and did not make, \
         and the user's settings are another's. Writes to them are refused.{}{}\n\
         A refusal is deliberate, so follow its hint or tell the user. \
         `wtjail violations` lists them.{}",
        for_terminal(&jail.root.to_string()),
        for_terminal(&further_places(jail)),
        for_terminal(&tmpdir_advice),
        further_limits(&jail.spec.policy),
        on_removed_variables(&jail.removed_variables),
        on_borrowed_code(jail.root.as_path())
    )
}

/// One sentence on its other worktrees, and one on their folder. Each starts with a space.
fn further_places(jail: &JailInfo) -> String {
    let mut text = String::new();
    let further: Vec<_> = jail.roots().skip(1).map(show).collect();
    if !further.is_empty() {
        let listed = further.join(", ");
        text += &format!(" These worktrees of other repositories are yours too: {listed}.");
    }
    if let Some(folder) = jail.spec.span.folder_of(jail.root.as_path()) {
        text += &format!(" You can also write in the folder {}.", show(folder));
    }
    text
}

/// A further line, if programs in the worktree at `root` would run another checkout's code.
pub fn on_borrowed_code(root: &Path) -> String {
    let checkout = discover::find(root).ignore("opening the worktree");
    match checkout.as_ref().and_then(borrowed_code) {
        Some(note) => format!("\nTake care: {}.", for_terminal(&note)),
        None => String::new(),
    }
}

fn on_removed_variables(names: &[String]) -> String {
    if names.is_empty() {
        return String::new();
    }
    format!(
        "\nThese variables were removed: {}. If a command needs one, tell the user, who can start \
         the jail with --allow-env NAME.",
        for_terminal(&names.join(", "))
    )
}

/// One sentence for each limit that not every jail has. Each starts with a space.
fn further_limits(policy: &Policy) -> String {
    let mut text = String::new();
    if policy.push == Pushes::Own {
        text += " Push only your own branches.";
    }
    if !policy.hide.is_empty() {
        text += " Secrets are hidden, and the tools that need them can still use them.";
    }
    if policy.servers.is_some() {
        text += " Servers outside the jail, such as Docker, are closed.";
    }
    if policy.hosts.is_some() {
        text += " The network is limited to a list of hosts.";
    }
    if policy.ports == Ports::Own {
        text += " Start servers on their usual ports, and reach them there: each is moved to a \
                 port of this worktree's own. The user has to use that one, which `wtjail list` \
                 shows.";
    }
    if let Some(bytes) = policy.limits.total_memory {
        text += &format!(
            " All your processes may have {} of memory.",
            rough_size(bytes)
        );
    }
    if let Some(bytes) = policy.limits.free_disk {
        text += &format!(
            " Writes stop on a disk that is down to {}.",
            rough_size(bytes)
        );
    }
    text
}

/// One line for each mistake in the advisory rules that apply in `dir`.
pub fn rule_mistakes(dir: &Path) -> Vec<String> {
    let mistakes = match discover::find(dir) {
        Ok(checkout) => rules::mistakes(checkout.repo.main_checkout()),
        // Rules apply outside a repository too.
        Err(_) => rules::mistakes(dir),
    };
    as_wtjail(&mistakes)
}

/// A violation, worded for the agent that caused it.
pub fn explain(violation: &Violation) -> String {
    let [what, hint] = violation.lines();
    let root = &violation.worktree_root;
    for_terminal(&format!("{what}. Your worktree is {root}. Hint: {hint}")).into_owned()
}

/// Asks the broker for the refusals in the worktree at `root` that this agent has not been shown.
pub fn unseen_refusals(root: String, subagent: Option<&str>) -> Result<Vec<String>> {
    let Some(unseen) = client::unseen(root, tag_of(subagent))? else {
        return Ok(Vec::new());
    };

    let mut lines: Vec<_> = unseen.iter().take(MAX_REFUSALS).map(explain).collect();
    if unseen.len() > MAX_REFUSALS {
        lines.push("More were refused; `wtjail violations` lists them.".into());
    }
    Ok(lines)
}

/// Asks the broker what was discarded in the worktree at `root` since it was last asked.
pub fn discarded_work(jail: &JailInfo, root: String) -> Vec<String> {
    // A broker of wtjail 0.1 does not know this request.
    if jail.run.is_none() {
        return Vec::new();
    }
    // An error must not cost the agent the refusals, which the broker has just marked as seen.
    match client::discarded(root).ignore("asking what was discarded") {
        Some(Some(lines)) => as_wtjail(&lines),
        _ => Vec::new(),
    }
}

fn as_wtjail(lines: &[String]) -> Vec<String> {
    lines
        .iter()
        .map(|line| format!("wtjail: {}", for_terminal(line)))
        .collect()
}
