//! What is left of root's capabilities, in the broker and in the command. An ordinary user has none
//! to drop.

use caps::{CapSet, Capability, CapsHashSet};

use crate::core::base::{Context, Result};

/// These are enough for root to use files that another user owns, as a checkout in a container
/// often is.
const KEPT: [Capability; 3] = [
    Capability::CAP_CHOWN,
    Capability::CAP_DAC_OVERRIDE,
    Capability::CAP_FOWNER,
];

/// The broker makes calls for the jail, so it may do no more than the jail could, beyond reading
/// its memory.
pub fn drop_for_broker() -> Result<()> {
    let held = permitted()?;
    if held.contains(&Capability::CAP_SETPCAP) {
        for capability in caps::all()
            .into_iter()
            .filter(|capability| !KEPT.contains(capability))
        {
            // This fails for one that the kernel lacks. `no_new_privs` keeps exec from raising any
            // in any case.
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

/// Drops all of `held` but `KEPT` and `extra`.
fn keep_only(held: &CapsHashSet, extra: &[Capability]) -> Result<()> {
    if held.is_empty() {
        return Ok(());
    }
    let wanted = KEPT.iter().chain(extra).copied();
    let kept: CapsHashSet = wanted
        .filter(|capability| held.contains(capability))
        .collect();

    let failed = || "cannot drop capabilities";
    caps::set(None, CapSet::Inheritable, &CapsHashSet::new()).context(failed)?;
    caps::set(None, CapSet::Effective, &kept).context(failed)?;
    caps::set(None, CapSet::Permitted, &kept).context(failed)
}
