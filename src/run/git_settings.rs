//! The settings that a jailed git gets on top of the repository's, so that it starts no
//! maintenance.
//!
//! They only spare it refusals: the git rules hold without them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use crate::core::base::{Ignore, glob};
use crate::core::repo::{Checkout, CheckoutKind};
use crate::core::store::StateDir;
use crate::wording::in_single_quotes;

/// It is what `git -c` sets. `GIT_CONFIG_KEY_0` would not do: an agent that removes variables with
/// `KEY` in their names leaves a count without its keys, and git then refuses to run.
pub const VARIABLE: &str = "GIT_CONFIG_PARAMETERS";

/// The file in the state directory that a jailed git includes.
const FILE: &str = "gitconfig";

/// Left as they are, each of these would have git change what other worktrees own, unasked.
const CONTENT: &str = "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n\
                       [receive]\n\tautogc = false\n\
                       [fetch]\n\twriteCommitGraph = false\n\tpruneTags = false\n";

/// Writes the included file, unless it is as it should be.
pub fn write_file(checkout: &Checkout) {
    let state = StateDir::of(&checkout.repo.common);
    if !std::fs::read(state.path(FILE)).is_ok_and(|content| content == CONTENT.as_bytes()) {
        state
            .write(FILE, CONTENT.as_bytes())
            .ignore("writing the settings for a jailed git");
    }
}

/// Appends the settings to the value of the variable.
pub fn add_to(parameters: &mut OsString, checkout: &Checkout) {
    for (key, value) in keys_and_values(checkout) {
        if !parameters.is_empty() {
            parameters.push(" ");
        }
        parameters.push(quoted(&key));
        parameters.push("=");
        parameters.push(quoted(&value));
    }
}

/// Git takes only words in single quotes there.
fn quoted(word: &OsStr) -> OsString {
    OsString::from_vec(in_single_quotes(word.as_bytes()))
}

/// They apply to this repository alone, and not to a scratch one.
fn keys_and_values(checkout: &Checkout) -> Vec<(OsString, OsString)> {
    let common = &checkout.repo.common;
    let file = StateDir::of(common).path(FILE);

    let mut settings = vec![
        (include_key(common, ""), file.clone().into()),
        (include_key(common, "/worktrees/*"), file.into()),
    ];
    // Asking to jail a checkout in place is asking to use it, whoever owns it.
    if checkout.kind == CheckoutKind::Main {
        settings.push(("safe.directory".into(), checkout.root.clone().into()));
    }
    settings
}

fn include_key(git_dir: &Path, below: &str) -> OsString {
    let condition = glob::gitdir_condition(git_dir);
    OsString::from_vec(
        [
            b"includeIf.",
            condition.as_slice(),
            below.as_bytes(),
            b".path",
        ]
        .concat(),
    )
}
