//! What a run did to the main checkout and to its own worktree. wtjail's own output files count for
//! neither.

use super::request::{DriftCheck, Launch};
use crate::core::base::Result;
use crate::core::base::text::show;
use crate::core::repo::{Checkout, CheckoutKind};
use crate::core::sys::process::release_free_memory;
use crate::core::sys::seccomp::is_confined;
use crate::observers::drift::Snapshot;
use crate::policy::touches;
use crate::report::{Changes, Drift};
use crate::status::HashCaching;
use crate::workspace;

/// The snapshot from before the command, if one was wanted. Its error is given only at the end of
/// the run.
pub struct Watch(Option<Result<Snapshot>>);

impl Watch {
    pub fn start(launch: &Launch, checkout: &Checkout) -> Self {
        if launch.drift == DriftCheck::Skip || checkout.kind == CheckoutKind::Main {
            return Self(None);
        }

        let before = snapshot(launch, checkout);
        release_free_memory();
        Self(Some(before))
    }

    /// Returns `None` if drift was not watched.
    pub fn drift(self, launch: &Launch, checkout: &Checkout) -> Result<Option<Drift>> {
        let Some(before) = self.0 else {
            return Ok(None);
        };
        let before = before?;
        let after = snapshot(launch, checkout)?;
        Ok(Some(before.drift_to(&after, Some(&checkout.repo))))
    }
}

fn snapshot(launch: &Launch, checkout: &Checkout) -> Result<Snapshot> {
    // Inside a jail, writing the cache would be a violation.
    let caching = if is_confined() {
        HashCaching::Consult
    } else {
        HashCaching::Update
    };
    let mut snapshot = Snapshot::take(&checkout.repo, caching)?;

    for path in &launch.outputs.paths {
        snapshot.leave_out(path);
    }
    Ok(snapshot)
}

pub fn changes(launch: &Launch, checkout: &Checkout) -> Result<Changes> {
    let mut changes = workspace::changes(checkout, launch.spec.default_branch_at(&checkout.root))?;
    for path in &launch.outputs.paths {
        if let Ok(relative) = path.strip_prefix(&checkout.root) {
            let output = show(relative);
            changes.files.retain(|file| *file != output);
        }
    }

    if !launch.touches.is_empty() && checkout.root == launch.checkout.root {
        let undeclared = changes
            .files
            .iter()
            .filter(|file| !touches::covers(&launch.touches, file));
        changes.outside_touches = Some(undeclared.cloned().collect());
    }
    Ok(changes)
}
