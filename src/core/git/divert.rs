//! Calls on hooks that may add up to no change. They go to stand-ins, and nothing that a jail writes reaches `hooks/`.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use gix::bstr::ByteSlice;
use nix::errno::Errno;
use nix::fcntl::{OFlag, readlinkat};
use nix::sys::stat::SFlag;

use super::git_call::GitCall;
use super::path::GitPath;
use super::stand_in::{Belief, StandIn, read_with_mode};
use crate::core::base::bytes::of_path;
use crate::core::call::{Meta, Op, Outcome, Target};
use crate::core::sys::fs::FileId;

impl GitCall<'_> {
    /// `None` leaves the call to the rules, which refuse any change to a hook.
    pub(super) fn divert(&mut self) -> Option<Outcome> {
        let subject = self.subject();
        if !subject.is_entry()
            || subject.is(SFlag::S_IFDIR)
            || !self.stand_ins.has_room_for(&subject.path)
        {
            return None;
        }
        let diverted = match (self.parse(self.relative(&subject.path)?), &self.call.op) {
            (GitPath::Hooks, _) => self.divert_hook(subject),
            // It records an installation that did not take place, so it is dropped whatever it says.
            (GitPath::HooksChecksum, Op::Open { flags, .. }) if flags.contains(OFlag::O_TRUNC) => {
                StandIn::new(b"", 0).and_then(|file| Ok(Some(Outcome::Opened(file.open(*flags)?))))
            }
            _ => Ok(None),
        };
        diverted.unwrap_or_else(|error| Some(error.into()))
    }

    fn divert_hook(&mut self, hook: &Target) -> io::Result<Option<Outcome>> {
        let (call, path) = (self.call, hook.path.as_path());
        let belief = self.stand_ins.get(path);
        let is_removed = matches!(belief, Some(Belief::Removed));
        match (&call.op, belief.and_then(Belief::file)) {
            (Op::Open { flags, mode }, _) if is_removed && flags.contains(OFlag::O_CREAT) => {
                return self.open_stand_in(StandIn::new(b"", *mode)?, Belief::Written, *flags);
            }
            (Op::Symlink { content }, _)
                if readlinkat(hook.at().0, hook.at().1).is_ok_and(|now| now == *content) =>
            {
                self.stand_ins.forget(path);
            }
            (Op::Open { .. } | Op::Unlink | Op::Meta(_), _) if is_removed => {
                return Err(Errno::ENOENT.into());
            }
            _ if call.natural_error().is_some() => return Ok(None),
            (Op::Open { flags, .. }, Some(file)) => {
                return Ok(Some(Outcome::Opened(file.open(*flags)?)));
            }
            (Op::Open { flags, .. }, None)
                if hook.is(SFlag::S_IFREG) && !flags.contains(OFlag::O_APPEND) =>
            {
                let (content, mode) = read_with_mode(hook.open_for_reading()?)?;
                return self.open_stand_in(StandIn::new(&content, mode)?, Belief::Written, *flags);
            }
            (Op::Open { flags, mode }, None) if !hook.exists() && !is_named_like_a_hook(path) => {
                self.hold_name(hook)?;
                return self.open_stand_in(StandIn::new(b"", *mode)?, Belief::Added, *flags);
            }
            (Op::Meta(Meta::Chmod(mode)), Some(file)) => file.set_mode(*mode)?,
            (Op::Meta(Meta::Times(_)), Some(_)) => {}
            (Op::Unlink, _) if self.is_added(hook) => {
                self.stand_ins.forget(path);
                return Ok(Some(self.serve()));
            }
            (Op::Unlink, _) => self.stand_ins.set(path, Belief::Removed, self.culprit()),
            (Op::Rename { flags }, _) if flags.is_empty() && hook.is(SFlag::S_IFREG) => {
                return self.replace(hook);
            }
            _ => return Ok(None),
        }
        Ok(Some(Outcome::Done))
    }

    fn open_stand_in(
        &mut self,
        file: StandIn,
        belief: fn(StandIn) -> Belief,
        flags: OFlag,
    ) -> io::Result<Option<Outcome>> {
        let opened = file.open(flags)?;
        self.stand_ins
            .set(&self.subject().path, belief(file), self.culprit());
        Ok(Some(Outcome::Opened(opened)))
    }

    /// Programs look at a temporary before they rename it, and the broker does not see that. So an empty one is made.
    fn hold_name(&mut self, new: &Target) -> Result<(), Errno> {
        let (relative, caller) = (self.relative(&new.path).unwrap_or_default(), self.caller);
        self.held.take(relative, None, || {
            let file = new.create(
                OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL,
                0o644,
                caller,
            )?;
            Ok(((), FileId::at(file.as_fd(), Path::new(""))?))
        })
    }

    fn is_added(&self, file: &Target) -> bool {
        matches!(self.stand_ins.get(&file.path), Some(Belief::Added(_)))
            && self
                .relative(&file.path)
                .is_some_and(|relative| self.held.has(relative, || file.id()))
    }

    /// A rename onto `hook`. The new content is complete, so one that differs can be refused at once.
    fn replace(&mut self, hook: &Target) -> io::Result<Option<Outcome>> {
        let source = &self.call.target;
        let (content, mode) = match self.stand_ins.get(&source.path).and_then(Belief::file) {
            Some(file) if self.is_added(source) => file.read()?,
            None if self.relative(&source.path).is_none() && source.is(SFlag::S_IFREG) => {
                read_with_mode(source.open_for_reading()?)?
            }
            _ => return Ok(None),
        };
        if self.is_added(hook) || content != read_with_mode(hook.open_for_reading()?)?.0 {
            return Ok(None);
        }
        self.stand_ins.set(
            &hook.path,
            Belief::Written(StandIn::new(&content, mode)?),
            self.culprit(),
        );
        self.stand_ins.forget(&source.path);
        Ok(Some(self.discard_source()))
    }
}

/// A new hook is a change whatever is written to it, so it is refused at once. Any other name may be a temporary's.
fn is_named_like_a_hook(path: &Path) -> bool {
    let name = of_path(Path::new(path.file_name().unwrap_or_default()));
    let is_plain = name
        .iter()
        .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    name == b"update" || (is_plain && name.contains(&b'-') && !name.contains_str("tmp"))
}
