//! The git rules: create freely, change only your own. This is a pure function of names and of what is owned.

use super::owner::Standing;
use super::path::{GitPath, Image, Shared};
use super::reason::Reason;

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
    Exotic,
}

/// What is owned. `holds` is about the file that is being judged.
pub trait Facts {
    fn holds(&self) -> bool;
    fn holds_path(&self, path: &[u8]) -> bool;
    fn standing(&self, name: &[u8]) -> Standing;
    /// Whether the caller locks refs that it then leaves as they are.
    fn may_stand_by(&self, name: &[u8]) -> bool;
    fn owns_worktree(&self, name: &[u8]) -> bool;
    fn owns_resolution(&self, hash: &[u8], variant: &[u8]) -> bool;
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
        (_, Exotic) => Refuse(Reason::NotRegular),
        (_, From(source)) if is_free(target) && is_free(source) => Serve,
        (_, From(_)) if is_free(target) => Refuse(Reason::SharedState),
        _ if is_free(target) => Serve,

        (Hooks, _) => Refuse(Reason::Hooks),
        (Maintenance, _) => Refuse(Reason::Maintenance),
        (OfMainCheckout, _) => Refuse(Reason::MainCheckout),
        (Other, _) => Refuse(Reason::SharedState),
        (Admin(_), MakeDir) => Claim,
        (Admin(name), RemoveDir | Share) if facts.owns_worktree(name) => Serve,
        (Admin(_) | InAdmin(_), _) => Refuse(Reason::Sibling),
        (_, Share) => Serve,

        (Frame | Shelf | Ref(_) | Log(_), MakeDir) | (Shelf | Ref(_) | Log(_), RemoveDir) => Serve,
        (Quarantine(_), MakeDir) | (Temporary | LogInTransit | Lock(_), Create) => Take,
        (Temporary, From(Temporary)) | (Table(_), From(Temporary)) | (LogInTransit, From(Log(_))) => Take,
        (RefLock(name), Create) => match facts.standing(name) {
            Standing::Foreign(why) if !facts.may_stand_by(name) => Refuse(Reason::Ref(name.into(), why)),
            standing => Verdict::Lock(standing),
        },
        (LogLock(name), Create) => by_standing(name, Take, Take),
        (_, Append | Rewrite | Remove | RemoveDir | Touch | Alter) if facts.holds() => Serve,

        (Object, From(Temporary | InQuarantine(_) | Scratch)) | (Temporary | Promisor, From(InQuarantine(_))) => {
            Publish
        }
        (Promisor, From(Temporary)) => Publish,
        (Object, Touch) | (Promisor, Create | Rewrite) => Serve,
        (Object | Promisor, _) => Refuse(Reason::Objects),

        (Ref(name), From(RefLock(locked))) if name == locked => Inspect,
        (Ref(name), Remove) | (Log(name), Create | Append | Remove) => by_standing(name, Serve, Inspect),
        (Log(name), From(LogLock(locked))) if name == locked => by_standing(name, Serve, Inspect),
        (Log(name), Rewrite | From(LogInTransit)) => by_standing(name, Serve, Refuse(Reason::Stash)),
        (Ref(name) | Log(name), _) => by_standing(name, Refuse(Reason::ByHand), Refuse(Reason::Stash)),

        (File(file), From(Lock(locked))) if file == locked => Inspect,
        (File(Shared::PackedRefs), From(Temporary)) if facts.holds_path(b"packed-refs.lock") => Inspect,
        (File(Shared::Shallow) | Table(_), Remove) => Inspect,
        (File(_) | Table(_), _) => Refuse(Reason::ByHand),

        (Rerere(_, Image::Current, _), Create | Rewrite | Remove) | (Rerere(_, Image::After, _), Create | Touch) => {
            Serve
        }
        (Rerere(_, Image::Before, _), Create) => Claim,
        (Rerere(hash, _, variant), Rewrite | Remove) if facts.owns_resolution(hash, variant) => Serve,
        (Rerere(..), _) => Refuse(Reason::Resolution),

        (Temporary | LogInTransit | Lock(_) | RefLock(_) | LogLock(_) | Quarantine(_) | InQuarantine(_), _) => {
            Refuse(Reason::OthersLock)
        }
        (Frame | Shelf | Scratch, _) => Refuse(Reason::SharedState),
    }
}
