//! From a resolved call to its outcome.

use nix::errno::Errno;
use nix::fcntl::RenameFlags;
use nix::sys::stat::SFlag;

use super::jail::{Jail, Route};
use crate::call::{Call, Caller, Meta, Op, Outcome, Target};
use crate::model::Zone;
use crate::model::text::show;
use crate::policy::{Denial, Refusal};

/// `is_pending` says whether the caller is still the thread that was read. Nothing is done or recorded otherwise.
pub fn decide(
    jail: &Jail,
    call: &Call,
    caller: &Caller<'_>,
    sees_truncation: bool,
    is_pending: impl Fn() -> bool,
) -> Outcome {
    let target = &call.target;
    let serve = || if is_pending() { call.perform(caller).into() } else { Outcome::Failed(Errno::ESRCH) };
    let must_serve = matches!(call.op, Op::Meta(_)) || (!sees_truncation && call.op.truncates_unopened());
    // The names that come or go. A link leaves its source's alone.
    let names = || call.destination.iter().chain((call.op.changes_a_name() && call.op != Op::Link).then_some(target));
    if names().any(|name| !name.is_entry()) {
        // The kernel has its own error for `rmdir .` and its kin.
        return Outcome::Pass;
    }
    let (route, destination) = (jail.route(target), call.destination.as_ref().map(|name| (name, jail.route(name))));
    let is_direct = matches!((route, destination), (Route::Direct, None | Some((_, Route::Direct))));
    let moves_a_root = || jail.chain().any(|jail| names().any(|name| jail.plan().is_root(&name.path)));
    let obstacle = names().find_map(|name| jail.chain().find_map(|jail| obstacle(jail, call, name)));
    jail.chain().for_each(|jail| jail.guard.watch_head(call));
    if is_direct && obstacle.is_none() && !moves_a_root() {
        let tracked = (jail.guard.tracks(call) && is_pending()).then(|| jail.guard.track(call, caller));
        return tracked.unwrap_or_else(|| if must_serve { serve() } else { Outcome::Pass });
    }
    if !call.op.changes_a_name() && target.is_nameless() {
        return if must_serve { serve() } else { Outcome::Pass };
    }
    let is_opening = matches!(call.op, Op::Open { .. } | Op::Truncate { .. });
    if !must_serve && is_opening && (matches!(route, Route::Device) || call.only_reads()) {
        return Outcome::Pass;
    }
    if let Some(errno) = call.natural_error() {
        return Outcome::Failed(errno);
    }
    if !is_pending() {
        return Outcome::Failed(Errno::ESRCH);
    }
    match (route, destination, obstacle) {
        (Route::Denied(_, Denial::Outside), None, _) if is_opening && caller.controls(target) => serve(),
        (Route::Denied(by, denial), _, _) if call.op != Op::Link => deny(jail, by, denial, call, target, caller),
        (_, Some((name, Route::Denied(by, denial))), _) => deny(jail, by, denial, call, name, caller),
        // A second name would make the file writable. Tools take EXDEV as a reason to copy it instead.
        (Route::Denied(..) | Route::Device, _, _) if call.op == Op::Link => Outcome::Failed(Errno::EXDEV),
        (Route::Device, None, _) if may_use_device(call) => serve(),
        (Route::Device, None, _) if call.changes_nothing() => Outcome::Done,
        (Route::Device, _, _) => deny(jail, jail, Denial::Outside, call, target, caller),
        (_, Some((name, Route::Device)), _) => deny(jail, jail, Denial::Outside, call, name, caller),
        (_, _, Some(refusal)) => refusal.into(),
        (Route::Git(guard), _, _) | (_, Some((_, Route::Git(guard))), _) => guard.handle(call, caller),
        _ if call.op == Op::Bind => Refusal::new(
            &target.path,
            "a socket cannot be bound here; make its directory before the run, or use $TMPDIR",
        )
        .into(),
        _ => {
            for (jail, name) in jail.chain().flat_map(|jail| names().map(move |name| (jail, name))) {
                jail.plan_mut().serve_instead(&name.path);
            }
            serve()
        }
    }
}

/// Writing and touching, and whatever is done through a descriptor to a file that the command was given.
fn may_use_device(call: &Call) -> bool {
    let is_given = !call.target.is_entry() && call.target.is(SFlag::S_IFREG);
    !call.op.changes_a_name() && (is_given || !matches!(&call.op, Op::Meta(meta) if *meta != Meta::TOUCH))
}

/// Why `name` may not come or go, although it is writable.
fn obstacle(jail: &Jail, call: &Call, name: &Target) -> Option<Refusal> {
    let (plan, path) = (jail.plan(), name.path.as_path());
    let refuse = |hint: String| Some(Refusal::new(path, hint));
    match &call.op {
        Op::Rename { .. } | Op::Rmdir if plan.is_anchor(path) => {
            refuse("the worktree stays where it is while the jail runs; move or remove it from outside".into())
        }
        Op::Rename { .. } | Op::Symlink { .. } if plan.island_below(path).is_some() => {
            let island = plan.island_below(path).map(show).unwrap_or_default();
            refuse(format!("it holds {island}, which this jail may not change; move what is in it instead"))
        }
        // The next launch would follow the link, and grant wherever it leads.
        op if plan.is_root(path) && makes_symlink(op, call) => {
            refuse("a path that a policy grants cannot become a symlink in the jail; make it from outside".into())
        }
        _ => None,
    }
}

fn makes_symlink(op: &Op, call: &Call) -> bool {
    let is_link = |target: &Target| target.is(SFlag::S_IFLNK);
    match op {
        Op::Symlink { .. } => true,
        Op::Rename { flags } if flags.contains(RenameFlags::RENAME_EXCHANGE) => {
            call.destination.iter().chain([&call.target]).any(is_link)
        }
        Op::Rename { .. } | Op::Link => is_link(&call.target),
        _ => false,
    }
}

fn deny(jail: &Jail, by: &Jail, denial: Denial, call: &Call, subject: &Target, caller: &Caller<'_>) -> Outcome {
    let zone = by.plan().zone(&subject.path);
    let is_on_the_way =
        |jail: &Jail| jail.plan().is_writable(&subject.path) || jail.plan().leads_to_grant(&subject.path);
    if zone == Zone::Outside {
        if matches!(call.op, Op::Mkdir { .. }) && denial == Denial::Outside && jail.chain().all(is_on_the_way) {
            return call.perform(caller).into();
        }
        if let Some(errno) = call.permission_error(subject) {
            return Outcome::Failed(errno);
        }
    }
    // Programs make sure of the modes of their own directories. In a checkout, even that shows a strayed agent.
    if matches!(zone, Zone::Outside | Zone::GitDir) && call.changes_nothing() {
        return Outcome::Done;
    }
    by.refusal(&subject.path, denial, caller.program()).into()
}
