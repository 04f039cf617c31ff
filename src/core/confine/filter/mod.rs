//! The seccomp filter. Its first part sends calls to the broker, and its second denies some
//! outright.
//!
//! It is one program, since one installs faster than two. seccompiler makes the second part, and
//! has no action for the first.

mod bpf;
mod denials;
#[cfg(test)]
mod tests;
mod traps;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::core::base::{Context, Result};
use crate::core::terms::{Network, Sight};

pub use denials::Role;

pub fn build(role: Role, network: &Network, sight: Sight) -> Result<BpfProgram> {
    let failed = || "cannot build the seccomp filter";
    let rules = denials::rules(role, network, sight).context(failed)?;
    let mut program = traps::program(role, sight, rules.keys().copied())?;

    let deny = SeccompAction::Errno(libc::EPERM as u32);
    let denying =
        SeccompFilter::new(rules, SeccompAction::Allow, deny, bpf::TARGET_ARCH).context(failed)?;
    program.extend(BpfProgram::try_from(denying).context(failed)?);
    Ok(program)
}
