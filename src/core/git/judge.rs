//! The git rules: create freely, change only your own. This is a pure function of names and of what is owned.

use super::path::{GitPath, Image, Shared};
use super::reason::Reason;
use super::standing::Standing;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change<'a> {
    /// Makes a regular file that is not there.
    Create,
    Append,
    Rewrite,
    Remove,
    MakeDir,
    RemoveDir,
    /// Sets the times, as git does to keep an object from being pruned.
    Touch,
    /// Sets the mode that `core.sharedRepository` asks for.
    Share,
    /// Any other change of mode, owner or attributes.
    Alter,
    /// A rename or link from a file that the jail may remove.
    From(GitPath<'a>),
    /// A symlink, a special file, or an exchange of names.
    NotRegular,
}

/// What a jail owns.
pub trait Facts {
    /// Whether the file that is being judged is a lock or a temporary that this jail made.
    fn holds_target(&self) -> bool;
    fn holds_path(&self, path: &[u8]) -> bool;
    fn standing(&self, name: &[u8]) -> Standing;
    /// Whether the caller locks refs that it then leaves as they are.
    fn locks_without_changing(&self, name: &[u8]) -> bool;
    fn owns_worktree(&self, name: &[u8]) -> bool;
    fn owns_resolution(&self, hash: &[u8], variant: &[u8]) -> bool;
    /// Whether this worktree's jails made the file at `path`, or nobody has.
    fn may_write_file(&self, path: &[u8]) -> bool;
    fn is_in_place(&self) -> bool;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Serve,
    /// Serve it, and hold the new file: only this jail may change it, and it goes when the jail ends.
    Take,
    /// Hold a ref's lock, with the standing that the ref has now.
    Lock(Standing),
    /// Serve it, and put the new thing in the ledger.
    Claim,
    /// Serve it, unless something already has the name.
    Publish,
    /// Serve it, and check the ref afterwards.
    WriteInPlace(Standing),
    /// It depends on the content.
    Inspect,
    Refuse(Reason),
}

pub fn judge(change: Change<'_>, target: GitPath<'_>, facts: &impl Facts) -> Verdict {
    use Change::*;
    use GitPath::*;
    use Verdict::{Claim, Inspect, Publish, Refuse, Serve, Take};

    let is_free = |path| match path {
        Scratch => true,
        InQuarantine(root) => facts.holds_path(root),
        InAdmin(name) => facts.owns_worktree(name),
        OfMainCheckout => facts.is_in_place(),
        _ => false,
    };
    let by_standing = |name, own, stash| match facts.standing(name) {
        Standing::Foreign(why) => Refuse(Reason::Ref(name.into(), why)),
        Standing::Stash => stash,
        _ => own,
    };
    match (target, change) {
        (_, NotRegular) => Refuse(Reason::NotRegular),
        (_, From(source)) if is_free(target) && is_free(source) => Serve,
        (_, From(_)) if is_free(target) => Refuse(Reason::SharedState),
        _ if is_free(target) => Serve,

        (Hooks | HooksChecksum, _) => Refuse(Reason::Hooks),
        (Maintenance, _) => Refuse(Reason::Maintenance),
        (OfMainCheckout, _) => Refuse(Reason::MainCheckout),
        (Other, _) => Refuse(Reason::SharedState),
        (Admin(_), MakeDir) => Claim,
        (Admin(name), RemoveDir | Share) if facts.owns_worktree(name) => Serve,
        (Admin(_) | InAdmin(_), _) => Refuse(Reason::Sibling),
        (_, Share) => Serve,

        (ToolFile(path), _) if !facts.may_write_file(path) => Refuse(Reason::OthersFile),
        (ToolFile(_), Create | From(ToolFile(_))) => Claim,
        (ToolFile(_), Append | Rewrite | Remove | Touch | Alter) => Serve,
        (ToolFile(_), _) => Refuse(Reason::SharedState),

        (PermanentDir | PrunableDir | Ref(_) | Log(_), MakeDir)
        | (PrunableDir | Ref(_) | Log(_), RemoveDir) => Serve,
        (Quarantine(_), MakeDir) | (Temporary | LogInTransit | Lock(_), Create) => Take,
        (Temporary, From(Temporary))
        | (Table(_), From(Temporary))
        | (LogInTransit, From(Log(_))) => Take,
        (RefLock(name), Create) => match facts.standing(name) {
            Standing::Foreign(why) if !facts.locks_without_changing(name) => {
                Refuse(Reason::Ref(name.into(), why))
            }
            standing => Verdict::Lock(standing),
        },
        (LogLock(name), Create) => by_standing(name, Take, Take),
        (_, Append | Rewrite | Remove | RemoveDir | Touch | Alter) if facts.holds_target() => Serve,

        (Object, From(Temporary | InQuarantine(_) | Scratch))
        | (Temporary | Promisor, From(InQuarantine(_))) => Publish,
        (Promisor, From(Temporary)) => Publish,
        (Object, Touch) | (Promisor, Create | Rewrite) => Serve,
        (Object | Promisor, _) => Refuse(Reason::Objects),

        (Ref(name), From(RefLock(locked))) if name == locked => Inspect,
        (Ref(name), Remove) | (Log(name), Create | Append | Remove) => {
            by_standing(name, Serve, Inspect)
        }
        (Log(name), From(LogLock(locked))) if name == locked => by_standing(name, Serve, Inspect),
        (Log(name), Rewrite) => by_standing(name, Serve, Inspect),
        (Log(name), From(LogInTransit)) => by_standing(name, Serve, Refuse(Reason::Stash)),
        (Ref(name), Create | Rewrite) => by_standing(
            name,
            Verdict::WriteInPlace(facts.standing(name)),
            Refuse(Reason::Stash),
        ),
        (Ref(name) | Log(name), _) => {
            by_standing(name, Refuse(Reason::ByHand), Refuse(Reason::Stash))
        }

        (File(file), From(Lock(locked))) if file == locked => Inspect,
        (File(Shared::PackedRefs), From(Temporary)) if facts.holds_path(b"packed-refs.lock") => {
            Inspect
        }
        (File(Shared::Shallow) | Table(_), Remove) => Inspect,
        (File(_) | Table(_), _) => Refuse(Reason::ByHand),

        (Rerere(_, Image::Current, _), Create | Rewrite | Remove)
        | (Rerere(_, Image::After, _), Create | Touch) => Serve,
        (Rerere(_, Image::Before, _), Create) => Claim,
        (Rerere(hash, _, variant), Rewrite | Remove) if facts.owns_resolution(hash, variant) => {
            Serve
        }
        (Rerere(..), _) => Refuse(Reason::Resolution),

        (
            Temporary | LogInTransit | Lock(_) | RefLock(_) | LogLock(_) | Quarantine(_)
            | InQuarantine(_),
            _,
        ) => Refuse(Reason::OthersLock),
        (PermanentDir | PrunableDir | Scratch, _) => Refuse(Reason::SharedState),
    }
}

#[cfg(test)]
mod tests {
    use super::Change::*;
    use super::Verdict::{Claim, Inspect, Publish, Refuse, Serve, Take};
    use super::*;
    use crate::core::git::path::STASH;
    use crate::core::git::standing::Foreign;
    use crate::core::repo::refs::RefStorage;

    const OBJECT: &str = "objects/ab/cccccccccccccccccccccccccccccccccccccc";
    const CHANGES: [Change<'_>; 8] = [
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
    struct Jail {
        holds_all: bool,
        only_locks: bool,
        is_in_place: bool,
    }

    impl Facts for Jail {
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

        fn is_in_place(&self) -> bool {
            self.is_in_place
        }
    }

    impl Jail {
        fn tries(&self, change: Change<'_>, target: &str) -> Verdict {
            judge(change, path(target), self)
        }
    }

    fn path(text: &str) -> GitPath<'_> {
        GitPath::parse(text.as_bytes(), RefStorage::Files)
    }

    #[test]
    fn an_own_ref_moves_through_its_own_lock_or_in_place() {
        let (jail, mine) = (Jail::default(), "refs/heads/mine");
        assert_eq!(
            jail.tries(Create, "refs/heads/mine.lock"),
            Verdict::Lock(Standing::Made)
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
            Verdict::WriteInPlace(Standing::Made)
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
                    matches!(Jail::default().tries(change, target), Refuse(_)),
                    "{change:?} on {target}"
                );
            }
        }
    }

    #[test]
    fn a_lock_on_anothers_ref_remembers_whose_it_is() {
        let verdict = Jail {
            only_locks: true,
            ..Jail::default()
        }
        .tries(Create, "refs/heads/other.lock");
        assert_eq!(verdict, Verdict::Lock(Standing::Foreign(Foreign::Theirs)));
    }

    #[test]
    fn objects_are_added_and_never_changed() {
        let jail = Jail::default();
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
        assert_eq!(Jail::default().tries(Create, "config.lock"), Take);
        assert_eq!(
            Jail::default().tries(Remove, "config.lock"),
            Refuse(Reason::OthersLock)
        );
        assert_eq!(
            Jail {
                holds_all: true,
                ..Jail::default()
            }
            .tries(Remove, "config.lock"),
            Serve
        );
    }

    #[test]
    fn shared_files_depend_on_their_content() {
        let (jail, holder) = (
            Jail::default(),
            Jail {
                holds_all: true,
                ..Jail::default()
            },
        );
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
        let jail = Jail::default();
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
        let in_place = Jail {
            is_in_place: true,
            ..Jail::default()
        };
        assert_eq!(
            Jail::default().tries(Rewrite, "index"),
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
}
