//! The link from a separate git dir back to its main checkout.

use std::fs;
use std::os::unix::fs::symlink;

use crate::core::base::Ignore;
use crate::core::base::files::IfPresent;
use crate::core::repo::{Checkout, CheckoutKind};
use crate::core::store::StateDir;
use crate::discover::MAIN_CHECKOUT_LINK;

/// Leaves a way back from a separate git dir to its main checkout, which git does not.
pub fn remember_main_checkout(checkout: &Checkout) {
    let common = &checkout.repo.common;
    let link = common.join(MAIN_CHECKOUT_LINK);
    let is_separate = checkout.kind == CheckoutKind::Main
        && !checkout.repo.bare
        && checkout.root != *common
        && !common.ends_with(".git");
    // In a jail, trying would be a violation.
    if is_separate
        && link.read_link().ok().as_ref() != Some(&checkout.root)
        && std::env::var_os("WTJAIL_WORKTREE").is_none()
    {
        StateDir::of(common)
            .open_dir("")
            .and_then(|_| fs::remove_file(&link).if_present())
            .and_then(|_| symlink(&checkout.root, &link))
            .ignore("remembering the main checkout");
    }
}
