//! How the operator reaches a running jail.

use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use crate::core::terms::RunId;

/// How a jail is reached. It is in the jail's journal.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct MailboxAddress {
    pub name: RunId,
    pub user: u32,
    pub run: RunId,
    /// The launcher of a jail inside another can read its mailbox, but cannot answer.
    pub is_inner: bool,
}

impl MailboxAddress {
    pub fn new(run: RunId, is_inner: bool) -> Self {
        Self {
            name: RunId::random(),
            user: geteuid().as_raw(),
            run,
            is_inner,
        }
    }
}
