//! Calls on hooks that may add up to no change, as when an installer writes what is already there.
//!
//! They go to stand-ins, which are compared with the real hooks when the run ends. Nothing that a
//! jail writes reaches `hooks/`.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use gix::bstr::ByteSlice;
use nix::errno::Errno;
use nix::fcntl::{OFlag, readlinkat};
use nix::sys::stat::SFlag;

use super::git_call::GitCall;
use super::path::GitPath;
use super::stand_in::{HookChange, HookContent, StandIn};
use crate::core::base::bytes::of_path;
use crate::core::call::{Meta, Op, Outcome, Target};
use crate::core::sys::fs::FileId;

impl GitCall<'_> {
    /// Returns `None` to leave the call to `judge`, which refuses any change to a hook.
    pub fn redirect_to_stand_in(&mut self) -> Option<Outcome> {
        let subject = self.subject();
        if !subject.is_entry()
            || subject.is(SFlag::S_IFDIR)
            || !self.state.stand_ins.has_room_for(&subject.path)
        {
            return None;
        }

        let target = self.parse(self.relative(&subject.path)?);
        let redirected = match (target, &self.call.op) {
            (GitPath::Hooks, _) => self.redirect_hook(subject),
            // It would record an installation that did not take place, so it is always dropped.
            (GitPath::HooksChecksum, Op::Open { flags, .. }) if flags.contains(OFlag::O_TRUNC) => {
                open_throwaway(*flags).map(Some)
            }
            _ => Ok(None),
        };
        redirected.unwrap_or_else(|error| Some(error.into()))
    }

    fn redirect_hook(&mut self, hook: &Target) -> io::Result<Option<Outcome>> {
        let call = self.call;
        let path = hook.path.as_path();
        let (dir, name) = hook.at();
        let change = self.state.stand_ins.get(path);
        let seems_removed = matches!(change, Some(HookChange::Removed));
        let stand_in = change.and_then(HookChange::stand_in);

        let outcome = match (&call.op, stand_in) {
            // The jail makes a hook again, or uses one that it believes to be gone.
            (Op::Open { flags, mode }, _) if seems_removed && flags.contains(OFlag::O_CREAT) => {
                self.open_stand_in(StandIn::new(b"", *mode)?, HookChange::Written, *flags)?
            }
            (Op::Symlink { content }, _) if readlinkat(dir, name).as_ref() == Ok(content) => {
                self.state.stand_ins.forget(path);
                Outcome::Done
            }
            (Op::Open { .. } | Op::Unlink | Op::Meta(_), _) if seems_removed => {
                return Err(Errno::ENOENT.into());
            }
            _ if call.natural_error().is_some() => return Ok(None),

            // It opens a stand-in, a real hook, or a new name that may be a temporary's.
            (Op::Open { flags, .. }, Some(stand_in)) => Outcome::Opened(stand_in.open(*flags)?),
            (Op::Open { flags, .. }, None)
                if hook.is(SFlag::S_IFREG) && !flags.contains(OFlag::O_APPEND) =>
            {
                let real = HookContent::read(hook.open_for_reading()?)?;
                let copy = StandIn::new(&real.bytes, real.mode)?;
                self.open_stand_in(copy, HookChange::Written, *flags)?
            }
            (Op::Open { flags, mode }, None) if !hook.exists() && !is_named_like_a_hook(path) => {
                self.make_placeholder(hook)?;
                self.open_stand_in(StandIn::new(b"", *mode)?, HookChange::Added, *flags)?
            }

            // It sets a stand-in's mode or times.
            (Op::Meta(Meta::Chmod(mode)), Some(stand_in)) => {
                stand_in.set_mode(*mode)?;
                Outcome::Done
            }
            (Op::Meta(Meta::Times(_)), Some(_)) => Outcome::Done,

            // It removes or replaces a file. Only its own placeholder really goes.
            (Op::Unlink, _) if self.is_placeholder(hook) => {
                self.state.stand_ins.forget(path);
                self.serve()
            }
            (Op::Unlink, _) => {
                self.note_hook_change(HookChange::Removed);
                Outcome::Done
            }
            (Op::Rename { flags }, _) if flags.is_empty() && hook.is(SFlag::S_IFREG) => {
                return self.rename_onto(hook);
            }
            _ => return Ok(None),
        };
        Ok(Some(outcome))
    }

    fn open_stand_in(
        &mut self,
        stand_in: StandIn,
        change: fn(StandIn) -> HookChange,
        flags: OFlag,
    ) -> io::Result<Outcome> {
        let opened = stand_in.open(flags)?;
        self.note_hook_change(change(stand_in));
        Ok(Outcome::Opened(opened))
    }

    fn note_hook_change(&mut self, change: HookChange) {
        let path = &self.subject().path;
        let culprit = self.culprit();
        self.state.stand_ins.set(path, change, culprit);
    }

    /// Programs look at a temporary before they rename it, and the broker does not see that. So an
    /// empty file that cannot be run takes its name.
    fn make_placeholder(&mut self, new: &Target) -> Result<(), Errno> {
        let relative = self.relative_or_empty(&new.path);
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
        let caller = self.caller;

        self.state.locks.take(relative, None, || {
            let file = new.create(flags, 0o644, caller)?;
            let id = FileId::at(file.as_fd(), Path::new(""))?;
            Ok(((), id))
        })
    }

    fn is_placeholder(&self, file: &Target) -> bool {
        let Some(HookChange::Added(_)) = self.state.stand_ins.get(&file.path) else {
            return false;
        };
        let relative = self.relative_or_empty(&file.path);
        self.state.locks.holds(relative, || file.id())
    }

    /// A rename brings the whole new content, so one that differs can be refused at once.
    fn rename_onto(&mut self, hook: &Target) -> io::Result<Option<Outcome>> {
        let source = &self.call.target;
        let change = self.state.stand_ins.get(&source.path);
        let new = match change.and_then(HookChange::stand_in) {
            Some(stand_in) if self.is_placeholder(source) => stand_in.read()?,
            None if self.relative(&source.path).is_none() && source.is(SFlag::S_IFREG) => {
                HookContent::read(source.open_for_reading()?)?
            }
            _ => return Ok(None),
        };

        if self.is_placeholder(hook) {
            return Ok(None);
        }
        let real = HookContent::read(hook.open_for_reading()?)?;
        if new.bytes != real.bytes {
            return Ok(None);
        }

        self.note_hook_change(HookChange::Written(StandIn::new(&new.bytes, new.mode)?));
        self.state.stand_ins.forget(&source.path);
        Ok(Some(self.discard_source()))
    }
}

fn open_throwaway(flags: OFlag) -> io::Result<Outcome> {
    let file = StandIn::new(b"", 0)?.open(flags)?;
    Ok(Outcome::Opened(file))
}

/// A new hook is a change whatever is written to it, so it is refused at once. Any other name may
/// be a temporary's.
fn is_named_like_a_hook(path: &Path) -> bool {
    let Some(name) = path.file_name() else {
        return false;
    };
    let name = of_path(Path::new(name));
    let is_plain = name
        .iter()
        .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    name == b"update" || (is_plain && name.contains(&b'-') && !name.contains_str("tmp"))
}
