//! The git rules: create freely, change only your own.
//!
//! `judge` is a pure function of names and of what is owned. The first arm that matches decides.

use super::path::{GitPath, Image, SharedFile};
use super::reason::Reason;
use super::standing::Standing;

/// What a call does to a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileChange<'a> {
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
pub trait GitFacts {
    /// Whether the file that is being judged is a lock or a temporary that this jail made.
    fn holds_target(&self) -> bool;
    /// Whether `path` is a lock or a temporary that this jail made.
    fn holds_path(&self, path: &[u8]) -> bool;
    /// Whose the ref `name` is.
    fn standing(&self, name: &[u8]) -> Standing;
    /// Whether the caller locks refs that it then leaves as they are.
    fn locks_without_changing(&self, name: &[u8]) -> bool;
    /// Whether this worktree's jails made the linked worktree `name`.
    fn owns_worktree(&self, name: &[u8]) -> bool;
    /// Whether this worktree met the conflict that `git rerere` has recorded.
    fn owns_resolution(&self, hash: &[u8], variant: &[u8]) -> bool;
    /// Whether this worktree's jails made the file at `path`, or nobody has.
    fn may_write_file(&self, path: &[u8]) -> bool;
    fn runs_in_main_checkout(&self) -> bool;
}

#[derive(Clone, Debug, PartialEq)]
pub enum GitVerdict {
    /// Make the call.
    Serve,
    /// Serve it, and hold the new file. Only this jail may change that file, and it is removed when
    /// the jail ends.
    Take,
    /// Hold a ref's lock, with the standing that the ref has now.
    Lock(Standing),
    /// Serve it, and put the new thing in the ledger.
    Claim,
    /// Serve it, unless something already has the name.
    Publish,
    /// Serve it, and check the ref afterwards.
    WriteDirectly(Standing),
    /// Read the new content, and let that decide.
    Inspect,
    Refuse(Reason),
}

/// What a jail may do to one path in the shared git directory.
pub fn judge(change: FileChange<'_>, target: GitPath<'_>, facts: &impl GitFacts) -> GitVerdict {
    use FileChange::*;
    use GitPath::*;
    use GitVerdict::{Claim, Inspect, Publish, Refuse, Serve, Take, WriteDirectly};

    match (target, change) {
        // A symlink or a special file could lead another worktree's git anywhere.
        (_, NotRegular) => Refuse(Reason::NotRegular),

        // In its own places the jail may do anything but move a shared file in.
        (_, From(source)) if is_own(target, facts) && is_own(source, facts) => Serve,
        (_, From(_)) if is_own(target, facts) => Refuse(Reason::SharedState),
        _ if is_own(target, facts) => Serve,

        // These are closed to every change.
        (Hooks | HooksChecksum, _) => Refuse(Reason::Hooks),
        (Maintenance, _) => Refuse(Reason::Maintenance),
        (OfMainCheckout, _) => Refuse(Reason::MainCheckout),
        (Other, _) => Refuse(Reason::SharedState),

        // A jail may add a worktree, and remove one that it added.
        (Admin(_), MakeDir) => Claim,
        (Admin(name), RemoveDir | Share) if facts.owns_worktree(name) => Serve,
        (Admin(_) | InAdmin(_), _) => Refuse(Reason::Sibling),

        // Anything else may be given the mode that the repository asks for.
        (_, Share) => Serve,

        // A tool's file in `info/` belongs to the worktree that made it.
        (ToolFile(path), _) if !facts.may_write_file(path) => Refuse(Reason::OthersFile),
        (ToolFile(_), Create | From(ToolFile(_))) => Claim,
        (ToolFile(_), Append | Rewrite | Remove | Touch | Alter) => Serve,
        (ToolFile(_), _) => Refuse(Reason::SharedState),

        // Directories come and go as git needs them. Only an empty one can be removed.
        (PermanentDir | PrunableDir | Ref(_) | Log(_), MakeDir) => Serve,
        (PrunableDir | Ref(_) | Log(_), RemoveDir) => Serve,

        // The jail may make locks and temporaries, and change those that it holds.
        (Quarantine(_), MakeDir) | (Temporary | LogInTransit | Lock(_), Create) => Take,
        (Temporary | Table(_), From(Temporary)) | (LogInTransit, From(Log(_))) => Take,
        (RefLock(name), Create) => match facts.standing(name) {
            Standing::Foreign(why) if !facts.locks_without_changing(name) => {
                Refuse(Reason::Ref(name.into(), why))
            }
            standing => GitVerdict::Lock(standing),
        },
        (LogLock(name), Create) => if_own_ref(name, facts, Take, Take),
        (_, Append | Rewrite | Remove | RemoveDir | Touch | Alter) if facts.holds_target() => Serve,

        // Objects are added, and never changed or removed.
        (Object, From(Temporary | InQuarantine(_) | Scratch)) => Publish,
        (Temporary | Promisor, From(InQuarantine(_))) | (Promisor, From(Temporary)) => Publish,
        (Object, Touch) | (Promisor, Create | Rewrite) => Serve,
        (Object | Promisor, _) => Refuse(Reason::Objects),

        // A ref and its log may be changed by their owner. The stash is shared entry by entry, so
        // there the content decides.
        (Ref(name), From(RefLock(locked))) if name == locked => Inspect,
        (Ref(name), Remove) | (Log(name), Create | Append | Rewrite | Remove) => {
            if_own_ref(name, facts, Serve, Inspect)
        }
        (Log(name), From(LogLock(locked))) if name == locked => {
            if_own_ref(name, facts, Serve, Inspect)
        }
        (Log(name), From(LogInTransit)) => if_own_ref(name, facts, Serve, Refuse(Reason::Stash)),
        (Ref(name), Create | Rewrite) => {
            let write = WriteDirectly(facts.standing(name));
            if_own_ref(name, facts, write, Refuse(Reason::Stash))
        }
        (Ref(name) | Log(name), _) => {
            if_own_ref(name, facts, Refuse(Reason::ByHand), Refuse(Reason::Stash))
        }

        // A shared file is replaced whole, under its lock, and the content decides.
        (File(file), From(Lock(locked))) if file == locked => Inspect,
        (File(SharedFile::PackedRefs), From(Temporary))
            if facts.holds_path(b"packed-refs.lock") =>
        {
            Inspect
        }
        (File(SharedFile::Shallow) | Table(_), Remove) => Inspect,
        (File(_) | Table(_), _) => Refuse(Reason::ByHand),

        // Any jail may record a conflict or a resolution, but may change only its own.
        (Rerere(_, Image::Current, _), Create | Rewrite | Remove) => Serve,
        (Rerere(_, Image::After, _), Create | Touch) => Serve,
        (Rerere(_, Image::Before, _), Create) => Claim,
        (Rerere(hash, _, variant), Rewrite | Remove) if facts.owns_resolution(hash, variant) => {
            Serve
        }
        (Rerere(..), _) => Refuse(Reason::Resolution),

        // Whatever is left is refused.
        (Temporary | LogInTransit | Quarantine(_) | InQuarantine(_), _) => {
            Refuse(Reason::OthersLock)
        }
        (Lock(_) | RefLock(_) | LogLock(_), _) => Refuse(Reason::OthersLock),
        (PermanentDir | PrunableDir | Scratch, _) => Refuse(Reason::SharedState),
    }
}

/// Whether `path` is in a place where the jail may write what it likes.
fn is_own(path: GitPath<'_>, facts: &impl GitFacts) -> bool {
    match path {
        GitPath::Scratch => true,
        GitPath::InQuarantine(root) => facts.holds_path(root),
        GitPath::InAdmin(name) => facts.owns_worktree(name),
        GitPath::OfMainCheckout => facts.runs_in_main_checkout(),
        _ => false,
    }
}

/// Returns `own` for a ref of the jail's, `stash` for the stash, and a refusal for any other ref.
fn if_own_ref(
    name: &[u8],
    facts: &impl GitFacts,
    own: GitVerdict,
    stash: GitVerdict,
) -> GitVerdict {
    match facts.standing(name) {
        Standing::Open | Standing::Made | Standing::New => own,
        Standing::Stash => stash,
        Standing::Foreign(why) => GitVerdict::Refuse(Reason::Ref(name.into(), why)),
    }
}

#[cfg(test)]
#[path = "judge_tests.rs"]
mod tests;
