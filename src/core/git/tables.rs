//! Changes to refs that are stored in reftables. There are no paths for single refs here, so the
//! rules apply to how the new stack of tables differs from the old one.

use std::sync::Arc;

use super::git_call::GitCall;
use super::owner::Owner;
use super::path::STASH;
use super::reason::Reason;
use super::refs;
use super::standing::Standing;
use super::stash::Stash;
use crate::core::base::Error;
use crate::core::base::bytes::as_path;
use crate::core::base::text::show;
use crate::core::call::Outcome;
use crate::core::repo::read_git_file;
use crate::core::repo::refs::RefTarget;
use crate::core::repo::reftable::Stack;
use crate::core::repo::reftable::table::Table;
use crate::core::sys::fs::FileId;

impl GitCall<'_> {
    /// Replaces `tables.list` with `list`.
    pub fn set_tables(&mut self, list: &[u8]) -> Result<Outcome, Reason> {
        let owner = self.owner;
        let before = self.current_stack()?;
        let after = self.read_new_stack(list, &before)?;

        let mut changed = Vec::new();
        for name in before.differences(&after)? {
            let standing = owner.standing(&name);
            changed.push((name, standing));
        }
        for (name, standing) in &changed {
            admit_change(owner, name, standing, &before, &after)?;
        }

        let changes_head = changed.iter().any(|(name, _)| name[..] == *b"HEAD");
        if changes_head && let Err(error) = self.state.locks.journal.record_switch() {
            return Ok(error.into());
        }
        for (name, standing) in &changed {
            if let Some(value) = after.get(name)? {
                refs::claim(owner, name, standing, &value);
            }
        }

        let outcome = self.install(list);
        if matches!(outcome, Outcome::Done) {
            self.note_new_stack(before, &after);
        }
        Ok(outcome)
    }

    pub fn remove_table(&mut self, name: &[u8]) -> Result<Outcome, Reason> {
        if self.current_stack()?.table(name).is_some() {
            return Err(Reason::ByHand);
        }
        if self.state.superseded_tables.remove(name) {
            return Ok(self.serve());
        }

        // Git also removes tables that another process has merged away. But an unlisted table may
        // be one that is about to be listed, so it is left to its maker.
        Ok(Outcome::Done)
    }

    fn current_stack(&self) -> Result<Stack, Reason> {
        let repo = &self.owner.checkout.repo;
        let Some(tables) = &repo.refs.tables else {
            return Err(Reason::SharedState);
        };
        Ok(tables.current(&repo.common.join("reftable"))?)
    }

    /// Each table in `list` must be listed already, or be one that this jail wrote.
    fn read_new_stack(&self, list: &[u8], before: &Stack) -> Result<Stack, Reason> {
        let mut stack = Stack::default();
        for line in list.split_inclusive(|&byte| byte == b'\n') {
            let name = line.strip_suffix(b"\n").ok_or(Reason::ByHand)?;
            let table = match before.table(name) {
                Some(table) => table,
                None => Arc::new(self.read_own_table(name)?),
            };
            stack.tables.push((name.into(), table));
        }
        Ok(stack)
    }

    fn read_own_table(&self, name: &[u8]) -> Result<Table, Error> {
        let repo = &self.owner.checkout.repo;
        let relative = [b"reftable/", name].concat();
        let path = repo.common.join(as_path(&relative));

        let is_own =
            name.ends_with(b".ref") && self.state.locks.holds(&relative, || FileId::of(&path));
        if !is_own {
            let message = format!("{} is not a table that this jail wrote", show(path));
            return Err(Error::data(message));
        }
        Table::parse(read_git_file(&path)?, repo.refs.hash)
    }

    /// The tables that were added now belong to everyone, and the jail may remove those that it
    /// took off the list.
    fn note_new_stack(&mut self, before: Stack, after: &Stack) {
        for (name, _) in &after.tables {
            if before.table(name).is_none() {
                self.state
                    .locks
                    .release(&[b"reftable/", &name[..]].concat());
            }
        }
        for (name, _) in before.tables {
            if after.table(&name).is_none() {
                self.state.superseded_tables.insert(name);
            }
        }
    }
}

/// Checks how one ref and its log differ between two stacks, and claims new stash entries.
fn admit_change(
    owner: &Owner,
    name: &[u8],
    standing: &Standing,
    before: &Stack,
    after: &Stack,
) -> Result<(), Reason> {
    let new = after.get(name)?.map(|value| value.target);
    let old = before.get(name)?.map(|value| value.target);
    let is_unmoved = new.is_some() && new == old;

    // When two fetches bring one new tag, the slower one writes what is already there.
    let changes_nothing = is_unmoved && before.log(name)? == after.log(name)?;
    if !changes_nothing {
        refs::check(owner, name, standing, new.as_ref())?;
    }

    if *standing == Standing::Stash {
        let stash = Stash::current(owner)?;
        let log = after.log(STASH)?;
        stash.admit_log(owner, &log)?;

        let only_empties_log = is_unmoved && log.is_empty();
        if !only_empties_log {
            let top = new.as_ref().and_then(RefTarget::id);
            stash.check_top(owner, top, &log)?;
        }
    }
    Ok(())
}
