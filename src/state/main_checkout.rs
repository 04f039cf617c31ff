//! Writing the link from a separate git dir back to its main checkout.
//!
//! The link is only a hint: `discover` checks it before use, and searches if it is missing.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs, io};

use crate::core::base::Ignore;
use crate::core::base::files::IfPresent;
use crate::core::repo::{Checkout, CheckoutKind};
use crate::core::store::StateDir;
use crate::discover::MAIN_CHECKOUT_LINK;

/// Leaves a way back from a separate git dir to its main checkout, which git does not.
pub fn remember_main_checkout(checkout: &Checkout) {
    let common = &checkout.repo.common;
    let has_separate_git_dir = checkout.kind == CheckoutKind::Main
        && !checkout.repo.bare
        && checkout.root != *common
        && !common.ends_with(".git");
    if !has_separate_git_dir {
        return;
    }

    let link = common.join(MAIN_CHECKOUT_LINK);
    let is_up_to_date = link.read_link().is_ok_and(|root| root == checkout.root);
    // In a jail, the attempt would be a violation.
    let is_in_jail = env::var_os("WTJAIL_WORKTREE").is_some();
    if !is_up_to_date && !is_in_jail {
        replace_link(checkout, &link).ignore("remembering the main checkout");
    }
}

fn replace_link(checkout: &Checkout, link: &Path) -> io::Result<()> {
    StateDir::of(&checkout.repo.common).open_dir("")?;
    fs::remove_file(link).if_present()?;
    symlink(&checkout.root, link)
}
