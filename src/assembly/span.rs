//! The checkouts of a jail that spans several repositories, and whether they can share a jail.

use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::core::repo::{Checkout, CheckoutKind};
use crate::discover::checkout_at;
use crate::spec::Spec;
use crate::wording::shell_word;

/// The worktrees that `spec` adds to a jail in `first`.
pub fn further_checkouts(first: &Checkout, spec: &Spec) -> Result<Vec<Checkout>> {
    let mut further = Vec::new();
    for root in spec.span.beside(&first.root) {
        let Some(checkout) = checkout_at(root)? else {
            return Err(Error::repository(format!(
                "the worktree {} is gone",
                show(root)
            )));
        };
        further.push(checkout);
    }
    check_span(first, &further)?;
    Ok(further)
}

/// Each of `further` has to be a linked worktree, of a repository of its own that the other
/// worktrees do not hold.
pub fn check_span(first: &Checkout, further: &[Checkout]) -> Result<()> {
    let mut earlier = vec![first];
    for checkout in further {
        if checkout.kind == CheckoutKind::Main {
            return Err(not_linked(checkout));
        }
        for other in &earlier {
            if other.repo.common == checkout.repo.common {
                return Err(same_repository(other, checkout));
            }
            check_apart(other, checkout)?;
            check_apart(checkout, other)?;
        }
        earlier.push(checkout);
    }
    Ok(())
}

/// Landlock grants all that lies in a worktree and in its admin dir.
fn check_apart(holder: &Checkout, other: &Checkout) -> Result<()> {
    let is_held = |path: &std::path::Path| {
        path.starts_with(&holder.root) || holder.admin().is_some_and(|dir| path.starts_with(dir))
    };
    let closed = [other.repo.main_checkout(), &other.repo.common];
    let Some(held) = closed.into_iter().find(|path| is_held(path)) else {
        return Ok(());
    };

    let message = format!(
        "{} cannot share a jail with {}: its repository, {}, is part of that worktree",
        show(&other.root),
        show(&holder.root),
        show(held)
    );
    Err(Error::usage(message).remedy("use a worktree of a clone that lies elsewhere"))
}

fn not_linked(checkout: &Checkout) -> Error {
    let root = show(&checkout.root);
    let remedy = format!(
        "make one, and pass its path to --with:  cd {} && wtjail new NAME",
        shell_word(&root)
    );
    Error::usage(format!("{root} is a main checkout, not a linked worktree")).remedy(remedy)
}

fn same_repository(one: &Checkout, other: &Checkout) -> Error {
    let message = format!(
        "{} and {} are worktrees of the same repository, and a jail takes one of each",
        show(&one.root),
        show(&other.root)
    );
    Error::usage(message).remedy("start a jail in each of them")
}
