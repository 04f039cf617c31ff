use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags};

use super::decide::{Decision, End, Fact, Facts, Level, Route, decide};
use crate::core::call::{Meta, Op};
use crate::core::plan::{Access, Denial};
use crate::core::terms::Zone;
use crate::explain::Refusal;

const WRITE: Op = Op::Open {
    flags: OFlag::O_WRONLY,
    mode: 0,
};
const CHMOD: Op = Op::Meta(Meta::Chmod(0o600));
const RENAME: Op = Op::Rename {
    flags: RenameFlags::empty(),
};
const OUTSIDE: Route = Route::Denied(0, Denial::Outside);
const META_ROOT: Route = Route::Denied(0, Denial::MainCheckout);

#[derive(Clone)]
struct Given {
    routes: Vec<Route>,
    facts: Vec<Fact>,
    obstacle: Option<Refusal>,
    natural_error: Option<Errno>,
    permission_error: Option<Errno>,
}

fn given(routes: &[Route], facts: &[Fact]) -> Given {
    Given {
        routes: routes.into(),
        facts: facts.into(),
        obstacle: None,
        natural_error: None,
        permission_error: None,
    }
}

impl Facts for Given {
    fn holds(&self, fact: Fact) -> bool {
        self.facts.contains(&fact)
    }

    fn route(&self, end: End) -> Option<Route> {
        self.routes.get(end as usize).copied()
    }

    fn zone(&self, _: Level, end: End) -> Zone {
        if self.route(end) == Some(META_ROOT) {
            Zone::MetaRoot
        } else {
            Zone::Outside
        }
    }

    fn obstacle(&self) -> Option<Refusal> {
        self.obstacle.clone()
    }

    fn secret(&self) -> Option<Refusal> {
        None
    }

    fn natural_error(&self) -> Option<Errno> {
        self.natural_error
    }

    fn permission_error(&self, _: End) -> Option<Errno> {
        self.permission_error
    }
}

#[test]
fn only_what_landlock_sees_is_passed() {
    let truncate = Op::Truncate { length: 0 };
    assert_eq!(
        decide(&WRITE, &given(&[Route::Direct], &[])),
        Decision::Pass
    );
    assert_eq!(
        decide(&CHMOD, &given(&[Route::Direct], &[])),
        Decision::Serve
    );
    assert_eq!(
        decide(&truncate, &given(&[Route::Direct], &[])),
        Decision::Serve
    );
    assert_eq!(
        decide(
            &truncate,
            &given(&[Route::Direct], &[Fact::KernelSeesTruncation])
        ),
        Decision::Pass
    );
}

#[test]
fn either_end_of_a_rename_can_close_it() {
    let denied = |end| Decision::Deny(0, end, Denial::MainCheckout);
    assert_eq!(
        decide(&RENAME, &given(&[META_ROOT, Route::Direct], &[])),
        denied(End::Target)
    );
    assert_eq!(
        decide(&RENAME, &given(&[Route::Direct, META_ROOT], &[])),
        denied(End::Destination)
    );
    assert_eq!(
        decide(&RENAME, &given(&[Route::Git(0), META_ROOT], &[])),
        denied(End::Destination)
    );
    assert_eq!(
        decide(&RENAME, &given(&[Route::Direct, Route::Git(1)], &[])),
        Decision::AskGit(1)
    );
}

#[test]
fn a_link_to_a_closed_file_fails_as_across_file_systems() {
    for source in [META_ROOT, Route::Device] {
        assert_eq!(
            decide(&Op::Link, &given(&[source, Route::Direct], &[])),
            Decision::Fail(Errno::EXDEV)
        );
    }
}

#[test]
fn a_call_that_would_fail_anyway_is_no_violation() {
    let missing = Given {
        natural_error: Some(Errno::ENOENT),
        ..given(&[META_ROOT], &[])
    };
    assert_eq!(decide(&Op::Unlink, &missing), Decision::Fail(Errno::ENOENT));

    let forbidden = |route| Given {
        permission_error: Some(Errno::EROFS),
        ..given(&[route], &[])
    };
    assert_eq!(
        decide(&WRITE, &forbidden(OUTSIDE)),
        Decision::Fail(Errno::EROFS)
    );
    assert_eq!(
        decide(&WRITE, &forbidden(META_ROOT)),
        Decision::Deny(0, End::Target, Denial::MainCheckout)
    );
}

#[test]
fn a_chmod_that_changes_nothing_is_a_violation_only_in_a_checkout() {
    assert_eq!(
        decide(&CHMOD, &given(&[OUTSIDE], &[Fact::ChangesNothing])),
        Decision::Succeed
    );
    let in_checkout = decide(&CHMOD, &given(&[META_ROOT], &[Fact::ChangesNothing]));
    assert_eq!(
        in_checkout,
        Decision::Deny(0, End::Target, Denial::MainCheckout)
    );
}

#[test]
fn a_device_can_be_written_but_not_changed_or_removed() {
    let (device, denied) = (
        given(&[Route::Device], &[]),
        Decision::Deny(0, End::Target, Denial::Outside),
    );
    assert_eq!(decide(&WRITE, &device), Decision::Pass);
    assert_eq!(decide(&Op::Meta(Meta::TOUCH), &device), Decision::Serve);
    assert_eq!(decide(&CHMOD, &device), denied);
    assert_eq!(decide(&Op::Unlink, &device), denied);
}

#[test]
fn an_obstacle_holds_in_a_direct_grant() {
    let refusal = Refusal::new("/w".as_ref(), "it stays");
    let facts = Given {
        obstacle: Some(refusal.clone()),
        ..given(&[Route::Direct], &[])
    };
    assert_eq!(decide(&Op::Rmdir, &facts), Decision::Refuse(refusal));
}

#[test]
fn the_strictest_jail_decides_a_route() {
    let through = |answers: &[Access]| Route::through(answers.iter().copied(), |_| false);
    let closed = Access::Denied(Denial::Sibling);
    assert_eq!(through(&[Access::Direct, Access::Served]), Route::Served);
    assert_eq!(through(&[Access::Git, Access::Git]), Route::Git(0));
    assert_eq!(
        through(&[Access::Git, closed]),
        Route::Denied(1, Denial::Sibling)
    );
    assert_eq!(
        Route::through([closed].into_iter(), |_| true),
        Route::Device
    );
}

#[test]
fn a_shared_file_is_copied_only_for_a_change_that_would_happen() {
    let shared = |more: &[Fact]| given(&[Route::Direct], &[&[Fact::TargetIsShared], more].concat());
    assert_eq!(decide(&WRITE, &shared(&[])), Decision::ServeOnCopy);
    assert_eq!(decide(&CHMOD, &shared(&[])), Decision::ServeOnCopy);
    assert_eq!(
        decide(&CHMOD, &shared(&[Fact::ChangesNothing])),
        Decision::Serve
    );
    assert_eq!(decide(&Op::Unlink, &shared(&[])), Decision::Pass);
    let read_only = Given {
        permission_error: Some(Errno::EACCES),
        ..shared(&[])
    };
    assert_eq!(decide(&WRITE, &read_only), Decision::Fail(Errno::EACCES));
}

#[test]
fn a_file_systems_ioctl_is_judged_as_a_write_except_on_a_device() {
    assert_eq!(
        decide(&Op::Control, &given(&[Route::Served], &[])),
        Decision::Pass
    );
    assert_eq!(
        decide(&Op::Control, &given(&[OUTSIDE], &[])),
        Decision::Deny(0, End::Target, Denial::Outside)
    );
    assert_eq!(
        decide(&Op::Control, &given(&[OUTSIDE], &[Fact::TargetIsSpecial])),
        Decision::Pass
    );
}
