//! The early step of the road that passes the two commonest harmless calls without pinning a file:
//! opening one for reading, and making a directory that is there.
//!
//! It can only pass, so Landlock still holds whatever it answers. It has no rules of its own: it
//! asks the plans and the guards about a path. A debug build takes the whole road as well, and
//! `check` holds the two together in every test.

use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::facts::Decision;
use super::jail::Jail;
use crate::core::call::{Action, Caller, CallerPath, Op, Request};
use crate::core::plan::Access;

pub(super) fn passes(named: &Request<CallerPath>, caller: &Caller<'_>, jail: &Jail) -> bool {
    let Action::File(call) = &named.action else {
        return false;
    };
    match call.op {
        // Under a `read` list, the broker may have to open the file.
        Op::Read { .. } if jail.chain().any(|jail| jail.limits_reads) => false,
        Op::Read { flags } if flags.contains(OFlag::O_DIRECTORY) => true,
        Op::Read { .. } => {
            let path = call.target.plain_path(caller);
            path.is_some_and(|path| jail.chain().all(|jail| guards_let_read(jail, &path)))
        }
        Op::Mkdir { .. } => {
            let path = call.target.plain_path_of_existing(caller);
            path.is_some_and(|path| jail.chain().all(|jail| is_left_to_landlock(jail, &path)))
        }
        _ => false,
    }
}

fn guards_let_read(jail: &Jail, path: &Path) -> bool {
    jail.guards.iter().all(|guard| guard.lets_read(jail, path))
}

fn is_left_to_landlock(jail: &Jail, dir: &Path) -> bool {
    let saver = jail.settings_saver.as_ref();
    let is_for_settings = saver.is_some_and(|saver| saver.is_lock(dir) || saver.has_directory(dir));
    jail.plan().classify(dir) == Access::Direct && !is_for_settings
}

/// Holds the decision on a call that the lane would have passed to what the kernel then does.
pub(super) fn check(decision: &Decision) {
    debug_assert!(
        matches!(
            decision,
            Decision::Pass
                | Decision::Unread { .. }
                | Decision::Fail(Errno::EEXIST | Errno::ENOENT)
        ),
        "the fast lane would have passed a call that gets {decision:?}"
    );
}
