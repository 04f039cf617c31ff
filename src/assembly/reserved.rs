//! `[[reserve]]`: changes that only certain programs may make.

use std::path::Path;

use super::jail::Jail;
use crate::core::call::{Call, Caller, Op};
use crate::explain::Refusal;
use crate::spec::reserve::lies_below;
use crate::spec::{Policy, Reserve};

/// Why `caller` may not make this call, although the right program could.
pub fn refusal(jail: &Jail, call: &Call, caller: &Caller<'_>) -> Option<Refusal> {
    reserves(jail).find_map(|(policy, reserve)| {
        let subject = subject(jail, policy, reserve, call)?;
        (!caller.is_one_of(&reserve.programs)).then(|| Refusal::new(subject, reserve.hint()))
    })
}

/// Remembers a new name among the records, which any program may delete again in this run.
pub fn note_new_name(jail: &Jail, call: &Call) {
    let new = call.destination.as_ref().unwrap_or(&call.target);
    let is_record =
        |(policy, reserve): (&Policy, &Reserve)| policy.reserves(&reserve.deleting, &new.path);
    if reserves(jail).any(is_record) && !new.exists() && !matches!(call.op, Op::Read { .. }) {
        jail.made().note_name(&new.path);
    }
}

fn reserves(jail: &Jail) -> impl Iterator<Item = (&Policy, &Reserve)> {
    let policies = jail.chain().map(|jail| &jail.spec().policy);
    policies.flat_map(|policy| policy.reserve.iter().map(move |reserve| (policy, reserve)))
}

/// The path that `reserve` keeps the call from.
fn subject<'a>(
    jail: &Jail,
    policy: &Policy,
    reserve: &Reserve,
    call: &'a Call,
) -> Option<&'a Path> {
    let (target, moves_trees) = (
        call.target.path.as_path(),
        matches!(call.op, Op::Rename { .. } | Op::Symlink { .. }),
    );
    // A link's source counts too, since the new name could be written.
    let is_written = |path: &&Path| {
        policy.reserves(&reserve.writing, path)
            || (moves_trees && lies_below(&reserve.writing, path))
    };
    let is_lost = |path: &&Path| {
        matches!(call.op, Op::Rename { .. } | Op::Unlink | Op::Rmdir)
            && (policy.reserves(&reserve.deleting, path)
                || (moves_trees && lies_below(&reserve.deleting, path)))
            && !jail.made().has_name(path)
    };
    call.destination
        .iter()
        .map(|name| name.path.as_path())
        .chain([target])
        .find(is_written)
        .or(Some(target).filter(is_lost))
}
