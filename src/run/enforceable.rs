//! What a launch cannot enforce: without a broker, inside another jail, or on an older kernel.
//!
//! A limit that the user asked for and that cannot be enforced is an error. The rest goes in the
//! report's notes.

use super::request::Launch;
use crate::channel::protocol::JailInfo;
use crate::core::base::{Error, Result};
use crate::core::confine::ruleset::{SOCKETS_ABI, TRUNCATE_ABI};
use crate::core::repo::CheckoutKind;
use crate::report::Mode;
use crate::spec::{Limits, Policy, Pushes};

pub const WITHOUT_BROKER: &str = "--landlock-only gives up the broker: any ref can be moved and \
    any object deleted, chmod, chown and touch work everywhere, git's config cannot be changed, \
    an agent's own settings can, subagents are not told apart, there are no checkpoints to undo, \
    and refusals are not reported";

/// Takes out the built-in entries that need the broker. Landlock cannot take a path out of a
/// granted directory.
pub fn fit_to_landlock_alone(policy: &mut Policy) -> Result<()> {
    let cannot = |what: &str, remedy: &str| {
        Err(Error::usage(format!("--landlock-only cannot enforce {what}")).remedy(remedy))
    };
    let take_it_out = "run with the broker, or take that key out";

    if let Some(key) = policy.key_for_broker() {
        return cannot(
            &format!("`{key}`, which a policy or an option asks for"),
            "run with the broker, or without the policy or the option, such as `guarded`",
        );
    }

    let of_reserves = policy.reserve.iter().map(|reserve| &reserve.origin);
    let of_sockets = policy.closed_sockets.iter().map(|entry| &entry.origin);
    if let Some(origin) = of_reserves
        .chain(of_sockets)
        .find(|origin| origin.is_users())
    {
        return cannot(
            &format!("`reserve` or `closed_sockets` in {origin}"),
            take_it_out,
        );
    }

    if policy
        .write
        .iter()
        .any(|grant| grant.origin.is_tools() && grant.origin.was_asked_for())
    {
        return cannot(
            "what the `tools` policy protects inside its grants",
            "run with the broker, or name the caches that are needed with --allow",
        );
    }
    if let Some(entry) = policy.protect.iter().find(|entry| entry.origin.is_users()) {
        return cannot(&format!("`protect` in {}", entry.origin), take_it_out);
    }

    policy.write.retain(|grant| !grant.origin.is_tools());
    policy.shared.clear();
    policy.protect.clear();
    Ok(())
}

/// Refuses a key whose calls the enclosing jail does not trap. A process has one filter that can
/// trap, and the outermost jail's is fixed.
pub fn check_nesting(policy: &Policy, enclosing: &JailInfo) -> Result<()> {
    let outer = &enclosing.spec.policy;
    // A broker of wtjail 0.1, which has no run, does not watch pushes.
    let key = if policy.push == Pushes::Own && enclosing.run.is_none() {
        "push"
    } else if !policy.hide.is_empty() && outer.hide.is_empty() {
        "hide"
    } else if policy.servers.is_some() && !outer.sight().sends {
        "servers"
    } else if policy.hosts.is_some() && outer.hosts.is_none() {
        "hosts"
    } else if let Some(key) = stricter_budget(policy.limits, outer.limits) {
        key
    } else {
        return Ok(());
    };

    let message = format!("`{key}` cannot be enforced inside a jail that was started without it");
    Err(Error::usage(message)
        .remedy("start the outer jail with it too, or start this one from outside"))
}

/// One watch serves a whole run, with the outermost jail's budgets.
fn stricter_budget(inner: Limits, outer: Limits) -> Option<&'static str> {
    let mut both = outer;
    both.add_budgets(inner.total_memory, inner.free_disk);
    if both.total_memory != outer.total_memory {
        return Some("total_memory");
    }
    (both.free_disk != outer.free_disk).then_some("free_disk")
}

/// What the report says that this run does not protect.
pub fn unprotected(launch: &Launch, abi: u32) -> Vec<String> {
    let mut notes = Vec::new();
    if launch.spec.mode == Mode::LandlockOnly {
        notes.push(WITHOUT_BROKER);
        if launch.spec.span.folder.is_some() {
            notes.push("--landlock-only also opens every checkout that lies in the folder");
        }
        if abi < TRUNCATE_ABI {
            notes.push("on this kernel, --landlock-only also lets any file be truncated");
        }
    }
    if launch.checkout.kind == CheckoutKind::Main {
        notes.push(
            "--in-place: Landlock grants the whole checkout with its git directory, so the git \
             rules are best effort",
        );
    }
    if launch.checkouts().any(|own| own.repo.jj.is_some()) {
        notes.push(
            "Jujutsu's operation log is shared and not protected: jj can move any bookmark and \
             rewrite any workspace's commits",
        );
    }
    if launch.spec.policy.sockets.is_some() && abi < SOCKETS_ABI {
        notes.push(
            "this kernel cannot enforce `sockets`, so a container engine's socket can still be \
             reached; that needs Landlock ABI 9",
        );
    }
    notes.into_iter().map(str::to_owned).collect()
}
