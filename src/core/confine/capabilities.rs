//! What is left of root's powers.

use caps::{CapSet, Capability, CapsHashSet};

use crate::core::base::{Context, Result};

/// Enough for root to use files that another user owns, as a checkout in a container often is.
const KEPT: [Capability; 3] = [
    Capability::CAP_CHOWN,
    Capability::CAP_DAC_OVERRIDE,
    Capability::CAP_FOWNER,
];

/// The broker makes calls for the jail, so it may do no more than the jail could, beyond reading its memory.
pub fn drop_for_broker() -> Result<()> {
    let held = permitted()?;
    if held.contains(&Capability::CAP_SETPCAP) {
        // no_new_privs already keeps exec from raising any. A capability that this kernel lacks cannot be dropped.
        for capability in caps::all()
            .into_iter()
            .filter(|capability| !KEPT.contains(capability))
        {
            let _ = caps::drop(None, CapSet::Bounding, capability);
        }
    }
    keep_only(&held, &[Capability::CAP_SYS_PTRACE])
}

pub fn drop_for_command() -> Result<()> {
    keep_only(&permitted()?, &[])
}

fn permitted() -> Result<CapsHashSet> {
    caps::read(None, CapSet::Permitted).context(|| "cannot read this process's capabilities")
}

fn keep_only(held: &CapsHashSet, extra: &[Capability]) -> Result<()> {
    if held.is_empty() {
        return Ok(());
    }
    let kept: CapsHashSet = KEPT
        .iter()
        .chain(extra)
        .copied()
        .filter(|capability| held.contains(capability))
        .collect();
    let sets = [
        (CapSet::Inheritable, &CapsHashSet::new()),
        (CapSet::Effective, &kept),
        (CapSet::Permitted, &kept),
    ];
    sets.into_iter()
        .try_for_each(|(set, value)| caps::set(None, set, value))
        .context(|| "cannot drop capabilities")
}
