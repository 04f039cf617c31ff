//! What a run did to the meta-root and to its own worktree.

use super::settings::{DriftCheck, Launch};
use crate::core::base::Result;
use crate::core::base::text::show;
use crate::core::repo::CheckoutKind;
use crate::core::sys::process::release_free_memory;
use crate::core::sys::seccomp::is_confined;
use crate::observers::drift::Snapshot;
use crate::policy::touches;
use crate::report::{Changes, Drift};
use crate::status::HashCaching;
use crate::workspace;

/// The snapshot from before the command, if one was wanted.
pub struct Watch(Option<Result<Snapshot>>);

impl Watch {
    pub fn start(launch: &Launch) -> Self {
        if launch.drift == DriftCheck::Skip || launch.checkout.kind == CheckoutKind::Main {
            return Self(None);
        }
        let before = snapshot(launch);
        release_free_memory();
        Self(Some(before))
    }

    pub fn drift(self, launch: &Launch) -> Result<Option<Drift>> {
        self.0
            .map(|before| Ok(before?.drift_to(&snapshot(launch)?, Some(&launch.checkout.repo))))
            .transpose()
    }
}

fn snapshot(launch: &Launch) -> Result<Snapshot> {
    let memory = if is_confined() {
        HashCaching::Consult
    } else {
        HashCaching::Update
    };
    let mut snapshot = Snapshot::take(&launch.checkout.repo, memory)?;
    launch
        .outputs
        .paths
        .iter()
        .for_each(|path| snapshot.leave_out(path));
    Ok(snapshot)
}

pub fn changes(launch: &Launch) -> Result<Changes> {
    let mut changes = workspace::changes(&launch.checkout, launch.spec.default_branch.clone())?;
    let own: Vec<_> = launch
        .outputs
        .paths
        .iter()
        .flat_map(|path| path.strip_prefix(&launch.checkout.root))
        .map(show)
        .collect();
    changes.files.retain(|file| !own.contains(file));
    let declared = &launch.touches;
    let undeclared = changes
        .files
        .iter()
        .filter(|file| !touches::covers(declared, file));
    changes.outside_touches = (!declared.is_empty()).then(|| undeclared.cloned().collect());
    Ok(changes)
}
