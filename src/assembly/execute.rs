//! A real call in a real jail: the facts that `decide` asks for, and acting on its decision.

use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags};
use nix::sys::stat::SFlag;

use super::checkpoints::Checkpoints;
use super::decide::{Decision, End, Fact, Facts, Level, Route, decide};
use super::guarded::{self, closed_server};
use super::jail::Jail;
use super::reserved;
use super::shared::Standing;
use crate::channel::protocol::Inherited;
use crate::core::base::debug;
use crate::core::base::text::show;
use crate::core::call::{Call, Caller, Op, Outcome, Target};
use crate::core::plan::Access;
use crate::core::terms::{Code, Zone};
use crate::explain::{Naming, Refusal};
use crate::spec::Wanted;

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
        let Self {
            jail, call, caller, ..
        } = *self;
        let decision = decide(&call.op, self);
        debug!(
            "{} {} by {}: {decision:?}",
            call.op.name(),
            show(&call.target.path),
            caller.program().name
        );
        if decision == Decision::Pass && matches!(call.op, Op::Read { .. } | Op::Connect) {
            return Outcome::Pass;
        }
        if let Err(error) = jail
            .chain()
            .try_for_each(|jail| jail.guard.watch_head(call))
        {
            return error.into();
        }
        if matches!(decision, Decision::Pass | Decision::ServeInGrant) {
            self.note_what_it_makes();
        }
        if matches!(
            decision,
            Decision::Pass | Decision::Serve | Decision::ServeInGrant | Decision::ServeOnCopy
        ) {
            let is_in = |saving: &&Checkpoints| {
                call.destination
                    .iter()
                    .chain([&call.target])
                    .any(|end| saving.relative(&end.path).is_some())
            };
            if let Some(saving) = jail
                .chain()
                .filter_map(|jail| jail.checkpoints.as_ref())
                .find(is_in)
            {
                saving.before(call, caller);
            }
        }
        match decision {
            Decision::Pass => Outcome::Pass,
            Decision::Fail(errno) => Outcome::Failed(errno),
            _ if !is_pending() => Outcome::Failed(Errno::ESRCH),
            Decision::Serve => call.perform(caller).into(),
            Decision::ServeInGrant => {
                for jail in jail.chain() {
                    self.names()
                        .for_each(|name| jail.plan_mut().serve_instead(&name.path));
                }
                self.serve_in_grant()
            }
            Decision::ServeOnCopy => self.serve_on_copy().unwrap_or_else(Outcome::from),
            Decision::RefuseSocket => {
                let hint = "a server there would take work out of this jail, or other people's into it; run the work in \
                            the foreground, and start one jail for each task";
                Refusal {
                    code: Code::Socket,
                    ..Refusal::new(&call.target.path, hint)
                }
                .into()
            }
            Decision::RefuseServer => Refusal {
                wanted: Some(Wanted::Path(call.target.path.clone())),
                ..closed_server(&call.target.path)
            }
            .into(),
            Decision::TrackGitLock => self.noting_descriptor(jail.guard.track(call, caller)),
            Decision::AskGit(level) => {
                self.noting_descriptor(self.at(level).guard.handle(call, caller, &|path| {
                    jail.chain()
                        .any(|jail| !matches!(jail.access(path), Access::Denied(_) | Access::Git))
                }))
            }
            Decision::Succeed => Outcome::Done,
            Decision::Deny(level, end, denial) => self
                .at(level)
                .refusal(&self.end(end).path, denial, caller.program(), self.naming())
                .into(),
            Decision::Refuse(refusal) => refusal.into(),
            Decision::RefuseBind => {
                let hint = "a socket cannot be bound here; make its directory before the run, or use $TMPDIR";
                Refusal::new(&call.target.path, hint).into()
            }
        }
    }

    fn noting_descriptor(&self, outcome: Outcome) -> Outcome {
        if let Outcome::Opened(file) = &outcome {
            self.jail.made().served_by_git.note(file);
        }
        outcome
    }

    fn note_what_it_makes(&self) {
        let Self { jail, call, .. } = *self;
        if call.op == Op::Link {
            let (plan, [from, to]) = (
                jail.plan(),
                [End::Target, End::Destination].map(|end| &self.end(end).path),
            );
            let is_own = |path: &Path| {
                path.starts_with(&plan.checkout.root)
                    || jail
                        .tmpdir
                        .as_ref()
                        .is_some_and(|dir| path.starts_with(dir))
            };
            let stays_within =
                (is_own(from) && is_own(to)) || plan.region_of(from) == plan.region_of(to);
            jail.made()
                .note_link(&call.target, stays_within.then_some(&plan.checkout.root));
        }
        reserved::note_new_name(jail, call);
        if call.op == Op::Bind && !call.target.exists() {
            jail.made().note_socket(&call.target.path);
        }
        if call.op == Op::Bind {
            self.sharing(&call.target)
                .for_each(|jail| jail.shared.expect_socket(&call.target.path));
        }
    }

    fn serve_on_copy(&self) -> std::io::Result<Outcome> {
        let entry = self.call.target.look_again()?;
        // A descriptor's file may have lost its name, and that name is not the one that was judged.
        if !self
            .jail
            .chain()
            .all(|jail| matches!(jail.access(&entry.path), Access::Direct | Access::Served))
        {
            return Ok(Outcome::Failed(Errno::ESTALE));
        }
        Ok(self
            .call
            .op
            .perform(&entry.unshare(&self.call.op)?, None, self.caller)
            .into())
    }

    /// The jails for which `file` is itself an entry of a shared directory.
    fn sharing(&self, file: &Target) -> impl Iterator<Item = &Jail> {
        self.jail
            .chain()
            .filter(|jail| jail.shared_entry(&file.path) == Some(&file.path))
    }

    /// Makes the call. An entry of a shared directory that it makes is claimed.
    fn serve_in_grant(&self) -> Outcome {
        let Self { call, caller, .. } = *self;
        let new = self.end(End::Destination);
        let Some(innermost) = self.sharing(new).next() else {
            return call.perform(caller).into();
        };
        // The name was free when it was judged. Only an exclusive call proves that it still is.
        let outcome = match innermost.shared.standing(&new.path) {
            Standing::Own => call.perform(caller),
            _ => call.perform_exclusively(caller),
        };
        if outcome.is_ok() && !matches!(call.op, Op::Unlink | Op::Rmdir) {
            let is_exchange = matches!(call.op, Op::Rename { flags } if flags.contains(RenameFlags::RENAME_EXCHANGE));
            for name in [new].into_iter().chain(is_exchange.then_some(&call.target)) {
                for (jail, id) in self
                    .sharing(name)
                    .filter_map(|jail| Some((jail, name.id().ok()?)))
                {
                    jail.shared.claim(&name.path, id);
                }
            }
        }
        outcome.into()
    }

    /// Whether the target's name looks made up for this one call, as `mkstemp` and `mkdtemp` make them.
    fn naming(&self) -> Naming {
        let is_exclusive = match self.call.op {
            Op::Open { flags, .. } => flags.contains(OFlag::O_EXCL),
            Op::Mkdir { mode } => mode & 0o077 == 0,
            _ => false,
        };
        let name = self
            .call
            .target
            .path
            .file_name()
            .map(show)
            .unwrap_or_default();
        let is_jumble = |word: &str| {
            word.len() >= 6 && word.bytes().skip(1).any(|byte| !byte.is_ascii_lowercase())
        };
        let is_made_up = name.trim_start_matches('.').starts_with("tmp")
            || name
                .split(|c: char| !c.is_ascii_alphanumeric())
                .any(is_jumble);
        if is_exclusive && is_made_up {
            Naming::Random
        } else {
            Naming::Fixed
        }
    }

    fn is_inherited(&self, level: Level, file: &Target) -> bool {
        let given = &self.at(level).inherited;
        file.stat().is_ok_and(|stat| {
            given.contains(&Inherited {
                device: stat.st_dev,
                inode: stat.st_ino,
            })
        })
    }

    fn at(&self, level: Level) -> &Jail {
        self.jail.chain().nth(level).unwrap_or(self.jail)
    }

    fn end(&self, end: End) -> &Target {
        self.call
            .destination
            .as_ref()
            .filter(|_| end == End::Destination)
            .unwrap_or(&self.call.target)
    }

    /// The names that come or go. A link leaves its source's alone.
    fn names(&self) -> impl Iterator<Item = &Target> {
        let Call {
            target,
            op,
            destination,
        } = self.call;
        destination
            .iter()
            .chain((op.changes_a_name() && *op != Op::Link).then_some(target))
    }
}

impl Facts for Case<'_> {
    fn holds(&self, fact: Fact) -> bool {
        let Self {
            jail, call, caller, ..
        } = *self;
        match fact {
            Fact::KernelSeesTruncation => self.kernel_sees_truncation,
            Fact::NamesNoEntry => self.names().any(|name| !name.is_entry()),
            Fact::MovesAGrant => jail
                .chain()
                .any(|jail| self.names().any(|name| jail.plan().is_root(&name.path))),
            Fact::IsOnOwnGitLock => jail.guard.tracks(call),
            Fact::TargetIsNameless => call.target.is_nameless(),
            Fact::TargetIsSharedDirectory => jail
                .chain()
                .all(|jail| jail.plan().shared.contains(&call.target.path)),
            Fact::TargetIsGivenFile => !call.target.is_entry() && call.target.is(SFlag::S_IFREG),
            Fact::TargetIsCallersOwn => caller.controls(&call.target),
            Fact::TargetIsSpecial => {
                call.target.exists()
                    && !call.target.is(SFlag::S_IFREG)
                    && !call.target.is(SFlag::S_IFDIR)
            }
            // A file that was granted by name, or is open for writing already, is meant to be changed where it is.
            Fact::TargetIsShared => {
                call.target.has_other_names()
                    && !jail.plan().is_root(&call.target.path)
                    && !jail
                        .made()
                        .has_every_name_of(&call.target, &jail.plan().checkout.root)
                    && !self.is_inherited(0, &call.target)
                    && !caller.is_writing_to(&call.target)
            }
            Fact::SocketIsClosed => jail
                .chain()
                .flat_map(|jail| &jail.spec().policy.closed_sockets)
                .any(|entry| entry.holds(&call.target.path)),
            Fact::ServerIsClosed => {
                call.target.is(SFlag::S_IFSOCK)
                    && guarded::is_closed_server(jail, &call.target.path, caller)
            }
            Fact::KernelLimitsReads => jail.chain().any(|jail| jail.spec().policy.read.is_some()),
            Fact::KernelAllowsBind => jail.chain().all(|jail| {
                let path = &call.target.path;
                jail.plan().classify(path) == Access::Direct
                    || jail.bindable.iter().any(|dir| path.starts_with(dir))
                    || jail.plan().shared_entry(path).is_some()
            }),
            Fact::TargetIsLateDevice => jail
                .chain()
                .any(|jail| jail.plan().is_late_device(&call.target.path)),
            Fact::OnlyReads => call.only_reads(),
            Fact::ChangesNothing => call.changes_nothing(),
            Fact::LeadsToGrant(end) => jail.chain().map(Jail::plan).all(|plan| {
                let path = &self.end(end).path;
                plan.is_writable(path) || plan.leads_to_grant(path)
            }),
        }
    }

    fn route(&self, end: End) -> Option<Route> {
        let file = if end == End::Target {
            &self.call.target
        } else {
            self.call.destination.as_ref()?
        };
        let is_inherited = |level| self.is_inherited(level, file);
        Some(Route::through(
            self.jail.chain().map(|jail| jail.access(&file.path)),
            is_inherited,
        ))
    }

    fn zone(&self, level: Level, end: End) -> Zone {
        self.at(level).plan().zone(&self.end(end).path)
    }

    fn obstacle(&self) -> Option<Refusal> {
        self.names()
            .find_map(|name| {
                self.jail
                    .chain()
                    .find_map(|jail| obstacle(jail, self.call, name))
            })
            .or_else(|| reserved::refusal(self.jail, self.call, self.caller))
    }

    fn secret(&self) -> Option<Refusal> {
        guarded::secret_at_stake(self.jail, self.call, self.caller)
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
        Op::Rename { .. } | Op::Rmdir if plan.is_anchor(path) => refuse(
            "the worktree stays where it is while the jail runs; move or remove it from outside"
                .into(),
        ),
        Op::Rename { .. } | Op::Symlink { .. } if plan.island_below(path).is_some() => {
            let island = plan.island_below(path).map(show).unwrap_or_default();
            refuse(format!(
                "it holds {island}, which this jail may not change; move what is in it instead"
            ))
        }
        // The next launch would follow the link, and grant wherever it leads.
        op if plan.is_root(path) && makes_symlink(op, call) => refuse(
            "a path that a policy grants cannot become a symlink in the jail; make it from outside"
                .into(),
        ),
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
