//! From a refusal to a violation, with a hint that tells its reader what to do instead.
//!
//! The refusal has been made by now, so nothing here can change what a jail may do.

mod cause;
mod git;
mod offer;
mod paths;
mod stash;
mod tried;

use std::path::Path;

use crate::core::base::text::show;
use crate::core::broker::{Jail, Refusal, Wanted, Why};
use crate::report::Violation;
use tried::Hint;

pub use cause::{cause_of, is_agent};
pub use git::missing_hooks_note;
pub use stash::stash_hint;
pub use tried::Tried;

/// `jail` is the innermost one of the caller. `running` is the name by which `wtjail allow` reaches
/// it, if it is running.
pub fn violation(
    jail: &Jail,
    refusal: &Refusal,
    tried: &Tried<'_>,
    running: Option<&str>,
) -> Violation {
    let Hint { text, wanted } = hint(jail, refusal, tried);
    let place = place_of(refusal);

    let plan = jail.plan();
    let mut violation = Violation {
        code: refusal.code().name().to_owned(),
        path: show(&refusal.path),
        worktree_root: show(&plan.checkout_for(place).root),
        zone: plan.zone(&refusal.path),
        operation: tried.operation.to_owned(),
        program: tried.program.to_owned(),
        count: 1,
        hint: text,
        allow: None,
        reference: None,
        key: None,
        host: None,
    };
    if !wanted.is_empty() {
        let further = further_name(jail.outermost(), place);
        let running = running.map(|first| further.as_deref().unwrap_or(first));
        violation.offer(wanted.iter().flat_map(option_for).collect(), running);
    }
    match &refusal.why {
        Why::Git(refused) => {
            violation.reference = git::reference(refused).map(|name| name.to_string());
            violation.key = git::config_key(refused).map(str::to_owned);
        }
        Why::Guard(objection) => {
            violation.reference = objection.reference.as_ref().map(|name| name.to_string());
            violation.host = objection.host.clone();
        }
        _ => {}
    }
    violation
}

fn option_for(wanted: &Wanted) -> [String; 2] {
    let (option, value) = match wanted {
        Wanted::Path(path) => ("--allow", show(path)),
        Wanted::Read(path) => ("--allow-read", show(path)),
        Wanted::Ref(name) => ("--allow-ref", name.clone()),
        Wanted::Host(host) => ("--allow-host", host.clone()),
        Wanted::Policy(name) => ("--policy", name.clone()),
    };
    [option.to_owned(), value]
}

/// The path that tells which repository a refusal is about.
fn place_of(refusal: &Refusal) -> &Path {
    match &refusal.why {
        Why::Guard(objection) => objection.worktree.as_deref().unwrap_or(&refusal.path),
        _ => &refusal.path,
    }
}

/// The name of the jail's worktree that `place` goes with, unless that is its first.
fn further_name(jail: &Jail, place: &Path) -> Option<String> {
    let plan = jail.plan();
    let checkout = plan.checkout_for(place);
    (checkout.root != plan.checkout.root).then(|| show(checkout.name()))
}

fn hint(jail: &Jail, refusal: &Refusal, tried: &Tried<'_>) -> Hint {
    let text = match &refusal.why {
        Why::Denied(level, denial) => {
            return paths::hint(jail.at(*level), &refusal.path, *denial, tried);
        }
        Why::Git(refused) => return git::hint(jail, refused, tried.claim),
        Why::Guard(objection) => {
            return Hint {
                text: objection.hint.clone(),
                wanted: Vec::from_iter(objection.wanted.clone()),
            };
        }
        Why::WorktreeMoved(text) => text.clone(),
        Why::Anchor => {
            "the worktree stays where it is while the jail runs; move or remove it from \
                        outside"
                .to_owned()
        }
        Why::Island(island) => format!(
            "it holds {}, which this jail may not change; move what is in it instead",
            show(island)
        ),
        Why::GrantBecomesLink => {
            "a path that a policy grants cannot become a symlink in the jail; \
                                  make it from outside"
                .to_owned()
        }
        Why::ServedBind => "a socket cannot be bound here; make its directory before the run, or \
                            use $TMPDIR"
            .to_owned(),
        Why::SettingsNotSaved(error) => {
            format!("{}; change the setting outside the jail", error.message)
        }
    };
    Hint::plain(text)
}
