//! `decide`, on made-up facts. Each fact is shown to change a decision, and no combination of them
//! lets a closed path be changed.

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags};

use super::decide::decide;
use super::facts::Decision::{self, Fail, Pass, Serve, ServeInGrant, ServeOnCopy, Succeed};
use super::facts::Fact::{self, *};
use super::facts::{End, Facts, Route};
use super::refusal::{Level, Objection, Refusal, Warning, Why};
use super::ruling::Ruling;
use super::settings::SaveStep;
use crate::core::call::{Action, Call, Failure, Meta, Op, Stage};
use crate::core::plan::{Access, Denial};
use crate::core::terms::{Code, Zone};

const WRITE: Op = Op::Open {
    flags: OFlag::O_WRONLY,
    mode: 0,
};
const TMPFILE: Op = Op::Open {
    flags: OFlag::O_TMPFILE,
    mode: 0,
};
const READ: Op = Op::Read {
    flags: OFlag::O_RDONLY,
};
const TRUNCATE: Op = Op::Truncate { length: 0 };
const MKDIR: Op = Op::Mkdir { mode: 0 };
const CHMOD: Op = Op::Meta(Meta::Chmod(0o600));
const TOUCH: Op = Op::Meta(Meta::TOUCH);
const RENAME: Op = Op::Rename {
    flags: RenameFlags::empty(),
};

const DIRECT: Route = Route::Direct;
const SERVED: Route = Route::Served;
const DEVICE: Route = Route::Device;
const OUTSIDE: Route = Route::Denied(0, Denial::Outside);
const MAIN: Route = Route::Denied(0, Denial::MainCheckout);

const DENIED: Decision = Decision::Deny(0, End::Target, Denial::Outside);
const DENIED_IN_MAIN: Decision = Decision::Deny(0, End::Target, Denial::MainCheckout);

/// What the facts of one test say.
#[derive(Clone, Default)]
struct Scene {
    routes: Vec<Route>,
    facts: Vec<Fact>,
    ruling: Option<Ruling>,
    obstacle: Option<Refusal>,
    save_step: Option<SaveStep>,
    natural_error: Option<Errno>,
    permission_error: Option<Errno>,
}

fn at(routes: &[Route]) -> Scene {
    Scene {
        routes: routes.into(),
        ..Scene::default()
    }
}

impl Scene {
    fn with(mut self, fact: Fact) -> Self {
        self.facts.push(fact);
        self
    }

    fn ruled(mut self, ruling: Ruling) -> Self {
        self.ruling = Some(ruling);
        self
    }

    fn on(&self, op: Op) -> Decision {
        self.on_action(&Action::File(Call {
            target: (),
            op,
            destination: None,
        }))
    }

    fn on_action(&self, action: &Action<()>) -> Decision {
        decide(action, self.ruling.clone(), self)
    }
}

impl Facts for Scene {
    fn holds(&self, fact: Fact) -> bool {
        self.facts.contains(&fact)
    }

    fn route(&self, end: End) -> Option<Route> {
        self.routes.get(end as usize).copied()
    }

    fn zone(&self, _: Level, end: End) -> Zone {
        if self.route(end) == Some(MAIN) {
            Zone::MetaRoot
        } else {
            Zone::Outside
        }
    }

    fn obstacle(&self) -> Option<Refusal> {
        self.obstacle.clone()
    }

    fn save_step(&self) -> Option<SaveStep> {
        self.save_step
    }

    fn natural_error(&self) -> Option<Errno> {
        self.natural_error
    }

    fn permission_error(&self, _: End) -> Option<Errno> {
        self.permission_error
    }

    fn program(&self) -> String {
        "tool".into()
    }
}

fn objection() -> Box<Objection> {
    Objection::new(Code::Secret, "/secret".as_ref(), "it is hidden")
}

/// Asserts that `fact` alone turns the decision on `op` from `without` into `with`.
#[track_caller]
fn assert_turns(scene: Scene, op: Op, fact: Fact, without: Decision, with: Decision) {
    let action = Action::File(Call {
        target: (),
        op,
        destination: None,
    });
    assert_eq!(scene.on_action(&action), without);
    assert_eq!(scene.with(fact).on_action(&action), with);
}

#[test]
fn only_what_landlock_sees_is_passed() {
    assert_eq!(at(&[DIRECT]).on(WRITE), Pass);
    assert_eq!(at(&[DIRECT]).on(CHMOD), Serve);
    assert_turns(at(&[DIRECT]), TRUNCATE, KernelSeesTruncation, Serve, Pass);
}

#[test]
fn facts_about_a_name_that_comes_or_goes() {
    assert_turns(at(&[OUTSIDE]), Op::Rmdir, NamesNoEntry, DENIED, Pass);
    assert_turns(at(&[DIRECT]), Op::Rmdir, MovesAGrant, Pass, ServeInGrant);
    assert_turns(
        at(&[DIRECT]),
        Op::Unlink,
        IsOnOwnGitLock,
        Pass,
        Decision::TrackGitLock,
    );
    assert_turns(
        at(&[OUTSIDE]),
        MKDIR,
        LeadsToGrant(End::Target),
        DENIED,
        Serve,
    );
}

#[test]
fn facts_that_open_a_file_outside_the_grants() {
    assert_turns(at(&[OUTSIDE]), CHMOD, TargetIsNameless, DENIED, Serve);
    assert_turns(at(&[OUTSIDE]), WRITE, TargetIsCallersOwn, DENIED, Serve);
    assert_turns(
        at(&[OUTSIDE]),
        TMPFILE,
        TargetIsSharedDirectory,
        DENIED,
        Serve,
    );
    assert_turns(at(&[OUTSIDE]), WRITE, OnlyReads, DENIED, Pass);
    assert_turns(at(&[OUTSIDE]), CHMOD, ChangesNothing, DENIED, Succeed);
    assert_turns(at(&[OUTSIDE]), Op::Control, TargetIsSpecial, DENIED, Pass);
}

#[test]
fn a_device_can_be_written_but_not_changed_or_removed() {
    assert_turns(at(&[DEVICE]), WRITE, TargetIsLateDevice, Pass, Serve);
    assert_turns(at(&[DEVICE]), CHMOD, TargetIsGivenFile, DENIED, Serve);
    assert_eq!(at(&[DEVICE]).on(TOUCH), Serve);
    assert_eq!(at(&[DEVICE]).with(TargetIsGivenFile).on(Op::Unlink), DENIED);
}

#[test]
fn a_read_is_served_only_where_landlock_could_not_follow_the_file() {
    assert_turns(at(&[SERVED]), READ, KernelLimitsReads, Pass, Serve);
    assert_eq!(at(&[OUTSIDE]).with(KernelLimitsReads).on(READ), Pass);
}

#[test]
fn a_socket_is_bound_by_the_kernel_or_not_at_all() {
    assert_turns(
        at(&[SERVED]),
        Op::Bind,
        KernelAllowsBind,
        Decision::RefuseBind,
        Pass,
    );
    assert_turns(
        at(&[DIRECT]),
        Op::Bind,
        IsSaidToBeInUse,
        Pass,
        Fail(Errno::EADDRINUSE),
    );
}

#[test]
fn a_shared_file_is_copied_only_for_a_change_that_would_happen() {
    assert_turns(
        at(&[DIRECT]),
        WRITE,
        TargetHasForeignLink,
        Pass,
        ServeOnCopy,
    );

    let mut linked = at(&[DIRECT]).with(TargetHasForeignLink);
    assert_turns(linked.clone(), CHMOD, ChangesNothing, ServeOnCopy, Serve);
    assert_eq!(linked.on(Op::Unlink), Pass);
    assert_eq!(linked.on(Op::Control), Fail(Errno::EPERM));

    linked.permission_error = Some(Errno::EACCES);
    assert_eq!(linked.on(WRITE), Fail(Errno::EACCES));
}

#[test]
fn either_end_of_a_rename_can_close_it() {
    let at_destination = Decision::Deny(0, End::Destination, Denial::MainCheckout);

    assert_eq!(at(&[MAIN, DIRECT]).on(RENAME), DENIED_IN_MAIN);
    assert_eq!(at(&[DIRECT, MAIN]).on(RENAME), at_destination);
    assert_eq!(at(&[Route::Git(0), MAIN]).on(RENAME), at_destination);
    assert_eq!(at(&[DIRECT, Route::Git(1)]).on(RENAME), Decision::AskGit(1));
}

#[test]
fn a_link_to_a_closed_file_fails_as_across_file_systems() {
    assert_eq!(at(&[MAIN, DIRECT]).on(Op::Link), Fail(Errno::EXDEV));
    assert_eq!(at(&[DEVICE, DIRECT]).on(Op::Link), Fail(Errno::EXDEV));
}

#[test]
fn a_call_that_would_fail_anyway_is_no_violation() {
    let mut missing = at(&[MAIN, MAIN]);
    missing.natural_error = Some(Errno::ENOENT);
    assert_turns(
        missing,
        RENAME,
        IsSaidToBeDone,
        Fail(Errno::ENOENT),
        Succeed,
    );

    let read_only = |route| Scene {
        permission_error: Some(Errno::EROFS),
        ..at(&[route])
    };
    assert_eq!(read_only(OUTSIDE).on(WRITE), Fail(Errno::EROFS));
    assert_eq!(read_only(MAIN).on(WRITE), DENIED_IN_MAIN);
}

#[test]
fn an_obstacle_holds_in_a_direct_grant() {
    let refusal = Refusal::new("/worktree".as_ref(), Why::Anchor);
    let scene = Scene {
        obstacle: Some(refusal.clone()),
        ..at(&[DIRECT])
    };
    assert_eq!(scene.on(Op::Rmdir), Decision::Refuse(refusal));
}

#[test]
fn an_agents_settings_are_saved_unless_a_guard_refuses() {
    let saving = Scene {
        save_step: Some(SaveStep::Begin),
        ..at(&[OUTSIDE])
    };
    assert_eq!(saving.on(WRITE), Decision::SaveSettings(SaveStep::Begin));

    let refused = saving.ruled(Ruling::Refuse(objection()));
    assert_eq!(refused.on(WRITE), Decision::Refuse(objection().into()));
}

#[test]
fn a_conditional_objection_comes_after_the_plans_own() {
    let ruling = Ruling::RefuseIfAllowed(objection());

    assert_eq!(
        at(&[DIRECT]).ruled(ruling.clone()).on(WRITE),
        Decision::Refuse(objection().into())
    );
    assert_eq!(at(&[MAIN]).ruled(ruling).on(WRITE), DENIED_IN_MAIN);
}

#[test]
fn what_an_inner_jail_leaves_behind_can_change_nothing() {
    assert_turns(
        at(&[DIRECT]),
        WRITE,
        JailHasEnded,
        Pass,
        Fail(Errno::EACCES),
    );
}

#[test]
fn the_strictest_jail_decides_a_route() {
    let through = |answers: &[Access]| Route::through(answers.iter().copied(), |_| false);
    let closed = Access::Denied(Denial::Sibling);

    assert_eq!(through(&[Access::Direct, Access::Served]), SERVED);
    assert_eq!(through(&[Access::Git, Access::Git]), Route::Git(0));
    assert_eq!(
        through(&[Access::Git, closed]),
        Route::Denied(1, Denial::Sibling)
    );
    assert_eq!(Route::through([closed].into_iter(), |_| true), DEVICE);
}

fn unread(errno: Errno, stage: Stage) -> Failure {
    Failure {
        errno,
        stage,
        is_covered_by_landlock: true,
    }
}

#[test]
fn an_unreadable_call_is_passed_only_if_landlock_alone_can_judge_it() {
    let write = unread(Errno::EACCES, Stage::Decoding);
    let chmod = Failure {
        is_covered_by_landlock: false,
        ..write
    };
    let failed = |warning| Decision::Unread {
        error: Some(Errno::EACCES),
        warning: Some(warning),
    };

    assert_eq!(
        at(&[]).on_action(&Action::Unread(write)),
        Decision::Unread {
            error: None,
            warning: None
        }
    );
    assert_eq!(
        at(&[]).on_action(&Action::Unread(chmod)),
        failed(Warning::MetadataUnreadable("tool".into()))
    );
    assert_eq!(
        at(&[])
            .with(GuardsStandAlone)
            .on_action(&Action::Unread(write)),
        failed(Warning::AllUnreadable("tool".into()))
    );
}

#[test]
fn a_failed_lookup_is_blamed_on_the_caller_only_if_it_hides() {
    let chmod = Failure {
        is_covered_by_landlock: false,
        ..unread(Errno::EACCES, Stage::ResolvingChange)
    };
    let warns = |scene: Scene| {
        matches!(
            scene.on_action(&Action::Unread(chmod)),
            Decision::Unread {
                warning: Some(_),
                ..
            }
        )
    };

    assert!(!warns(at(&[])));
    assert!(warns(at(&[]).with(CallerIsHidden)));
}

#[test]
fn under_guards_a_read_fails_when_the_broker_runs_short() {
    let read = Action::Unread(unread(Errno::EMFILE, Stage::ResolvingRead));
    let failed = Decision::Unread {
        error: Some(Errno::EMFILE),
        warning: Some(Warning::Shortage(Errno::EMFILE)),
    };

    assert_eq!(at(&[]).on_action(&read), Pass);
    assert_eq!(at(&[]).with(GuardsStandAlone).on_action(&read), failed);
}

fn changes() -> [Op; 9] {
    [
        WRITE,
        TMPFILE,
        TRUNCATE,
        MKDIR,
        CHMOD,
        TOUCH,
        RENAME,
        Op::Unlink,
        Op::Link,
    ]
}

/// Seeded sets of the facts that a file in another checkout can have. It has a name, so it is never
/// nameless.
fn sets_of_facts() -> Vec<Vec<Fact>> {
    let all = [
        KernelSeesTruncation,
        KernelLimitsReads,
        KernelAllowsBind,
        MovesAGrant,
        IsOnOwnGitLock,
        TargetIsSharedDirectory,
        TargetIsGivenFile,
        TargetIsCallersOwn,
        TargetIsSpecial,
        TargetHasForeignLink,
        TargetIsLateDevice,
        OnlyReads,
        ChangesNothing,
        LeadsToGrant(End::Target),
        LeadsToGrant(End::Destination),
        IsSaidToBeInUse,
        IsSaidToBeDone,
    ];
    let mut random = fastrand::Rng::with_seed(1);
    (0..500)
        .map(|_| all.into_iter().filter(|_| random.bool()).collect())
        .collect()
}

fn is_made_by_the_broker(decision: &Decision) -> bool {
    matches!(
        decision,
        Serve
            | ServeInGrant
            | ServeOnCopy
            | Decision::TrackGitLock
            | Decision::AskGit(_)
            | Decision::SaveSettings(_)
    )
}

#[test]
fn no_facts_get_a_change_to_the_main_checkout_served() {
    for facts in sets_of_facts() {
        for op in changes() {
            let is_unseen_by_landlock = matches!(op, Op::Meta(_));
            let decision = Scene {
                facts: facts.clone(),
                ..at(&[MAIN])
            }
            .on(op);

            assert!(
                !is_made_by_the_broker(&decision),
                "{decision:?} with {facts:?}"
            );
            assert!(!(is_unseen_by_landlock && decision == Pass), "{facts:?}");
        }
    }
}

#[test]
fn no_ruling_gets_a_call_made_that_would_not_have_been() {
    let rulings = [
        Ruling::Trace,
        Ruling::TraceOrKill,
        Ruling::RefuseIfAllowed(objection()),
        Ruling::Refuse(objection()),
        Ruling::Disconnect(objection()),
        Ruling::Kill,
    ];
    for facts in sets_of_facts() {
        for route in [DIRECT, SERVED, DEVICE, OUTSIDE, MAIN, Route::Git(0)] {
            for op in changes() {
                let action = Action::File(Call {
                    target: (),
                    op,
                    destination: None,
                });
                let scene = Scene {
                    facts: facts.clone(),
                    ..at(&[route])
                };
                let unguarded = scene.on_action(&action);

                for ruling in rulings.clone() {
                    let guarded = decide(&action, Some(ruling), &scene);
                    let goes_on = is_made_by_the_broker(&guarded)
                        || matches!(guarded, Pass | Decision::Disconnect(_));
                    // An open of a lock that only reads it is passed either way.
                    let is_same = guarded == unguarded
                        || (guarded == Pass && unguarded == Decision::TrackGitLock);
                    assert!(
                        !goes_on || is_same,
                        "{guarded:?} at {route:?} with {facts:?}"
                    );
                }
            }
        }
    }
}
