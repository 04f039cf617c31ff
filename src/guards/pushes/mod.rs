//! `push`: judging what a jail pushes, whatever was typed and whichever transport carries it.
//!
//! It relies on git writing each packet to its trace before it sends it. A jail's trace is
//! `/dev/null`. When a git that may push opens that, it is given a descriptor whose writes are
//! trapped, so it waits while each ref is judged. To refuse a ref, the broker takes git's
//! connections away, and git fails on its next write with nothing sent.
//!
//! A git without that trace cannot be judged, and is kept from connecting to others' servers.

mod default_branch;
mod destination;
mod gits;
mod given;
mod own_commits;
pub mod packet;
mod rule;
mod untraced;
mod watch;

use std::sync::Arc;

use nix::fcntl::OFlag;

use super::in_force::InForce;
use crate::core::base::bytes::of_path;
use crate::core::broker::{Case, Guard, Jail, Objection, Ruling, Wanted, Warning};
use crate::core::call::{Action, Caller, Op};
use crate::core::git::GitRules;
use crate::core::terms::Code;
use crate::spec::Pushes;
use watch::{Push, Traced};

pub use gits::{TRACE_FILE, TRACE_VARIABLE};
pub use rule::PushRule;
pub use untraced::UntracedGits;
pub use watch::PushWatch;

/// Every jail has one. Under `Pushes::Any` it refuses nothing, but still claims new refs, for later
/// guarded runs.
pub struct PushGuard {
    pub in_force: Arc<InForce>,
    pub pushes: Pushes,
    /// Whether this jail or one around it has `Pushes::Own`.
    pub is_chain_limited: bool,
    /// One for each of the jail's repositories, in their order.
    pub rules: Vec<Arc<PushRule>>,
    pub watch: Arc<PushWatch>,
    pub untraced: Arc<UntracedGits>,
}

/// What an open of `/dev/null` can be a sign of.
#[derive(PartialEq)]
enum NullOpen {
    /// Every git opens it for reading and writing when it starts.
    GitStarts,
    TraceStarts,
}

impl Guard for PushGuard {
    fn check(&self, own: &Jail, case: &Case<'_>) -> Option<Ruling> {
        if self.pushes != Pushes::Own {
            return (null_open(case)? == NullOpen::TraceStarts).then_some(Ruling::Trace);
        }
        if let Action::Trace(memory) = &case.request.action {
            return self.judge_packet(own, case, self.watch.read(case.caller, memory));
        }

        let objection = match null_open(case) {
            Some(NullOpen::TraceStarts) => return Some(Ruling::TraceOrKill),
            Some(NullOpen::GitStarts) => self.untraced.objection_to_start(case.caller),
            None => self.untraced.objection_to_connection(case, &self.in_force),
        };
        objection.map(Ruling::Refuse)
    }

    fn note_allowed(&self, own: &Jail, case: &Case<'_>) {
        if let Action::Trace(memory) = &case.request.action {
            return self.note_packet(own, case, self.watch.read(case.caller, memory));
        }
        let Some(open) = null_open(case) else {
            return;
        };

        // A git may yet go to any of them.
        for (rule, git) in self.rules.iter().zip(own.git.all()) {
            rule.before_git_runs(git);
        }
        match open {
            NullOpen::TraceStarts => self.watch.start(case.caller),
            NullOpen::GitStarts if self.pushes == Pushes::Own => {
                self.untraced.note_start(case.caller);
            }
            NullOpen::GitStarts => {}
        }
    }
}

impl PushGuard {
    /// The rules of the repository that the calling git is in. Any other git gets the first's.
    fn rules_for<'a>(
        &'a self,
        own: &'a Jail,
        git: &Caller<'_>,
    ) -> Option<(&'a PushRule, &'a GitRules)> {
        let mut root = own.git.first.checkout().root.clone();
        if self.rules.len() > 1
            && let Some(dir) = gits::repository_of(git)
        {
            root.clone_from(&own.plan().checkout_for(&dir).root);
        }
        let rules = self.rules.iter().map(|rule| &**rule);
        rules
            .zip(own.git.all())
            .find(|(_, git)| git.checkout().root == root)
    }

    fn judge_packet(&self, own: &Jail, case: &Case<'_>, traced: Traced) -> Option<Ruling> {
        match traced {
            Traced::Unreadable => Some(Ruling::Kill),
            Traced::Update(push) => {
                let Some((rule, git)) = self.rules_for(own, case.caller) else {
                    return Some(Ruling::Kill);
                };
                let why = rule.objection(git, &push)?;
                let mut objection = objection_to(&push, &why);
                objection.worktree = Some(git.checkout().root.clone());
                Some(Ruling::Disconnect(objection))
            }
            _ => None,
        }
    }

    fn note_packet(&self, own: &Jail, case: &Case<'_>, traced: Traced) {
        self.watch.remember(case.caller, &traced);
        match traced {
            Traced::Accepted(push) => self.note_push(own, case, &push),
            Traced::TraceEnds(unconfirmed) => {
                self.untraced.note_end_of_trace(case.caller);
                for push in &unconfirmed {
                    self.note_push(own, case, push);
                }
            }
            _ => {}
        }
    }

    fn note_push(&self, own: &Jail, case: &Case<'_>, push: &Push) {
        let Some((rule, git)) = self.rules_for(own, case.caller) else {
            return;
        };
        let is_callers_jail = std::ptr::eq(own, case.jail);
        if is_callers_jail
            && !self.is_chain_limited
            && let Some(why) = rule.objection(git, push)
        {
            let name = &push.update.name;
            own.warn(&Warning::Remark(format!(
                "the jail pushed to {name}, which {why}; --policy guarded refuses such a push"
            )));
        }
        rule.claim(git, push);
    }
}

fn null_open(case: &Case<'_>) -> Option<NullOpen> {
    let call = case.request.call()?;
    let Op::Open { flags, .. } = call.op else {
        return None;
    };
    if of_path(&call.target.path) != TRACE_FILE.as_bytes() {
        return None;
    }

    if flags.contains(OFlag::O_RDWR) {
        return Some(NullOpen::GitStarts);
    }
    let starts_trace =
        flags.contains(OFlag::O_APPEND) && gits::may_push(&case.caller.identity().claim);
    starts_trace.then_some(NullOpen::TraceStarts)
}

/// A remote with several push URLs gets one push for each, so the hint speaks only of this one.
fn objection_to(push: &Push, why: &str) -> Box<Objection> {
    let Push { remote, update } = push;
    let name = &update.name;
    let hint = format!(
        "{name} {why}, so this push changed nothing on {remote}; push this worktree's own commits \
         to a new branch (git push origin HEAD:refs/heads/NAME)"
    );

    let mut objection = Objection::new(Code::Push, remote.as_ref(), &hint);
    objection.reference = Some(name.clone());
    objection.wanted = Some(Wanted::Ref(name.to_string()));
    objection.notice = Some(format!("{}: {hint}", Code::Push.name()));
    objection
}
