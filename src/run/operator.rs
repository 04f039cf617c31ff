//! The launcher's end of `wtjail allow` and `wtjail stop`.

use std::sync::Arc;

use crate::assembly::Broker;
use crate::core::base::{Error, Result};
use crate::observers::log::Recorder;
use crate::report::EventKind;
use crate::spec::Widening;
use crate::state::mailbox::Mailbox;
use crate::supervise::Operator;

pub struct Requests {
    pub mailbox: Option<Mailbox>,
    pub broker: Option<Arc<Broker>>,
    pub recorder: Arc<Recorder>,
}

impl Requests {
    fn widen(&self, widening: &Widening) -> Result<()> {
        let fixed = || {
            Error::usage("a jail with --landlock-only cannot be widened")
                .remedy("start it again with --allow")
        };
        self.broker.as_ref().ok_or_else(fixed)?.widen(widening)?;
        self.recorder.emit(EventKind::Allowed(widening.described()));
        Ok(())
    }
}

impl Operator for Requests {
    fn attend(&self) -> bool {
        self.mailbox
            .as_ref()
            .is_some_and(|mailbox| mailbox.attend(|widening| self.widen(&widening)))
    }
}
