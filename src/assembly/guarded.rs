//! The facts about one call that hidden files and closed servers ask for.

use std::path::Path;

use nix::fcntl::{OFlag, RenameFlags};
use nix::sys::stat::SFlag;

use super::jail::Jail;
use super::readers::is_reader;
use super::secrets;
use crate::core::call::{Call, Caller, Op, Target};
use crate::core::plan::Access;
use crate::core::terms::Code;
use crate::explain::Refusal;
use crate::spec::Hide;

fn may_read(jail: &Jail, caller: &Caller<'_>, table: &Hide) -> bool {
    let is_writable = |path: &Path| {
        matches!(
            jail.outermost().access(path),
            Access::Direct | Access::Served
        )
    };
    is_reader(caller, &table.readers, &is_writable)
}

/// Why the call may not go on, if it would read a secret or give it a name under which it could be read.
pub fn secret_at_stake(jail: &Jail, call: &Call, caller: &Caller<'_>) -> Option<Refusal> {
    let other = match call.op {
        Op::Read { .. } | Op::Link => None,
        Op::Open { flags, .. } if flags & OFlag::O_ACCMODE != OFlag::O_WRONLY => None,
        Op::Rename { flags } => call
            .destination
            .as_ref()
            .filter(|_| flags.contains(RenameFlags::RENAME_EXCHANGE)),
        _ => return None,
    };
    let refusal_in = |around: &Jail, file: &Target| {
        let (secrets, stat) = (around.secrets.as_ref()?, file.stat().ok()?);
        let tables = if file.is(SFlag::S_IFREG) {
            secrets.hiding(
                &file.path,
                (stat.st_nlink > 1).then_some((stat.st_dev, stat.st_ino)),
                Some(&around.guard),
            )
        } else if file.is(SFlag::S_IFDIR) && matches!(call.op, Op::Rename { .. }) {
            [
                secrets.hiding(&file.path, None, Some(&around.guard)),
                secrets.hiding_below(&file.path),
            ]
            .concat()
        } else {
            return None;
        };
        // What may not be written is refused as a write.
        let is_possible = || {
            matches!(call.op, Op::Read { .. } | Op::Link)
                || call.only_reads()
                || !matches!(jail.access(&file.path), Access::Denied(_))
        };
        let table = tables
            .into_iter()
            .find(|table| !may_read(jail, caller, table))
            .filter(|_| is_possible())?;
        Some(secrets::refusal(&file.path, table))
    };
    jail.chain().find_map(|around| {
        [&call.target]
            .into_iter()
            .chain(other)
            .find_map(|file| refusal_in(around, file))
    })
}

/// Whether the socket at the resolved `path` is that of a server outside, which a policy closes.
pub fn is_closed_server(jail: &Jail, path: &Path, caller: &Caller<'_>) -> bool {
    jail.chain().any(|around| {
        let Some(listed) = &around.spec().policy.servers else {
            return false;
        };
        let granted = around
            .spec()
            .policy
            .write
            .iter()
            .filter(|grant| grant.origin.is_users());
        let is_for_caller = || {
            let tables = around
                .secrets
                .as_ref()
                .map(|secrets| secrets.hiding(path, None, None))
                .unwrap_or_default();
            !tables.is_empty() && tables.iter().all(|table| may_read(jail, caller, table))
        };
        !(listed.iter().chain(granted).any(|entry| entry.holds(path))
            || around.has_own_socket(path)
            || is_for_caller())
    })
}

pub fn closed_server(name: &Path) -> Refusal {
    let hint = "a server outside the jail listens there, and would act with none of its limits; start one of your own, \
                with its socket in $TMPDIR";
    Refusal {
        code: Code::Socket,
        ..Refusal::new(name, hint)
    }
}
