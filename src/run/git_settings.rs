//! The settings that a jailed git gets on top of the repository's, so that it starts no
//! maintenance.
//!
//! They only spare it refusals: the git rules hold without them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use crate::core::base::{Ignore, glob};
use crate::core::repo::{Checkout, CheckoutKind};
use crate::core::store::StateDir;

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

/// The settings, as keys and values. They apply to this repository alone, and not to a scratch one.
pub fn keys_and_values(checkout: &Checkout) -> Vec<(OsString, OsString)> {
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
