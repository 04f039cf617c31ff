//! A real call in a real jail: the facts that `decide` asks for, and acting on its decision.

use nix::errno::Errno;
use nix::fcntl::RenameFlags;
use nix::sys::stat::SFlag;

use super::decide::{Decision, End, Fact, Facts, Level, Route, decide};
use super::jail::Jail;
use super::protocol::Inherited;
use crate::call::{Call, Caller, Op, Outcome, Target};
use crate::model::text::show;
use crate::model::{Zone, debug};
use crate::policy::Refusal;

pub struct Case<'a> {
    /// The innermost jail of the caller.
    pub jail: &'a Jail,
    pub call: &'a Call,
    pub caller: &'a Caller<'a>,
    pub kernel_sees_truncation: bool,
}

impl Case<'_> {
    /// `is_pending` says whether the caller is still the thread that was read. Nothing is done or recorded otherwise.
    pub fn settle(&self, is_pending: impl Fn() -> bool) -> Outcome {
        let Self { jail, call, caller, .. } = *self;
        let decision = decide(&call.op, self);
        debug!("{} {} by {}: {decision:?}", call.op.name(), show(&call.target.path), caller.program().name);
        if let Err(error) = jail.chain().try_for_each(|jail| jail.guard.watch_head(call)) {
            return error.into();
        }
        match decision {
            Decision::Pass => Outcome::Pass,
            Decision::Fail(errno) => Outcome::Failed(errno),
            _ if !is_pending() => Outcome::Failed(Errno::ESRCH),
            Decision::Serve => call.perform(caller).into(),
            Decision::ServeInGrant => {
                for jail in jail.chain() {
                    self.names().for_each(|name| jail.plan_mut().serve_instead(&name.path));
                }
                call.perform(caller).into()
            }
            Decision::TrackGitLock => jail.guard.track(call, caller),
            Decision::AskGit(level) => self
                .at(level)
                .guard
                .handle(call, caller, &|path| jail.chain().any(|jail| jail.plan().is_writable(path))),
            Decision::Succeed => Outcome::Done,
            Decision::Deny(level, end, denial) => {
                self.at(level).refusal(&self.end(end).path, denial, caller.program()).into()
            }
            Decision::Refuse(refusal) => refusal.into(),
            Decision::RefuseBind => {
                let hint = "a socket cannot be bound here; make its directory before the run, or use $TMPDIR";
                Refusal::new(&call.target.path, hint).into()
            }
        }
    }

    fn at(&self, level: Level) -> &Jail {
        self.jail.chain().nth(level).unwrap_or(self.jail)
    }

    fn end(&self, end: End) -> &Target {
        self.call.destination.as_ref().filter(|_| end == End::Destination).unwrap_or(&self.call.target)
    }

    /// The names that come or go. A link leaves its source's alone.
    fn names(&self) -> impl Iterator<Item = &Target> {
        let Call { target, op, destination } = self.call;
        destination.iter().chain((op.changes_a_name() && *op != Op::Link).then_some(target))
    }
}

impl Facts for Case<'_> {
    fn holds(&self, fact: Fact) -> bool {
        let Self { jail, call, caller, .. } = *self;
        match fact {
            Fact::KernelSeesTruncation => self.kernel_sees_truncation,
            Fact::NamesNoEntry => self.names().any(|name| !name.is_entry()),
            Fact::MovesAGrant => jail.chain().any(|jail| self.names().any(|name| jail.plan().is_root(&name.path))),
            Fact::IsOnOwnGitLock => jail.guard.tracks(call),
            Fact::TargetIsNameless => call.target.is_nameless(),
            Fact::TargetIsGivenFile => !call.target.is_entry() && call.target.is(SFlag::S_IFREG),
            Fact::TargetIsCallersOwn => caller.controls(&call.target),
            Fact::OnlyReads => call.only_reads(),
            Fact::ChangesNothing => call.changes_nothing(),
            Fact::LeadsToGrant(end) => jail.chain().map(Jail::plan).all(|plan| {
                let path = &self.end(end).path;
                plan.is_writable(path) || plan.leads_to_grant(path)
            }),
        }
    }

    fn route(&self, end: End) -> Option<Route> {
        let file = if end == End::Target { &self.call.target } else { self.call.destination.as_ref()? };
        let is_inherited = |level| {
            let given = &self.at(level).inherited;
            file.stat().is_ok_and(|stat| given.contains(&Inherited { device: stat.st_dev, inode: stat.st_ino }))
        };
        Some(Route::through(self.jail.chain().map(|jail| jail.plan().classify(&file.path)), is_inherited))
    }

    fn zone(&self, level: Level, end: End) -> Zone {
        self.at(level).plan().zone(&self.end(end).path)
    }

    fn obstacle(&self) -> Option<Refusal> {
        self.names().find_map(|name| self.jail.chain().find_map(|jail| obstacle(jail, self.call, name)))
    }

    fn natural_error(&self) -> Option<Errno> {
        self.call.natural_error()
    }

    fn permission_error(&self, end: End) -> Option<Errno> {
        self.call.permission_error(self.end(end))
    }
}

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
