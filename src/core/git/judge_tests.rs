//! The git rules, against a jail that owns whatever is named `mine`.

use super::FileChange::*;
use super::GitVerdict::{Claim, Inspect, Publish, Refuse, Serve, Take};
use super::*;
use crate::core::git::path::STASH;
use crate::core::git::standing::Foreign;
use crate::core::repo::refs::RefStorage;

const OBJECT: &str = "objects/ab/cccccccccccccccccccccccccccccccccccccc";
const CHANGES: [FileChange<'_>; 8] = [
    Create,
    Append,
    Rewrite,
    Remove,
    Touch,
    Alter,
    NotRegular,
    From(GitPath::Temporary),
];

/// It owns whatever is named `mine`.
#[derive(Default)]
struct FakeJail {
    holds_all: bool,
    only_locks: bool,
    runs_in_main_checkout: bool,
}

impl GitFacts for FakeJail {
    fn holds_target(&self) -> bool {
        self.holds_all
    }

    fn holds_path(&self, _: &[u8]) -> bool {
        self.holds_all
    }

    fn standing(&self, name: &[u8]) -> Standing {
        match name {
            b"refs/heads/mine" => Standing::Made,
            STASH => Standing::Stash,
            _ => Standing::Foreign(Foreign::Theirs),
        }
    }

    fn locks_without_changing(&self, _: &[u8]) -> bool {
        self.only_locks
    }

    fn owns_worktree(&self, name: &[u8]) -> bool {
        name == b"mine"
    }

    fn owns_resolution(&self, hash: &[u8], _: &[u8]) -> bool {
        hash == b"mine"
    }

    fn may_write_file(&self, path: &[u8]) -> bool {
        path.ends_with(b"mine")
    }

    fn runs_in_main_checkout(&self) -> bool {
        self.runs_in_main_checkout
    }
}

impl FakeJail {
    fn tries(&self, change: FileChange<'_>, target: &str) -> GitVerdict {
        judge(change, path(target), self)
    }
}

fn path(text: &str) -> GitPath<'_> {
    GitPath::parse(text.as_bytes(), RefStorage::Files)
}

#[test]
fn an_own_ref_moves_through_its_own_lock_or_directly() {
    let jail = FakeJail::default();
    let mine = "refs/heads/mine";

    assert_eq!(
        jail.tries(Create, "refs/heads/mine.lock"),
        GitVerdict::Lock(Standing::Made)
    );
    assert_eq!(
        jail.tries(From(path("refs/heads/mine.lock")), mine),
        Inspect
    );
    assert_eq!(
        jail.tries(From(path("refs/heads/other.lock")), mine),
        Refuse(Reason::ByHand)
    );
    assert_eq!(
        jail.tries(Rewrite, mine),
        GitVerdict::WriteDirectly(Standing::Made)
    );
    assert_eq!(jail.tries(Remove, mine), Serve);
}

#[test]
fn anothers_ref_and_its_log_are_closed() {
    for target in [
        "refs/heads/other",
        "refs/heads/other.lock",
        "logs/refs/heads/other",
    ] {
        for change in CHANGES {
            assert!(
                matches!(FakeJail::default().tries(change, target), Refuse(_)),
                "{change:?} on {target}"
            );
        }
    }
}

#[test]
fn a_lock_on_anothers_ref_remembers_whose_it_is() {
    let jail = FakeJail {
        only_locks: true,
        ..FakeJail::default()
    };
    let verdict = jail.tries(Create, "refs/heads/other.lock");
    assert_eq!(
        verdict,
        GitVerdict::Lock(Standing::Foreign(Foreign::Theirs))
    );
}

#[test]
fn objects_are_added_and_never_changed() {
    let jail = FakeJail::default();
    assert_eq!(jail.tries(From(GitPath::Temporary), OBJECT), Publish);
    assert_eq!(jail.tries(Touch, OBJECT), Serve);
    for change in [Create, Append, Rewrite, Remove, Alter] {
        assert_eq!(
            jail.tries(change, OBJECT),
            Refuse(Reason::Objects),
            "{change:?}"
        );
    }
}

#[test]
fn a_lock_is_its_makers_alone() {
    let jail = FakeJail::default();
    assert_eq!(jail.tries(Create, "config.lock"), Take);
    assert_eq!(
        jail.tries(Remove, "config.lock"),
        Refuse(Reason::OthersLock)
    );

    let holder = FakeJail {
        holds_all: true,
        ..FakeJail::default()
    };
    assert_eq!(holder.tries(Remove, "config.lock"), Serve);
}

#[test]
fn shared_files_depend_on_their_content() {
    let jail = FakeJail::default();
    let holder = FakeJail {
        holds_all: true,
        ..FakeJail::default()
    };

    assert_eq!(jail.tries(From(path("config.lock")), "config"), Inspect);
    assert_eq!(
        jail.tries(From(path("shallow.lock")), "config"),
        Refuse(Reason::ByHand)
    );
    assert_eq!(
        jail.tries(From(GitPath::Temporary), "packed-refs"),
        Refuse(Reason::ByHand)
    );
    assert_eq!(
        holder.tries(From(GitPath::Temporary), "packed-refs"),
        Inspect
    );
    assert_eq!(jail.tries(Remove, "refs/stash"), Inspect);
    assert_eq!(jail.tries(Rewrite, "logs/refs/stash"), Inspect);
}

#[test]
fn worktrees_and_resolutions_are_their_makers() {
    let jail = FakeJail::default();
    assert_eq!(jail.tries(MakeDir, "worktrees/new"), Claim);
    assert_eq!(jail.tries(Rewrite, "worktrees/mine/HEAD"), Serve);
    assert_eq!(
        jail.tries(Rewrite, "worktrees/other/HEAD"),
        Refuse(Reason::Sibling)
    );
    assert_eq!(jail.tries(Remove, "rr-cache/mine/postimage"), Serve);
    assert_eq!(
        jail.tries(Remove, "rr-cache/other/postimage"),
        Refuse(Reason::Resolution)
    );
}

#[test]
fn a_jail_in_place_gets_the_main_checkouts_state_and_no_more() {
    let in_place = FakeJail {
        runs_in_main_checkout: true,
        ..FakeJail::default()
    };
    assert_eq!(
        FakeJail::default().tries(Rewrite, "index"),
        Refuse(Reason::MainCheckout)
    );
    assert_eq!(in_place.tries(Rewrite, "index"), Serve);
    for target in [
        "hooks/pre-commit",
        "wtjail/ledger",
        "objects/info/alternates",
        "config",
    ] {
        for change in CHANGES {
            assert!(
                matches!(in_place.tries(change, target), Refuse(_)),
                "{change:?} on {target}"
            );
        }
    }
}
