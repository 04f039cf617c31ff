//! How the operator reaches a running jail. The mailbox itself is in `state::mailbox`.

use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use crate::core::terms::RunId;

/// Where a jail's mailbox is. The jail's journal holds this.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct MailboxAddress {
    /// The name of the mailbox's directory.
    pub name: RunId,
    /// The uid that the jail runs as.
    pub user: u32,
    pub run: RunId,
    /// Whether the jail is inside another. Its launcher can then read the mailbox, but not answer.
    pub is_inner: bool,
}

impl MailboxAddress {
    /// A new address for an outermost jail of this user.
    pub fn new(run: RunId) -> Self {
        Self {
            name: RunId::random(),
            user: geteuid().as_raw(),
            run,
            is_inner: false,
        }
    }
}
