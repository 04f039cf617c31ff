//! The answers to `decide`'s questions, looked up in the real jail and the real files as it asks.

use nix::errno::Errno;
use nix::sys::stat::SFlag;

use super::facts::{End, Fact, Facts, Route};
use super::jail::{Case, Jail};
use super::refusal::{Level, Refusal, Why};
use super::settings::SaveStep;
use crate::core::call::{Call, Coverage, Op, Target};
use crate::core::plan::Access;
use crate::core::terms::{Answer, Zone};

pub struct LiveFacts<'a> {
    pub case: &'a Case<'a>,
    pub coverage: Coverage,
    pub jail_has_ended: bool,
}

impl Facts for LiveFacts<'_> {
    fn holds(&self, fact: Fact) -> bool {
        match fact {
            Fact::JailHasEnded => self.jail_has_ended,
            Fact::GuardsStandAlone => self.coverage.sight.is_only_guard,
            Fact::CallerIsHidden => self.case.caller.is_hidden(),
            Fact::KernelSeesTruncation => self.coverage.kernel_sees_truncation,
            Fact::KernelLimitsReads => self.case.jail.chain().any(|jail| jail.limits_reads),
            Fact::KernelAllowsPort => self.case.request.endpoint.is_some_and(|endpoint| {
                let mut jails = self.case.jail.chain();
                jails.all(|jail| jail.network.allows(endpoint.address.port()))
            }),
            _ => self.call().is_some_and(|call| self.holds_for(call, fact)),
        }
    }

    fn route(&self, end: End) -> Option<Route> {
        let call = self.call()?;
        let file = match end {
            End::Target => &call.target,
            End::Destination => call.destination.as_ref()?,
        };

        let jail = self.case.jail;
        let answers = jail.chain().map(|jail| jail.access(&file.path));
        Some(Route::through(answers, |level| {
            jail.at(level).was_given(file)
        }))
    }

    fn zone(&self, level: Level, end: End) -> Zone {
        match self.call() {
            Some(call) => self.case.jail.at(level).plan().zone(&end.of(call).path),
            None => Zone::Outside,
        }
    }

    fn obstacle(&self) -> Option<Refusal> {
        let call = self.call()?;
        for name in call.changed_names() {
            for jail in self.case.jail.chain() {
                if let Some(why) = obstacle_in(jail, call, name) {
                    return Some(Refusal::new(&name.path, why));
                }
            }
        }
        None
    }

    fn save_step(&self) -> Option<SaveStep> {
        let saver = self.case.jail.settings_saver.as_ref()?;
        saver.step_of(self.call()?, self.case.caller)
    }

    fn natural_error(&self) -> Option<Errno> {
        self.call()?.natural_error()
    }

    fn permission_error(&self, end: End) -> Option<Errno> {
        let call = self.call()?;
        call.permission_error(end.of(call))
    }

    fn program(&self) -> String {
        self.case.caller.identity().claim.name.clone()
    }
}

impl LiveFacts<'_> {
    fn call(&self) -> Option<&Call> {
        self.case.request.call()
    }

    /// Answers a question about the call's files.
    fn holds_for(&self, call: &Call, fact: Fact) -> bool {
        let Case { jail, caller, .. } = self.case;
        let target = &call.target;
        let path = target.path.as_path();
        let quiet_answer = || jail.quiet_answer(path, call.op.name(), &caller.identity().claim);

        match fact {
            Fact::KernelAllowsBind => jail.chain().all(|jail| {
                jail.plan().classify(path) == Access::Direct
                    || jail.bindable.iter().any(|dir| path.starts_with(dir))
                    || jail.plan().shared_entry(path).is_some()
            }),
            Fact::NamesNoEntry => call.changed_names().any(|name| !name.is_entry()),
            Fact::MovesAGrant => jail.chain().any(|jail| {
                call.changed_names()
                    .any(|name| jail.plan().is_root(&name.path))
            }),
            Fact::IsOnOwnGitLock => jail.git.at(path).tracks(call),
            Fact::TargetIsNameless => target.is_nameless(),
            Fact::TargetIsSharedDirectory => jail
                .chain()
                .all(|jail| jail.plan().shared.contains(&target.path)),
            Fact::TargetIsGivenFile => !target.is_entry() && target.is(SFlag::S_IFREG),
            Fact::TargetIsCallersOwn => caller.controls(target),
            Fact::TargetIsSpecial => {
                target.exists() && !target.is(SFlag::S_IFREG) && !target.is(SFlag::S_IFDIR)
            }
            // A file that was granted by name, or is open for writing already, is meant to be
            // changed where it is.
            Fact::TargetHasForeignLink => {
                target.has_other_names()
                    && !jail.plan().is_root(path)
                    && !jail.made_every_name_of(target)
                    && !jail.was_given(target)
                    && !caller.is_writing_to(target)
            }
            Fact::TargetIsLateDevice => jail.chain().any(|jail| jail.plan().is_late_device(path)),
            Fact::OnlyReads => call.only_reads(),
            Fact::ChangesNothing => call.changes_nothing(),
            Fact::LeadsToGrant(end) => jail.chain().all(|jail| {
                let dir = &end.of(call).path;
                let plan = jail.plan();
                plan.is_writable(dir) || plan.leads_to_grant(dir)
            }),
            Fact::IsSaidToBeInUse => {
                jail.shared_entry(path).is_some() && quiet_answer() == Some(Answer::InUse)
            }
            Fact::IsSaidToBeDone => quiet_answer() == Some(Answer::Done),
            Fact::JailHasEnded
            | Fact::GuardsStandAlone
            | Fact::CallerIsHidden
            | Fact::KernelSeesTruncation
            | Fact::KernelAllowsPort
            | Fact::KernelLimitsReads => self.holds(fact),
        }
    }
}

/// Why `jail` does not let `name` come or go, although it may write there.
fn obstacle_in(jail: &Jail, call: &Call, name: &Target) -> Option<Why> {
    let plan = jail.plan();
    let path = name.path.as_path();

    if matches!(call.op, Op::Rename { .. } | Op::Rmdir) && plan.is_anchor(path) {
        return Some(Why::Anchor);
    }
    if matches!(call.op, Op::Rename { .. } | Op::Symlink { .. })
        && let Some(island) = plan.island_below(path)
    {
        return Some(Why::Island(island.to_owned()));
    }
    if plan.is_root(path) && makes_symlink(call) {
        return Some(Why::GrantBecomesLink);
    }
    None
}

fn makes_symlink(call: &Call) -> bool {
    let is_link = |target: &Target| target.is(SFlag::S_IFLNK);
    match call.op {
        Op::Symlink { .. } => true,
        Op::Rename { .. } if call.op.is_exchange() => {
            is_link(call.subject()) || is_link(&call.target)
        }
        Op::Rename { .. } | Op::Link => is_link(&call.target),
        _ => false,
    }
}
