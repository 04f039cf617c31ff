//! The launcher's end of `wtjail allow` and `wtjail stop`.
//!
//! It relies on the mailbox being a directory that no jail can write.

use std::sync::Arc;

use crate::assembly::BrokeredRun;
use crate::core::base::{Error, Result};
use crate::core::repo::Checkout;
use crate::observers::log::Recorder;
use crate::report::EventKind;
use crate::spec::Widening;
use crate::state::mailbox::Mailbox;
use crate::supervise::Operator;

pub struct Requests {
    /// The run's mailbox in each repository, with its worktree there.
    pub mailboxes: Vec<(Mailbox, Checkout)>,
    pub broker: Option<BrokeredRun>,
    pub recorder: Arc<Recorder>,
}

impl Requests {
    fn widen(&self, widening: &Widening, checkout: &Checkout) -> Result<()> {
        let Some(broker) = &self.broker else {
            return Err(
                Error::usage("a jail with --landlock-only cannot be widened")
                    .remedy("start it again with --allow"),
            );
        };

        broker.widen(widening, checkout)?;
        self.recorder.emit(EventKind::Allowed(widening.described()));
        Ok(())
    }
}

impl Operator for Requests {
    fn attend(&self) -> bool {
        self.recorder.catch_up();
        let mut is_to_stop = false;
        for (mailbox, checkout) in &self.mailboxes {
            is_to_stop |= mailbox.attend(|widening| self.widen(&widening, checkout));
        }
        is_to_stop
    }
}
